"""`allennlp train` and `allennlp evaluate`, in one process and distributed."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from allennlp.commands import main as allennlp_main
from allennlp.common.util import find_open_port
from allennlp.data import DatasetReader
from allennlp.data.dataset_readers.dataset_reader import DistributedInfo, WorkerInfo
from allennlp.training.callbacks import TrainerCallback
from allennlp.training.moving_average import ExponentialMovingAverage
from hypothesis import given
from hypothesis import strategies as st

import xparse
from tests.helpers import (
    DEV,
    FIXTURES,
    INPUTS,
    ROOT,
    build_graph,
    is_valid,
    load_config,
    load_config_with,
    run_module,
    train_archive,
)
from xparse import Layout
from xparse.backends.torch_precision import run_rnns_in_fp32
from xparse.features.batching import group_by_length
from xparse.plugin.optimization import DecayOnPlateau, WeightAverage

MAIN_METRIC = {"trees": "LAS", "graphs": "LF"}


def read_metrics(archive):
    return json.loads((archive.parent / "metrics.json").read_bytes())


@pytest.fixture
def run_evaluation(monkeypatch, tmp_path):
    def evaluate_archive(archive, data):
        output = tmp_path / "evaluation.json"
        arguments = ["allennlp", "evaluate", archive, data, "--output-file", output]
        monkeypatch.setattr("sys.argv", list(map(str, arguments)))
        allennlp_main()
        return json.loads(output.read_bytes())

    return evaluate_archive


def test_training_evaluate_and_score_report_the_same_scores(
    kind, archives, run_evaluation, cli, tmp_path
):
    evaluated = run_evaluation(archives[kind], DEV[kind])
    assert evaluated[MAIN_METRIC[kind]] > 75
    cli("parse", DEV[kind], "--model", archives[kind], "--output", tmp_path / "parsed")
    graph_options = ["--graphs"] * (kind == "graphs")
    scored = json.loads(cli("score", DEV[kind], tmp_path / "parsed", "--json", *graph_options)[1])
    for name in ["LF", "UF", "NLF", "NUF"] if graph_options else ["LAS", "UAS"]:
        assert (
            evaluated[name]
            == scored[name]
            == read_metrics(archives[kind])[f"best_validation_{name}"]
        )


def test_unseen_label_counts_as_an_error_and_unannotated_word_is_skipped(
    archives, run_evaluation, tmp_path
):
    unseen = run_evaluation(archives["trees"], INPUTS / "unseen-label.conllu")
    assert (unseen["LAS"], unseen["UAS"]) == (50, 100)
    assert run_evaluation(archives["trees"], INPUTS / "partial.conll")["LAS"] == 100
    content = (INPUTS / "partial.conll").read_bytes() + DEV["graphs"].read_bytes()
    (tmp_path / "mixed").write_bytes(content)
    mixed = run_evaluation(archives["graphs"], tmp_path / "mixed")
    annotated = run_evaluation(archives["graphs"], DEV["graphs"])
    assert mixed["loss"] == pytest.approx(annotated["loss"], 1e-4)


def test_deps_and_semeval_layouts_train_identically(archives, cli, tmp_path):
    overrides = {"dataset_reader.type": "conllu_graphs", "validation_dataset_reader": None}
    for key, split in [("train_data_path", "train"), ("validation_data_path", "dev")]:
        overrides[key] = str(tmp_path / split)
        cli("convert", FIXTURES / f"graphs.{split}.conll", "--output", overrides[key])
    params = load_config("graphs", overrides)
    del params["validation_dataset_reader"]
    archive = train_archive(params, tmp_path / "run")
    assert (
        read_metrics(archive)["training_loss"] == read_metrics(archives["graphs"])["training_loss"]
    )

    # Only DEPS changes, whatever layout the sentence was read in.
    before = next(xparse.read_conll(DEV["trees"]))
    [after] = xparse.load(archive).parse([before])
    assert is_valid(after)
    columns = [
        [row.split("\t")[:8] for row in str(sentence).split("\n")] for sentence in (before, after)
    ]
    assert columns[0] == columns[1]


def test_cycles_in_the_training_graphs_allow_cycles_in_parses(parsers, tmp_path):
    cyclic = build_graph("猫=0:root,3:nsubj 的=3:mark 睡=1:acl", Layout.DEPS)
    (tmp_path / "deps").write_bytes(str(cyclic).encode() * 20)
    paths = f"train_data_path: '{tmp_path}/deps', validation_data_path: self.train_data_path"
    params = load_config_with(tmp_path, "graphs", f"reader:: 'conllu_graphs', tags:: null, {paths}")
    [parse] = xparse.load(train_archive(params, tmp_path / "run")).parse([cyclic.forms])
    assert parse.to_json()["arcs"] == cyclic.to_json()["arcs"]
    assert parsers["graphs"].decoder.acyclic


def test_rnns_can_be_excluded_from_autocast():
    model = torch.nn.ModuleList([torch.nn.LSTM(4, 4), torch.nn.Linear(4, 4)])
    inputs = torch.randn(3, 2, 4).bfloat16()
    expected, _ = model[0](inputs.float())
    with torch.autocast("cpu", torch.bfloat16), run_rnns_in_fp32(model, torch.device("cpu")):
        outputs, _ = model[0](inputs)
        assert torch.equal(outputs, expected)
        assert model[1](outputs).dtype == torch.bfloat16
    assert not model[0]._forward_hooks


@pytest.mark.parametrize("update_count", [None, 1, 500])
def test_weight_average_equals_that_of_allennlp(update_count):
    weight = torch.nn.Parameter(torch.tensor([1.0, -2.0]))
    classes = (WeightAverage, ExponentialMovingAverage)
    averages = [average_class([("weight", weight)], decay=0.9) for average_class in classes]
    weight.data += 3
    results = []
    for average in averages:
        average.apply(update_count)
        average.assign_average_value()
        results.append(weight.tolist())
        average.restore()
    assert results[0] == pytest.approx(results[1])


@TrainerCallback.register("crash_once")
class CrashOnce(TrainerCallback):
    epochs = []

    def on_epoch(self, trainer, metrics, epoch, **kwargs):
        self.epochs.append(epoch)
        if self.epochs == [0, 1, 2]:
            raise RuntimeError("simulated crash")


@pytest.mark.slow
def test_recover_resumes_from_the_last_checkpoint(kind, tmp_path):
    CrashOnce.epochs = []
    overrides = {
        "trainer.num_epochs": 4,
        "trainer.callbacks": ["crash_once"],
        "trainer.moving_average": {"type": "weight_average", "decay": 0.5},
        "trainer.learning_rate_scheduler": {
            "type": "decay_on_plateau",
            "factor": 0.5,
            "patience": 1,
        },
    }
    with pytest.raises(RuntimeError, match="simulated crash"):
        train_archive(load_config(kind, overrides), tmp_path)
    archive = train_archive(load_config(kind, overrides), tmp_path, recover=True)
    assert CrashOnce.epochs == [0, 1, 2, 2, 3]
    first_epoch = json.loads((tmp_path / "metrics_epoch_0.json").read_bytes())
    assert read_metrics(archive)["training_loss"] < first_epoch["training_loss"]
    third_epoch = json.loads((tmp_path / "metrics_epoch_2.json").read_bytes())
    # The moving average is still updated after recovery.
    assert read_metrics(archive)["validation_loss"] < 0.98 * third_epoch["validation_loss"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "validation"),
    [
        # Five batches, which two workers could not shard evenly.
        ("trees", {"validation_data_loader.batch_sampler.max_words": 12}),
        # One batch per worker, of different sizes, so the counts must be summed.
        ("graphs", {"validation_dataset_reader.distribute": True}),
    ],
)
def test_two_process_training_scores_the_whole_dev_file(kind, validation, run_evaluation, tmp_path):
    overrides = {"distributed": {"cuda_devices": [-1, -1]}, "trainer.num_epochs": 4} | validation
    arguments = ["-s", tmp_path / "run", "--include-package", "xparse", "-o", json.dumps(overrides)]
    result = run_module("allennlp", "train", FIXTURES / f"{kind}.jsonnet", *arguments)
    assert result.returncode == 0, result.stderr.decode()
    archive, name = tmp_path / "run" / "model.tar.gz", MAIN_METRIC[kind]
    score = read_metrics(archive)[f"best_validation_{name}"]
    assert 0 < score < 100
    assert score == pytest.approx(run_evaluation(archive, DEV[kind])[name])


@pytest.mark.slow
def test_two_nodes_with_separate_run_directories_train_one_model(run_evaluation, tmp_path):
    path = tmp_path / "nodes.jsonnet"
    config_paths = [FIXTURES / "trees.jsonnet", ROOT / "training_configs" / "distributed.libsonnet"]
    path.write_text(" + ".join(f"(import '{config}')" for config in config_paths), encoding="utf-8")
    distributed = {"cuda_devices": [-1], "num_nodes": 2, "primary_port": find_open_port()}
    overrides = {f"distributed.{key}": value for key, value in distributed.items()}
    # The workers' shards have different batch counts.
    schedule = {"trainer.num_epochs": 4, "data_loader.batch_sampler": {"type": "word_budget"}}
    schedule["data_loader.batch_sampler"] |= {"max_words": 15, "noise": 0}
    schedule["trainer.learning_rate_scheduler"] = {"type": "linear_decay", "warmup_steps": 2}
    options = ["--include-package", "xparse", "-o", json.dumps(overrides | schedule)]

    def run_node(rank):
        return run_module(
            "allennlp", "train", path, "-s", tmp_path / str(rank), "--node-rank", rank, *options
        )

    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(run_node, (0, 1)):
            assert result.returncode == 0, result.stderr.decode()
    [first], [second] = ((tmp_path / rank).glob("model_state_*") for rank in "01")
    assert torch.equal(torch.load(first)["root"], torch.load(second)["root"])
    archive = tmp_path / "0" / "model.tar.gz"
    score = read_metrics(archive)["best_validation_LAS"]
    assert 0 < score == pytest.approx(run_evaluation(archive, DEV["trees"])["LAS"])


def test_shards_contain_every_sentence_once():
    paths = f"{DEV['trees']}, {INPUTS / 'clean.conllu'}"
    locations = []
    for rank, worker in [(0, 0), (0, 1), (1, 0), (1, 1)]:
        reader = DatasetReader.by_name("conllu_trees")()
        reader._set_distributed_info(DistributedInfo(2, rank))
        reader._set_worker_info(WorkerInfo(2, worker))
        locations += [instance["sentences"].metadata.location for instance in reader.read(paths)]
    assert len(locations) == len(set(locations)) == 8


@given(st.lists(st.integers(1, 30)), st.sampled_from([0, 0.3]))
def test_only_a_single_sentence_batch_exceeds_the_word_budget(lengths, noise):
    batches = group_by_length(lengths, 20, max_padding=5, noise=noise)
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    for batch in batches:
        batch_lengths = [lengths[index] for index in batch]
        if len(batch) != 1:
            assert len(batch) * max(batch_lengths) <= min(20, sum(batch_lengths) + 5)


def test_learning_rate_decays_on_a_plateau():
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1.0)
    scheduler, learning_rates = DecayOnPlateau(optimizer, factor=0.5, patience=2), []
    for score in [1, 2, 2, 1, 3, 3, 3, 3, 3]:
        scheduler.step(score)
        learning_rates.append(optimizer.param_groups[0]["lr"])
    assert learning_rates == [1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.125]


@pytest.mark.slow
def test_training_prints_one_line_per_epoch_and_a_valid_parse_command(cli, tmp_path):
    options = ["-s", tmp_path / "run", "--include-package", "xparse"]
    options += ["-o", '{"trainer.num_epochs": 3}']
    result = run_module("allennlp", "train", FIXTURES / "text.jsonnet", *options)
    lines = (result.stderr + result.stdout).decode().splitlines()
    assert sum(line.startswith("Epoch") and "dev  LAS" in line for line in lines) == 3
    assert len(lines) < 20
    assert len((tmp_path / "run/out.log").read_bytes().splitlines()) > 200
    (tmp_path / "text").write_text("她笑了。", encoding="utf-8")
    _, *command = lines[-1].replace("FILE", str(tmp_path / "text")).split()
    assert "\troot\t" in cli(*command)[1]
