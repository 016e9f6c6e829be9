"""Adapt a trained model to a new domain, without a config."""

import argparse
import math
from pathlib import Path

from xparse.builtin import BUILT_IN, BUILT_IN_LARGE
from xparse.commands.options import (
    add_input_format_options,
    add_run_options,
    initialize_training_stack,
    print_excluded_counts,
    report_export_error,
)
from xparse.io.reading import STANDARD_STREAM
from xparse.io.writing import open_output

_TRAINING_OPTIONS = ("new_scorer", "learning_rate", "epochs", "seed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `xparse adapt` to `parser`."""
    parser.add_argument(
        "source",
        nargs="?",
        default=BUILT_IN,
        metavar="SOURCE_ARCHIVE",
        help=f"a model.tar.gz, or {BUILT_IN_LARGE} (default: %(default)s; both are for Chinese)",
    )
    file_options = {
        "--train": "annotated in-domain sentences; trees may be partial",
        "--dev": "held-out annotated sentences, for model selection",
        "--unlabeled": "unannotated in-domain sentences, for the teacher to parse",
    }
    for name, help_text in file_options.items():
        parser.add_argument(
            name, type=Path, metavar="FILE", required=name == "--dev", help=help_text
        )
    add_input_format_options(parser, "--unlabeled")
    parser.add_argument(
        "--teacher",
        metavar="ARCHIVE",
        help=f"a more accurate model than the source (default for {BUILT_IN}: {BUILT_IN_LARGE})",
    )
    add_run_options(parser)
    parser.add_argument(
        "--new-scorer", action="store_true", help="reinitialize the scorer, as in the tree paper"
    )
    parser.add_argument("--learning-rate", type=_parse_learning_rate, metavar="RATE")


def run(args: argparse.Namespace) -> int:
    """Run `xparse adapt` with `args`, and return the exit status."""
    initialize_training_stack("xparse adapt")
    from xparse.training.adaptation import SOURCE, Adaptation
    from xparse.training.configs import AdaptationOptions
    from xparse.training.inputs import InputFiles

    unlabeled = (args.unlabeled,) if args.unlabeled else ()
    files = InputFiles(args.dev, args.train, unlabeled, args.input_format, args.encoding)
    options = AdaptationOptions(
        **{name: value for name in _TRAINING_OPTIONS if (value := getattr(args, name))}
    )
    with open_output(STANDARD_STREAM) as output:

        def print_scores(name: str, scores: dict[str, float]) -> None:
            cells = (f"{key} {value:6.2f}" for key, value in scores.items())
            print(f"{name:18}", *cells, sep="  ", file=output, flush=True)

        adaptation = Adaptation(
            args.source,
            files,
            args.serialization_dir,
            options,
            teacher=args.teacher,
            device=args.device,
            on_progress=print_scores,
        )
        print_excluded_counts(adaptation.inputs.excluded_counts, output)
        reads_text = adaptation.source_parser.reads_text
        condition = "from raw text" if reads_text else "on gold words and tags"
        print(f"Dev scores {condition}:", file=output, flush=True)
        report = adaptation.run(force=args.force)
        if report["kept"] == SOURCE:
            print("No training beat the source model, so the result is that one.", file=output)
        metric, gain = next(iter(report["gain"].items()))
        before, after = (report["scores"][name][metric] for name in (SOURCE, report["kept"]))
        print(
            f"Dev {metric} {condition}: {before:.2f} before, {after:.2f} after.",
            f"The gain's 95% interval is {gain['low']:+.1f} to {gain['high']:+.1f}.",
            f"The model is {args.serialization_dir / 'model.tar.gz'}",
            sep="\n",
            file=output,
        )
    return report_export_error(report)


def _parse_learning_rate(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be positive and finite; got {text!r}")
    return float(text)
