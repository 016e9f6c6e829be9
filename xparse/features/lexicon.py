"""Lexicon features: for each unit, the classes of the listed words that start and end at it."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from xparse.errors import InputError
from xparse.features.feature_set import Arrays, Feature
from xparse.features.tokens import Ids, Tokens, pad_rows
from xparse.features.vocabulary import LEXICON, Vocabulary

# Archives depend on these constants: stored keys on the hash, and weights on the slots.
MIN_WORD_LENGTH, MAX_WORD_LENGTH = 2, 7
# Class 0 means that no word matches.
CLASS_COUNT = 256
# Words of 2, 3, 4 and more characters each have a slot at their first unit and one at their last.
_LENGTH_GROUP_COUNT = 4
SLOT_COUNT = 2 * _LENGTH_GROUP_COUNT
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_KEY_TYPE = np.dtype("<u4")
# A key's prefix omits this many of its lowest bits.
_PREFIX_SHIFT = 10


@dataclass(frozen=True)
class Lexicon:
    """A word list as sorted 32-bit hash `keys`, and the `classes` of their words.

    With 400,000 words, one in 10,000 unlisted strings has the key of a listed one.
    """

    keys: NDArray[np.uint32]
    classes: NDArray[np.uint8]

    @classmethod
    def from_classes(cls, class_by_word: Mapping[str, int]) -> Lexicon:
        """Return the lexicon of `class_by_word`, whose classes are from 1 to `CLASS_COUNT` - 1."""
        hashes = np.zeros(len(class_by_word), np.uint64)
        for column in _to_code_points(list(class_by_word), MAX_WORD_LENGTH).T:
            hashes = np.where(column > 0, _extend_hashes(hashes, column), hashes)
        keys, indices = np.unique(_to_keys(hashes), return_index=True)
        return cls(keys, np.array(list(class_by_word.values()), np.uint8)[indices])

    @classmethod
    def deserialize(cls, text: str) -> Lexicon:
        """Return the lexicon whose `serialize` returned `text`."""
        data = base64.b64decode(text)
        key_bytes = len(data) // (_KEY_TYPE.itemsize + 1) * _KEY_TYPE.itemsize
        keys = np.frombuffer(data[:key_bytes], _KEY_TYPE)
        return cls(keys, np.frombuffer(data[key_bytes:], np.uint8))

    def serialize(self) -> str:
        """Return the lexicon as one vocabulary item."""
        return base64.b64encode(self.keys.tobytes() + self.classes.tobytes()).decode()

    @cached_property
    def _has_prefix(self) -> NDArray[np.bool_]:
        """Whether a key has each prefix. It rejects most strings faster than a binary search."""
        table = np.zeros(2 ** (8 * _KEY_TYPE.itemsize - _PREFIX_SHIFT), bool)
        table[self.keys >> _PREFIX_SHIFT] = True
        return table

    def match_words(self, code_points: NDArray[np.uint32]) -> Ids:
        """Return the class in each slot, (position, slot), of `code_points`. No word contains 0."""
        slots = np.zeros((len(code_points), SLOT_COUNT), np.int64)
        is_character = is_possible = code_points > 0
        hashes = _extend_hashes(np.zeros(len(code_points), np.uint64), code_points)
        for length in range(MIN_WORD_LENGTH, min(MAX_WORD_LENGTH, len(code_points)) + 1):
            hashes = _extend_hashes(hashes[:-1], code_points[length - 1 :])
            is_possible = is_possible[:-1] & is_character[length - 1 :]
            keys = _to_keys(hashes)
            [starts] = (is_possible & self._has_prefix[keys >> _PREFIX_SHIFT]).nonzero()
            keys = keys[starts]
            rows = self.keys[:-1].searchsorted(keys)
            is_listed = self.keys[rows] == keys
            starts, classes = starts[is_listed], self.classes[rows[is_listed]]
            # Within a group, a longer word replaces a shorter one.
            slot = 2 * min(length - MIN_WORD_LENGTH, _LENGTH_GROUP_COUNT - 1)
            slots[starts, slot] = slots[starts + length - 1, slot + 1] = classes
        return slots


@dataclass
class LexiconMatches(Feature):
    """The word classes of the vocabulary's lexicon, (sentence, unit, slot)."""

    _lexicon: Lexicon | None = field(default=None, init=False, repr=False)

    def encode(self, batch: Sequence[Tokens], vocabulary: Vocabulary) -> Arrays:
        if self._lexicon is None:
            if LEXICON not in vocabulary:
                raise InputError("the lexicon indexer needs a joint model with a lexicon")
            *_, serialized = vocabulary[LEXICON]
            self._lexicon = Lexicon.deserialize(serialized)
        # A unit of several characters is a number or a Latin word, which no listed word contains.
        code_points = _to_code_points(list(chain.from_iterable(row.forms for row in batch)), 1)
        rows = pad_rows(code_points[:, 0].astype(np.int64), list(map(len, batch)))
        separated = np.zeros((len(rows), rows.shape[1] + 1), np.uint32)
        separated[:, :-1] = rows
        slots = self._lexicon.match_words(separated.ravel()).reshape(*separated.shape, SLOT_COUNT)
        return {"tokens": np.ascontiguousarray(slots[:, :-1])}


def _to_code_points(strings: list[str], length: int) -> NDArray[np.uint32]:
    """Return the first `length` code points of each of `strings`, padded with 0."""
    return np.array(strings, f"U{length}").view(np.uint32).reshape(-1, length)


def _extend_hashes(
    hashes: NDArray[np.uint64], code_points: NDArray[np.uint32]
) -> NDArray[np.uint64]:
    return (hashes + code_points) * _HASH_MULTIPLIER


def _to_keys(hashes: NDArray[np.uint64]) -> NDArray[np.uint32]:
    return (hashes >> np.uint64(32)).astype(_KEY_TYPE)
