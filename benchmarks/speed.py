"""Time training and parsing of segmented input against the peers, with a table for each task."""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.hardware import HAS_BF16, describe_hardware
from benchmarks.measuring import ROOT, Entry, build_argument_parser, measure_job

CONFIGS = {
    "trees": ["stack_pointer", "stack_pointer_fast"],
    "graphs": ["cascade_biaffine", "cascade_biaffine_fast"],
}
ACTIONS = ["train", "parse"]
EXPORTED_ARCHIVE = "exported.tar.gz"
BASELINES = {"trees": "biaffine_parser", "graphs": "graph_parser"}


def main() -> None:
    parser = build_argument_parser(__doc__)
    parser.add_argument(
        "--archives", type=Path, default=Path("runs"), help="contains CONFIG_NAME/model.tar.gz"
    )
    parser.add_argument(
        "--spacy-model", type=os.path.abspath, help="the directory of a spaCy pipeline to include"
    )
    parser.add_argument("--tasks", nargs="+", choices=CONFIGS, default=list(CONFIGS))
    parser.add_argument("--actions", nargs="+", choices=ACTIONS, default=ACTIONS)
    parser.add_argument("--skip", nargs="+", default=[], help="omit rows with one of these words")
    parser.add_argument("--seconds", type=float, default=15, help="each system's training time")
    args = parser.parse_args()
    for name in (name for task in args.tasks for name in CONFIGS[task]):
        if not (archive := args.archives / name / "model.tar.gz").exists():
            parser.error(f"{archive} is missing: train training_configs/{name}.jsonnet there")
        exported = archive.with_name(EXPORTED_ARCHIVE)
        if not exported.exists() or exported.stat().st_mtime < archive.stat().st_mtime:
            command = [sys.executable, "-m", "xparse", "export", archive, "--output", exported]
            subprocess.run(command, check=True)

    print(describe_hardware(args.threads), flush=True)
    for task in args.tasks:
        print(f"\n| {task.title()} | Weights | Train | Ratio | MB | Parse | Ratio | MB |")
        print("|---|" + "--:|" * 7)
        baseline_results = None
        for entry in generate_entries(task, args):
            if any(word in entry.title for word in args.skip):
                continue
            actions = [action for action in entry.actions if action in args.actions]
            if results := {action: measure_job(entry, action, task, args) for action in actions}:
                baseline_results = baseline_results or results
                print(format_row(entry.title, results, baseline_results), flush=True)


def generate_entries(task: str, args: argparse.Namespace) -> Iterator[Entry]:
    """Yield the rows of `task` for the options `args`. The first, SuPar, is the baseline."""
    config_directory, baseline = ROOT / "training_configs", BASELINES[task]
    baseline_settings = {"config": config_directory / "baselines" / f"{baseline}.jsonnet"}
    yield Entry("SuPar", "supar", ACTIONS, {})
    yield Entry(f"allennlp-models `{baseline}`", "allennlp_models", ACTIONS, baseline_settings)
    if task == "trees" and args.spacy_model:
        yield Entry("spaCy", "spacy", ["parse"], {"archive": args.spacy_model})
    variants: dict[str, dict[str, Any]] = {"exported": {}, "int8": {"precision": "int8"}}
    if HAS_BF16:
        variants["bf16"] = {"precision": "bf16"}
    if task == "trees":
        variants["beam 10"] = {"beam_size": 10}
    for name in CONFIGS[task]:
        settings = {
            "config": config_directory / f"{name}.jsonnet",
            "archive": args.archives / name / "model.tar.gz",
        }
        yield Entry(f"`{name}`", "xparse", ACTIONS, settings | {"options": {}})
        if HAS_BF16:
            fp32_settings = settings | {"overrides": {"model.train_in_bf16": False}}
            yield Entry(f"`{name}`, trained in fp32", "xparse", ["train"], fp32_settings)
        settings["archive"] = args.archives / name / EXPORTED_ARCHIVE
        for title, options in variants.items():
            yield Entry(f"`{name}`, {title}", "xparse", ["parse"], settings | {"options": options})


def format_row(title: str, results: dict[str, Any], baseline_results: dict[str, Any]) -> str:
    """Return the table row `title` for `results`, with speed ratios to `baseline_results`."""
    cells = [title, f"{results['train']['weights'] / 1e6:.1f}M" if "train" in results else ""]
    for action in ACTIONS:
        if action in results:
            speed, peak_mb = results[action]["words_per_second"], results[action]["peak_mb"]
            ratio = speed / baseline_results[action]["words_per_second"]
            cells += [f"{speed:,.0f}", f"{ratio:.1f}", f"{peak_mb:,.0f}"]
        else:
            cells += [""] * 3
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
