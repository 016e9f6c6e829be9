"""Parsing words through the Python API and the predictors."""

import itertools
import json

import pytest
import torch
from allennlp.predictors import Predictor

import xparse
from tests.helpers import DEV, FIXTURES, get_model, is_valid
from xparse import InputError
from xparse.backends.onnx_backend import OnnxBackend
from xparse.features.batching import BatchSize
from xparse.formats.sentence import MAX_WORDS

TOKENS, TAGS = ["小猫", "喝", "茶"], ["NOUN", "VERB", "NOUN"]


def test_parse_has_arcs_and_serializes_as_conll(parsers):
    [parse] = parsers["trees"].parse([TOKENS], tags=[TAGS])
    assert [(word.head, word.label) for word in parse] == [(2, "nsubj"), (0, "root"), (2, "obj")]
    assert str(parse).startswith("1\t小猫\t_\tNOUN\tNOUN\t_\t2\tnsubj\t_\t_\n")


def test_forms_are_returned_unchanged(kind, parsers):
    forms = [" 前", "后 ", "#", "_", "\u3000", "😀" * 500]
    assert parsers[kind].parse([forms], tags=[["X"] * 6])[0].forms == forms


def test_parses_do_not_depend_on_the_thread_count(kind, parsers, monkeypatch):
    monkeypatch.setattr("xparse.backends.torch_backend.CPU_BATCH", BatchSize(8, 8))
    sentences = list(xparse.read_conll(DEV[kind], parsers[kind].layout)) * 5
    expected = parsers[kind].parse(sentences)
    torch.set_num_threads(2)
    try:
        assert parsers[kind].parse(sentences) == expected
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)


def test_input_is_not_mutated(parsers):
    sentences = list(xparse.read_conll(FIXTURES / "inputs" / "unparsed.conllu"))
    assert parsers["trees"].parse(sentences)[0].is_annotated
    assert not sentences[0].is_annotated


@pytest.mark.parametrize(
    ("sentences", "tags", "message"),
    [
        ([[], TOKENS], None, "sentence 2: this model needs UPOS tags"),
        (TOKENS, None, "sentence 1: tokens should be a list of strings"),
        ([TOKENS], [TAGS[:2]], "sentence 1: 3 tokens but 2 tags"),
        ([TOKENS], [], "1 sentences but 0 lists of tags"),
        ([["长"] * (MAX_WORDS + 1)], None, "sentence 1: .* limit"),
        ([xparse.Sentence([xparse.Word("长")] * (MAX_WORDS + 1))], None, "sentence 1: .* limit"),
    ],
)
def test_invalid_arguments_are_rejected(parsers, sentences, tags, message):
    with pytest.raises(InputError, match=message):
        parsers["trees"].parse(sentences, tags=tags)


def test_stream_consumes_its_input_lazily(parsers, monkeypatch):
    monkeypatch.setattr("xparse.pipeline.parser.WINDOW_WORDS", 100)
    source = itertools.repeat(next(xparse.read_conll(DEV["trees"])), 1000)
    assert is_valid(next(parsers["trees"].stream(source)))
    assert len(list(source)) > 980


def count_differing_words(first_parser, second_parser, path):
    sentences = list(xparse.read_conll(path, first_parser.layout))
    first_words, second_words = (
        itertools.chain.from_iterable(parser.parse(sentences))
        for parser in (first_parser, second_parser)
    )
    return sum(first != second for first, second in zip(first_words, second_words, strict=True))


def test_bf16_converts_the_weights_and_approximates_fp32(kind, archives, parsers, monkeypatch):
    monkeypatch.setattr("xparse.backends.torch_precision.has_bf16", lambda device: True)
    parser = xparse.load(archives[kind], precision="bf16")
    assert get_model(parser).root.dtype == torch.bfloat16
    assert get_model(parsers[kind]).root.dtype == torch.float32
    assert count_differing_words(parser, parsers[kind], DEV[kind]) <= 2


def test_int8_quantizes_the_graphs_and_approximates_fp32(kind, archives, parsers):
    parser = xparse.load(archives[kind], precision="int8")
    assert isinstance(parser.backend, OnnxBackend)
    assert any(b"MatMulIntegerToFloat" in graph for graph, _ in parser.backend._graphs.values())
    assert count_differing_words(parser, parsers[kind], DEV[kind]) <= 2


def test_json_predictor_reads_and_writes_json_lines(kind, archives, parsers):
    predictor = Predictor.from_path(archives[kind], import_plugins=False)
    inputs = {"id": 7, "tokens": TOKENS, "tags": TAGS}
    line = predictor.dump_line(
        predictor.predict_json(predictor.load_line("\ufeff" + json.dumps(inputs)))
    )
    assert "小猫" in line
    assert json.loads(line) == inputs | parsers[kind].parse([TOKENS], tags=[TAGS])[0].to_json()
    assert ("heads" if kind == "trees" else "arcs") in json.loads(line)

    outputs = predictor.predict_batch_json([{"tokens": []}, inputs])
    assert [output["tokens"] for output in outputs] == [[], TOKENS]
    with pytest.raises(InputError, match="JSON input 2: .*--use-dataset-reader"):
        predictor.load_line("1\t她")
    with pytest.raises(InputError, match="JSON input 3: this model needs UPOS"):
        predictor.load_line('{"tokens": ["她"]}')


@pytest.mark.parametrize(
    "argument", ["小猫喝茶。", None, ["小猫喝茶。"], [7], FIXTURES, xparse.Sentence([])]
)
def test_argument_of_the_wrong_type_raises_an_input_error(argument, parsers):
    for method in (parsers["trees"].parse, parsers["trees"].stream, parsers["trees"].score):
        with pytest.raises(InputError, match="should be"):
            list(method(argument))


def test_score_accepts_an_iterator_and_requires_annotation(parsers):
    scores = parsers["trees"].score(xparse.read_conll(DEV["trees"]))
    assert scores == parsers["trees"].score(list(xparse.read_conll(DEV["trees"])))
    assert scores["LAS"] > 75
    with pytest.raises(InputError, match="no word in the file has a head"):
        parsers["trees"].score(xparse.read_conll(FIXTURES / "inputs" / "unparsed.conllu"))


def test_bf16_is_rejected_without_hardware_support(archives, monkeypatch):
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {"avx2": True})
    with pytest.raises(InputError, match="no bf16 instructions"):
        xparse.load(archives["trees"], precision="bf16")
