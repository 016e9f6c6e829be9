"""The optional annotations that xparse writes in the MISC column and in comments."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from more_itertools import flatten

from xparse.formats.sentence import BLANK, Sentence, Word

# Flags a word whose arc was predicted. The arc completes the tree, but is excluded from the loss.
GUESSED = "Guessed"
# Flags a word whose head was annotated, but whose label was predicted.
GUESSED_LABEL = "GuessedLabel"
# Flags a word whose arc an annotator should review.
DOUBTFUL = "Doubtful"

_SENTENCE_ID_COMMENT = re.compile(r"#\s*sent_id\s*=")
_UNREPEATABLE_COMMENT = re.compile(r"#\s*(newdoc|newpar|parallel_id|global\.\w+)\b")


def has_misc_flag(word: Word, name: str) -> bool:
    """Return whether the MISC column of `word` has `name=Yes`."""
    return name in word.misc and f"{name}=Yes" in word.misc.split("|")


def set_misc_flag(sentence: Sentence, name: str, mask: list[bool]) -> Sentence:
    """Return a copy of `sentence` with `name=Yes` on exactly the words that `mask` selects."""
    pairs = zip(sentence, mask, strict=True)
    words = [_update_misc(word, {name: "Yes" if is_set else None}) for word, is_set in pairs]
    return replace(sentence, words=words)


def flag_uncertain_words(parses: Sequence[Sentence]) -> list[Sentence]:
    """Return copies of `parses` with `DOUBTFUL` on the least confident third of all words."""
    words = sorted(flatten(parses), key=lambda word: word.confidence or 0.0)
    uncertain_ids = set(map(id, words[: math.ceil(len(words) / 3)]))
    return [
        set_misc_flag(parse, DOUBTFUL, [id(word) in uncertain_ids for word in parse])
        for parse in parses
    ]


def add_confidences(parse: Sentence) -> Sentence:
    """Return a copy of `parse` with confidences in MISC, in arc order, and in a comment."""
    if parse.confidence is None:
        return parse
    words = []
    for word in parse:
        arcs = ",".join(f"{confidence.arc:.3f}" for confidence in word.confidences)
        labels = ",".join(f"{confidence.label:.3f}" for confidence in word.confidences)
        words.append(_update_misc(word, {"ArcConfidence": arcs, "LabelConfidence": labels}))
    return set_comment(replace(parse, words=words), "confidence", f"{parse.confidence:.3f}")


def add_offsets(parse: Sentence) -> Sentence:
    """Return a copy of `parse` in which each word has `TokenRange=START:END`."""
    words = [_update_misc(word, {"TokenRange": f"{word.start}:{word.end}"}) for word in parse]
    return replace(parse, words=words)


def flag_guessed_arcs(parse: Sentence, partial_tree: Sentence) -> Sentence:
    """Return a copy of `parse` that flags the arcs and labels that `partial_tree` lacks."""
    words = [
        word
        if input_word.arcs and input_word.label != BLANK
        else _update_misc(word, {GUESSED_LABEL if input_word.arcs else GUESSED: "Yes"})
        for word, input_word in zip(parse, partial_tree, strict=True)
    ]
    alternatives = tuple(flag_guessed_arcs(tree, partial_tree) for tree in parse.alternatives)
    return replace(parse, words=words, alternatives=alternatives)


def list_ranked_parses(parse: Sentence) -> list[Sentence]:
    """Return `parse` and its alternatives. K-best trees get rank and log-probability comments."""
    if parse.log_probability is None:
        return [parse]
    trees = []
    for rank, tree in enumerate((parse, *parse.alternatives), start=1):
        tree = tree if rank == 1 else _deduplicate_comments(tree, rank)
        tree = set_comment(tree, "rank", str(rank))
        trees.append(set_comment(tree, "log_probability", f"{tree.log_probability:.3f}"))
    return trees


def set_comment(sentence: Sentence, name: str, value: str) -> Sentence:
    """Return a copy of `sentence` with `# name = value` as the last of its leading comments.

    Any existing comment with that `name` is removed.
    """
    lines = [entry for entry in sentence.extra_lines if not entry[1].startswith(f"# {name} = ")]
    leading = [entry for entry in lines if entry[0] == 0 and entry[1].startswith("#")]
    remaining = [entry for entry in lines if entry not in leading]
    return replace(sentence, extra_lines=(*leading, (0, f"# {name} = {value}"), *remaining))


def _deduplicate_comments(tree: Sentence, rank: int) -> Sentence:
    """Return a copy of the alternative `tree` with `rank` appended to its sentence ID.

    IDs must be unique in a file. Comments that start a document or a paragraph are removed.
    """
    lines = [
        (index, f"{line.rstrip()}-rank{rank}" if _SENTENCE_ID_COMMENT.match(line) else line)
        for index, line in tree.extra_lines
        if not _UNREPEATABLE_COMMENT.match(line)
    ]
    return replace(tree, extra_lines=tuple(lines))


def _update_misc(word: Word, values: dict[str, str | None]) -> Word:
    """Return a copy of `word` with `values` in MISC. An empty value or None removes its key."""
    existing = [] if word.misc == BLANK else word.misc.split("|")
    items = [item for item in existing if item.partition("=")[0] not in values]
    items += [f"{name}={value}" for name, value in values.items() if value]
    return replace(word, misc="|".join(items) or BLANK)
