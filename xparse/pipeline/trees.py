"""Decoding trees from a stack-pointer network's scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xparse.decoding.arrays import (
    Floats,
    Indices,
    Mask,
    build_word_mask,
    log_softmax,
    replace_non_finite,
)
from xparse.decoding.repair import TreeScores, repair_tree
from xparse.decoding.search import HeadSelectionScores, search_trees
from xparse.decoding.spanning_tree import find_best_trees
from xparse.decoding.transitions import UNCONSTRAINED, DecoderContext
from xparse.errors import InputError
from xparse.formats.sentence import Sentence
from xparse.formats.ud_constraints import LabeledTree
from xparse.pipeline.backend import BackendArray, EncodedWords, Step, split_arcs
from xparse.pipeline.results import DecodedArcs, LabelSet, ParseOptions, SegmentedSentence

MAX_BEAM_SIZE = 200
_MIN_HEAD_LOG_PROBABILITY = -1e20


@dataclass(frozen=True)
class TreeDecoder:
    """Searches with the pointer, in a beam of `beam_size`.

    A `head_selection_weight` above 0 adds each word's head log-probabilities to the pointer's
    scores. Divided by `temperature`, they also give the arcs' confidences. With `spanning_tree`
    they decide alone, unless the beam is wider than 1 or the input's arcs are to be kept. They
    also guide the repair of a tree that violates a UD constraint.
    """

    labels: LabelSet
    beam_size: int
    head_selection_weight: float
    temperature: float
    spanning_tree: bool

    def __post_init__(self) -> None:
        if not (isinstance(self.beam_size, int) and 1 <= self.beam_size <= MAX_BEAM_SIZE):
            raise InputError(
                f"the beam size should be from 1 to {MAX_BEAM_SIZE}, not {self.beam_size!r}"
            )
        if self.temperature <= 0:
            raise InputError(f"confidence_temperature should be above 0, not {self.temperature}")

    def get_beam_size(self, options: ParseOptions) -> int:
        """Return the beam size for `options`. A beam of `k_best` would prune some k-best trees."""
        return max(self.beam_size, 2 * options.k_best - 1)

    def decode(
        self, encoded: EncodedWords, batch: Sequence[SegmentedSentence], options: ParseOptions
    ) -> DecodedArcs:
        """Return the arcs of `batch`, whose encoder output is `encoded`, as `options` ask."""
        sentences = [sentence.output_sentence for sentence in batch]
        if not self.head_selection_weight:
            return self._search(encoded, None, sentences, options)
        head_scores = compute_head_log_probabilities(encoded)
        if self.spanning_tree and self.get_beam_size(options) == 1 and not options.keep_arcs:
            decoded = self._find_spanning_trees(encoded, head_scores, list(map(len, sentences)))
        else:
            decoded = self._search(encoded, head_scores, sentences, options)
        if options.k_best == 1 and not options.keep_arcs:
            decoded = _enforce_constraints(decoded, head_scores, batch, self.labels)
        if not options.confidence:
            return decoded
        parse, dependent, head = decoded.arcs.T
        logits = head_scores[parse // options.k_best, dependent] / np.float32(self.temperature)
        return decoded._replace(confidences=np.exp(log_softmax(logits)[np.arange(len(head)), head]))

    def _find_spanning_trees(
        self, encoded: EncodedWords, head_scores: Floats, lengths: list[int]
    ) -> DecodedArcs:
        """Return the maximum spanning trees of `head_scores`, for sentences of these `lengths`."""
        sentence, dependent = np.nonzero(build_word_mask(lengths))
        head = find_best_trees(head_scores, lengths)[sentence, dependent]
        states = encoded.states[sentence, dependent], encoded.states[sentence, head]
        arcs = np.stack([sentence, dependent, head], 1)
        return self.labels.label_arcs(arcs, _score_labels(encoded, *states))

    def _search(
        self,
        encoded: EncodedWords,
        head_scores: Floats | None,
        sentences: Sequence[Sentence],
        options: ParseOptions,
    ) -> DecodedArcs:
        """Return the trees that the pointer finds, with `head_scores` added to its scores."""
        # The search takes the longest sentence first. `order` maps its rows to the batch's.
        order = np.argsort([-len(sentence) for sentence in sentences], kind="stable")
        sentences = [sentences[index] for index in order.tolist()]
        lengths = list(map(len, sentences))
        pointer = PointerRunner(encoded, order, head_scores, self.head_selection_weight)
        trees = search_trees(
            pointer.score_transitions,
            lengths,
            self.get_beam_size(options),
            k_best=options.k_best,
            fixed_heads=_get_fixed_heads(sentences) if options.keep_arcs else None,
            confidence=options.confidence and head_scores is None,
        )
        is_found = np.isfinite(trees.log_probability)[..., None]
        nodes = row, rank, dependent = np.nonzero(is_found & build_word_mask(lengths)[:, None])
        sentence, head = order[row], trees.heads[nodes]
        if self.spanning_tree:
            head_states = encoded.states[sentence, head]
        else:
            head_states = pointer.get_outputs(row, trees.steps[nodes], trees.slots[nodes])
        arcs = np.stack([sentence * options.k_best + rank, dependent, head], 1)
        label_scores = _score_labels(encoded, encoded.states[sentence, dependent], head_states)
        return self.labels.label_arcs(arcs, label_scores)._replace(
            confidences=trees.confidence[nodes] if options.confidence else None,
            log_probabilities=trees.log_probability[order.argsort()].ravel(),
        )


class PointerRunner:
    """Runs the pointer step by step on the rows `order` of `encoded`, and keeps its outputs.

    The `head_scores` of the whole batch, if any, are added to its scores with this `weight`.
    """

    def __init__(
        self, encoded: EncodedWords, order: Indices, head_scores: Floats | None, weight: float
    ) -> None:
        self.backend, self.weight = encoded.backend, weight
        *self.memory, initial_state = self.backend.run(Step.PREPARE_POINTER, encoded.states[order])
        self.state: Sequence[BackendArray] = initial_state, initial_state
        self.outputs: list[BackendArray] = []
        self.head_selection = None
        if head_scores is not None:
            self.head_selection = HeadSelectionScores.from_log_probabilities(head_scores[order])

    def score_transitions(
        self, context: DecoderContext, unattached: Mask, origin: Indices | None
    ) -> Floats:
        """Run one step of the pointer. `TransitionScorer` describes the arguments and result."""
        active_count = len(context.top)
        rows = slice(active_count) if origin is None else (np.arange(active_count)[:, None], origin)
        memory = [array[:active_count] for array in self.memory]
        state = [array[rows] for array in self.state]
        scores, output, *self.state = self.backend.run(
            Step.SCORE_TRANSITIONS, *memory, np.array(context), *state
        )
        self.outputs.append(output)
        scores = self.backend.to_numpy(scores)
        if self.head_selection is None:
            return scores
        return scores + self.weight * self.head_selection.score_transitions(context.top, unattached)

    def get_outputs(self, rows: Indices, steps: Indices, slots: Indices) -> BackendArray:
        """Return the pointer's output, (arc, hidden), at `rows`, `steps` and beam `slots`."""
        row_counts, beam_sizes = np.array([output.shape[:2] for output in self.outputs]).T
        offsets = np.cumsum(row_counts * beam_sizes) - row_counts * beam_sizes
        outputs = [output.reshape(-1, output.shape[2]) for output in self.outputs]
        return self.backend.concatenate(outputs)[offsets[steps] + rows * beam_sizes[steps] + slots]


def compute_head_log_probabilities(encoded: EncodedWords) -> Floats:
    """Return each word's finite head log-probabilities in `encoded`: (batch, dependent, head)."""
    [scores] = encoded.backend.run(Step.SCORE_HEADS, encoded.states, encoded.mask)
    scores = replace_non_finite(encoded.backend.to_numpy(scores))
    return np.maximum(scores, _MIN_HEAD_LOG_PROBABILITY)


def _enforce_constraints(
    decoded: DecodedArcs, head_scores: Floats, batch: Sequence[SegmentedSentence], labels: LabelSet
) -> DecodedArcs:
    """Return `decoded`, one tree for each of `batch`, repaired to obey the constraints of `labels`.

    A word that changes its head keeps its label scores, so the network does not run again.
    """
    if (disabled := labels.disabled_constraints) is None:
        return decoded
    order = decoded.arcs[:, 0].argsort(kind="stable")
    arcs, label_ids = decoded.arcs[order], decoded.label_ids[order]
    label_scores = decoded.label_scores[order]
    heads, label_names = arcs[:, 2].tolist(), [labels.names[index] for index in label_ids.tolist()]
    tag_changes, start = [], 0
    for index, sentence in enumerate(batch):
        tags = sentence.output_sentence.get_tags("upos")
        rows, start = slice(start, start + len(tags)), start + len(tags)
        tree = LabeledTree(heads[rows], label_names[rows], tags)
        if all(constraint in disabled for constraint in tree.iterate_violations()):
            continue
        word_scores = head_scores[index, 1 : len(tags) + 1, : len(tags) + 1]
        scores = TreeScores(word_scores, label_scores[rows], labels.names, sentence.tag_scores)
        repair_tree(tree, scores, disabled)
        arcs[rows, 2] = tree.heads[1:]
        label_ids[rows] = list(map(labels.names.index, tree.labels[1:]))
        tag_changes += [
            (index, node, tree.tags[node])
            for node in tree.words
            if tree.tags[node] != tags[node - 1]
        ]
    return DecodedArcs(arcs, label_ids, label_scores, tag_changes=tag_changes)


def _score_labels(encoded: EncodedWords, dependents: BackendArray, heads: BackendArray) -> Floats:
    """Return the (arc, label) scores for the states `dependents` and `heads`, one row an arc."""
    backend = encoded.backend
    scores = [
        backend.to_numpy(*backend.run(Step.SCORE_TREE_LABELS, dependents[chunk], heads[chunk]))
        for chunk in split_arcs(len(heads), backend)
    ]
    return np.concatenate(scores)


def _get_fixed_heads(sentences: Sequence[Sentence]) -> Indices:
    """Return the (batch, node) heads that `sentences` have, and `UNCONSTRAINED` for the others."""
    heads = np.full((len(sentences), max(map(len, sentences)) + 1), UNCONSTRAINED)
    for row, sentence in zip(heads, sentences, strict=True):
        row[1 : len(sentence) + 1] = [
            word.head if word.arcs else UNCONSTRAINED for word in sentence
        ]
    return heads
