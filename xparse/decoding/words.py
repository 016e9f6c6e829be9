"""Decoding words and their tags from each unit's distribution over BMES positions and tags."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from xparse.decoding.arrays import Floats, Indices, Mask
from xparse.features.units import BOUNDARY, BOUNDARY_UNKNOWN, POSITIONS

_BEGIN, _MIDDLE, _END, _SINGLE = map(POSITIONS.index, "BMES")
# Indexed by whether a unit starts its word, then by whether it ends it.
_POSITION_TABLE = np.array([[_MIDDLE, _END], [_BEGIN, _SINGLE]])
# Keeps a tag possible for a word length that it never had in training.
_MIN_PROBABILITY = 1e-6


class DecodedWords(NamedTuple):
    """The words of all sentences of a batch, concatenated."""

    starts: Indices  # the index of each word's first unit
    tags: Indices
    confidences: Floats  # the probability that the word is segmented correctly
    tag_scores: Floats  # (word, tag): the mean log-probability over the word's units


def decode_words(
    probabilities: Floats,
    boundary_probabilities: Floats,
    tag_masks: Mapping[int, Mask] | None = None,
) -> DecodedWords:
    """Return the words and tags for `probabilities` of (unit, position, tag).

    A word starts wherever `boundary_probabilities` exceeds 0.5. Any set of boundaries is a valid
    segmentation, so none needs repair. A word's confidence is the lowest confidence of the boundary
    decisions at its ends and inside it. `tag_masks` maps a word's first unit to its allowed tags.
    """
    is_start = (boundary_probabilities > 0.5).astype(np.int64)
    positions = _POSITION_TABLE[is_start, np.roll(is_start, -1)]
    tag_probabilities = probabilities[np.arange(len(is_start)), positions]
    starts = np.flatnonzero(is_start)
    tag_scores = np.add.reduceat(np.log(tag_probabilities + _MIN_PROBABILITY), starts)
    if tag_masks:
        rows = np.searchsorted(starts, list(tag_masks))
        tag_scores[rows] = np.where(list(tag_masks.values()), tag_scores[rows], -np.inf)
    confidences = np.maximum(boundary_probabilities, 1 - boundary_probabilities).clip(max=1)
    return DecodedWords(
        starts,
        tag_scores.argmax(1),
        np.minimum.reduceat(np.minimum(confidences, np.roll(confidences, -1)), starts),
        tag_scores / np.diff(starts, append=len(is_start))[:, None].astype(np.float32),
    )


def tag_joined_suffixes(
    probabilities: Floats, boundary_probabilities: Floats, suffix_tag: int, word_tag: int
) -> None:
    """Make a suffix that the input joins to its stem, as in 运动员, evidence for `word_tag`.

    Where `boundary_probabilities` is 0, a unit's probability of being a word with `suffix_tag` is
    added to that of ending one with `word_tag`, in `probabilities` of (unit, position, tag).
    """
    is_joined = boundary_probabilities == 0
    probabilities[is_joined, _END, word_tag] += probabilities[is_joined, _SINGLE, suffix_tag]


def compute_boundary_probabilities(position_probabilities: Floats, boundaries: Indices) -> Floats:
    """Return the probability that a word starts at each unit.

    It is 0 or 1 where `boundaries` is known. Elsewhere it is the mean of the estimates of the two
    adjacent units, from `position_probabilities` of (unit, position).
    """
    starts = position_probabilities[:, _BEGIN] + position_probabilities[:, _SINGLE]
    ends = position_probabilities[:, _END] + position_probabilities[:, _SINGLE]
    estimates = (starts + np.roll(ends, 1)) / 2
    return np.where(boundaries == BOUNDARY_UNKNOWN, estimates, boundaries == BOUNDARY)


def is_word_start(positions: Indices) -> Mask:
    """Return whether each of the BMES `positions` is the first unit of a word."""
    return (positions == _BEGIN) | (positions == _SINGLE)
