"""`xparse distill`."""

import json

import pytest

import xparse
from tests.helpers import DEV, FIXTURES, INPUTS, ROOT, is_valid, load_config_with
from xparse.archives.files import EXPORT, TAGGER, repack_archive
from xparse.builtin import BUILT_IN_FILES
from xparse.pipeline.parser import Parser
from xparse.text.inputs import get_deduplication_key
from xparse.training import datasets
from xparse.training.configs import StudentOptions, build_student_config

TRAIN, RECIPES = FIXTURES / "trees.train.conllu", FIXTURES / "recipes.train.conllu"
LINES = ["".join(sentence.forms) for sentence in xparse.read_conll(RECIPES)]


@pytest.fixture
def distill(cli, tmp_path, monkeypatch):
    """Return a function that distills on two overlapping text files, one with a dev sentence."""
    monkeypatch.setattr("xparse.training.configs._ADAPTATION_EPOCH_RANGE", (1, 1))
    text_paths = [tmp_path / "a.txt", tmp_path / "b.txt"]
    dev_text = "".join(next(xparse.read_conll(DEV["trees"])).forms)
    for path, lines in zip(text_paths, [LINES[:8], [*LINES[5:], dev_text]], strict=True):
        path.write_text("\n".join(lines), encoding="utf-8")

    def run_distill(*options, teacher="builtin"):
        files = ["--unlabeled", *text_paths, "--train", TRAIN, "--dev", DEV["trees"]]
        small_model = ["--config", FIXTURES / "text.jsonnet", "--epochs", 1]
        return cli("distill", teacher, *files, *small_model, "-s", tmp_path / "out", *options)

    return run_distill


@pytest.mark.slow
def test_student_trains_on_pseudo_labeled_and_gold_sentences(distill, built_in, tmp_path):
    status, output, errors = distill("--epochs", 30)
    assert (status, errors) == (0, "")
    assert "b.txt: 1 sentence is also in the dev" in output
    gold, dev = (list(xparse.read_conll(path)) for path in (TRAIN, DEV["trees"]))
    training_data = xparse.read_conll(tmp_path / "out/stages/student/train")
    expected_keys = sorted(map(get_deduplication_key, [*gold, *xparse.read_conll(RECIPES)]))
    assert sorted(map(get_deduplication_key, training_data)) == expected_keys

    student = xparse.load(tmp_path / "out/model.tar.gz")
    # No gold sentence is a recipe, so this accuracy comes from the pseudo-labels.
    assert student.score(built_in.parse_text("\n".join(LINES)))["LAS"] > 50
    scores = json.loads((tmp_path / "out/report.json").read_bytes())["scores"]
    for name, model in {"teacher": built_in, "student": student}.items():
        las = model.score_from_text(dev)["LAS"]
        assert scores[name]["LAS"] == las > 30
        assert scores[name]["words/s"] > 0
        assert any(line.split()[:2] == [name, f"{las:.2f}"] for line in output.splitlines())
    assert "contains a finished run" in distill("--epochs", 30)[2]


@pytest.mark.slow
def test_resumed_run_reuses_stored_pseudo_labels(distill, monkeypatch):
    original_stream, batches = Parser.stream, []

    def interrupt_third_batch(self, sentences, **options):
        if isinstance(sentences, type({}.values())):
            batches.append([] if len(batches) == 2 else list(map(get_deduplication_key, sentences)))
            if not batches[-1]:
                raise KeyboardInterrupt
        return original_stream(self, sentences, **options)

    monkeypatch.setattr(datasets, "_CHARACTERS_PER_TRANSACTION", 25)
    monkeypatch.setattr(Parser, "stream", interrupt_third_batch)
    assert distill()[0] == 130
    assert "other files or options" in distill("--seed", 2)[2]
    assert distill()[0] == 0
    labelled_keys = [text for batch in batches for text in batch]
    assert sorted(labelled_keys) == sorted(map(get_deduplication_key, xparse.read_conll(RECIPES)))


@pytest.mark.parametrize("is_exported", [True, False])
@pytest.mark.slow
def test_large_corpus_is_labelled_in_int8_after_at_most_one_export(
    is_exported, monkeypatch, tmp_path
):
    export_archive, exports = datasets.export_archive, []
    monkeypatch.setattr(datasets, "has_bf16", lambda _: True)
    monkeypatch.setattr(
        datasets, "export_archive", lambda *paths: exports.append(export_archive(*paths))
    )
    repack_archive(
        "builtin", {} if is_exported else {EXPORT: None}, teacher := tmp_path / "model.tar.gz"
    )
    actual = datasets._load_teacher(teacher, "cpu", sentence_count=10**6).parse_text(LINES[0])
    expected = xparse.load("builtin", precision="int8").parse_text(LINES[0])
    assert actual[0].confidence == expected[0].confidence
    assert len(exports) == (0 if is_exported else 1)


def test_graph_teacher_defaults_to_graph_student_config(archives, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("xparse.training.configs._ADAPTATION_EPOCH_RANGE", (1, 1))
    text, teacher = tmp_path / "text", tmp_path / "teacher.tar.gz"
    text.write_text("\n".join(LINES), encoding="utf-8")
    repack_archive(archives["graphs"], {TAGGER: BUILT_IN_FILES["builtin"]}, teacher)
    train = FIXTURES / "graphs.train.conll"
    files = ["--unlabeled", text, "--train", train, "--dev", DEV["graphs"]]
    status, output, errors = cli("distill", teacher, *files, "--epochs", 1, "-s", tmp_path / "out")
    assert (status, errors) == (0, "")
    assert "NLF" in output
    parses = xparse.load(tmp_path / "out/model.tar.gz").parse_text(LINES[0])
    assert [(parse.layout, is_valid(parse)) for parse in parses] == [(xparse.Layout.SEMEVAL, True)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--unlabeled", "missing"], "missing: No such file"),
        (["--unlabeled", INPUTS / "gbk.conllu"], "gbk.conllu:1: not utf-8"),
        (["--config", "missing"], "missing: RUNTIME ERROR: couldn't open import"),
        (["--config", ROOT / "training_configs/tagger.jsonnet"], "model type must be 'joint'"),
    ],
)
@pytest.mark.slow
def test_invalid_input_prints_one_error_line_and_writes_nothing(
    options, message, distill, tmp_path
):
    status, output, errors = distill(*options)
    assert (status, output, errors.count("\n")) == (1, "", 1)
    assert message in errors
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_invalid_student_model_is_rejected_before_labelling(distill, tmp_path):
    settings = f"of_words:: import '{FIXTURES}/trees.jsonnet', state_dim:: 32"
    load_config_with(tmp_path, ROOT / "training_configs/text_to_graphs", settings)
    config = tmp_path / "config.jsonnet"
    status, output, errors = distill("--config", config)
    assert (status, output, errors.count("\n")) == (1, "", 1)
    assert f"{config}: " in errors
    assert "needs the source model's sizes" in errors
    assert not (tmp_path / "out").exists()


def test_teacher_without_tagger_is_rejected(distill, archives):
    assert "raw text needs a tagger" in distill(teacher=archives["trees"])[2]


@pytest.mark.slow
def test_data_loader_workers_do_not_change_the_updates(built_in):
    on_cpu, on_gpu = (
        build_student_config(StudentOptions(), built_in, 10**6, count) for count in (0, 4)
    )
    assert on_gpu["data_loader"] == on_cpu["data_loader"] | {"num_workers": 4}
    assert on_gpu["trainer"] == on_cpu["trainer"]


@pytest.mark.parametrize(
    ("epochs", "character_count", "expected"),
    [(None, 10**3, 20), (None, 10**7, 4), (None, 10**9, 2), (50, 10**7, 50)],
)
@pytest.mark.slow
def test_default_epoch_count_is_clamped(epochs, character_count, expected, built_in):
    config = build_student_config(StudentOptions(epochs=epochs), built_in, character_count)
    assert config["trainer"]["num_epochs"] == expected
