"""Align system words with gold words by character span, as the CoNLL 2018 scorer does."""

import os
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise, product
from typing import NamedTuple

from xparse.errors import InputError
from xparse.formats.sentence import Sentence, Word
from xparse.formats.validation import find_duplicate_id_errors

# Start and end offsets in the whole text, counting only characters other than white space.
Span = tuple[int, int]

_ROOT_SPAN, _INVALID_HEAD_SPAN = (0, 0), (-1, -1)
_EXCERPT_LENGTH = 10
_PAIRING_HINT = "; --pair-by-id compares the sentences that have the same sent_id"


class AlignedArc(NamedTuple):
    """An arc whose head is identified by its span."""

    head: Span
    label: str


class AlignedWord(NamedTuple):
    """A word with its span and its incoming arcs."""

    word: Word
    span: Span
    arcs: list[AlignedArc]


class AlignedSentence(NamedTuple):
    """A sentence with its span and its words."""

    sentence: Sentence
    span: Span
    words: list[AlignedWord]


class Passage(NamedTuple):
    """A gold sentence, and the system's words and sentences that end in it."""

    gold: AlignedSentence
    words: list[AlignedWord]
    sentences: list[AlignedSentence]


def align_sentences(gold: Iterable[Sentence], system: Iterable[Sentence]) -> list[Passage]:
    """Return a Passage for each sentence of `gold`, with the corresponding part of `system`.

    Word and sentence boundaries may differ. Raise InputError if the characters differ.
    """
    gold_sentences, system_sentences = _compute_spans(gold), _compute_spans(system)
    _require_same_text(gold_sentences, system_sentences)
    passages = [Passage(sentence, [], []) for sentence in gold_sentences]
    end_offsets = [sentence.span[1] for sentence in gold_sentences]
    for sentence in system_sentences:
        passages[bisect_left(end_offsets, sentence.span[1])].sentences.append(sentence)
        for word in sentence.words:
            passages[bisect_left(end_offsets, word.span[1])].words.append(word)
    for passage in passages:
        _reject_resegmented_multiword_tokens(passage)
    return passages


def pair_by_sentence_id(*treebanks: Iterable[Sentence]) -> list[list[Sentence]]:
    """Return each of `treebanks` reduced to the `sent_id`s that all have, in the first one's order.

    Raise InputError if an ID is missing, repeated or used for different texts, or none is shared.
    """
    first, *others = indexes = list(map(_index_by_sentence_id, treebanks))
    shared_ids = [key for key in first if all(key in index for index in others)]
    if not shared_ids:
        raise InputError("the files have no sent_id in common")
    for key, index in product(shared_ids, others):
        expected, actual = ("".join(_strip_forms(side[key])) for side in (first, index))
        if expected != actual:
            message = f"sentence {key!r} differs from {_name_gold(first[key])}"
            difference = _describe_difference(expected, actual)
            raise InputError(f"{message}: {difference}", index[key].location)
    return [[index[key] for key in shared_ids] for index in indexes]


def iterate_word_pairs(passage: Passage) -> Iterator[tuple[AlignedWord, AlignedWord]]:
    """Yield each gold word of `passage` that the system segments correctly, and the system's."""
    gold_words = {word.span: word for word in passage.gold.words}
    return ((gold_words[word.span], word) for word in passage.words if word.span in gold_words)


def _index_by_sentence_id(sentences: Iterable[Sentence]) -> dict[str, Sentence]:
    non_empty_sentences = list(filter(len, sentences))
    for error in find_duplicate_id_errors(non_empty_sentences):
        raise error
    index = {}
    for sentence in non_empty_sentences:
        if not (sentence_id := sentence.get_comment("sent_id")):
            raise InputError("the sentence has no `# sent_id` to pair it by", sentence.location)
        index[sentence_id] = sentence
    return index


def _compute_spans(sentences: Iterable[Sentence]) -> list[AlignedSentence]:
    aligned_sentences, offset = [], 0
    for sentence in filter(len, sentences):
        spans = list(pairwise(accumulate(map(len, _strip_forms(sentence)), initial=offset)))
        head_spans = dict(enumerate([_ROOT_SPAN, *spans]))
        words = []
        for word, span in zip(sentence, spans, strict=True):
            arcs = [
                AlignedArc(head_spans.get(arc.head, _INVALID_HEAD_SPAN), arc.label)
                for arc in word.arcs
            ]
            words.append(AlignedWord(word, span, arcs))
        aligned_sentences.append(AlignedSentence(sentence, (offset, spans[-1][1]), words))
        offset = spans[-1][1]
    return aligned_sentences


def _strip_forms(sentence: Sentence) -> list[str]:
    """Return the forms of `sentence` without white space, except forms that have nothing else."""
    return ["".join(form.split()) or form for form in sentence.forms]


def _require_same_text(gold: Sequence[AlignedSentence], system: Sequence[AlignedSentence]) -> None:
    """Raise InputError at the first character in which `system` differs from `gold`."""
    gold_text, system_text = (
        "".join(form for aligned in sentences for form in _strip_forms(aligned.sentence))
        for sentences in (gold, system)
    )
    if gold_text == system_text:
        return
    offset = len(os.path.commonprefix([gold_text, system_text]))
    gold_index = sum(sentence.span[1] <= offset for sentence in gold)
    system_index = sum(sentence.span[1] <= offset for sentence in system)
    # An index past the end selects the last sentence, whose ID then differs from the other side's.
    gold_id, system_id = (
        side[min(index, len(side) - 1)].sentence.get_comment("sent_id") if side else None
        for side, index in ((gold, gold_index), (system, system_index))
    )
    hint = _PAIRING_HINT if gold_id and system_id and gold_id != system_id else ""
    if system_index == len(system):
        message = f"sentence {gold_index + 1} is missing from the system output, or truncated"
        raise InputError(message + hint, gold[gold_index].sentence.location)
    if gold_index == len(gold):
        message = f"sentence {system_index + 1} is missing from gold"
    else:
        message = (
            f"sentence {system_index + 1} differs from {_name_gold(gold[gold_index].sentence)}: "
            f"{_describe_difference(gold_text, system_text)}"
        )
    raise InputError(message + hint, system[system_index].sentence.location)


def _name_gold(sentence: Sentence) -> str:
    return f"gold at {sentence.location}" if sentence.location else "gold"


def _describe_difference(expected: str, actual: str) -> str:
    """Return excerpts of `expected` and `actual` that start at their first difference."""
    offset = len(os.path.commonprefix([expected, actual]))
    excerpt = slice(offset, offset + _EXCERPT_LENGTH)
    return f"expected {expected[excerpt]!r}, got {actual[excerpt]!r}"


def _reject_resegmented_multiword_tokens(passage: Passage) -> None:
    """Raise InputError if `passage` has multiword tokens and its two segmentations differ.

    The official scorer aligns the words of a multiword token by form instead of by span.
    """
    if [word.span for word in passage.gold.words] == [word.span for word in passage.words]:
        return
    for sentence, _, _ in (passage.gold, *passage.sentences):
        if any(line[0] != "#" and "-" in line.split("\t")[0] for _, line in sentence.extra_lines):
            raise InputError(
                "the words differ in a sentence with multiword tokens; use the official UD "
                "scorer, `udeval` from the udtools package",
                sentence.location,
            )
