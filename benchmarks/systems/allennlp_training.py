"""Time AllenNLP's trainer on a config."""

from collections.abc import Callable
from typing import Any

from allennlp.commands.train import TrainModel
from allennlp.common import Params

from benchmarks.systems.job import Job, Measurements, TimedBatches


def build_trainer(job: Job) -> tuple[Params, Any]:
    """Return the config of `job` and its trainer, without validation data."""
    overrides = {"train_data_path": job["train"], "validation_data_path": None}
    params = Params.from_file(job["config"], overrides | job.get("overrides", {}))
    training = TrainModel.from_params(
        params.duplicate(), serialization_dir=job["directory"], local_rank=0
    )
    return params, training.trainer


def time_trainer(job: Job, count_words: Callable[[Any], int]) -> Measurements:
    """Return the training throughput of `job`. `count_words` returns the size of a batch."""
    _, trainer = build_trainer(job)
    for callback in trainer._callbacks:
        callback.on_start(trainer)
    trainer.data_loader = batches = TimedBatches(trainer.data_loader, count_words, job["seconds"])
    trainer._train_epoch(0)
    return batches.get_measurements(trainer.model)
