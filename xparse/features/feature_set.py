"""Features, which encode tokens as the input arrays of a network, and the set of a model's."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xparse.features.tokens import Tokens, pad_rows, truncate_middle
from xparse.features.vocabulary import VECTOR_WORDS, Vocabulary, mask_private_text
from xparse.formats.sentence import Sentence
from xparse.formats.validation import require_known_tags, require_tags
from xparse.text.normalization import normalize_script

# A feature's arrays, by the names of its embedder's arguments.
Arrays = dict[str, NDArray[Any]]
# Each feature's arrays, by the name of its embedder.
Inputs = dict[str, Arrays]


class FeatureSet:
    """All the `features` of a network, by embedder name.

    With `both_scripts`, forms are passed through `normalize_script` before any feature reads them.
    """

    def __init__(self, features: Mapping[str, Feature], *, both_scripts: bool = False) -> None:
        self.features, self.both_scripts = features, both_scripts
        # The namespace of each tag column that a feature reads.
        self.tag_namespaces = {
            feature.column: feature.namespace
            for feature in features.values()
            if isinstance(feature, Lookup) and feature.column in ("upos", "xpos")
        }

    def encode(self, batch: Sequence[Tokens], vocabulary: Vocabulary) -> Inputs:
        """Return every feature's arrays for `batch`, with ids from `vocabulary`."""
        batch = list(map(self._normalize_tokens, batch))
        return {name: feature.encode(batch, vocabulary) for name, feature in self.features.items()}

    def iterate_vocabulary_items(self, tokens: Tokens) -> Iterator[tuple[str, str]]:
        """Yield the (namespace, item) pairs to count for `tokens`, with private text masked."""
        tokens = self._normalize_tokens(tokens)
        for feature in self.features.values():
            for namespace, item in feature.iterate_vocabulary_items(tokens):
                yield namespace, mask_private_text(item)

    def count_positions(self, tokens: Tokens, vocabulary: Vocabulary) -> int:
        """Return the maximum sequence length of `tokens` over all features, with `vocabulary`."""
        tokens = self._normalize_tokens(tokens)
        return max(
            feature.count_positions(tokens, vocabulary) for feature in self.features.values()
        )

    def require_tags(self, sentence: Sentence) -> None:
        """Raise InputError if `sentence` has no tags in a column that a feature reads."""
        for column in self.tag_namespaces:
            require_tags(sentence, column)

    def require_known_tags(self, sentence: Sentence, vocabulary: Vocabulary) -> None:
        """Raise InputError if `sentence` lacks a tag, or has another tagset than `vocabulary`."""
        for column, namespace in self.tag_namespaces.items():
            require_known_tags(sentence, column, vocabulary[namespace])

    def _normalize_tokens(self, tokens: Tokens) -> Tokens:
        if not self.both_scripts:
            return tokens
        return replace(tokens, forms=list(map(normalize_script, tokens.forms)))


class Feature(ABC):
    """The input of one embedder."""

    @abstractmethod
    def encode(self, batch: Sequence[Tokens], vocabulary: Vocabulary) -> Arrays:
        """Return the padded arrays for `batch`, with ids from `vocabulary`."""

    def iterate_vocabulary_items(self, tokens: Tokens) -> Iterable[tuple[str, str]]:
        """Return the (namespace, item) pairs that `tokens` adds to the vocabulary's counts."""
        return ()

    def count_positions(self, tokens: Tokens, vocabulary: Vocabulary) -> int:
        """Return the sequence length of `tokens` in the network, with `vocabulary`."""
        return len(tokens)


@dataclass(frozen=True)
class Lookup(Feature):
    """Each token's id in `namespace`, for its value in `column`, in lower case if `lowercase`."""

    column: str
    namespace: str
    lowercase: bool = False

    def encode(self, batch: Sequence[Tokens], vocabulary: Vocabulary) -> Arrays:
        ids = vocabulary.get_ids(self.namespace, chain.from_iterable(map(self._get_items, batch)))
        return {"tokens": pad_rows(ids, list(map(len, batch)))}

    def iterate_vocabulary_items(self, tokens: Tokens) -> Iterable[tuple[str, str]]:
        return ((self.namespace, item) for item in self._get_items(tokens))

    def _get_items(self, tokens: Tokens) -> Iterable[str]:
        items = getattr(tokens, self.column)
        return map(str.lower, items) if self.lowercase else items


class WordLookup(Lookup):
    """A lookup that also encodes each word's row in the pretrained vectors, if the model has any.

    A word without a vector falls back to its lower-case form, since many vector files are uncased.
    """

    def encode(self, batch: Sequence[Tokens], vocabulary: Vocabulary) -> Arrays:
        arrays = super().encode(batch, vocabulary)
        if VECTOR_WORDS in vocabulary:
            row_by_form = vocabulary[VECTOR_WORDS]
            forms = (form for tokens in batch for form in tokens.forms)
            rows = [row_by_form.get(form) or row_by_form.get(form.lower(), 0) for form in forms]
            arrays["vector_rows"] = pad_rows(rows, list(map(len, batch)))
        return arrays


@dataclass(frozen=True)
class CharacterLookup(Feature):
    """The ids in `namespace` of up to `max_characters` per word: (sentence, word, character)."""

    namespace: str
    max_characters: int

    def encode(self, batch: Sequence[Tokens], vocabulary: Vocabulary) -> Arrays:
        forms = [form for tokens in batch for form in self._truncate_forms(tokens)]
        words = pad_rows(vocabulary.get_ids(self.namespace, "".join(forms)), list(map(len, forms)))
        lengths = np.array(list(map(len, batch)))
        characters = np.zeros((len(batch), lengths.max(), words.shape[1]), np.int64)
        characters[np.arange(lengths.max()) < lengths[:, None]] = words
        return {"characters": characters}

    def iterate_vocabulary_items(self, tokens: Tokens) -> Iterable[tuple[str, str]]:
        return ((self.namespace, character) for character in "".join(self._truncate_forms(tokens)))

    def _truncate_forms(self, tokens: Tokens) -> list[str]:
        return [truncate_middle(form, self.max_characters) for form in tokens.forms]
