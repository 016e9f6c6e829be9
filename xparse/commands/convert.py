"""Convert graphs between SemEval-2016 rows and CoNLL-U DEPS, or a treebank to lines of tokens."""

import argparse

from xparse.commands.options import (
    add_encoding_option,
    add_input_argument,
    add_output_option,
    read_treebank,
)
from xparse.formats.conversion import convert_layout
from xparse.formats.sentence import Layout
from xparse.formats.tokens import format_tokens
from xparse.io.writing import open_output, reject_input_overwrite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `xparse convert` to `parser`."""
    add_input_argument(parser)
    parser.add_argument(
        "--to",
        choices=[Layout.SEMEVAL.value, Layout.DEPS.value, "tokens"],
        help="the format to write (default: the graph layout that the input does not have)",
    )
    add_output_option(parser)
    add_encoding_option(parser)
    parser.set_defaults(graphs=True, layout=None)


def run(args: argparse.Namespace) -> int:
    """Run `xparse convert` with `args`, and return the exit status."""
    sentences = read_treebank(args.input, args)
    if args.to == "tokens":
        reject_input_overwrite(args.output, [args.input])  # the output has no annotations
        blocks = list(map(format_tokens, sentences))
    else:
        blocks = [
            str(sentence if sentence.layout.value == args.to else convert_layout(sentence))
            for sentence in sentences
        ]
    with open_output(args.output, inputs=[args.input]) as output:
        output.writelines(blocks)
    return 0
