"""Validate a treebank, and print its statistics and every error."""

import argparse

from xparse.commands.options import (
    add_encoding_option,
    add_layout_options,
    format_table,
    is_graph_input,
    read_treebank,
)
from xparse.errors import InputError
from xparse.formats.lint import find_lint_warnings, is_ud_treebank
from xparse.formats.ud_lint import find_constraint_errors
from xparse.formats.validation import build_no_annotation_error, find_structure_errors
from xparse.io.reading import STANDARD_STREAM, get_source_name
from xparse.io.writing import open_output
from xparse.scoring.statistics import compute_label_statistics, compute_statistics


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `xparse check` to `parser`."""
    parser.add_argument("file")
    add_layout_options(parser)
    add_encoding_option(parser)
    parser.add_argument(
        "--ud",
        action=argparse.BooleanOptionalAction,
        help="check the constraints of Universal Dependencies (default: if the labels are UD's)",
    )


def run(args: argparse.Namespace) -> int:
    """Run `xparse check` with `args`, and return the exit status."""
    if args.ud and is_graph_input(args):
        raise InputError("--ud checks trees, so it cannot be used with --graphs or --layout")
    errors: list[InputError] = []
    sentences = list(filter(len, read_treebank(args.file, args, errors.append)))
    checks_constraints = is_ud_treebank(sentences) if args.ud is None else args.ud
    for sentence in sentences:
        structure_errors = find_structure_errors(sentence)
        errors += structure_errors
        if checks_constraints and not structure_errors:
            errors += find_constraint_errors(sentence)
    errors += find_lint_warnings(sentences)
    if not errors and not any(word.arcs for sentence in sentences for word in sentence):
        first_sentence = next(iter(sentences), None)
        errors.append(build_no_annotation_error(first_sentence, get_source_name(args.file)))
    with open_output(STANDARD_STREAM) as output:
        print(format_table("", compute_statistics(sentences)), end="\n\n", file=output)
        if labels := compute_label_statistics(sentences):
            print(format_table(f"{len(labels)} labels", labels), end="\n\n", file=output)
        for error in sorted(errors, key=lambda error: error.line):
            print(error, file=output)
        print(f"{len(errors) or 'no'} problem{'s' * (len(errors) != 1)}", file=output)
    return 1 if errors else 0
