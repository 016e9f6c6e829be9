"""Shared parts of the accuracy benchmarks: data files, resumable runs and Markdown tables."""

import argparse
import json
import statistics
import subprocess
import sys
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from allennlp.common import Params

import xparse
import xparse.plugin  # noqa: F401
from xparse import Sentence
from xparse.training.trainer import build_seed_config, train_or_resume

CONFIGS = Path(__file__).parent / "configs"
SHIPPED_CONFIGS = Path(__file__).parent.parent / "training_configs"
SPLITS = ("train", "dev", "test")
Scores = dict[str, float]


def build_argument_parser(
    description: str | None, file_pattern: str, run_name: str
) -> argparse.ArgumentParser:
    """Return a parser of the shared options with the help text `description`; silence warnings.

    `file_pattern` is the default name of a data file, with the fields `{domain}` and `{split}`.
    The default of `--runs` is `runs/<run_name>`.
    """
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the directory of treebanks")
    for split in SPLITS:
        default = file_pattern.replace("{split}", split)
        parser.add_argument(
            f"--{split}", default=default, help=f"relative to `data` (default: {default})"
        )
    parser.add_argument(
        "--runs",
        type=Path,
        default=Path("runs", run_name),
        help="the output directory, from which interrupted runs are resumed",
    )
    return parser


def get_data_path(args: argparse.Namespace, domain: str, split: str) -> Path:
    """Return the absolute path that `args` gives to `split` of `domain`; exit if it is missing."""
    path = args.data / getattr(args, split).format(domain=domain)
    if not path.is_file():
        raise SystemExit(f"{path} is missing; --{split} names the files in the data directory")
    return path.resolve()


def train_model(
    run_directory: Path,
    config_path: Path,
    train_paths: Iterable[Path],
    dev_paths: Iterable[Path],
    seed: int | None,
    **settings: Any,
) -> Path:
    """Train `config_path` on `train_paths` and `dev_paths`, and return the archive's path.

    A run in `run_directory` is resumed or reused. `settings` override the config's jsonnet
    settings. Without a `seed`, the run has AllenNLP's default seeds.
    """
    fields = {
        "train_data_path": ",".join(map(str, train_paths)),
        "validation_data_path": ",".join(map(str, dev_paths)),
    } | (build_seed_config(seed) if seed else {})
    hidden_fields = ", ".join(f"{name}:: {json.dumps(value)}" for name, value in settings.items())
    base = json.dumps(str(config_path.resolve()))
    snippet = f"(import {base}) + {{ {hidden_fields} }} + {json.dumps(fields)}\n"
    path = run_directory.with_name(f"{run_directory.name}.jsonnet")
    if path.exists() and path.read_text(encoding="utf-8") != snippet:
        raise SystemExit(f"{run_directory} has a run on other files or settings; change --runs")
    run_directory.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(snippet, encoding="utf-8")
    return train_or_resume(Params.from_file(path).as_dict(quiet=True), run_directory)


def score_archive(archive: Path, gold_path: Path) -> Scores:
    """Return the headline scores of `archive` on the words and tags of `gold_path`."""
    parser = xparse.load(archive)
    return parser.score(list(xparse.read_conll(gold_path, parser.layout)))


def parse_file(archive: Path, gold_path: Path) -> Path:
    """Parse `gold_path` with `archive`, and return the output's path. It is cached beside it."""
    path = archive.with_name(f"{gold_path.name}.parsed")
    if not path.exists():
        parser = xparse.load(archive)
        sentences = xparse.read_conll(gold_path, parser.layout)
        write_sentences(parser.parse(sentences, confidence=False), path)
    return path


def score_file(gold_path: Path, system_path: Path, *options: str | Path) -> dict[str, Any]:
    """Return the report of `xparse score --json` with `options` on `gold_path`, `system_path`."""
    command = [sys.executable, "-m", "xparse", "score", gold_path, system_path, "--json", *options]
    return json.loads(subprocess.check_output(command))


def compare_archives(gold_path: Path, first: Path, second: Path) -> dict[str, Any]:
    """Return the scores of the archives `first` and `second` on `gold_path`, with a bootstrap."""
    return score_file(
        gold_path, parse_file(first, gold_path), "--compare", parse_file(second, gold_path)
    )


def write_sentences(sentences: Iterable[Sentence | str], path: Path) -> Path:
    """Write `sentences` to `path`, and return its absolute path.

    A file with that content is not rewritten, so that the runs on it can be resumed.
    """
    content = "".join(map(str, sentences)).encode()
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return path.resolve()


def format_interval(gain: Scores) -> str:
    """Return the `difference` of `gain` with its bounds `low` and `high`, as a table cell."""
    return f"{gain['difference']:+.2f} ({gain['low']:+.2f} to {gain['high']:+.2f})"


def format_mean(values: Sequence[float]) -> str:
    """Return the mean of `values`, with the standard deviation if there are several."""
    mean = f"{statistics.mean(values):.2f}"
    return f"{mean} ± {statistics.stdev(values):.2f}" if len(values) > 1 else mean


def write_table(header: list[str], rows: Iterable[list[str]], path: Path) -> None:
    """Print `header` and each of `rows` as it is produced, then write the table to `path`."""
    lines = [f"| {' | '.join(header)} |", "|---|" + "--:|" * (len(header) - 1)]
    print("", *lines, sep="\n", flush=True)
    for row in rows:
        lines.append(f"| {' | '.join(row)} |")
        print(lines[-1], flush=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
