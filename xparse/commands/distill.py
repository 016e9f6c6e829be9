"""Train a small, fast model from a large one's parses of raw text."""

import argparse
from functools import partial
from pathlib import Path

from xparse.builtin import BUILT_IN_LARGE
from xparse.commands.options import (
    add_run_options,
    format_table,
    initialize_training_stack,
    print_excluded_counts,
    report_export_error,
)
from xparse.io.reading import STANDARD_STREAM
from xparse.io.writing import open_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `xparse distill` to `parser`."""
    parser.add_argument(
        "teacher", metavar="TEACHER", help=f"{BUILT_IN_LARGE}, or a model.tar.gz that reads text"
    )
    add_file_option = partial(parser.add_argument, type=Path, metavar="FILE")
    add_file_option(
        "--unlabeled", nargs="+", required=True, help="plain text, for the teacher to parse"
    )
    add_file_option("--train", required=True, help="annotated sentences; trees may be partial")
    add_file_option("--dev", required=True, help="held-out sentences, for model selection")
    add_file_option(
        "--config", help="the student's config (default: text_to_trees or text_to_graphs)"
    )
    add_run_options(parser)


def run(args: argparse.Namespace) -> int:
    """Run `xparse distill` with `args`, and return the exit status."""
    initialize_training_stack("xparse distill")
    from xparse.training.configs import StudentOptions
    from xparse.training.distillation import Distillation
    from xparse.training.inputs import InputFiles

    files = InputFiles(args.dev, args.train, tuple(args.unlabeled), "text", args.encoding)
    options = StudentOptions(args.config, args.epochs, args.seed)
    directory = args.serialization_dir
    with open_output(STANDARD_STREAM) as output:
        print_line = partial(print, file=output, flush=True)
        distillation = Distillation(
            args.teacher, files, directory, options, device=args.device, on_progress=print_line
        )
        print_excluded_counts(distillation.inputs.excluded_counts, output)
        report = distillation.run(force=args.force)
        print_line(format_table("Dev, from raw text", report["scores"]))
        print_line(f"The student is {directory / 'model.tar.gz'}")
    return report_export_error(report)
