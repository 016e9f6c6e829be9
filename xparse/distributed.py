"""Parse the files of a directory on a running Ray cluster."""

import logging
import os
import pickle
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from xparse.errors import InputError
from xparse.processing.directories import Job, ParseFile, run_job
from xparse.processing.workers import MAX_RETRIES, Crash

# A worker unpickles the function once, so that it loads its model once for all its files.
_load_function = lru_cache(maxsize=1)(pickle.loads)


def run_jobs_on_cluster(
    parse_file: ParseFile, jobs: Sequence[Job], address: str, *, use_gpus: bool
) -> Iterator[str | None]:
    """Run `jobs` with `parse_file` on the cluster at `address`, and yield each one's error or None.

    A job takes one CPU and, with `use_gpus`, one GPU.
    """
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"  # Ray reads it on import
    import ray

    with _connect_to_cluster(ray, address):
        if use_gpus and not ray.cluster_resources().get("GPU"):
            raise InputError("--device is cuda, but the Ray cluster has no GPU")
        create_task = ray.remote(
            num_cpus=1, num_gpus=int(use_gpus), max_calls=0, max_retries=MAX_RETRIES
        )
        task, function = create_task(_run_remote_job), ray.put(pickle.dumps(parse_file))
        for job, result in [(job, task.remote(function, job)) for job in jobs]:
            try:
                yield ray.get(result)
            except (
                ray.exceptions.WorkerCrashedError,
                ray.exceptions.NodeDiedError,
                ray.exceptions.OutOfMemoryError,
            ):
                yield f"{job.input_path}: {Crash()}"


def _connect_to_cluster(ray: Any, address: str) -> Any:
    """Return the context manager of a session on the cluster at `address`."""
    try:
        return ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:  # a timeout is a bare `Exception`
        reason = " ".join(str(error).split())
        raise InputError(f"could not connect to Ray at {address}: {reason:.300}") from None


def _run_remote_job(serialized_function: bytes, job: Job) -> str | None:
    return run_job(_load_function(serialized_function), job)
