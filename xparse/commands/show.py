"""Draw trees or graphs as a self-contained HTML page or an SVG image."""

import argparse
from pathlib import PurePath

from xparse.commands.options import (
    add_encoding_option,
    add_input_argument,
    add_layout_options,
    add_output_option,
    parse_positive_integer,
    read_treebank,
)
from xparse.commands.pairing import add_pairing_option, read_compared_files
from xparse.display.page import show
from xparse.errors import InputError
from xparse.io.writing import open_output, reject_input_overwrite

_UNSUPPORTED_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf", ".eps", ".svgz")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `xparse show` to `parser`."""
    add_input_argument(parser)
    parser.add_argument("--gold", metavar="FILE", help="highlight differences from this gold file")
    add_pairing_option(parser)
    parser.add_argument(
        "--limit", type=parse_positive_integer, metavar="N", help="draw the first N sentences"
    )
    parser.add_argument(
        "--svg", action="store_true", help="write SVG (default: if --output ends with .svg)"
    )
    add_layout_options(parser)
    add_encoding_option(parser)
    add_output_option(parser)


def run(args: argparse.Namespace) -> int:
    """Run `xparse show` with `args`, and return the exit status."""
    reject_input_overwrite(args.output, [args.input, args.gold])
    suffix = PurePath(args.output).suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InputError(f"--output must be an HTML or SVG file; got {suffix}", args.output)
    if args.gold:
        gold, sentences = read_compared_files([args.gold, args.input], args)
    elif args.pair_by_id:
        raise InputError("--pair-by-id requires --gold")
    else:
        gold, sentences = None, read_treebank(args.input, args)
    diagrams = show(sentences, gold=gold, limit=args.limit)
    with open_output(args.output, inputs=[args.input, args.gold]) as output:
        output.write(diagrams.to_svg() if args.svg or suffix == ".svg" else str(diagrams))
    return 0
