"""Select the most useful sentences to annotate, and write parses with uncertain arcs flagged."""

import argparse
from functools import partial
from pathlib import Path

from more_itertools import constrained_batches, flatten

from xparse.commands.model_input import (
    add_model_input_options,
    get_model_paths,
    load_model_and_input,
)
from xparse.commands.options import parse_positive_integer, require_text_input
from xparse.errors import InputError
from xparse.features.dictionary import load_dictionary
from xparse.formats.annotations import add_confidences, add_offsets, flag_uncertain_words
from xparse.formats.conll import read_conll
from xparse.formats.sentence import Sentence
from xparse.io.progress import track_progress
from xparse.io.reading import get_source_name
from xparse.io.writing import is_stream, open_output, reject_input_overwrite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `xparse select` to `parser`."""
    add_model_input_options(parser)
    parser.add_argument(
        "--words",
        type=parse_positive_integer,
        required=True,
        metavar="N",
        help="the maximum number of words to select",
    )
    parser.add_argument(
        "--annotated",
        metavar="FILE",
        help="existing CoNLL training data, which the selection complements",
    )
    parser.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="FILE",
        help="a CoNLL file, such as the dev file, whose sentences are not selected (repeatable)",
    )
    parser.add_argument(
        "--random", action="store_true", help="draw a uniform random sample, as for a dev file"
    )
    parser.add_argument(
        "--seed", type=parse_positive_integer, default=0, metavar="N", help="draw another sample"
    )
    parser.add_argument("--force", action="store_true", help="replace the output if it exists")
    text_group = parser.add_argument_group("with --text, as in `xparse parse`")
    text_group.add_argument("--dictionary", metavar="FILE")
    for option in ("--whole-words", "--merge-affixes", "--offsets"):
        text_group.add_argument(option, action="store_true")


def run(args: argparse.Namespace) -> int:
    """Run `xparse select` with `args`, and return the exit status."""
    require_text_input(args, "dictionary", "merge_affixes", "whole_words", "offsets")
    input_paths = [args.input, args.annotated, *args.exclude, args.dictionary]
    reject_input_overwrite(args.output, [*input_paths, *get_model_paths(args)])
    if not (args.force or is_stream(args.output)) and Path(args.output).is_file():
        raise InputError("exists, and may contain corrections; --force replaces it", args.output)
    with open_output(args.output, inputs=[args.input]) as output:
        for parse in map(add_confidences, flag_uncertain_words(_select_parses(args))):
            output.write(str(add_offsets(parse) if args.offsets else parse))
    return 0


def _select_parses(args: argparse.Namespace) -> list[Sentence]:
    """Return the parses of the sentences that `args` select. Raise InputError if there is none."""
    dictionary = None if args.dictionary is None else load_dictionary(args.dictionary)
    parser, sentences = load_model_and_input(args)
    from xparse.selection import sample_candidates, select_sentences, take_within_budget

    read_sentences = partial(read_conll, layout=parser.layout, encoding=args.encoding)
    annotated = list(read_sentences(args.annotated)) if args.annotated else []
    excluded = [*annotated, *flatten(map(read_sentences, args.exclude))]
    candidates = sample_candidates(sentences, args.words, excluded, seed=args.seed)
    stream_parses = partial(
        parser.stream,
        dictionary=dictionary,
        merge_affixes=args.merge_affixes,
        whole_words=args.whole_words,
    )
    if args.random:
        # In small batches, so that few candidates beyond the budget are parsed.
        batches = constrained_batches(candidates, args.words, strict=False)
        selected = take_within_budget(flatten(map(stream_parses, batches)), args.words)
    else:
        parses = list(track_progress(stream_parses(candidates), "word", count_units=len))
        selected = select_sentences(parser, parses, args.words, annotated)
    if not selected:
        noun = "new sentence" if excluded else "sentence"
        message = f"there is no {noun} of at most {args.words} words"
        raise InputError(message, get_source_name(args.input))
    return selected
