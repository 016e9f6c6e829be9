"""AllenNLP Fields for a sentence's tokens, gold arcs, unit labels and metadata."""

import pickle
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import torch
from allennlp.data import Field, Vocabulary
from allennlp.data.fields import MetadataField
from torch import Tensor

from xparse.backends.torch_backend import to_tensors
from xparse.features.feature_set import FeatureSet
from xparse.features.tokens import Ids, Tokens
from xparse.features.units import (
    NO_LABEL,
    POSITIONS,
    build_unit_labels,
    extract_gold_segmentation,
    normalize_forms,
    to_raw_sentence,
)
from xparse.features.vocabulary import (
    CONSTRAINTS_CHECKED,
    CYCLIC_GRAPHS,
    LABELS,
    ROOT_LABELS,
    VIOLATED_CONSTRAINTS,
    WORD_LABELS,
)
from xparse.features.word_annotations import (
    ANNOTATION_NAMESPACES,
    UPOS_FEATS_PAIRS,
    extract_labels,
    join_upos_and_feats,
)
from xparse.formats.annotations import GUESSED, GUESSED_LABEL, has_misc_flag
from xparse.formats.sentence import BLANK, Layout, Sentence
from xparse.formats.ud_constraints import LabeledTree
from xparse.formats.validation import is_rooted_dag
from xparse.network.losses import GUESSED_ARC, UNSEEN_LABEL
from xparse.plugin.vocabulary import SharedVocabulary
from xparse.text.raw_sentence import RawSentence


class TokensField(Field[Any]):
    """A sentence's words or units, batched like a TextField by the features that parsing uses.

    The reader sets `features` in `apply_token_indexers`. The tags of `sentence` are checked
    against the vocabulary, which would otherwise map every tag of another tagset to unknown.
    """

    __slots__ = ["features", "position_count", "sentence", "tokens", "vocabulary"]

    features: FeatureSet
    vocabulary: SharedVocabulary

    def __init__(self, tokens: Tokens, sentence: Sentence | None = None) -> None:
        self.tokens, self.sentence = tokens, sentence
        # The sequence length in the network: in wordpieces, for a pretrained encoder.
        self.position_count = len(tokens)

    def count_vocab_items(self, counter: dict[str, dict[str, int]]) -> None:
        for namespace, item in self.features.iterate_vocabulary_items(self.tokens):
            counter[namespace][item] += 1

    def index(self, vocab: Vocabulary) -> None:
        self.vocabulary = SharedVocabulary.from_source(vocab)
        if self.sentence is not None:
            self.features.require_known_tags(self.sentence, self.vocabulary)
        self.position_count = self.features.count_positions(self.tokens, self.vocabulary)

    def get_padding_lengths(self) -> dict[str, int]:
        return {}

    def as_tensor(self, padding_lengths: dict[str, int]) -> Tokens:
        return self.tokens

    def batch_tensors(self, tensor_list: list[Tokens]) -> Any:
        return to_tensors(self.features.encode(tensor_list, self.vocabulary))

    def empty_field(self) -> TokensField:
        return TokensField(Tokens([]))

    def human_readable_repr(self) -> list[str]:
        return self.tokens.forms

    def __len__(self) -> int:
        return len(self.tokens)

    def __str__(self) -> str:
        return f"TokensField of {' '.join(self.tokens.forms)}"


class RowsField(Field[Any]):
    """Rows of integers. A batch concatenates them unpadded, after a column of sentence indices."""

    __slots__ = ["rows"]

    def set_columns(self, *columns: Sequence[int]) -> None:
        """Set the rows from `columns`, which have equal lengths."""
        self.rows = np.array(columns, np.int64).T

    def get_padding_lengths(self) -> dict[str, int]:
        return {}

    def as_tensor(self, padding_lengths: dict[str, int]) -> Ids:
        return self.rows

    def batch_tensors(self, tensor_list: list[Ids]) -> Tensor:
        sentence_indices = np.arange(len(tensor_list)).repeat(list(map(len, tensor_list)))
        return torch.from_numpy(np.column_stack([sentence_indices, np.concatenate(tensor_list)]))


class ArcsField(RowsField):
    """The gold arcs of `sentence`. A batch has rows of (sentence, dependent, head, label).

    A sentence that is not fully annotated has no rows.
    """

    __slots__ = ["arcs", "guessed_dependents", "sentence"]

    def __init__(self, sentence: Sentence) -> None:
        self.arcs = [
            (dependent, head, BLANK if has_misc_flag(word, GUESSED_LABEL) else label)
            for dependent, word in enumerate(sentence if sentence.is_annotated else (), start=1)
            for head, label in word.arcs
        ]
        self.sentence = sentence
        self.guessed_dependents = {
            dependent
            for dependent, word in enumerate(sentence, start=1)
            if has_misc_flag(word, GUESSED)
        }

    def count_vocab_items(self, counter: dict[str, dict[str, int]]) -> None:
        for _, head, label in self.arcs:
            if label != BLANK:
                counter[LABELS][label] += 1
                counter[WORD_LABELS if head else ROOT_LABELS][label] += 1
        if self.sentence.layout is not Layout.TREE:
            if not is_rooted_dag(self.sentence):
                counter[CYCLIC_GRAPHS]["seen"] += 1
        elif self.arcs and not self.guessed_dependents:
            heads, labels = [arc[1] for arc in self.arcs], [arc[2] for arc in self.arcs]
            tree = LabeledTree(heads, labels, self.sentence.get_tags("upos"))
            for name in (CONSTRAINTS_CHECKED, *tree.iterate_violations()):
                counter[VIOLATED_CONSTRAINTS][name] += 1

    def index(self, vocab: Vocabulary) -> None:
        ids = vocab.get_token_to_index_vocabulary(LABELS) | {BLANK: UNSEEN_LABEL}
        labels = [
            GUESSED_ARC if dependent in self.guessed_dependents else ids.get(label, UNSEEN_LABEL)
            for dependent, _, label in self.arcs
        ]
        self.set_columns([arc[0] for arc in self.arcs], [arc[1] for arc in self.arcs], labels)

    def empty_field(self) -> ArcsField:
        return ArcsField(Sentence([]))

    def human_readable_repr(self) -> list[tuple[int, int, str]]:
        return self.arcs

    def __len__(self) -> int:
        return len(self.arcs)

    def __str__(self) -> str:
        return f"ArcsField of {len(self)} arcs"


class _UnitLabelsField(RowsField):
    """Labels such as `B-NOUN`. A batch has a row of (sentence, BMES position, label) per unit."""

    __slots__ = ["labels", "namespace"]

    def __init__(self, labels: list[str], namespace: str) -> None:
        self.labels, self.namespace = labels, namespace

    def count_vocab_items(self, counter: dict[str, dict[str, int]]) -> None:
        for label in self.labels:
            if label.partition("-")[2] != BLANK:
                counter[self.namespace][label] += 1

    def index(self, vocab: Vocabulary) -> None:
        ids = vocab.get_token_to_index_vocabulary(self.namespace)
        positions = [POSITIONS.index(label[0]) for label in self.labels]
        self.set_columns(positions, list(map(ids.get, self.labels, repeat(NO_LABEL))))

    def human_readable_repr(self) -> list[str]:
        return self.labels

    def __len__(self) -> int:
        return len(self.labels)


class AnnotationsField(RowsField):
    """The word annotations of `sentence`, except `tag_column`, which the tagger predicts.

    A batch has a row for each word: its sentence, and its label for each annotation.
    """

    __slots__ = ["labels", "upos_feats_pairs", "word_count"]

    def __init__(self, sentence: Sentence, tag_column: str) -> None:
        self.word_count = len(sentence)
        self.upos_feats_pairs = [
            join_upos_and_feats(word) for word in sentence if word.feats != BLANK
        ]
        self.labels = {
            namespace: extract_labels(sentence, name)
            for name, namespace in ANNOTATION_NAMESPACES.items()
            if name != tag_column
        }

    def count_vocab_items(self, counter: dict[str, dict[str, int]]) -> None:
        for pair in self.upos_feats_pairs:
            counter[UPOS_FEATS_PAIRS][pair] += 1
        for namespace, labels in self.labels.items():
            for label in filter(None, labels):
                counter[namespace][label] += 1

    def index(self, vocab: Vocabulary) -> None:
        columns, namespaces = [], vocab.get_namespaces()
        for namespace in ANNOTATION_NAMESPACES.values():
            # Reading a missing namespace would create it.
            ids = vocab.get_token_to_index_vocabulary(namespace) if namespace in namespaces else {}
            labels = self.labels.get(namespace, [None] * self.word_count)
            columns.append([ids.get(label or "", UNSEEN_LABEL) for label in labels])
        self.set_columns(*columns)

    def human_readable_repr(self) -> dict[str, list[str | None]]:
        return self.labels

    def __len__(self) -> int:
        return self.word_count


class LazyMetadataField(MetadataField):
    """Metadata that adds no time to a training step unless it is read.

    AllenNLP would search a plain list for tensors, and unpickle it from a data loader's worker.
    """

    def batch_tensors(self, tensor_list: list[Any]) -> Any:
        return _LazySequence(tensor_list)


class _LazySequence(Sequence[Any]):
    """A sequence whose items are unpickled on first access after a transfer between processes."""

    def __init__(self, items: list[Any] | bytes) -> None:
        self._items = items

    def __reduce__(self) -> tuple[Any, ...]:
        return _LazySequence, (pickle.dumps(self._load_items()),)

    def __getitem__(self, index: Any) -> Any:
        return self._load_items()[index]

    def __len__(self) -> int:
        return len(self._load_items())

    def _load_items(self) -> list[Any]:
        if isinstance(self._items, bytes):
            self._items = list(pickle.loads(self._items))
        return self._items


class Example(NamedTuple):
    """A gold `sentence` for a model that reads characters, and the `column` of its target tags."""

    sentence: Sentence
    column: str

    def get_input(self) -> RawSentence:
        """Return the sentence as raw text."""
        return to_raw_sentence(self.sentence)

    def get_gold(self) -> Sentence:
        """Return the sentence with normalized forms, and with the tags of `column` as UPOS."""
        sentence = normalize_forms(self.sentence)
        for word in sentence:
            word.upos = getattr(word, self.column)
        return sentence


def build_unit_fields(sentence: Sentence, column: str, namespace: str) -> dict[str, Field[Any]]:
    """Return the fields of `sentence` for a model that predicts its words and its tags.

    The tags are those in `column`. The unit labels are indexed in `namespace`.
    """
    units, words = extract_gold_segmentation(sentence, column)
    return {
        "tokens": TokensField(Tokens(units)),
        "labels": _UnitLabelsField(build_unit_labels(words), namespace),
        "examples": LazyMetadataField(Example(sentence, column)),
    }
