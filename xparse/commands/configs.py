"""Print the directory of the training configs."""

import argparse

from xparse.builtin import CONFIGS
from xparse.io.reading import STANDARD_STREAM
from xparse.io.writing import open_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Leave `parser` unchanged, because `xparse configs` has no arguments."""


def run(args: argparse.Namespace) -> int:
    """Run `xparse configs` with `args`, and return the exit status."""
    with open_output(STANDARD_STREAM) as output:
        print(CONFIGS, file=output)
    return 0
