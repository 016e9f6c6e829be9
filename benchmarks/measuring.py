"""Run one system's job in a separate process."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.corpora import TASKS, read_sentences, write_conll
from benchmarks.environments import install_peer

ROOT = Path(__file__).parent.parent


class Entry(NamedTuple):
    """One row of a speed table."""

    title: str
    system: str  # selects the module `benchmarks.systems.run_<system>`
    actions: list[str]
    settings: dict[str, Any]  # added to each job


def build_argument_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser of the speed benchmarks' shared options, with the help text `description`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the directory of treebanks: see docs/speed.md")
    parser.add_argument("--environments", type=Path, default=ROOT / ".venv-peers")
    parser.add_argument("--threads", type=int, default=2)
    return parser


def measure_job(entry: Entry, action: str, task: str, args: argparse.Namespace) -> dict[str, float]:
    """Run `action` of `entry` on `task` with the options `args`, and return its measurements."""
    is_peer = entry.system != "xparse"
    python = install_peer(entry.system, args.environments.absolute()) if is_peer else sys.executable
    train_name, input_names, layout = TASKS[task]
    sentences = read_sentences(args.data, input_names, layout)
    train_sentences = read_sentences(args.data, [train_name], layout)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        job = entry.settings | {
            "action": action,
            "task": task,
            "seconds": vars(args).get("seconds"),
            "directory": directory,
            "train": write_conll(train_sentences, directory / "train.conllx", entry.system),
            "input": write_conll(sentences, directory / "input.conllx", entry.system),
            "output": directory / "output",
            "word_count": sum(map(len, sentences)),
        }
        # A peer must not import the checkout's xparse, which is a spaCy plugin.
        (directory / "benchmarks").symlink_to(ROOT / "benchmarks")
        environment = {
            "OMP_NUM_THREADS": str(args.threads),
            "CUDA_VISIBLE_DEVICES": "",
            "PYTHONPATH": str(directory if is_peer else ROOT),
            "PYTHONUTF8": "1",
        }
        process = subprocess.run(
            [python, "-m", f"benchmarks.systems.run_{entry.system}", json.dumps(job, default=str)],
            env=os.environ | environment,
            cwd=directory if is_peer else None,
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
    if process.returncode:
        sys.exit(f"the {action} job of {entry.title} failed:\n{process.stderr[-3000:]}")
    return json.loads(process.stdout.splitlines()[-1])
