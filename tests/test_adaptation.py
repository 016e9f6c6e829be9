"""`xparse adapt`."""

import json
import re
import shutil

import pytest
import torch

import xparse
from tests.helpers import DEV, FIXTURES, INPUTS, is_valid
from xparse import Arc
from xparse.formats.annotations import GUESSED, has_misc_flag
from xparse.plugin.archives import open_archive
from xparse.plugin.callbacks import TuneProcess
from xparse.training.adaptation import write_interpolated_archive

TRAIN, TARGET_DEV = FIXTURES / "recipes.train.conllu", FIXTURES / "recipes.dev.conllu"


@pytest.fixture
def adapt(archives, cli, tmp_path):
    """Return a function that runs `xparse adapt` with a short schedule."""

    def run_adapt(*options, source=archives["trees"], directory=tmp_path / "out", dev=TARGET_DEV):
        schedule = ["--epochs", 12, "--learning-rate", 0.04]
        return cli("adapt", source, "--dev", dev, "-s", directory, *schedule, *options)

    return run_adapt


def prepare_target_files(kind, directory):
    """Return the train and dev paths: for graphs, of copies with non-UD labels in `directory`."""
    if kind == "trees":
        return TRAIN, TARGET_DEV
    for path in (TRAIN, TARGET_DEV):
        graphs = (
            tree.with_arcs([Arc(word.head, word.label.title())] for word in tree)
            for tree in xparse.read_conll(path)
        )
        (directory / path.name).write_bytes("".join(map(str, graphs)).encode())
    return directory / TRAIN.name, directory / TARGET_DEV.name


def read_report(directory):
    return json.loads((directory / "report.json").read_bytes())


def test_output_archive_improves_dev_score_is_self_contained_and_is_adaptable(
    kind, adapt, archives, tmp_path
):
    source = shutil.copy(archives[kind], tmp_path / "source.tar.gz")
    train, dev = prepare_target_files(kind, tmp_path)
    status, output, errors = adapt("--train", train, source=source, dev=dev)
    assert (status, errors) == (0, "")
    source.unlink()
    result = shutil.move(tmp_path / "out" / "model.tar.gz", tmp_path / "moved.tar.gz")
    config = json.loads((tmp_path / "out/config.json").read_bytes())
    assert config["trainer"]["num_epochs"] == 12
    shutil.rmtree(tmp_path / "out")

    gold = list(xparse.read_conll(dev))
    metric = "LAS" if kind == "trees" else "LF"
    before, after = (xparse.load(path).score(gold)[metric] for path in (archives[kind], result))
    assert after > before
    assert f"Dev {metric} on gold words and tags: {before:.2f} before, {after:.2f} after" in output
    options = ["--train", DEV[kind], "--new-scorer"]
    assert adapt(*options, source=result, dev=dev)[0] == 0
    config = json.loads((tmp_path / "out/stages/supervised/config.json").read_bytes())
    assert config["model"]["initializer"]["regexes"][0][1]["keep_scorer"] is False


def test_source_is_kept_if_no_stage_improves_dev_score(adapt, parsers, tmp_path):
    options = ["--train", TRAIN, "--learning-rate", 3, "--epochs", 1]
    assert "No training beat the source" in adapt(*options, dev=DEV["trees"])[1]
    gold = list(xparse.read_conll(TRAIN))
    assert xparse.load(tmp_path / "out/model.tar.gz").parse(gold) == parsers["trees"].parse(gold)
    assert read_report(tmp_path / "out")["gain"]["LAS"]["high"] == 0


def test_interpolation_averages_shared_weights_and_keeps_new_rows(kind, adapt, archives, tmp_path):
    train, dev = prepare_target_files(kind, tmp_path)
    assert "supervised 50%" in adapt("--train", train, source=archives[kind], dev=dev)[1]
    paths = archives[kind], tmp_path / "out/stages/supervised/run/model.tar.gz", tmp_path / "mean"
    write_interpolated_archive(*paths)
    source, trained, result = models = [open_archive(path).model for path in paths]
    assert torch.allclose(result.root, (source.root + trained.root) / 2, atol=1e-6)
    before, after, interpolated = (
        model.text_field_embedder.token_embedder_tokens.weight for model in models
    )
    row_count = len(before)
    assert torch.allclose(interpolated[:row_count], (before + after[:row_count]) / 2, atol=1e-6)
    assert len(after) > row_count
    assert torch.equal(interpolated[row_count:], after[row_count:])


def test_partial_trees_are_completed_before_training(adapt, tmp_path):
    trees = list(xparse.read_conll(TRAIN))
    partial = [
        tree.with_arcs(word.arcs * (index % 3 != number % 3) for index, word in enumerate(tree))
        for number, tree in enumerate(trees)
    ]
    (tmp_path / "partial").write_bytes("".join(map(str, partial)).encode())
    assert adapt("--train", tmp_path / "partial", "--epochs", 20)[0] == 0
    stages = [name for name in read_report(tmp_path / "out")["scores"] if "%" not in name]
    assert stages == ["source", "supervised", "recompleted"]
    completed = xparse.read_conll(tmp_path / "out" / "stages" / "supervised" / "train")
    for partial_tree, completed_tree in zip(partial, completed, strict=True):
        assert is_valid(completed_tree)
        for before, after in zip(partial_tree, completed_tree, strict=True):
            assert before.arcs == (() if has_misc_flag(after, GUESSED) else after.arcs)


def test_finished_run_is_replaced_only_with_force(adapt, tmp_path):
    adapt("--train", TRAIN)
    model, notes = tmp_path / "out" / "model.tar.gz", tmp_path / "out" / "notes"
    original_bytes = model.read_bytes()
    notes.write_bytes(b"mine")
    assert "contains a finished run" in adapt("--train", TRAIN)[2]
    assert "would delete this input" in adapt("--train", TRAIN, "--force", source=model)[2]
    assert "cycle.conllu:4" in adapt("--train", INPUTS / "cycle.conllu", "--force")[2]
    assert "did not write" in adapt("--train", TRAIN, "--force", directory=tmp_path)[2]
    assert model.read_bytes() == original_bytes
    assert adapt("--train", TRAIN, "--force", "--seed", 2)[0] == 0
    assert model.read_bytes() != original_bytes
    assert notes.read_bytes() == b"mine"


@pytest.mark.parametrize("is_checkpoint_truncated", [False, True])
def test_interrupted_run_resumes_from_last_complete_checkpoint(
    is_checkpoint_truncated, adapt, tmp_path, monkeypatch
):
    epochs = []

    def interrupt_once(self, trainer, metrics, epoch, **options):
        epochs.append(epoch)
        if epochs == [0, 1, 2]:
            raise KeyboardInterrupt

    monkeypatch.setattr(TuneProcess, "on_epoch", interrupt_once)
    assert adapt("--train", TRAIN)[0] == 130
    assert not (tmp_path / "out" / "model.tar.gz").exists()
    assert "other files or options" in adapt("--train", TRAIN, "--seed", 2)[2]
    if is_checkpoint_truncated:
        (tmp_path / "out/stages/supervised/run/model_state_e3_b0.th").write_bytes(b"PK")
    assert adapt("--train", TRAIN)[0] == 0
    assert epochs == [0, 1, 2, *range(2, 12)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "no training data"),
        (["--train", "missing"], "missing: No such file"),
        (["--train", INPUTS / "gbk.conllu"], "gbk.conllu:1: not utf-8"),
        (["--train", INPUTS / "unparsed.conllu"], "no word in the file has a head"),
        (["--unlabeled", TRAIN], "requires a --teacher"),
        (["--train", TRAIN, "--teacher", "builtin"], "requires --unlabeled"),
        (["--unlabeled", INPUTS / "empty.conllu", "--teacher", "builtin"], "is empty"),
        (["--unlabeled", TRAIN, "--tokens", "--teacher", "builtin"], "needs UPOS tags"),
    ],
)
def test_invalid_input_prints_one_error_line_and_writes_nothing(options, message, adapt, tmp_path):
    status, output, errors = adapt(*options)
    assert (status, output, errors.count("\n")) == (1, "", 1)
    assert message in errors
    assert not (tmp_path / "out").exists()


def test_pseudo_labeled_stage_runs_without_annotated_data(adapt, built_in, tmp_path):
    assert adapt("--unlabeled", TRAIN, "--teacher", "builtin")[0] == 0
    training_data = xparse.read_conll(tmp_path / "out/stages/taught/train")
    expected = built_in.parse(xparse.read_conll(TRAIN))
    assert sorted(map(str, training_data)) == sorted(map(str, expected))
    assert read_report(tmp_path / "out")["kept"].startswith("taught")


def test_dev_sentences_are_excluded_from_training(adapt, archives, tmp_path):
    dev = list(xparse.read_conll(TARGET_DEV))
    (tmp_path / "train").write_bytes(TRAIN.read_bytes() + str(dev[0]).encode())
    (tmp_path / "raw").write_bytes(TARGET_DEV.read_bytes() + DEV["trees"].read_bytes())
    options = ["--unlabeled", tmp_path / "raw", "--teacher", archives["trees"], "--epochs", 1]
    output = adapt("--train", tmp_path / "train", *options)[1]
    assert "train: 1 sentence is also in the dev" in output
    assert f"raw: {len(dev)} sentences are also in the dev" in output
    training_data = [tree.forms for tree in xparse.read_conll(tmp_path / "out/stages/taught/train")]
    assert len(training_data) > len(list(xparse.read_conll(TRAIN)))
    assert not any(tree.forms in training_data for tree in dev)
    assert "every sentence is in the dev file" in adapt("--train", TARGET_DEV, "--force")[2]


@pytest.mark.parametrize("request_file", [b'{"inputs": {}, "options": {}}', b"[]", b"\xff"])
def test_force_deletes_nothing_in_another_programs_directory(request_file, adapt, tmp_path):
    files = {"request.json": request_file, "config.json": b"theirs", "model.tar.gz": b"theirs"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert "did not write" in adapt("--train", TRAIN, "--force", directory=tmp_path)[2]
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_paths_may_contain_brackets_and_colons(adapt, archives, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(archives["trees"], "v:[1].tar.gz")
    shutil.copy(TRAIN, "a:[b],c")
    status, _, errors = adapt("--train", "a:[b],c", source="v:[1].tar.gz", directory="run:[2]")
    assert (status, errors) == (0, "")
    assert read_report(tmp_path / "run:[2]")["kept"] != "source"


def test_target_domain_may_use_a_different_tagset(adapt, tmp_path):
    for path in (TRAIN, TARGET_DEV):
        text = re.sub("\t[A-Z]+\t", lambda tag: tag[0].lower(), path.read_text(encoding="utf-8"))
        (tmp_path / path.name).write_bytes(text.encode())
    assert adapt("--train", tmp_path / TRAIN.name, dev=tmp_path / TARGET_DEV.name)[0] == 0
    assert read_report(tmp_path / "out")["kept"] != "source"


def test_failed_export_saves_the_model_and_exits_with_an_error(adapt, tmp_path, monkeypatch):
    def raise_type_error(*arguments, **options):
        raise TypeError("unexpected argument")

    monkeypatch.setattr("torch.onnx.export", raise_type_error)
    status, _, errors = adapt("--train", TRAIN, "--epochs", 1)
    assert status == 1
    assert "export failed: TypeError: unexpected argument" in errors
    assert read_report(tmp_path / "out")["export"]["status"] == "failed"
    [parse] = xparse.load(tmp_path / "out/model.tar.gz").parse([next(xparse.read_conll(TRAIN))])
    assert is_valid(parse)


def test_model_that_runs_only_in_torch_is_reported(adapt, tmp_path):
    source = FIXTURES / "archives/format-1/text.tar.gz"
    status, _, errors = adapt("--train", TRAIN, "--epochs", 1, source=source)
    assert status == 0
    assert "RNN encoders cannot be traced" in errors
    assert read_report(tmp_path / "out")["export"]["status"] == "unsupported"
