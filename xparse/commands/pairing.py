"""The option that compares files by `sent_id`, which `score` and `show` share."""

import argparse
from collections.abc import Sequence

from xparse.commands.options import print_message, read_treebank
from xparse.formats.sentence import Sentence
from xparse.io.reading import get_source_name
from xparse.scoring.alignment import pair_by_sentence_id


def add_pairing_option(parser: argparse.ArgumentParser) -> None:
    """Add `--pair-by-id` to `parser`."""
    parser.add_argument(
        "--pair-by-id",
        action="store_true",
        help="compare only the sentences whose sent_id is in all the files, in any order",
    )


def read_compared_files(paths: Sequence[str], args: argparse.Namespace) -> list[list[Sentence]]:
    """Return the non-empty sentences of each of `paths`, gold first, paired as `args` specify."""
    treebanks = [list(filter(len, read_treebank(path, args))) for path in paths]
    if not args.pair_by_id:
        return treebanks
    paired_treebanks = pair_by_sentence_id(*treebanks)
    for path, sentences, paired in zip(paths, treebanks, paired_treebanks, strict=True):
        if len(paired) < len(sentences):
            message = f"paired {len(paired)} of {len(sentences)} sentences by sent_id"
            print_message(f"{get_source_name(path)}: {message}")
    return paired_treebanks
