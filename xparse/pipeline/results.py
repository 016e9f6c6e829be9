"""The values that pass between the pipeline's stages, and the Sentences built from them."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xparse.decoding.arrays import Floats, Indices, Mask, log_softmax, replace_non_finite
from xparse.decoding.repair import TagScores
from xparse.features.dictionary import Dictionary
from xparse.features.units import Segmentation
from xparse.features.vocabulary import (
    LABELS,
    ROOT_LABELS,
    VIOLATED_CONSTRAINTS,
    WORD_LABELS,
    Vocabulary,
)
from xparse.formats.annotations import flag_guessed_arcs
from xparse.formats.sentence import BLANK, Arc, Confidence, Layout, Sentence
from xparse.pipeline.backend import BackendArray


class ParseOptions(NamedTuple):
    """The options of one call to a Parser. `Parser.parse` and `Parser.parse_text` describe them."""

    confidence: bool = False
    keep_arcs: bool = False
    k_best: int = 1
    dictionary: Dictionary | None = None
    merge_affixes: bool = False
    whole_words: bool = False
    enhanced: bool = False
    case_markers: bool = False


class EncodedUnits(NamedTuple):
    """A tagger's output for one sentence, which a joint model's parser reads."""

    states: BackendArray  # (unit, hidden)
    segmentation: Segmentation
    input_labels: Sequence[int]  # each unit's label id from the input or a dictionary, or empty


class SegmentedSentence(NamedTuple):
    """A sentence that has its words and tags, but no predicted arcs yet."""

    output_sentence: Sentence  # keeps the input's tags
    model_input: Sentence  # has a predicted tag in place of each one that the parser does not know
    boundary_confidences: Sequence[float] = ()  # for each word; empty if no tagger ran
    tag_scores: TagScores | None = None  # if the model predicted the UPOS tags
    units: EncodedUnits | None = None  # if a tagger ran
    is_from_text: bool = False  # whether the tagger created the words, so no caller holds them


class DecodedArcs(NamedTuple):
    """The arcs of a batch. A parse's index is `sentence * k_best + rank`."""

    arcs: Indices  # rows of (parse, dependent, head)
    label_ids: Indices  # (arc,)
    label_scores: Floats  # (arc, label): -inf for a label that the arc may not have
    confidences: Floats | None = None  # (arc,)
    log_probabilities: Floats | None = None  # (parse,)
    tag_changes: Sequence[tuple[int, int, str]] = ()  # rows of (parse, word, new UPOS tag)


class LabelSet:
    """The arc labels of `vocabulary`, and which of them a root arc and any other arc may have.

    `disabled_constraints` are the UD constraints that the training data violates, or None if the
    vocabulary has no record of them.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.disabled_constraints = vocabulary.namespaces.get(VIOLATED_CONSTRAINTS)
        self.names = list(vocabulary[LABELS])
        labels = set(self.names) - {BLANK} or {BLANK}
        allowed_sets = (
            labels.intersection(vocabulary[namespace]) or labels
            for namespace in (WORD_LABELS, ROOT_LABELS)
        )
        self._allowed = np.array(
            [[name in allowed for name in self.names] for allowed in allowed_sets]
        )

    def label_arcs(self, arcs: Indices, label_scores: Floats) -> DecodedArcs:
        """Return `arcs`, each with the best label in `label_scores` that its head allows."""
        label_scores = self.mask_scores(label_scores, arcs[:, 2])
        return DecodedArcs(arcs, label_scores.argmax(-1), label_scores)

    def get_allowed_mask(self, heads: Indices) -> Mask:
        """Return the (arc, label) mask of the labels that are allowed for arcs from `heads`."""
        return self._allowed[(heads == 0).astype(np.int64)]

    def mask_scores(self, scores: Floats, heads: Indices) -> Floats:
        """Return `scores`, (arc, label), with -inf for each label that its head does not allow."""
        return np.where(self.get_allowed_mask(heads), replace_non_finite(scores), -np.inf)


def build_sentences(
    batch: Sequence[SegmentedSentence],
    decoded: DecodedArcs,
    labels: LabelSet,
    layout: Layout,
    options: ParseOptions,
) -> list[Sentence]:
    """Return each sentence of `batch`, in `layout`, with its `decoded` arcs. An input is copied.

    `labels` names the label scores. With `options.k_best`, each result has its `alternatives`.
    """
    inputs = [sentence.output_sentence.prepare_for_layout(layout) for sentence in batch]
    sources = [sentence for sentence in inputs for _ in range(options.k_best)]
    needs_sources = options.k_best > 1 or options.keep_arcs
    is_reusable = not needs_sources and all(sentence.is_from_text for sentence in batch)
    parses = sources if is_reusable else [parse.with_arcs([()] * len(parse)) for parse in sources]
    _add_arcs(parses, _scale_confidences(decoded, batch, options.k_best), labels)
    for parse_index, word_id, tag in decoded.tag_changes:
        parses[parse_index].words[word_id - 1].upos = tag
    if options.keep_arcs:
        for source, parse in zip(sources, parses, strict=True):
            _restore_input_labels(source, parse)
    if options.k_best > 1 and decoded.log_probabilities is not None:
        parses = _group_alternatives(parses, decoded.log_probabilities, options.k_best)
    if options.keep_arcs:
        pairs = zip(parses, batch, strict=True)
        return [flag_guessed_arcs(parse, sentence.output_sentence) for parse, sentence in pairs]
    return parses


def _scale_confidences(
    decoded: DecodedArcs, batch: Sequence[SegmentedSentence], k_best: int
) -> DecodedArcs:
    """Return `decoded` with each arc's confidence multiplied by those of its words' boundaries."""
    if decoded.confidences is None or not any(sentence.boundary_confidences for sentence in batch):
        return decoded
    by_node = np.ones((len(batch), decoded.arcs[:, 1:].max() + 1), np.float32)
    for row, sentence in zip(by_node, batch, strict=True):
        row[1 : len(sentence.boundary_confidences) + 1] = sentence.boundary_confidences
    parse, dependent, head = decoded.arcs.T
    factors = by_node[parse // k_best, dependent] * by_node[parse // k_best, head]
    return decoded._replace(confidences=decoded.confidences * factors)


def _add_arcs(parses: list[Sentence], decoded: DecodedArcs, labels: LabelSet) -> None:
    """Append each `decoded` arc, with its label and confidence, to its word in `parses`."""
    label_names = map(labels.names.__getitem__, decoded.label_ids.tolist())
    parse_indices, dependents, heads = decoded.arcs.T.tolist()
    words = [
        parses[index].words[dependent - 1]
        for index, dependent in zip(parse_indices, dependents, strict=True)
    ]
    for word, head, label in zip(words, heads, label_names, strict=True):
        word.arcs += _build_single_arc(head, label)
    if decoded.confidences is not None:
        label_scores = log_softmax(decoded.label_scores)[np.arange(len(words)), decoded.label_ids]
        label_confidences = np.exp(label_scores).tolist()
        confidences = map(Confidence, decoded.confidences.tolist(), label_confidences, strict=True)
        for word, confidence in zip(words, confidences, strict=True):
            word.confidences += (confidence,)


@functools.lru_cache(maxsize=2**13)
def _build_single_arc(head: int, label: str) -> tuple[Arc]:
    """Return the arc in a tuple. Words share it, which saves most of the allocations."""
    return (Arc(head, label),)


def _restore_input_labels(source: Sentence, parse: Sentence) -> None:
    """Give the words of `parse` the labels that `source` has, and confidence 1 for kept arcs."""
    for source_word, word in zip(source, parse, strict=True):
        if source_word.arcs and word.arcs:
            has_label = source_word.label != BLANK
            word.arcs = source_word.arcs if has_label else word.arcs
            word.confidences = tuple(
                Confidence(1.0, 1.0 if has_label else confidence.label)
                for confidence in word.confidences
            )


def _group_alternatives(
    parses: list[Sentence], log_probabilities: Floats, k_best: int
) -> list[Sentence]:
    """Return the first of every `k_best` `parses`, with the others as its alternatives."""
    for parse, log_probability in zip(parses, log_probabilities.tolist(), strict=True):
        parse.log_probability = log_probability
    groups = (parses[start : start + k_best] for start in range(0, len(parses), k_best))
    # If a sentence has fewer than `k_best` trees, the remaining parses have no arcs.
    return [
        replace(best, alternatives=tuple(other for other in others if other.is_annotated))
        for best, *others in groups
    ]
