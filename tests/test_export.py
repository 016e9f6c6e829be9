"""`xparse export`, and parsing on ONNX Runtime."""

import json
import multiprocessing
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from allennlp.models.archival import load_archive

import xparse
from tests.helpers import DEV, FIXTURES, get_model, load_config, train_archive
from xparse import InputError
from xparse.archives.export_format import EXPORT_METADATA, EXPORT_VERSION
from xparse.archives.files import EXPORT, TAGGER, repack_archive, unpack_archive
from xparse.backends.onnx_backend import OnnxBackend
from xparse.export import export_archive
from xparse.network.scorer import DiagonalLabelBiaffine
from xparse.network.steps import _METHODS
from xparse.pipeline.backend import Step

FORMAT_1 = FIXTURES / "archives" / "format-1"
WORDS = [word for sentence in xparse.read_conll(DEV["trees"]) for word in sentence]
TEXT = "\n".join("".join(sentence.forms) for sentence in xparse.read_conll(DEV["trees"]))


def build_random_sentences(lengths):
    generator = random.Random(len(lengths))
    samples = [generator.choices(WORDS, k=length) for length in lengths]
    return [
        xparse.Sentence([xparse.Word(word.form, upos=word.upos) for word in words])
        for words in samples
    ]


def assert_parses_close(actual_parses, expected_parses):
    assert actual_parses == expected_parses
    for actual, expected in zip(actual_parses, expected_parses, strict=True):
        confidences = [word.confidence for word in expected]
        assert [word.confidence for word in actual] == pytest.approx(confidences, abs=1e-3)
        assert_parses_close(list(actual.alternatives), list(expected.alternatives))


@pytest.fixture(scope="module")
def exported(archives, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "trees.tar.gz"
    export_archive(archives["trees"], path)
    return path


@pytest.mark.slow
@pytest.mark.parametrize("name", ["trees", "graphs", "encoder"])
def test_backends_agree_for_any_batch_size_and_length(name, cli, tmp_path):
    source, target = FORMAT_1 / f"{name}.tar.gz", tmp_path / "exported.tar.gz"
    assert cli("export", source, "--output", target) == (0, "", "")
    on_torch, on_onnx = map(xparse.load, (source, target))
    assert isinstance(on_onnx.backend, OnnxBackend)
    for lengths in ([1], [70], [2, 2], range(40)):
        sentences = build_random_sentences(lengths)
        assert_parses_close(on_onnx.parse(sentences), on_torch.parse(sentences))


def test_backends_agree_on_diagonal_labels(archives, parsers, tmp_path):
    assert isinstance(get_model(parsers["graphs"]).scorer.label_biaffine, DiagonalLabelBiaffine)
    export_archive(archives["graphs"], tmp_path / "exported.tar.gz")
    sentences = build_random_sentences(range(20))
    on_onnx = xparse.load(tmp_path / "exported.tar.gz")
    assert_parses_close(on_onnx.parse(sentences), parsers["graphs"].parse(sentences))


def test_embedded_tagger_is_exported_or_named_in_the_error(archives, cli, tmp_path):
    source, target = tmp_path / "source.tar.gz", tmp_path / "exported.tar.gz"
    lstm = {"type": "deep_bilstm", "input_dim": 24, "hidden_dim": 8, "num_layers": 1}
    tagger = train_archive(load_config("tagger", {"model.encoder": lstm}), tmp_path / "tagger")
    repack_archive(archives["trees"], {TAGGER: tagger}, source)
    export_archive(source, target)
    on_torch, on_onnx = map(xparse.load, (source, target))
    assert isinstance(on_onnx.word_encoder.tagger.runner.backend, OnnxBackend)
    assert_parses_close(on_onnx.parse_text(TEXT), on_torch.parse_text(TEXT))
    status, _, errors = cli("export", FORMAT_1 / "text.tar.gz", "--output", tmp_path / "other")
    assert status == 1
    assert "the tagger in" in errors
    assert "RNN encoders cannot be traced" in errors


@pytest.mark.slow
def test_backends_agree_on_the_built_in_model(tmp_path):
    repack_archive("builtin", {EXPORT: None}, tmp_path / "unexported.tar.gz")
    on_torch, on_onnx = xparse.load(tmp_path / "unexported.tar.gz"), xparse.load(precision="fp32")
    assert not isinstance(on_torch.backend, OnnxBackend)
    for options in ({}, {"k_best": 3}):
        assert_parses_close(
            on_onnx.parse_text(TEXT, **options), on_torch.parse_text(TEXT, **options)
        )


def test_backends_agree_on_beam_search_and_kept_arcs(archives, exported):
    on_torch, on_onnx = (xparse.load(path, beam_size=4) for path in (archives["trees"], exported))
    partial = [
        sentence.with_arcs(word.arcs * (word.id % 2) for word in sentence)
        for sentence in xparse.read_conll(DEV["trees"])
    ]
    for options in ({"k_best": 3}, {"keep_arcs": True}):
        assert_parses_close(on_onnx.parse(partial, **options), on_torch.parse(partial, **options))


def test_allennlp_loads_an_exported_archive(archives, exported):
    expected, actual = (load_archive(path).model for path in (archives["trees"], exported))
    assert actual.root.equal(expected.root)
    assert actual.vocab == expected.vocab


@pytest.mark.slow
def test_parser_is_thread_safe_from_its_first_parse(built_in):
    parser, texts = xparse.load(), [TEXT * copies for copies in (1, 40, 2, 30) * 2]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(parser.parse_text, texts)) == list(map(built_in.parse_text, texts))


@pytest.mark.slow
def test_parser_works_after_a_fork(built_in):
    expected = built_in.parse_text(TEXT * 50)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(built_in.parse_text(TEXT * 50) != expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_corrupted_graph_and_newer_export_version_are_rejected(exported, tmp_path):
    with unpack_archive(exported) as directory:
        metadata = json.loads((directory / EXPORT_METADATA).read_bytes())
        (directory / EXPORT / "encode.onnx").write_bytes(b"damaged")
        with pytest.raises(InputError, match="graph does not load"):
            xparse.load(directory).parse(build_random_sentences([3]))
        (directory / EXPORT_METADATA).write_text(
            json.dumps(metadata | {"version": EXPORT_VERSION + 1}), encoding="utf-8"
        )
        with pytest.raises(InputError, match="upgrade xparse"):
            xparse.load(directory)


def test_export_does_not_overwrite_its_source(exported, cli):
    assert "would overwrite" in cli("export", exported, "--output", exported)[2]


@pytest.mark.parametrize(
    "command",
    [
        ["parse", DEV["trees"], "--model", FORMAT_1 / "trees.tar.gz"],
        ["parse", DEV["trees"], "--device", "cuda"],
        ["export", "builtin", "--output", "out"],
        ["adapt", "--dev", "dev", "-s", "out"],
    ],
)
def test_missing_training_dependencies_produce_install_commands(command, cli, monkeypatch):
    monkeypatch.setattr("xparse.errors.find_spec", lambda name: None)
    status, _, errors = cli(*command)
    assert (status, errors.count("\n")) == (1, 1)
    assert "pip install" in errors
    assert "[train]" in errors
    assert "--no-deps allennlp" in errors


def test_export_rejects_a_graph_that_is_correct_only_at_the_traced_length(monkeypatch, tmp_path):
    def score_edges(steps, states, mask):
        scores, label_states = steps.score_edges(states, mask)
        return scores + len(states[0]), label_states  # tracing stores `len` as a constant

    monkeypatch.setitem(_METHODS, Step.SCORE_EDGES, score_edges)
    with pytest.raises(InputError, match="graphs disagree with torch"):
        export_archive(FIXTURES / "archives/format-1/graphs.tar.gz", tmp_path / "exported.tar.gz")
    assert not list(tmp_path.iterdir())
