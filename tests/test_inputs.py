"""Unusual and invalid input files, through every interface."""

import json
import os
import re

import pytest
from allennlp.commands import main as allennlp_main

import xparse
from tests.helpers import (
    FIXTURES,
    INPUTS,
    build_tree,
    build_untrained_parser,
    get_model,
    is_valid,
    load_config,
    parse_conll_text,
    run_module,
    train_archive,
)
from xparse import InputError, Layout
from xparse.features.batching import BatchSize
from xparse.formats.tokens import build_sentence
from xparse.pipeline import parser as parser_module

# The file name and encoding of each variant of clean.conllu.
CLEAN_VARIANTS = [
    ("windows.conllu", "utf-8"),
    ("loose-blank-lines.conllu", "utf-8"),
    ("eight-columns.conll", "utf-8"),
    ("spaces-for-tabs.conll", "utf-8"),
    ("gbk.conllu", "gbk"),
]


@pytest.fixture(params=["xparse parse", "allennlp predict", "python"])
def parse_file(request, kind, archives, parsers, cli, monkeypatch, tmp_path):
    """Return a function that parses a file in `INPUTS` and returns the CoNLL output."""

    def run_command(path, encoding):
        status, output, errors = cli("parse", path, "-m", archives[kind], "--encoding", encoding)
        if status:
            raise InputError(errors)
        return output

    def run_predictor(path, encoding):
        arguments = ["allennlp", "predict", archives[kind], path, "--use-dataset-reader"]
        arguments += ["--predictor", "parse_to_conll", "--output-file", tmp_path / "out"]
        arguments += ["-o", f'{{"validation_dataset_reader.encoding": "{encoding}"}}']
        monkeypatch.setattr("sys.argv", list(map(str, arguments)))
        allennlp_main()
        return (tmp_path / "out").read_bytes().decode()

    def call_api(path, encoding):
        return "".join(map(str, parsers[kind].parse(xparse.read_conll(path, encoding=encoding))))

    interfaces = {
        "xparse parse": run_command,
        "allennlp predict": run_predictor,
        "python": call_api,
    }
    return lambda name, encoding="utf-8": interfaces[request.param](INPUTS / name, encoding)


def strip_arcs(text):
    """Return the lines of `text` without HEAD, DEPREL and the repeated rows of a word."""
    rows = (re.sub(r"^(\d+(\t[^\t]*){5})\t[^\t]*\t[^\t]*", r"\1", row) for row in text.split("\n"))
    return list(dict.fromkeys(rows))


def train_on_files(kind, names, run_directory, **overrides):
    """Train a `kind` model for one epoch on the comma-separated `names`. Return its archive."""
    paths = ",".join(str(INPUTS / name) for name in names.split(","))
    overrides |= {"train_data_path": paths, "trainer.num_epochs": 1}
    if kind == "graphs":
        overrides["dataset_reader.allow_trees"] = True
    return train_archive(load_config(kind, overrides), run_directory)


def test_file_variants_parse_like_the_clean_file(parse_file):
    expected = parse_file("clean.conllu")
    assert [sentence.forms for sentence in parse_conll_text(expected, Layout.SEMEVAL)] == [
        ["她", "笑"],
        ["雨", "停", "了"],
    ]
    for name, encoding in CLEAN_VARIANTS:
        assert parse_file(name, encoding) == expected, name
    with pytest.raises(InputError, match="gbk.conllu:1: not utf-8.*--encoding"):
        parse_file("gbk.conllu")


def test_gold_arcs_do_not_affect_predictions(parse_file):
    assert parse_file("unparsed.conllu") == parse_file("unseen-label.conllu")
    assert parse_file("clean.conllu") == parse_file("unparsed.conllu") + parse_file("partial.conll")
    [predicted] = parse_conll_text(parse_file("unseen-label.conllu"), Layout.SEMEVAL)
    [gold] = xparse.read_conll(INPUTS / "unseen-label.conllu")
    assert predicted.words[0].label != gold.words[0].label


def test_parsing_writes_valid_arcs_and_preserves_everything_else(parse_file):
    for name in ["extra-lines", "odd-forms", "one-word", "cycle", "head-out-of-range"]:
        input_text = (INPUTS / f"{name}.conllu").read_bytes().decode()
        output = parse_file(f"{name}.conllu")
        assert strip_arcs(output) == strip_arcs(input_text)
        assert all(map(is_valid, parse_conll_text(output, Layout.SEMEVAL)))
    assert parse_file("one-word.conllu").lower().split("\t")[6:8] == ["0", "root"]
    assert parse_file("empty.conllu") == ""


@pytest.mark.slow
def test_file_variants_train_the_same_weights_as_the_clean_file(kind, tmp_path):
    weights = {}
    for name, encoding in [("clean.conllu", "utf-8"), *CLEAN_VARIANTS]:
        overrides = {"dataset_reader.encoding": encoding}
        model = get_model(xparse.load(train_on_files(kind, name, tmp_path / name, **overrides)))
        weights[name] = [parameter.tolist() for parameter in model.parameters()]
        assert weights[name] == weights["clean.conllu"], name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("cycle.conllu", "cycle.conllu:4: words 1, 2 form a cycle"),
        ("head-out-of-range.conllu", "range.conllu:4: head 9 is out of range"),
        ("empty.conllu", "empty.conllu: the file is empty"),
        ("gbk.conllu", 'gbk.conllu:1: not utf-8.*"encoding" option'),
        ("unparsed.conllu", "unparsed.conllu:1: no word in the file has a head"),
        ("clean.conllu,partial.conll", "partial.conll:2: training needs a head for every word"),
        ("partial.conll", "no training sentence has a head for every word"),
    ],
)
def test_invalid_training_data_is_rejected(kind, names, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train_on_files(kind, names, tmp_path)


@pytest.mark.slow
def test_unusual_forms_round_trip_through_the_vocabulary_file(kind, tmp_path):
    separators = build_tree([0, 1, 1, 1], forms=["a\u2028b", "\x85", "\x0b\x1c", "@@PADDING@@"])
    (tmp_path / "separators").write_bytes(str(separators).encode())
    names = f"odd-forms.conllu,extra-lines.conllu,one-word.conllu,{tmp_path / 'separators'}"
    parser = xparse.load(train_on_files(kind, names, tmp_path / "run", vocabulary={}))
    forms = {"40 000", "#", "_", "\u200b", "<b>&", *separators.forms}
    assert forms <= get_model(parser).vocab.get_token_to_index_vocabulary("tokens").keys()
    assert is_valid(parser.parse([separators])[0])


@pytest.mark.slow
def test_wordpiece_encoder_accepts_unusual_forms_and_input_longer_than_its_window(kind, tmp_path):
    from transformers import BertConfig, BertModel, BertTokenizerFast

    subwords = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "1", "小", "猫"]
    (tmp_path / "vocab.txt").write_text("\n".join(subwords), encoding="utf-8")
    BertTokenizerFast(str(tmp_path / "vocab.txt")).save_pretrained(tmp_path)
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    BertModel(BertConfig(len(subwords), hidden_size=32, **sizes)).save_pretrained(tmp_path)
    bert = {
        "type": "pretrained_transformer_mismatched",
        "model_name": str(tmp_path),
        "max_length": 512,
    }
    overrides = {
        "dataset_reader.token_indexers": {"subwords": bert},
        "vocabulary": {},
        "model.initializer": {},
        "model.text_field_embedder": {"token_embedders": {"subwords": bert}},
    }
    parser = build_untrained_parser(load_config(kind, overrides))
    sentences = [*xparse.read_conll(INPUTS / "odd-forms.conllu"), build_sentence(["小猫"] * 300)]
    for sentence, parse in zip(sentences, parser.parse(sentences), strict=True):
        assert parse.forms == sentence.forms
        assert is_valid(parse)


@pytest.mark.slow
def test_tree_of_depth_1500_trains_and_parses(kind, tmp_path):
    chain = build_tree(range(1500))
    (tmp_path / "chain").write_bytes(str(chain).encode())
    parser = xparse.load(train_on_files(kind, str(tmp_path / "chain"), tmp_path / "run"))
    [parse] = parser.parse([chain])
    assert len(parse) == 1500
    assert is_valid(parse)


def test_order_and_parses_do_not_depend_on_batch_or_window_size(kind, parsers, monkeypatch):
    tokens = [["小猫", "喝", "茶"] * repeat_count for repeat_count in (2, 0, 9, 1, 0, 3)]
    tags = [["NOUN", "VERB", "NOUN"] * (len(forms) // 3) for forms in tokens]
    expected = parsers[kind].parse(tokens, tags=tags)
    assert [parse.forms for parse in expected] == tokens
    assert str(expected[1]) == ""
    monkeypatch.setattr("xparse.backends.torch_backend.CPU_BATCH", BatchSize(10, 10))
    monkeypatch.setattr(parser_module, "WINDOW_WORDS", 16)
    assert parsers[kind].parse(tokens, tags=tags) == expected


def test_output_does_not_depend_on_the_locale(archives, cli, tmp_path):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    path, model = INPUTS / "clean.conllu", archives["trees"]
    expected = cli("parse", path, "-m", model)[1].encode()

    piped = run_module("xparse", "parse", "-m", model, input=path.read_bytes(), env=ascii_only)
    assert (piped.returncode, piped.stdout, piped.stderr) == (0, expected, b"")

    arguments = ["--use-dataset-reader", "--predictor", "parse_to_conll", "--silent"]
    arguments += ["--include-package", "xparse", "--output-file", tmp_path / "out"]
    run_module("allennlp", "predict", model, path, *arguments, env=ascii_only)
    assert (tmp_path / "out").read_bytes() == expected


def test_padding_around_tags_and_labels_is_stripped(parse_file):
    [padded] = xparse.read_conll(INPUTS / "padded-label.conllu")
    assert padded == list(xparse.read_conll(INPUTS / "clean.conllu"))[1]
    assert parse_file("padded-label.conllu") == parse_file("partial.conll")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("conllu-plus.conllu", "plus.conllu:1: CoNLL-U Plus"),
        ("spreadsheet-quotes.conllu", "quotes.conllu:3: .*spreadsheet's quoting"),
        ("other-tagset.conllu", r"tagset.conllu:1: .*another tagset \(n, v, u\)"),
        ("some-tags.conllu", "tags.conllu:2: this model needs UPOS tags, and '停' has none"),
    ],
)
def test_file_that_would_be_misinterpreted_is_rejected(name, message, parse_file):
    with pytest.raises(InputError, match=message):
        parse_file(name)


def test_literal_quotes_and_standard_columns_comment_are_accepted():
    header = "# global.columns = ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC\n"
    forms = ['""', '"', '"好"', '"1,200"']
    text = f"{header}# text = {' '.join(forms)}\n{build_sentence(forms)}"
    assert parse_conll_text(text)[0].forms == forms
    with pytest.raises(InputError, match="file:1: .*spreadsheet"):
        parse_conll_text('1\t"好"\t"_"\t"ADJ"\t"_"\t"_"\t0\t"root"')


def test_universal_tags_unseen_in_training_are_accepted(parsers):
    assert is_valid(parsers["trees"].parse([["啊", "%"]], tags=[["INTJ", "SYM"]])[0])


def test_tagger_predictions_replace_unknown_and_missing_tags_in_the_model_input(built_in):
    words = ["政府", "决定", "扩大", "对", "农业", "的", "投资"]
    [baseline] = built_in.parse([words])
    predicted_tags = [word.upos for word in baseline]
    for tags in (list("nvvpnun"), [tag.lower() for tag in predicted_tags]):
        [parse] = built_in.parse([words], tags=[tags])
        assert [word.upos for word in parse] == tags
        assert [word.confidences for word in parse] == [word.confidences for word in baseline]

    partial_tags = ["_", "NOUN", *"_____"]
    [parse] = built_in.parse([words], tags=[partial_tags])
    completed_tags = [predicted_tags[0], "NOUN", *predicted_tags[2:]]
    assert completed_tags != predicted_tags
    assert [word.upos for word in parse] == completed_tags
    assert parse.confidence != baseline.confidence

    # Unlike a joint model, a word-level parser reads the tags that its tagger predicts.
    word_parser = xparse.load(FIXTURES / "archives/format-1/trees.tar.gz", tagger="builtin")
    [parse] = word_parser.parse([words], tags=[partial_tags])
    assert parse.confidence == word_parser.parse([words], tags=[completed_tags])[0].confidence


@pytest.mark.slow
def test_blank_label_is_scored_but_excluded_from_the_vocabulary(kind, cli, tmp_path):
    path = INPUTS / "blank-label.conllu"
    status, output, _ = cli("check", path)
    assert status == 0
    assert re.search("arcs without a label +1 +33.33", output)
    parser = xparse.load(train_on_files(kind, path.name, tmp_path))
    assert set(get_model(parser).vocab.get_token_to_index_vocabulary("labels")) == {"root", "aux"}
    (tmp_path / "system").write_bytes(path.read_bytes().replace(b"2\t_", b"2\tnsubj"))
    scores = json.loads(cli("score", path, tmp_path / "system", "--json")[1])
    assert (round(scores["LAS"], 2), scores["UAS"]) == (66.67, 100)


def test_check_reports_typos_but_accepts_custom_schemes(cli, tmp_path):
    status, output, _ = cli("check", INPUTS / "typos.conllu")
    assert status == 1
    assert output.endswith("3 problems\n")
    assert all(part in output for part in (":2: 'NOUM'", ":2: 'nsbuj'", ":1: the forms spell"))
    labels = ["ROOT", "nsubj", "nn", "nn", "assmod", "advmod", "punct", "rcmod", "dobj"]
    (tmp_path / "custom").write_bytes(str(build_tree([0, *[1] * 8], labels)).encode())
    for path in (tmp_path / "custom", INPUTS / "extra-lines.conllu"):
        assert cli("check", path)[1].endswith("no problems\n")


@pytest.mark.parametrize("sentence_count", [1, 100])
def test_graph_config_rejects_a_treebank_of_trees(sentence_count, tmp_path):
    labels = ["nsubj", "root"] if sentence_count == 1 else ["SBV", "HED"]
    (tmp_path / "trees").write_bytes(str(build_tree([2, 0], labels)).encode() * sentence_count)
    with pytest.raises(InputError, match="trees: no word has more than one head"):
        build_untrained_parser(load_config("graphs", {"train_data_path": str(tmp_path / "trees")}))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["missing.conllu", "no:such.conllu", "cycle.conllu"])
def test_run_can_be_retried_after_a_data_error(name, tmp_path):
    with pytest.raises((InputError, FileNotFoundError), match=name):
        train_archive(load_config("trees", {"validation_data_path": str(INPUTS / name)}), tmp_path)
    assert train_on_files("trees", "clean.conllu", tmp_path).exists()
