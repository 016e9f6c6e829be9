"""The token columns that features are computed from, and padding and truncation of sequences."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from xparse.formats.sentence import Sentence
from xparse.text.normalization import remove_invisible

Ids = NDArray[np.int64]


@dataclass(slots=True)
class Tokens:
    """A sentence's words or, for the tagger, its units, as columns of equal length."""

    forms: list[str]
    upos: Sequence[str] = ()
    xpos: Sequence[str] = ()

    @classmethod
    def from_sentence(cls, sentence: Sentence) -> Tokens:
        """Return the forms of `sentence`, without invisible characters, and its tags."""
        return cls(
            [remove_invisible(word.form) for word in sentence],
            [word.upos for word in sentence],
            [word.xpos for word in sentence],
        )

    def __len__(self) -> int:
        return len(self.forms)

    @property
    def bigrams(self) -> list[str]:
        """Each token concatenated with the next."""
        return list(map(str.__add__, self.forms, [*self.forms[1:], ""], strict=False))

    @property
    def categories(self) -> list[str]:
        """The Unicode category of each token's first character."""
        return [unicodedata.category(form[0]) for form in self.forms]


def pad_rows(values: Sequence[int] | Ids, lengths: Sequence[int], padding: int = 0) -> Ids:
    """Return a matrix whose rows have `lengths` consecutive `values`, followed by `padding`."""
    rows = np.full((len(lengths), max(lengths)), padding, np.int64)
    rows[np.arange(rows.shape[1]) < np.array(lengths)[:, None]] = values
    return rows


def truncate_middle[Items: (str, list[int], tuple[str, ...])](items: Items, limit: int) -> Items:
    """Return the first and last of `items`, at most `limit`, so that a URL cannot widen a batch."""
    return items if len(items) <= limit else items[: limit // 2] + items[limit // 2 - limit :]
