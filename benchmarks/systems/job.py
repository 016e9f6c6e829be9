"""Shared parts of the systems' modules: read a job, time it, and print the result as JSON."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

# `benchmarks.measuring.measure_job` builds a job and reads its measurements.
Job = dict[str, Any]
Measurements = dict[str, float]
_MIN_BATCH_COUNT = 3


def run_job(**actions: Callable[[Job], Measurements]) -> None:
    """Pass the job in `sys.argv[1]` to its function in `actions`; print the result last."""
    job = json.loads(sys.argv[1])
    measurements = actions[job["action"]](job)
    # The peak from `getrusage` would include the parent process's.
    [peak_kb] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text("ascii"))
    print("\n" + json.dumps(measurements | {"peak_mb": int(peak_kb) / 1024}))


class TimedBatches:
    """Yield `batches` for about `seconds`, timing all but the first. `count_words` sizes each."""

    def __init__(self, batches: Iterable[Any], count_words: Callable[[Any], int], seconds: float):
        self.batches, self.count_words, self.seconds = batches, count_words, seconds
        self.word_count, self.elapsed_seconds = 0, 0.0

    def __iter__(self) -> Iterator[Any]:
        batches = iter(self.batches)
        yield next(batches)
        start = time.perf_counter()
        for batch_count, batch in enumerate(batches, start=1):
            yield batch
            self.word_count += self.count_words(batch)
            self.elapsed_seconds = time.perf_counter() - start
            if self.elapsed_seconds > self.seconds and batch_count >= _MIN_BATCH_COUNT:
                return

    def get_measurements(self, model: Any) -> Measurements:
        """Return the training throughput, and the parameter count of `model`."""
        return {
            "words_per_second": self.word_count / self.elapsed_seconds,
            "weights": sum(parameter.numel() for parameter in model.parameters()),
        }


def measure_throughput(job: Job, parse_file: Callable[[], object]) -> Measurements:
    """Return the words per second of `parse_file`, which parses the input of `job`."""
    start = time.perf_counter()
    parse_file()
    return {"words_per_second": job["word_count"] / (time.perf_counter() - start)}
