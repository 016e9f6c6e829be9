"""The patches of AllenNLP's commands."""

import json
import shutil
import sys

import pytest
from allennlp.commands import main, predict
from allennlp.common import Tqdm

import xparse
from tests.helpers import DEV
from tests.test_builtin_large import built_in_large  # noqa: F401 (a fixture)
from xparse.plugin.patches import override_progress_bars

TEXT = "学生们在图书馆阅读小说。"


@pytest.fixture
def run_allennlp(monkeypatch):
    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["allennlp", *map(str, arguments)])
        main()

    yield run_command
    vars(predict).pop("open", None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "fixture"), [("builtin", "built_in"), ("builtin-large", "built_in_large")]
)
def test_predict_accepts_a_built_in_name(name, fixture, run_allennlp, request, tmp_path):
    [expected] = request.getfixturevalue(fixture).parse_text(TEXT)
    input_path, output_path = tmp_path / "input.jsonl", tmp_path / "output.jsonl"
    input_path.write_text(json.dumps({"text": TEXT}), encoding="utf-8")
    run_allennlp("predict", name, input_path, "--silent", "--output-file", output_path)
    [actual] = json.loads(output_path.read_bytes())["sentences"]
    assert actual["tokens"] == expected.forms
    assert actual["heads"] == [word.head for word in expected]


@pytest.mark.slow
def test_evaluate_accepts_a_built_in_name(run_allennlp, tmp_path):
    run_allennlp("evaluate", "builtin", DEV["trees"], "--output-file", tmp_path / "metrics.json")
    expected = xparse.load(precision="fp32").score_from_text(xparse.read_conll(DEV["trees"]))
    actual = json.loads((tmp_path / "metrics.json").read_bytes())
    assert actual["LAS"] == pytest.approx(expected["LAS"], abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "output"),
    [
        (["model.tar.gz", "input"], "input"),
        (["model.tar.gz", "input"], "symlink"),
        (["model.tar.gz", "input"], "model.tar.gz"),
        (["model.tar.gz", f"{DEV['trees']},input", "--use-dataset-reader"], "input"),
        (["model.tar.gz", "input", "--weights-file", "best.th"], "best.th"),
        ([".", "input"], "best.th"),
    ],
)
def test_predict_rejects_an_output_that_it_reads(
    arguments, output, archives, run_allennlp, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name in ("model.tar.gz", "best.th"):
        shutil.copy(archives["trees"].with_name(name), name)
    shutil.copy(DEV["trees"], "input")
    (tmp_path / "symlink").symlink_to("input")
    content = (tmp_path / output).read_bytes()
    with pytest.raises(SystemExit, match="would overwrite"):
        run_allennlp("predict", *arguments, "--output-file", output)
    assert (tmp_path / output).read_bytes() == content


def test_predict_overwrites_earlier_predictions_in_a_run_directory(
    archives, run_allennlp, tmp_path
):
    run_directory = shutil.copytree(archives["trees"].parent, tmp_path / "run")
    (output := run_directory / "predictions.jsonl").write_bytes(b"earlier")
    options = ["--use-dataset-reader", "--silent", "--output-file", output]
    run_allennlp("predict", run_directory, DEV["trees"], *options)
    assert output.read_bytes().count(b"\n") == len(list(xparse.read_conll(DEV["trees"])))


def test_progress_bar_options_apply_only_within_the_context():
    with override_progress_bars(disable=True):
        assert Tqdm.tqdm([]).disable
    assert not Tqdm.tqdm([]).disable
