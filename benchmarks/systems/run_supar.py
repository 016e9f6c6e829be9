"""SuPar's biaffine parsers at their default sizes, which for graphs are the graph paper's."""

from typing import Any

import supar
import torch
from supar.utils import Dataset

from benchmarks.systems.job import Job, Measurements, TimedBatches, measure_throughput, run_job


def time_training(job: Job) -> Measurements:
    """Return the training throughput of `job`."""
    parser = _build_parser(job)
    parser.args.update({"update_steps": 1, "clip": 5.0, "partial": False, "punct": True})
    parser.optimizer = torch.optim.Adam(parser.model.parameters(), 1e-3, (0.9, 0.9))
    parser.scheduler = torch.optim.lr_scheduler.ExponentialLR(parser.optimizer, 1.0)
    words_per_batch = 3000 if job["task"] == "graphs" else 5000
    loader = Dataset(parser.transform, job["train"]).build(words_per_batch, 32, True).loader
    batches = TimedBatches(loader, _count_words, job["seconds"])
    parser._train(batches)
    return batches.get_measurements(parser.model)


def time_parsing(job: Job) -> Measurements:
    """Return the file-to-file parsing throughput of `job`."""
    parser = _build_parser(job)
    # Tree repair is skipped, because with untrained weights every tree would need it.
    return measure_throughput(
        job, lambda: parser.predict(job["input"], pred=job["output"], tree=False, verbose=False)
    )


def _build_parser(job: Job) -> Any:
    graphs = job["task"] == "graphs"
    parser_class = (
        supar.BiaffineSemanticDependencyParser if graphs else supar.BiaffineDependencyParser
    )
    return parser_class.build(
        path=f"{job['directory']}/model",
        train=job["train"],
        build=True,
        encoder="lstm",
        feat=["tag", "char"],
        embed=None,
        n_embed=100,
        n_pretrained=100,
        min_freq=2,
    )


def _count_words(batch: Any) -> int:
    return sum(len(sentence.values[1]) for sentence in batch.sentences)


if __name__ == "__main__":
    run_job(train=time_training, parse=time_parsing)
