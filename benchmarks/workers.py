"""Measure the speed-up of `xparse parse --workers`, and its serial fraction from CPU times."""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import xparse
from xparse.backends.cpu_count import get_cpu_count
from xparse.commands.main import main as run_command
from xparse.io.checksums import compute_sha256
from xparse.processing.workers import warm_up_parser

_PROJECTED_CORE_COUNTS = (16, 64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a large file of Chinese text")
    parser.add_argument("--model", default="builtin")
    parser.add_argument("--workers", type=int, default=max(2, get_cpu_count()))
    parser.add_argument(
        "--skip-baseline", action="store_true", help="omit the run in one process, and the speed-up"
    )
    args = parser.parse_args()
    model = xparse.load(args.model)
    warm_up_parser(model)

    limits = " | ".join(f"Limit on {count} cores" for count in _PROJECTED_CORE_COUNTS)
    print(f"| Input | Speed-up | Parent CPU s | Worker CPU s | Serial fraction | {limits} |")
    print("|---|" + "--:|" * (4 + len(_PROJECTED_CORE_COUNTS)))
    with tempfile.TemporaryDirectory() as directory, patch("xparse.load", return_value=model):
        documents, conll = Path(directory, "documents"), Path(directory, "text.conllu")
        lines = args.text.read_text(encoding="utf-8").splitlines()
        documents.write_bytes(b"\n".join(json.dumps({"text": line}).encode() for line in lines))
        inputs = {
            "`--text`": (["--text", args.text], conll),
            "`--jsonl`": (["--jsonl", documents], Path(directory, "output")),
            "CoNLL-U": ([conll], Path(directory, "output")),
        }
        for title, (arguments, output) in inputs.items():
            seconds, parent, workers = time_command(arguments, output, args.workers)
            speed_up = ""
            if not args.skip_baseline:
                digest = compute_sha256(output)
                speed_up = f"{time_command(arguments, output, 1)[0] / seconds:.2f}"
                assert compute_sha256(output) == digest, "the workers changed the output"
            serial = parent / (parent + workers)
            # Amdahl's law.
            bounds = (1 / (serial + (1 - serial) / count) for count in _PROJECTED_CORE_COUNTS)
            cells = [title, speed_up, f"{parent:.2f}", f"{workers:.1f}", f"{serial:.2%}"]
            print("|", " | ".join([*cells, *map("{:.1f}".format, bounds)]), "|", flush=True)


def time_command(arguments: list, output: Path, worker_count: int) -> tuple[float, float, float]:
    """Return the wall time of a parse of `arguments`, and the CPU times of parent and workers."""
    options = ["--output", output, "--workers", worker_count]
    start, parent_start, times_start = time.perf_counter(), time.process_time(), os.times()
    assert run_command(["parse", *map(str, arguments + options)]) == 0
    workers = sum(os.times()[2:4]) - sum(times_start[2:4])
    return time.perf_counter() - start, time.process_time() - parent_start, workers


if __name__ == "__main__":
    main()
