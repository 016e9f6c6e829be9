"""The joint model, from characters to trees or graphs."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from allennlp.models.archival import load_archive
from allennlp.predictors import Predictor
from hypothesis import assume, given
from hypothesis import strategies as st

import xparse
from tests.helpers import (
    DEV,
    FIXTURES,
    ROOT,
    build_tensors,
    build_untrained_parser,
    enumerate_trees,
    get_model,
    is_rooted_dag,
    is_valid,
    load_config,
    load_config_with,
    train_archive,
)
from xparse import InputError
from xparse.backends.onnx_backend import OnnxBackend
from xparse.features.units import to_raw_sentence
from xparse.formats.tokens import build_sentence
from xparse.network.joint import project_gold_arcs
from xparse.network.losses import UNSEEN_LABEL
from xparse.plugin.archives import open_archive

GOLD = list(xparse.read_conll(DEV["trees"]))
TEXT = "\n".join("".join(sentence.forms) for sentence in GOLD)
RECIPES = {split: FIXTURES / f"recipes.{split}.conllu" for split in ("train", "dev")}


def count_correct_segmentations(parses, gold_sentences):
    pairs = zip(parses, gold_sentences, strict=True)
    return sum(parse.forms == gold.forms for parse, gold in pairs)


def get_tags_and_arcs(parse):
    return [(word.upos, word.arcs) for word in parse]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return train_archive(load_config("text"), tmp_path_factory.mktemp("text"))


@pytest.fixture(scope="module")
def parser(archive):
    return xparse.load(archive)


@pytest.mark.slow
def test_model_learns_words_tags_and_trees_and_reproduces_its_validation_score(archive, parser):
    metrics = json.loads(archive.with_name("metrics.json").read_bytes())
    assert min(metrics[f"best_validation_{name}"] for name in ("words", "tags", "LAS")) > 80
    assert parser.score_from_text(GOLD)["LAS"] == pytest.approx(metrics["best_validation_LAS"])
    parses = parser.parse_text(TEXT)
    assert count_correct_segmentations(parses, GOLD) >= len(GOLD) - 1
    assert all(map(is_valid, parses))


def test_score_from_text_counts_segmentation_errors():
    parser = build_untrained_parser(load_config("text"), scale=1.0)
    parses = parser.parse_text(TEXT)
    assert [parse.forms for parse in parses] != [gold.forms for gold in GOLD]
    assert parser.score_from_text(parses)["LAS"] == 100
    [first, *_] = parses
    assert parser.score_from_text(parser.parse([["".join(first.forms)]]))["LAS"] == 0


@pytest.mark.slow
def test_parse_is_the_same_unbatched_and_from_the_predicted_words(parser):
    # The first has more characters than the second, but fewer words.
    lines = ["小猫小猫小猫", "她笑。她笑", *TEXT.split()]
    for line, batched in zip(lines, parser.parse([[*line] for line in lines]), strict=True):
        assert parser.parse([[*line]])[0] == batched
    for parse in parser.parse_text("\n".join(lines)):
        [reparsed] = parser.parse([parse.forms])
        assert get_tags_and_arcs(reparsed) == get_tags_and_arcs(parse)


@pytest.mark.slow
def test_input_words_and_tags_are_kept_and_missing_tags_are_predicted(parser):
    gold = GOLD[1]  # the first has a word that the training file lacks
    missegmented, segmented, empty = parser.parse([["小", "猫喝"], gold.forms, []])
    assert missegmented.forms == ["小", "猫喝"]
    assert not empty.words
    assert [word.upos for word in segmented] == [word.upos for word in gold]
    [partly_tagged] = parser.parse([build_sentence(gold.forms, ["NN", *"_" * (len(gold) - 1)])])
    assert [word.upos for word in partly_tagged] == ["NN", *(word.upos for word in gold.words[1:])]


@pytest.mark.slow
def test_model_supports_confidence_k_best_and_kept_arcs(parser):
    [parse] = parser.parse_text(TEXT.split()[0], k_best=3)
    trees = [tuple(word.head for word in tree) for tree in (parse, *parse.alternatives)]
    assert len(set(trees)) == 3
    assert 0 < parse.confidence < 1
    partial = parse.with_arcs([[xparse.Arc(0, "root")], *[[]] * (len(parse) - 1)])
    [kept] = parser.parse([partial], keep_arcs=True)
    assert kept.words[0].head == 0 != parse.words[0].head
    assert is_valid(kept)
    assert all("Guessed=Yes" in word.misc for word in kept.words[1:])


@pytest.mark.slow
def test_script_and_width_variants_parse_identically_and_keep_their_forms(parser):
    variants = ["小猫说:“他们看着2只狗,对吗?”", "小貓說：「他們看著２隻狗，對嗎？」"]
    first, second = ([*parser.parse_text(text)] for text in variants)
    for text, [parse] in zip(variants, (first, second), strict=True):
        assert "".join(parse.forms) == text
    rows = [
        [(word.upos, word.arcs, word.confidence) for word in parse] for [parse] in (first, second)
    ]
    assert rows[0] == rows[1]


def test_model_accepts_a_separate_tagger_and_serves_as_a_tagger(archive, archives, parser):
    [parse] = xparse.load(archive, tagger="builtin").parse_text("政府决定扩大投资。")
    assert parse.forms == ["政府", "决定", "扩大", "投资", "。"]
    parses = xparse.load(archives["trees"], tagger=archive).parse_text(TEXT)
    assert [parse.forms for parse in parses] == [parse.forms for parse in parser.parse_text(TEXT)]


def test_only_known_input_tags_affect_the_parser():
    parser, forms = build_untrained_parser(load_config("text"), scale=1.0), GOLD[0].forms
    tags = [[tag] * len(forms) for tag in ("_", "NN", "NOUN")]
    parses = parser.parse([forms] * 3, tags=tags, k_best=2)  # UD's constraints would read tags too
    blank, unknown, known = (parse.confidence for parse in parses)
    assert blank == pytest.approx(unknown) != known


@pytest.mark.slow
def test_confidence_from_text_includes_the_segmentation_of_dependent_and_head(parser):
    [parse] = parser.parse_text("她把猫奶院子喝笑。")
    [presegmented] = parser.parse([parse.forms])
    [segmented] = parser.word_encoder.joint_tagger.segment([to_raw_sentence(parse)])
    word_probabilities = [1, *segmented.boundary_confidences]
    assert min(word_probabilities) < 0.99
    for word, presegmented_word in zip(parse, presegmented, strict=True):
        segmentation_probability = word_probabilities[word.id] * word_probabilities[word.head]
        expected = presegmented_word.confidence * segmentation_probability
        assert word.confidence == pytest.approx(expected, rel=1e-4)


def test_predictors_read_text(archive, archives, parser):
    loaded = load_archive(archive)
    inputs = [{"text": TEXT, "id": 7}, {"text": ""}, {"text": "她笑"}]
    first, second, third = Predictor.from_archive(loaded).predict_batch_json(inputs)
    expected_sentences = [parse.to_json() for parse in parser.parse_text(TEXT)]
    assert first == inputs[0] | {"sentences": expected_sentences}
    assert second["sentences"] == []
    assert len(third["sentences"]) == 1
    predictor = Predictor.from_archive(loaded, "parse_to_conll")
    output = "".join(predictor.dump_line(predictor.predict_json(value)) for value in inputs)
    assert output == "".join(map(str, parser.parse_text(TEXT + "\n她笑")))
    with pytest.raises(InputError, match="should be a string"):
        predictor.load_line('{"text": 1}')
    with pytest.raises(InputError, match="only a joint model"):
        Predictor.from_archive(load_archive(archives["trees"])).load_line('{"text": "她笑"}')


@pytest.mark.slow
@pytest.mark.parametrize("has_tags", [True, False])
def test_adaptation_improves_segmentation_with_or_without_tags(
    has_tags, archive, parser, cli, tmp_path
):
    files = {split: tmp_path / split for split in RECIPES}
    for split, path in RECIPES.items():
        sentences = list(xparse.read_conll(path))
        for word in (word for sentence in sentences for word in sentence):
            word.upos = word.upos if has_tags else "_"
        files[split].write_text("".join(map(str, sentences)), encoding="utf-8")
    options = ["--learning-rate", 0.03, "--epochs", 30, "-s", tmp_path / "run"]
    status, output, _ = cli(
        "adapt", archive, "--train", files["train"], "--dev", files["dev"], *options
    )
    assert status == 0
    assert "Dev LAS from raw text" in output
    gold = list(xparse.read_conll(files["train"]))
    text = "\n".join("".join(sentence.forms) for sentence in gold)
    before = parser.parse_text(text)
    after = xparse.load(tmp_path / "run/model.tar.gz").parse_text(text)
    assert count_correct_segmentations(after, gold) > count_correct_segmentations(before, gold)
    assert all(word.upos != "_" for parse in after for word in parse)


@pytest.mark.slow
def test_select_accepts_raw_text(archive, cli, tmp_path):
    (tmp_path / "pool").write_text(TEXT, encoding="utf-8")
    status, output, _ = cli("select", "--text", tmp_path / "pool", "-m", archive, "--words", 12)
    assert status == 0
    assert 6 < output.count("\t") / 9 <= 12


@pytest.mark.slow
def test_transfer_reinitializes_only_the_parser_scorer(archive, parser, tmp_path):
    model = get_model(
        build_untrained_parser(load_config_with(tmp_path, "text", f"source_archive:: '{archive}'"))
    )
    source = dict(get_model(parser).named_parameters())
    changed = {name for name, weight in model.named_parameters() if not weight.equal(source[name])}
    assert changed == {name for name in source if name.startswith("parser.scorer.")}


@pytest.mark.slow
def test_model_learns_graphs_from_a_treebank_without_tags(tmp_path):
    gold = list(xparse.read_conll(FIXTURES / "graphs.train.conll", xparse.Layout.SEMEVAL))
    untagged = [replace(graph, words=[replace(word, upos="_") for word in graph]) for graph in gold]
    (tmp_path / "train").write_text("".join(map(str, untagged)), encoding="utf-8")
    settings = f"""
        reader:: 'semeval2016_graphs',
        train_data_path: '{tmp_path}/train',
        validation_data_path: '{ROOT}/fixtures/graphs.dev.conll',
        model+: {{ parser: {{
            type: 'cascade_biaffine',
            encoder: {{ type: 'deep_bilstm', input_dim: 32, hidden_dim: 16, num_layers: 1 }},
            scorer: {{ arc_dim: 16, label_dim: 12, activation: 'elu' }},
        }} }},
        trainer+: {{ validation_metric: '+LF' }},
    """
    parser = xparse.load(
        train_archive(load_config_with(tmp_path, "text", settings), tmp_path / "run")
    )
    parses = parser.parse_text("\n".join("".join(graph.forms) for graph in gold))
    assert parser.score_from_text(gold)["LF"] > 70
    assert all(map(is_valid, parses))
    assert any(len(word.arcs) > 1 for parse in parses for word in parse)


@pytest.mark.slow
def test_graph_config_exports_and_copies_the_encoders_of_builtin_but_not_its_labels(tmp_path):
    settings = f"""
        train_data_path: '{DEV["graphs"]}', validation_data_path: '{DEV["graphs"]}',
        trainer+: {{ num_epochs: 1, optimizer+: {{ lr: 0 }}, moving_average: null }},
    """
    params = load_config_with(tmp_path, ROOT / "training_configs/text_to_graphs", settings)
    archive = train_archive(params, tmp_path / "run")
    target, source = load_archive(archive).model, open_archive("builtin").model
    exported = xparse.load(archive)
    assert isinstance(exported.backend, OnnxBackend)
    assert all(map(is_valid, exported.parse_text("小猫在院子里喝牛奶。")))

    gold = xparse.read_conll(DEV["graphs"], xparse.Layout.SEMEVAL)
    labels = {label for graph in gold for *_, label in graph.iterate_arcs()}
    assert target.vocab.get_token_to_index_vocabulary("labels").keys() == labels
    for name in ("tokens", "bigrams"):
        source_ids = source.vocab.get_token_to_index_vocabulary(name)
        target_ids = target.vocab.get_token_to_index_vocabulary(name)
        source_table, target_table = (
            getattr(model.tagger.text_field_embedder, f"token_embedder_{name}").weight
            for model in (source, target)
        )
        assert target_table[[target_ids[item] for item in source_ids]].equal(source_table)
    for name in ("tagger.encoder", "parser.encoder"):
        expected, actual = (model.get_submodule(name).state_dict() for model in (source, target))
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_tagging_loss_marginalizes_over_missing_tags():
    parser = build_untrained_parser(load_config("text"), scale=1.0)
    sentence = GOLD[0].with_arcs(word.arcs for word in GOLD[0])
    sentence.words[:2] = (
        replace(sentence.words[0], form="小猫", upos="_"),
        replace(sentence.words[1], form="喝", upos="VERB"),
    )
    gold_rows = build_tensors(parser, [sentence])["labels"][:3]
    names = list(get_model(parser).vocab.get_token_to_index_vocabulary("unit_labels"))
    probabilities = (logits := torch.randn(3, len(names))).softmax(1)
    expected = [
        row[[name.startswith(prefix) for name in names]].sum().log()
        for row, prefix in zip(probabilities, ["B-", "E-", "S-VERB"], strict=True)
    ]
    get_model(parser).tagger.label_smoothing = 0
    positions = torch.tensor(["BMES".index(name[0]) for name in names])
    loss = get_model(parser).tagger.compute_loss(logits, gold_rows, positions)
    torch.testing.assert_close(loss, -sum(expected))


def test_parser_is_trained_on_the_predicted_segmentation(monkeypatch):
    parser, recorded_arcs = build_untrained_parser(load_config("text")), []
    model, inputs = get_model(parser), build_tensors(parser, GOLD[:1])
    model.given_tags, unit_count = 0, len(inputs["labels"])
    # Every unit is predicted to be a word.
    monkeypatch.setattr(
        model.word_decoder, "compute_boundary_probabilities", lambda *_: np.ones(unit_count)
    )
    monkeypatch.setattr(
        model.parser, "compute_summed_loss", lambda _, arcs: recorded_arcs.append(arcs) or 0
    )
    model.train()(**inputs)
    assert len(recorded_arcs[0]) == unit_count > len(GOLD[0])


def test_gold_arcs_are_projected_onto_split_and_merged_words():
    arcs, gold_ends = [(1, 2, 10), (2, 0, 20), (3, 4, 30), (4, 2, 40)], [2, 3, 4, 6]
    assert project_gold_arcs(arcs, gold_ends, gold_ends) == arcs
    assert project_gold_arcs(arcs, gold_ends, [1, 2, 3, 6]) == [
        (1, 2, UNSEEN_LABEL),
        (2, 3, 10),
        (3, 0, 20),
        (4, 3, 40),
    ]
    assert project_gold_arcs(arcs, gold_ends, [2, 4, 6]) is None  # no arc joins words 2 and 3


@given(st.sampled_from(enumerate_trees(4)), st.sets(st.integers(1, 7)))
def test_projected_tree_is_a_tree(heads, boundaries):
    gold_arcs = [(dependent, head, 0) for dependent, head in enumerate(heads, 1)]
    ends = [*sorted(boundaries), 8]
    arcs = project_gold_arcs(gold_arcs, [2, 3, 6, 8], ends)
    assume(arcs is not None)
    assert [word for word, _, _ in arcs] == list(range(1, len(ends) + 1))
    assert is_rooted_dag([head] for _, head, _ in arcs)
