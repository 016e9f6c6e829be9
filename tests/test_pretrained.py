"""Pretrained encoders, tested with tiny randomly initialized models."""

import json
import shutil

import pytest
import torch
import transformers
from allennlp.common import Params
from allennlp.data import Vocabulary
from allennlp.models.archival import load_archive
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import ByteLevelBPETokenizer

import xparse
from tests.helpers import (
    DEV,
    FIXTURES,
    INPUTS,
    ROOT,
    get_model,
    is_valid,
    load_config_with,
    train_archive,
)
from xparse.backends.onnx_backend import OnnxBackend
from xparse.export import export_archive
from xparse.features.tokens import Tokens
from xparse.features.wordpieces import Wordpieces, split_into_windows
from xparse.formats.tokens import build_sentence
from xparse.network import pretrained_encoder
from xparse.network.pretrained_encoder import AdaptedLinear, PretrainedEncoder
from xparse.plugin.vocabulary import SharedVocabulary

SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 16, "max_position_embeddings": 20}
CONFIGS = {"trees": "stack_pointer_bert", "graphs": "cascade_biaffine_bert"}


def write_bert_encoder(directory):
    """Write a tiny BERT encoder and its tokenizer to `directory`, and return `directory`."""
    directory.mkdir()
    subwords = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "##a", *"小猫喝茶她笑"]
    (directory / "vocab.txt").write_text("\n".join(subwords), encoding="utf-8")
    transformers.BertTokenizerFast(str(directory / "vocab.txt")).save_pretrained(directory)
    config = transformers.BertConfig(len(subwords), **SIZES)
    transformers.BertModel(config).save_pretrained(directory)
    return directory


def write_roberta_encoder(directory):
    """Write a tiny RoBERTa encoder and its tokenizer to `directory`, and return `directory`."""
    directory.mkdir()
    tokenizer = ByteLevelBPETokenizer()
    special_tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    tokenizer.train_from_iterator(
        ["a aa 小猫"] * 3, special_tokens=special_tokens, show_progress=False
    )
    tokenizer_files = tokenizer.save_model(str(directory))
    transformers.RobertaTokenizerFast(*tokenizer_files).save_pretrained(directory)
    config = transformers.RobertaConfig(vocab_size=tokenizer.get_vocab_size(), **SIZES)
    transformers.RobertaModel(config).save_pretrained(directory)
    return directory


def encode_sentences(sentences, vocab):
    return Wordpieces("encoder", 8).encode(
        list(map(Tokens, sentences)), SharedVocabulary.from_source(vocab)
    )


def embed_sentences(directory, sentences):
    vocab = Vocabulary()
    embedder = PretrainedEncoder(vocab, pretrained_file=str(directory), last_layers=2).eval()
    arrays = encode_sentences(sentences, vocab)
    return embedder(*map(torch.from_numpy, arrays.values())), arrays["counts"]


@pytest.mark.parametrize("write_encoder", [write_bert_encoder, write_roberta_encoder])
def test_word_vector_is_the_mean_over_its_subwords(write_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained_encoder, "_MAX_GROUP_SUBWORDS", 12)
    directory = write_encoder(tmp_path / "encoder")
    sentences = [["a"], ["小猫", "aaa", "a"], ["aa", "a"]]
    vectors, _ = embed_sentences(directory, sentences)
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory, add_prefix_space=True)
    model = transformers.AutoModel.from_pretrained(directory)
    for row, words in enumerate(sentences):
        inputs = tokenizer(words, is_split_into_words=True, return_tensors="pt")
        states = torch.cat(model(**inputs, output_hidden_states=True).hidden_states[-2:]).mean(0)
        for word in range(len(words)):
            subword_mask = [word_id == word for word_id in inputs.word_ids()]
            torch.testing.assert_close(vectors[row, word], states[subword_mask].mean(0))
        assert not vectors[row, len(words) :].any()


@pytest.mark.parametrize("write_encoder", [write_bert_encoder, write_roberta_encoder])
def test_words_with_zero_or_too_many_subwords_get_a_vector(write_encoder, tmp_path):
    sentences = [["\u200b"], ["小猫" * 50], ["小猫", "\u200b"] * 40]
    vectors, counts = embed_sentences(write_encoder(tmp_path / "encoder"), sentences)
    assert counts[1, :2].tolist() == [8, 0]
    for row, words in enumerate(sentences):
        assert vectors[row, : len(words)].abs().sum(-1).gt(0).all()


@given(st.integers(1, 90), st.integers(4, 20))
def test_windows_cover_each_subword_once_with_context(subword_count, window_size):
    subwords = list(range(subword_count))
    windows = split_into_windows(subwords, window_size)
    assert [subword for ids, span in windows for subword in ids[span]] == subwords
    for ids, span in windows:
        assert len(ids) == min(subword_count, window_size)
        assert ids[0] == 0 or span.start >= window_size // 4
        assert ids[-1] == subword_count - 1 or len(ids) - span.stop >= window_size // 4


@pytest.mark.slow
def test_archive_needs_no_encoder_files_to_parse_or_transfer(kind, tmp_path, monkeypatch):
    def train_shipped_config(name, settings):
        shipped_path = ROOT / "training_configs" / f"{CONFIGS[kind]}.jsonnet"
        path = tmp_path / f"{name}.jsonnet"
        text = f"""(import '{shipped_path}') {{
            word_dim:: 16, {settings}, validation_data_path: '{DEV[kind]}',
            model+: {{ encoder+: {{ hidden_dim: 8 }}, scorer+: {{ arc_dim: 8, label_dim: 8 }} }},
            data_loader+: {{ batch_sampler+: {{ max_words: 20 }} }},
            trainer+: {{ num_epochs: 1 }},
        }}"""
        path.write_text(text, encoding="utf-8")
        return train_archive(Params.from_file(path), tmp_path / name)

    def load_dense_weight(archive):
        embedder = get_model(xparse.load(archive)).text_field_embedder
        return embedder.token_embedder_tokens.transformer.encoder.layer[0].output.dense.weight

    directory = write_bert_encoder(tmp_path / "encoder")
    transformer = transformers.AutoModel.from_pretrained(directory)
    original = transformer.encoder.layer[0].output.dense.weight
    source = train_shipped_config(
        "source", f"pretrained:: '{directory}', train_data_path: '{DEV[kind]}'"
    )
    shutil.rmtree(directory)
    monkeypatch.setattr(
        "socket.socket.connect", lambda *_: pytest.fail("unexpected network connection")
    )
    train_path = FIXTURES / "recipes.train.conllu" if kind == "trees" else DEV[kind]
    target = train_shipped_config(
        "target", f"source_archive:: '{source}', train_data_path: '{train_path}'"
    )
    # A few steps at the encoder's low learning rate change its weights only slightly.
    assert 0 < (load_dense_weight(source) - original).abs().max() < 5e-5
    assert 0 < (load_dense_weight(target) - load_dense_weight(source)).abs().max() < 5e-5

    shutil.rmtree(source.parent)
    sentences = [*xparse.read_conll(INPUTS / "odd-forms.conllu"), build_sentence(["小猫"] * 300)]
    monkeypatch.setattr("xparse.backends.torch_precision.has_bf16", lambda device: True)
    for precision in ("fp32", "bf16", "int8"):
        parser = xparse.load(target, precision=precision)
        assert isinstance(parser.backend, OnnxBackend) == (precision == "int8")
        parses = parser.parse(sentences)
        assert [parse.forms for parse in parses] == [sentence.forms for sentence in sentences]
        assert all(map(is_valid, parses))


def test_adapter_adds_a_low_rank_term_and_merges_into_its_weight():
    linear, inputs = torch.nn.Linear(5, 4), torch.randn(2, 3, 5)
    adapted = AdaptedLinear(linear, rank=2)
    torch.testing.assert_close(adapted(inputs), linear(inputs))
    torch.nn.init.normal_(adapted.adapter_up)
    expected = linear(inputs) + inputs @ adapted.adapter_down.T @ adapted.adapter_up.T
    torch.testing.assert_close(adapted(inputs), expected)
    torch.testing.assert_close(adapted.to_linear()(inputs), expected)


def load_encoder_weights(archive):
    embedder = load_archive(archive).model.tagger.text_field_embedder
    return dict(embedder.token_embedder_tokens.transformer.named_parameters())


def train_with_adapters(tmp_path):
    """Return a joint tree model's archive, and its pretrained encoder's directory."""
    directory, path = write_bert_encoder(tmp_path / "encoder"), tmp_path / "config.jsonnet"
    text = f"""(import '{ROOT}/training_configs/text_to_trees_bert.jsonnet') {{
        pretrained:: '{directory}', word_dim:: 16,
        word_embedder+:: {{ last_layers: 2, adapter_rank: 2, frozen_layers: 1 }},
        train_data_path: '{DEV["trees"]}', validation_data_path: '{DEV["trees"]}',
        model+: {{ parser+: {{
            encoder+: {{ hidden_dim: 8 }}, decoder+: {{ hidden_dim: 8 }},
            scorer+: {{ arc_dim: 8, label_dim: 8 }},
        }} }},
        data_loader+: {{ batch_sampler+: {{ max_words: 20 }} }},
        trainer+: {{ num_epochs: 1 }},
    }}"""
    path.write_text(text, encoding="utf-8")
    return train_archive(Params.from_file(path), tmp_path / "source"), directory


@pytest.mark.slow
def test_training_and_adaptation_update_only_the_encoders_adapters(cli, tmp_path, monkeypatch):
    def find_changed_names(new, old):
        return {name for name in new if name not in old or not torch.equal(new[name], old[name])}

    source, directory = train_with_adapters(tmp_path)
    original = dict(transformers.AutoModel.from_pretrained(directory).named_parameters())
    weights = load_encoder_weights(source)
    adapters = {name for name in weights if "adapter" in name}
    assert find_changed_names(weights, original) == adapters
    assert len(adapters) == 12
    assert all(".layer.1." in name for name in adapters)
    assert all(weights[name].any() for name in adapters)

    shutil.rmtree(directory)
    files = ["--train", FIXTURES / "recipes.train.conllu", "--dev", FIXTURES / "recipes.dev.conllu"]
    status, _, errors = cli("adapt", source, *files, "--epochs", 2, "-s", tmp_path / "run")
    assert status == 0, errors
    [stage] = tmp_path.glob("run/stages/*/run/model.tar.gz")
    assert find_changed_names(load_encoder_weights(stage), weights) == adapters
    monkeypatch.setattr("xparse.backends.torch_precision.has_bf16", lambda device: True)
    for precision in ("fp32", "bf16", "int8"):
        parser = xparse.load(tmp_path / "run/model.tar.gz", precision=precision)
        assert all(map(is_valid, parser.parse_text("小猫喝茶" * 20 + "。她笑")))


@pytest.mark.slow
@pytest.mark.parametrize("adapters", [False, True])
def test_graph_config_initializes_from_a_tree_encoder_with_merged_adapters(tmp_path, adapters):
    source, directory = train_with_adapters(tmp_path)
    settings = f"""
        pretrained:: '{directory}', word_dim:: 16, encoder_archive:: '{source}',
        adapters:: {json.dumps(adapters)}, pretrained_rate:: if $.adapters then 0.01 else 0,
        word_embedder+:: {{ [if $.adapters then 'frozen_layers']: 1 }},
        train_data_path: '{DEV["graphs"]}', validation_data_path: '{DEV["graphs"]}',
        model+: {{ parser+: {{
            encoder+: {{ hidden_dim: 8 }}, scorer+: {{ arc_dim: 8, label_dim: 8 }},
        }} }},
        trainer+: {{ num_epochs: 1 }},
    """
    params = load_config_with(tmp_path, ROOT / "training_configs/text_to_graphs_bert", settings)
    archive, weights = train_archive(params, tmp_path / "graphs"), load_encoder_weights(source)
    name = "encoder.layer.1.output.dense"
    adapter = weights[f"{name}.adapter_up"] @ weights[f"{name}.adapter_down"]
    merged, trained = weights[f"{name}.weight"] + adapter, load_encoder_weights(archive)
    assert trained[f"{name}.weight"].equal(merged)
    assert not merged.equal(weights[f"{name}.weight"])
    new_adapters = [weight for key, weight in trained.items() if key.endswith("adapter_up")]
    assert [bool(weight.any()) for weight in new_adapters] == [True] * (6 if adapters else 0)
    shutil.rmtree(source.parent)
    parses = xparse.load(archive, precision="fp32").parse_text("小猫喝茶。她笑")
    assert all(map(is_valid, parses))
    export_archive(archive, tmp_path / "exported.tar.gz")
    exported = xparse.load(tmp_path / "exported.tar.gz", precision="fp32")
    assert list(map(str, exported.parse_text("小猫喝茶。她笑"))) == list(map(str, parses))


@pytest.mark.parametrize("use_dropout", [False, True])
def test_encoder_is_deterministic_in_training_without_dropout(tmp_path, use_dropout):
    directory, vocab = write_bert_encoder(tmp_path / "encoder"), Vocabulary()
    embedder = PretrainedEncoder(vocab, pretrained_file=str(directory), use_dropout=use_dropout)
    arrays = encode_sentences([["小猫", "喝", "茶"]], vocab)
    parent = torch.nn.ModuleList([embedder]).train()
    first, second = (parent[0](*map(torch.from_numpy, arrays.values())) for _ in range(2))
    assert first.equal(second) != use_dropout
