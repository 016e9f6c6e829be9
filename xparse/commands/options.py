"""Options, input and reports that several subcommands share."""

import argparse
import sys
import warnings
from collections.abc import Callable, Mapping
from itertools import starmap
from pathlib import Path
from typing import Any, TextIO

from xparse.errors import InputError, require_training_stack
from xparse.formats.conll import detect_graph_layout, parse_conll
from xparse.formats.sentence import Layout, Sentence
from xparse.io.reading import STANDARD_STREAM, get_source_name, read_lines


def add_input_argument(parser: argparse.ArgumentParser) -> None:
    """Add the optional positional argument `input` to `parser`."""
    parser.add_argument(
        "input", nargs="?", default=STANDARD_STREAM, help="a file (default: standard input)"
    )


def add_output_option(parser: argparse.ArgumentParser) -> None:
    """Add `--output` to `parser`."""
    parser.add_argument(
        "-o",
        "--output",
        default=STANDARD_STREAM,
        metavar="FILE",
        help="the output file, written atomically (default: standard output)",
    )


def add_encoding_option(parser: argparse.ArgumentParser) -> None:
    """Add `--encoding` to `parser`."""
    parser.add_argument(
        "--encoding", default="utf-8", help="the input encoding (default: utf-8); output is UTF-8"
    )


def add_device_option(parser: argparse.ArgumentParser) -> None:
    """Add `--device` to `parser`."""
    parser.add_argument("--device", default="cpu", help="cpu (the default), cuda, cuda:1, ...")


def add_input_format_options(parser: argparse.ArgumentParser, input_name: str) -> None:
    """Add `--text` and `--tokens`, which set `input_format` for `input_name`, to `parser`."""
    group = parser.add_mutually_exclusive_group()
    descriptions = {"text": "is plain text", "tokens": "has one space-tokenized sentence per line"}
    for input_format, description in descriptions.items():
        group.add_argument(
            f"--{input_format}",
            dest="input_format",
            action="store_const",
            const=input_format,
            help=f"{input_name} {description}",
        )
    parser.set_defaults(input_format="conll")


def add_layout_options(parser: argparse.ArgumentParser) -> None:
    """Add `--graphs` and `--layout` to `parser`."""
    parser.add_argument(
        "--graphs", action="store_true", help="read graphs: SemEval-2016 rows, or the DEPS column"
    )
    parser.add_argument(
        "--layout",
        choices=[Layout.SEMEVAL.value, Layout.DEPS.value],
        help="the graph layout to read, for files that have arcs in both",
    )


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of every training subcommand to `parser`."""
    parser.add_argument(
        "-s",
        "--serialization-dir",
        type=Path,
        required=True,
        metavar="DIR",
        help="the directory for model.tar.gz; the same command resumes an unfinished run in it",
    )
    parser.add_argument("--force", action="store_true", help="replace an earlier run in DIR")
    parser.add_argument(
        "--epochs", type=parse_positive_integer, metavar="N", help="default: set by the corpus size"
    )
    parser.add_argument("--seed", type=parse_positive_integer, default=1)
    add_encoding_option(parser)
    add_device_option(parser)


def parse_positive_integer(text: str) -> int:
    """Return `text` as an integer. Raise ArgumentTypeError unless it is positive."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a positive integer; got {text!r}")
    return int(text)


def require_text_input(args: argparse.Namespace, *option_names: str) -> None:
    """Raise InputError if `args` sets any of `option_names` for input that is not raw text."""
    for name in option_names:
        if getattr(args, name) and args.input_format not in ("text", "jsonl"):
            raise InputError(f"--{name.replace('_', '-')} requires --text")


def is_graph_input(args: argparse.Namespace) -> bool:
    """Return whether the layout options in `args` select graphs."""
    return bool(args.graphs or args.layout)


def read_treebank(
    path: str, args: argparse.Namespace, on_error: Callable[[InputError], None] | None = None
) -> list[Sentence]:
    """Return the sentences of `path`, read with the layout and encoding options in `args`.

    A format error is passed to `on_error`, or raised if that is None.
    """
    lines = list(read_lines(path, args.encoding))
    layout = Layout(args.layout or (detect_graph_layout(lines) if args.graphs else Layout.TREE))
    return list(parse_conll(lines, layout, get_source_name(path), on_error=on_error))


def initialize_training_stack(command: str) -> None:
    """Check that the `train` extra is installed for `command`, and suppress warnings."""
    require_training_stack(command)
    warnings.simplefilter("ignore")  # users cannot act on AllenNLP's dependency warnings


def print_excluded_counts(counts: dict[str, int], output: TextIO) -> None:
    """Print to `output` the `counts` of dev sentences excluded from each training file."""
    for path, count in counts.items():
        subject = "1 sentence is" if count == 1 else f"{count} sentences are"
        print(f"{path}: {subject} also in the dev file, and left out.", file=output)


def print_message(message: str) -> None:
    """Print `message` to standard error, prefixed with the program's name."""
    print(f"xparse: {message}", file=sys.stderr)


def report_export_error(report: dict[str, Any]) -> int:
    """Print the export error in a run's `report`, if any. Return the command's exit status."""
    status, error = report["export"]["status"], report["export"]["error"]
    if error:
        print_message(f"{error}. It was saved, but needs the train extra to run.")
    return int(status == "failed")


def format_table(title: str, rows: Mapping[str, Mapping[str, float]]) -> str:
    """Return `rows`, keyed by row and then column name, as a table with `title` at its top left."""
    from tabulate import tabulate  # lazily, to keep it out of the start-up time of `xparse parse`

    # The header is an ordinary row, because tabulate widens a column around its header.
    cells = [[title, *next(iter(rows.values()), {})]]
    cells += [[name, *starmap(_format_number, row.items())] for name, row in rows.items()]
    return tabulate(
        cells,
        tablefmt="plain",
        stralign="right",
        colalign=["left"],
        disable_numparse=True,  # a label such as 1e3 is text
        preserve_whitespace=True,
    )


def _format_number(column: str, value: float) -> str:
    decimal_count = 4 if column == "p" else 2
    return f"{value:.{decimal_count}f}" if isinstance(value, float) else str(value)
