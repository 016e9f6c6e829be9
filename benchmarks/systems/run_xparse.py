"""xparse's training, and the steps of `xparse parse` after the model is loaded."""

from itertools import islice

import xparse
from benchmarks.systems.job import Job, Measurements, measure_throughput, run_job
from xparse.backends.memory import configure_allocator
from xparse.io.reading import read_raw_lines
from xparse.io.writing import open_output
from xparse.text.inputs import read_input_sentences


def time_training(job: Job) -> Measurements:
    """Return the training throughput of `job`."""
    import xparse.plugin  # noqa: F401
    from benchmarks.systems.allennlp_training import time_trainer

    return time_trainer(job, lambda batch: sum(map(len, batch["sentences"])))


def time_parsing(job: Job) -> Measurements:
    """Return the file-to-file parsing throughput of `job`."""
    parser = xparse.load(job["archive"], **job["options"])
    configure_allocator()
    # ONNX Runtime loads the weights on first use.
    parser.parse(islice(xparse.read_conll(job["input"], parser.layout), 1))

    def parse_file() -> None:
        with open_output(job["output"]) as output:
            lines = read_raw_lines(job["input"])
            sentences = read_input_sentences(lines, "conll", parser.layout, job["input"])
            output.writelines(map(str, parser.stream(sentences, confidence=False)))

    return measure_throughput(job, parse_file)


if __name__ == "__main__":
    run_job(train=time_training, parse=time_parsing)
