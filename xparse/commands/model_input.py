"""Options, model loading and input for the subcommands that run a model."""

import argparse
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from more_itertools import consume, spy

import xparse
from xparse.backends.memory import configure_allocator
from xparse.builtin import BUILT_IN, BUILT_IN_FILES, BUILT_IN_LARGE
from xparse.commands.options import (
    add_device_option,
    add_encoding_option,
    add_input_argument,
    add_input_format_options,
    add_output_option,
    parse_positive_integer,
    print_message,
    require_text_input,
)
from xparse.errors import Location
from xparse.formats.sentence import Layout
from xparse.io.reading import PathLike, get_source_name, is_pipe, read_raw_lines
from xparse.text.inputs import InputSentence, read_input_sentences
from xparse.text.lines import MIN_WRAPPED_LINE_COUNT, is_probably_wrapped

if TYPE_CHECKING:
    from xparse.pipeline.parser import Parser

_PREVALIDATED_LINE_COUNT = 10_000
_LOADING_OPTIONS = ("tagger", "device", "beam_size", "precision")


def add_model_input_options(parser: argparse.ArgumentParser) -> None:
    """Add the model, input and output options to `parser`."""
    add_input_argument(parser)
    add_output_option(parser)
    add_input_format_options(parser, "the input")
    parser.add_argument(
        "--wrapped", action="store_true", help="with --text: a line may end inside a sentence"
    )
    parser.add_argument(
        "--ignore-spaces",
        action="store_true",
        help="with --text: white space between Han characters is no word boundary (OCR output)",
    )
    add_encoding_option(parser)
    add_model_options(parser)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `load_model` reads to `parser`."""
    parser.add_argument(
        "-m",
        "--model",
        default=BUILT_IN,
        metavar="ARCHIVE",
        help=f"a model.tar.gz, or {BUILT_IN_LARGE} (default: %(default)s; both are for Chinese)",
    )
    parser.add_argument(
        "--tagger", metavar="ARCHIVE", help="the segmenter and tagger (default: the model's)"
    )
    add_device_option(parser)
    parser.add_argument(
        "--beam-size",
        type=parse_positive_integer,
        metavar="N",
        help="for tree models; 1 is greedy search",
    )
    parser.add_argument(
        "--precision",
        choices=["fp32", "bf16", "int8"],
        help="default: int8 for builtin and similar models where that is faster, otherwise fp32",
    )


def get_model_paths(args: argparse.Namespace) -> list[PathLike | None]:
    """Return the paths of the model and tagger in `args`; the tagger's may be None."""
    return [BUILT_IN_FILES.get(name, name) for name in (args.model, args.tagger)]


def load_model_and_input(args: argparse.Namespace) -> tuple[Parser, Iterator[InputSentence]]:
    """Return the model in `args`, and an iterator over the input."""
    text_options = {"wrapped": args.wrapped, "ignore_spaces": args.ignore_spaces}
    require_text_input(args, *text_options)
    lines, parser = read_input_lines(args.input, args), load_model(args)
    sentences = read_input_sentences(
        lines, args.input_format, parser.layout, get_source_name(args.input), **text_options
    )
    return parser, sentences


def load_model(args: argparse.Namespace) -> Parser:
    """Return the model in `args`, and configure this process for parsing."""
    from xparse.processing.workers import suppress_warnings

    suppress_warnings()
    parser = xparse.load(args.model, **{name: getattr(args, name) for name in _LOADING_OPTIONS})
    configure_allocator()
    return parser


def read_input_lines(path: PathLike, args: argparse.Namespace) -> Iterator[str]:
    """Return an iterator over the raw lines of `path`, in the format and the encoding of `args`."""
    source, input_format = get_source_name(path), args.input_format
    lines = read_raw_lines(path, args.encoding, is_json_lines=input_format == "jsonl")
    if input_format == "text" and not args.wrapped:
        lines = _warn_if_wrapped(lines, source)
    if not is_pipe(path) and input_format != "jsonl":
        # Loading may take seconds, so the first lines are validated, in the most lenient layout.
        first_lines, lines = spy(lines, _PREVALIDATED_LINE_COUNT)
        if input_format != "text":
            consume(read_input_sentences(first_lines, input_format, Layout.SEMEVAL, source))
    return lines


def _warn_if_wrapped(lines: Iterator[str], source: str) -> Iterator[str]:
    """Yield `lines`, and print one warning that names `source` if they appear hard-wrapped."""
    recent_lines: deque[str] = deque(maxlen=MIN_WRAPPED_LINE_COUNT)
    for line_number, line in enumerate(lines, start=1):
        recent_lines.append(line)
        yield line
        if is_probably_wrapped(recent_lines):
            message = "lines seem to end inside sentences; --wrapped joins them"
            print_message(f"{Location(source, line_number)}: {message}")
            break
    yield from lines
