"""The tagger's input and labels: a sentence's units, and the word boundaries between them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xparse.features.tokens import Ids, Tokens, pad_rows, truncate_middle
from xparse.formats.sentence import Sentence
from xparse.text.inputs import InputSentence
from xparse.text.raw_sentence import RawSentence
from xparse.text.units import split_into_units

# The constraint on a word boundary before a unit. 0 is padding.
BOUNDARY_UNKNOWN, BOUNDARY, NO_BOUNDARY = 1, 2, 3
# A unit begins a word, is in the middle of one, ends one, or is a single-unit word.
POSITIONS = "BMES"
# The label id of a unit whose word has a missing or unknown tag.
NO_LABEL = -1
_MAX_UNITS_PER_WORD = 32


class Segmentation(NamedTuple):
    """A sentence's words: their exclusive `ends` as unit indices, and their `tags`."""

    ends: Sequence[int]
    tags: Sequence[str]
    # In a predicted segmentation, the probability that each word's boundaries are correct.
    confidences: Sequence[float] = ()
    # In a predicted segmentation, the (word, tag) log-probabilities.
    tag_scores: NDArray[np.float32] | None = None
    # In a predicted segmentation, whether each word is an entry of a user dictionary.
    is_dictionary_entry: Sequence[bool] = ()


class UnitSequence(NamedTuple):
    """A sentence's units as `tokens`, and the constraint on `boundaries` before each unit."""

    tokens: Tokens
    boundaries: list[int]
    # The indices of the units that follow a single space, which a dictionary entry may span.
    after_space: Sequence[int] = ()


def build_unit_sequence(sentence: InputSentence) -> UnitSequence:
    """Return the units of `sentence` with their boundary constraints.

    Raw text has boundaries at white space and is unconstrained elsewhere. A Sentence has exactly
    the boundaries of its words.
    """
    if isinstance(sentence, RawSentence):
        boundaries = [BOUNDARY_UNKNOWN] * len(sentence)
        spaced_indices = sentence.find_spaced_units()
        for index in spaced_indices:
            boundaries[index] = BOUNDARY
        after_space = list(filter(sentence.follows_single_space, spaced_indices[1:]))
        return UnitSequence(Tokens(sentence.normalized_units), boundaries, after_space)
    words = _split_words(sentence)
    boundaries = [
        NO_BOUNDARY if index else BOUNDARY for word in words for index in range(len(word))
    ]
    return UnitSequence(Tokens(list(chain.from_iterable(words))), boundaries)


def extract_gold_segmentation(sentence: Sentence, column: str) -> tuple[list[str], Segmentation]:
    """Return the units of `sentence`, and its gold segmentation with the tags in `column`."""
    words = _split_words(sentence)
    units = list(chain.from_iterable(words))
    gold = Segmentation(list(accumulate(map(len, words))), sentence.get_tags(column))
    return units, gold


def to_raw_sentence(sentence: Sentence) -> RawSentence:
    """Return the normalized units of `sentence` as raw text, without its word boundaries."""
    units = list(chain.from_iterable(_split_words(sentence)))
    bounds = list(accumulate(map(len, units), initial=0))
    content, offsets = "".join(units), range(bounds[-1])
    return RawSentence(content, bounds[:-1], bounds[1:], units, offsets, 1, sentence.location)


def count_word_units(ends: Sequence[Sequence[int]]) -> Ids:
    """Return the unit count of each word, (sentence, word), from each sentence's word `ends`."""
    padded_ends = pad_rows(list(chain.from_iterable(ends)), list(map(len, ends)))
    return np.diff(padded_ends, prepend=0).clip(min=0)


def normalize_forms(sentence: Sentence) -> Sentence:
    """Return a copy of `sentence` with the forms that a parse of `to_raw_sentence` would have."""
    pairs = zip(sentence, _split_words(sentence), strict=True)
    return replace(sentence, words=[replace(word, form="".join(units)) for word, units in pairs])


def build_unit_labels(segmentation: Segmentation) -> list[str]:
    """Return each unit's position in its word of `segmentation` and the tag, as in `B-NOUN`."""
    ends = segmentation.ends
    return [
        f"{position}-{tag}"
        for start, end, tag in zip([0, *ends], ends, segmentation.tags, strict=False)
        for position in ("S" if end - start == 1 else "B" + "M" * (end - start - 2) + "E")
    ]


def _split_words(sentence: Sentence) -> list[Sequence[str]]:
    """Return the normalized units of each word of `sentence`."""
    return [truncate_middle(split_into_units(form), _MAX_UNITS_PER_WORD) for form in sentence.forms]
