"""Subword ids for a pretrained encoder, and the record of that encoder's config and tokenizer."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from more_itertools import flatten

from xparse.errors import InputError
from xparse.features.feature_set import Arrays, Feature
from xparse.features.tokens import Tokens, pad_rows, truncate_middle
from xparse.features.vocabulary import Vocabulary

# The id that pads a window.
SUBWORD_PADDING = -1


@dataclass
class Wordpieces(Feature):
    """The subword ids of each word, from the tokenizer that is recorded in `namespace`.

    A word has at most `max_pieces` subwords, and the unknown subword if it would have none. With
    `lowercase`, it is converted to lower case first. The arrays are:

    - `windows`, (window, subword): the encoder's input ids.
    - `subword_indices`, (sentence, subword): each subword's index in the flattened `windows`.
    - `counts`, (sentence, word): the number of subwords in each word.
    """

    namespace: str
    max_pieces: int
    lowercase: bool = False
    _cache: tuple[Any, EncoderRecord] | None = field(default=None, init=False, repr=False)

    def encode(self, batch: Sequence[Tokens], vocabulary: Vocabulary) -> Arrays:
        sentences = [self._tokenize_words(tokens, vocabulary) for tokens in batch]
        _, record = self._load_tokenizer(vocabulary)
        prefix_length = len(record.prefix)
        capacity = record.window - prefix_length - len(record.suffix)
        sequences = [list(flatten(sentence)) for sentence in sentences]
        windows = [window for ids in sequences for window in split_into_windows(ids, capacity)]
        rows = [[*record.prefix, *window.ids, *record.suffix] for window in windows]
        row_length = max(map(len, rows))
        subword_indices = (
            range(row * row_length + prefix_length, (row + 1) * row_length)[window.output_slice]
            for row, window in enumerate(windows)
        )
        return {
            "windows": pad_rows(list(flatten(rows)), list(map(len, rows)), SUBWORD_PADDING),
            "subword_indices": pad_rows(list(flatten(subword_indices)), list(map(len, sequences))),
            "counts": pad_rows(list(map(len, flatten(sentences))), list(map(len, sentences))),
        }

    def count_positions(self, tokens: Tokens, vocabulary: Vocabulary) -> int:
        return sum(map(len, self._tokenize_words(tokens, vocabulary)))

    def _tokenize_words(self, tokens: Tokens, vocabulary: Vocabulary) -> list[list[int]]:
        """Return the subword ids of each of `tokens`."""
        tokenizer, record = self._load_tokenizer(vocabulary)
        forms = list(map(str.lower, tokens.forms)) if self.lowercase else tokens.forms
        words = (tokenizer.encode(form, add_special_tokens=False).ids for form in forms)
        return [truncate_middle(ids, self.max_pieces) or [record.unknown] for ids in words]

    def _load_tokenizer(self, vocabulary: Vocabulary) -> tuple[Any, EncoderRecord]:
        """Return the tokenizer and the record in `vocabulary`, cached after the first call."""
        if self._cache is None:
            from tokenizers import Tokenizer  # most models do not need this slow import

            if self.namespace not in vocabulary:
                raise InputError("the wordpieces indexer needs a pretrained_encoder embedder")
            record = EncoderRecord.from_items(vocabulary[self.namespace])
            settings = json.loads(record.tokenizer) | {"truncation": None, "padding": None}
            tokenizer: Any = Tokenizer.from_str(json.dumps(settings))
            if hasattr(tokenizer, "compile"):  # from release 1.0 on; AllenNLP's stack has 0.21
                tokenizer = tokenizer.compile()
            self._cache = tokenizer, record
        return self._cache


class EncoderRecord(NamedTuple):
    """The data that rebuilds a Hugging Face encoder and its tokenizer, except for the weights.

    It is stored in the vocabulary, which AllenNLP saves in every archive, passes to indexers and
    embedders, and preserves in transfer learning, so no later step needs the original files.
    The field names are the stored JSON keys.
    """

    config: dict[str, Any]
    tokenizer: str  # as the `tokenizers` library serializes it
    unknown: int
    prefix: list[int]  # the ids of the special tokens before a sentence, and after it
    suffix: list[int]
    window: int  # the maximum sequence length, including special tokens

    @classmethod
    def from_items(cls, items: Iterable[str]) -> EncoderRecord:
        """Return the record that is serialized in the last of a namespace's `items`."""
        *_, text = items
        return cls(**json.loads(text))

    def serialize(self) -> str:
        """Return the record as JSON."""
        return json.dumps(self._asdict())


class Window(NamedTuple):
    """The subword `ids` of one encoder pass. Only the outputs in `output_slice` are used."""

    ids: list[int]
    output_slice: slice


def split_into_windows(ids: list[int], size: int) -> list[Window]:
    """Return overlapping windows of at most `size` ids, whose output slices partition `ids`.

    The overlap provides context on both sides of each slice.
    """
    if len(ids) <= size:
        return [Window(ids, slice(0, len(ids)))]
    margin, windows = size // 4, []
    for output_start in range(0, len(ids), size - 2 * margin):
        start = min(max(output_start - margin, 0), len(ids) - size)
        output_end = min(output_start + size - 2 * margin, len(ids))
        output_slice = slice(output_start - start, output_end - start)
        windows.append(Window(ids[start : start + size], output_slice))
    return windows
