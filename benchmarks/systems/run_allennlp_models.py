"""allennlp-models' parsers. They parse with untrained weights, and write JSON lines."""

import json

import allennlp_models.structured_prediction  # noqa: F401
from allennlp.common.util import lazy_groups_of, sanitize
from allennlp.data import DatasetReader

from benchmarks.systems.allennlp_training import build_trainer, time_trainer
from benchmarks.systems.job import Job, Measurements, measure_throughput, run_job

_INPUT_KEYS = ("words", "tokens", "pos_tags", "metadata")
_OUTPUT_KEYS = ("predicted_heads", "predicted_dependencies", "arcs", "arc_tags")


def time_training(job: Job) -> Measurements:
    """Return the training throughput of `job`."""
    return time_trainer(job, lambda batch: int((batch["pos_tags"] != 0).sum()))


def time_parsing(job: Job) -> Measurements:
    """Return the file-to-file parsing throughput of `job`."""
    params, trainer = build_trainer(job)
    model, reader = trainer.model.eval(), DatasetReader.from_params(params["dataset_reader"])
    # Both steps are skipped, because untrained weights make them far slower than trained ones do.
    model.use_mst_decoding_for_validation = False
    model.edge_prediction_threshold = 1.0

    def parse_file() -> None:
        instances = sorted(reader.read(job["input"]), key=lambda item: len(item["pos_tags"]))
        for instance in instances:
            instance.fields = {key: instance[key] for key in _INPUT_KEYS if key in instance}
        with open(job["output"], "w", encoding="utf-8") as output:
            for batch in lazy_groups_of(instances, 128):
                for parse in model.forward_on_instances(batch):
                    record = {key: parse[key] for key in _OUTPUT_KEYS if key in parse}
                    print(json.dumps(sanitize(record)), file=output)

    return measure_throughput(job, parse_file)


if __name__ == "__main__":
    run_job(train=time_training, parse=time_parsing)
