"""The large built-in model. The tests that parse download its encoder, 400 MB, once."""

import pickle
import tarfile

import pytest
from allennlp.models.archival import load_archive

import xparse
from tests.helpers import FIXTURES, is_valid
from xparse import InputError
from xparse.archives import large_encoder
from xparse.archives.files import CONFIG
from xparse.builtin import BUILT_IN_FILES


@pytest.fixture(scope="module")
def built_in_large():
    try:
        return xparse.load("builtin-large")
    except InputError as error:
        if "could not download" not in str(error):
            raise
        pytest.skip(str(error))


def test_built_in_models_fit_the_size_limit_and_contain_no_absolute_path():
    assert sum(path.stat().st_size for path in BUILT_IN_FILES.values()) < 60e6
    with tarfile.open(BUILT_IN_FILES["builtin-large"]) as archive:
        assert b'": "/' not in archive.extractfile(CONFIG).read()


@pytest.fixture(params=["built_in", pytest.param("built_in_large", marks=pytest.mark.slow)])
def built_in_parser(request):
    return request.getfixturevalue(request.param)


def test_built_in_models_parse_questions_and_imperatives(built_in_parser):
    question, command = built_in_parser.parse_text("你吃饭了吗\n请把门关上。")
    particle = question.words[-1]
    assert (particle.form, particle.upos, particle.label) == ("吗", "PART", "discourse:sp")
    assert "门" in command.forms
    assert is_valid(command)


def test_simplified_and_traditional_scripts_parse_identically(built_in_parser):
    variants = [
        "政府决定扩大对农业的投资。",
        "政府決定擴大對農業的投資。",
        "政府决定擴大對农业的投資。",
    ]
    parses = built_in_parser.parse_text("\n".join(variants))
    assert ["".join(parse.forms) for parse in parses] == variants
    assert parses[0].forms == ["政府", "决定", "扩大", "对", "农业", "的", "投资", "。"]
    assert len({tuple((word.upos, word.arcs) for word in parse) for parse in parses}) == 1


@pytest.mark.slow
def test_large_parser_pickles_after_a_parse(built_in_large):
    expected = built_in_large.parse_text("你吃饭了吗？")
    assert pickle.loads(pickle.dumps(built_in_large)).parse_text("你吃饭了吗？") == expected


@pytest.mark.slow
def test_adapted_archive_includes_the_encoder(built_in_large, cli, tmp_path, monkeypatch):
    train, dev = (FIXTURES / f"recipes.{split}.conllu" for split in ("train", "dev"))
    # No stage improves on the source, so the result is a copy, which must include the encoder.
    monkeypatch.setattr(
        "xparse.training.adaptation.Adaptation._adapt_parser", lambda self, best: best
    )
    assert cli("adapt", "builtin-large", "--train", train, "--dev", dev, "-s", tmp_path)[0] == 0
    monkeypatch.setenv(large_encoder.DIRECTORY_VARIABLE, str(tmp_path / "missing"))
    text = "把洋葱切成丝。"
    assert xparse.load(tmp_path / "model.tar.gz").parse_text(text) == built_in_large.parse_text(
        text
    )
    assert load_archive(tmp_path / "model.tar.gz").model.vocab.get_vocab_size("labels") > 40


@pytest.mark.slow
def test_unavailable_encoder_produces_a_one_line_error_with_instructions(
    cli, tmp_path, monkeypatch
):
    def fail_download(*_, **__):
        raise ConnectionError

    def get_error_output():
        status, _, errors = cli("parse", FIXTURES / "trees.dev.conllu", "-m", "builtin-large")
        assert (status, errors.count("\n")) == (1, 1)
        assert large_encoder.REVISION in errors
        return errors

    monkeypatch.delenv(large_encoder.DIRECTORY_VARIABLE, raising=False)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail_download)
    assert large_encoder.DIRECTORY_VARIABLE in get_error_output()
    monkeypatch.setenv(large_encoder.DIRECTORY_VARIABLE, str(tmp_path))
    assert "has no model.safetensors" in get_error_output()
    (tmp_path / "model.safetensors").write_bytes(b"another model")
    assert "not the encoder of builtin-large" in get_error_output()
