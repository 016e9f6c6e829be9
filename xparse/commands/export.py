"""Write a copy of a model that also runs without torch."""

import argparse

from xparse.commands.options import initialize_training_stack
from xparse.io.writing import reject_input_overwrite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `xparse export` to `parser`."""
    parser.add_argument("archive", metavar="ARCHIVE", help="a model.tar.gz, or a built-in model")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the output archive")


def run(args: argparse.Namespace) -> int:
    """Run `xparse export` with `args`, and return the exit status."""
    initialize_training_stack("xparse export")
    from xparse.archives.files import resolve_archive
    from xparse.export import export_archive

    reject_input_overwrite(args.output, [resolve_archive(args.archive)])
    export_archive(args.archive, args.output)
    return 0
