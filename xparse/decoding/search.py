"""Batched greedy and beam search over the stack-pointer's transitions."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from xparse.decoding.arrays import (
    Floats,
    Indices,
    Mask,
    build_word_mask,
    log_softmax,
    replace_non_finite,
)
from xparse.decoding.transitions import (
    UNCONSTRAINED,
    DecoderContext,
    count_steps,
    find_constrained_transitions,
    find_legal_transitions,
    find_ordered_transitions,
)

# Returns the transition scores, (sentence, beam, node), of the unfinished sentences, which are the
# first of the batch. Its arguments are a DecoderContext of (sentence, beam) arrays, the mask of
# unattached words, and the origin: the slot in the previous beam that each hypothesis continues,
# or None at the first step and in greedy search.
TransitionScorer = Callable[[DecoderContext, Mask, Indices | None], Floats]

# An upper bound on a head's log-probability, which keeps the score of a pop finite.
_MAX_HEAD_LOG_PROBABILITY = math.log1p(-1e-4)


class SearchResult(NamedTuple):
    """Each sentence's trees, best first. Unused ranks have a log-probability of -inf."""

    heads: Indices  # (batch, rank, node)
    steps: Indices  # (batch, rank, node): the step that attached each word
    slots: Indices  # (batch, rank, node): the hypothesis's index in the beam of that step
    confidence: Floats  # (batch, rank, node): all 1 unless requested
    log_probability: Floats  # (batch, rank)


class _Beam(NamedTuple):
    """Each array starts with (sentence, beam). A stack is the path from `top` up its `heads`."""

    heads: Indices
    attachments: Indices  # for each word, step * beam_size + slot
    confidence: Floats
    unattached: Mask
    on_stack: Mask
    top: Indices
    sibling: Indices
    log_probability: Floats


def search_trees(
    score_transitions: TransitionScorer,
    lengths: Sequence[int],
    beam_size: int,
    *,
    k_best: int = 1,
    fixed_heads: Indices | None = None,
    confidence: bool = False,
) -> SearchResult:
    """Return up to `k_best` distinct trees for each sentence, under `score_transitions`.

    A `beam_size` of 1 is greedy search. If `k_best` is above 1, children are attached only in the
    oracle's order. `lengths` counts words and must be in descending order, so that finished
    sentences can be sliced off the batch. `fixed_heads`, (batch, node), has the heads to keep.
    With `confidence`, each word gets the probability of its push, multiplied by the probability of
    not pushing it at each earlier pop.
    """
    beam, origin = _build_initial_beam(lengths), None
    finished = _Beam._make(array.repeat(k_best, 1) for array in beam)
    finished.log_probability.fill(-np.inf)
    active_count = len(lengths)
    for step in range(count_steps(lengths[0])):
        sentences = np.arange(active_count)[:, None]
        grandparent = beam.heads[sentences, np.arange(beam.top.shape[1]), beam.top]
        context = DecoderContext(beam.top, grandparent, beam.sibling)
        legal = find_legal_transitions(beam.unattached, context)
        constraints = None if fixed_heads is None else fixed_heads[:active_count, None]
        if constraints is not None:
            legal &= find_constrained_transitions(beam.unattached, beam.top, constraints)
        scores = replace_non_finite(score_transitions(context, beam.unattached, origin))
        candidates = log_probabilities = log_softmax(np.where(legal, scores, -np.inf))
        if k_best > 1:
            if constraints is None:
                constraints = np.full((1, 1, 1), UNCONSTRAINED)
            ordered = find_ordered_transitions(
                beam.unattached, beam.on_stack, beam.heads, context, constraints
            )
            candidates = np.where(ordered, candidates, -np.inf)
        totals, slot, transition = _select_transitions(beam.log_probability, candidates, beam_size)
        if beam_size > 1:
            origin, grandparent = slot, grandparent[sentences, slot]
            beam = _Beam._make(array[sentences, slot] for array in beam)
        if confidence:
            beam.confidence[...] *= _compute_confidence_factors(
                log_probabilities[sentences, slot], transition, beam.top
            )
        beam = _apply_transitions(beam, transition, grandparent, step * beam_size + slot, totals)

        previous_count = active_count
        while active_count and count_steps(lengths[active_count - 1]) == step + 1:
            active_count -= 1
        if active_count < previous_count:
            rows = slice(active_count, previous_count)
            ranks = np.argsort(-beam.log_probability[rows], axis=1, kind="stable")[:, :k_best]
            array_pairs: Iterator[tuple[Any, Any]] = zip(finished, beam, strict=True)
            for target, source in array_pairs:
                target[rows, : ranks.shape[1]] = source[sentences[rows], ranks]
            beam = _Beam._make(array[:active_count] for array in beam)
            origin = None if origin is None else origin[:active_count]
    steps, slots = np.divmod(finished.attachments, beam_size)
    return SearchResult(finished.heads, steps, slots, finished.confidence, finished.log_probability)


def _build_initial_beam(lengths: Sequence[int]) -> _Beam:
    """Return a beam with one empty hypothesis for each of `lengths`. It grows during the search."""
    shape = len(lengths), 1, lengths[0] + 1
    return _Beam(
        heads=np.zeros(shape, np.int64),
        attachments=np.zeros(shape, np.int64),
        confidence=np.ones(shape, np.float32),
        unattached=build_word_mask(lengths)[:, None],
        on_stack=np.zeros(shape, bool),
        top=np.zeros(shape[:2], np.int64),
        sibling=np.zeros(shape[:2], np.int64),
        log_probability=np.zeros(shape[:2], np.float32),
    )


def _select_transitions(
    totals: Floats, log_probabilities: Floats, beam_size: int
) -> tuple[Floats, Indices, Indices]:
    """Return the totals, slots and transitions of the `beam_size` best continuations, best first.

    `totals` has each hypothesis's log-probability, and `log_probabilities` its transitions'.
    """
    candidates = (totals[..., None] + log_probabilities).reshape(len(totals), -1)
    sentences = np.arange(len(totals))[:, None]
    if beam_size == 1:
        best = candidates.argmax(1)[:, None]
        return candidates[sentences, best], np.zeros_like(best), best
    selected_count = min(beam_size, candidates.shape[1])
    best = np.sort(np.argpartition(-candidates, selected_count - 1)[:, :selected_count])
    best = best[sentences, np.argsort(-candidates[sentences, best], kind="stable")]
    totals = candidates[sentences, best]
    # With too few legal transitions, the unused slots repeat the best one, with a total of -inf.
    best = np.where(np.isinf(totals), best[:, :1], best)
    slots, transitions = np.divmod(best, log_probabilities.shape[-1])
    return totals, slots, transitions


def _apply_transitions(
    beam: _Beam, transition: Indices, grandparent: Indices, attachment: Indices, totals: Floats
) -> _Beam:
    """Return `beam` after each hypothesis's `transition`. Its per-node arrays change in place."""
    is_pop = transition == beam.top
    sentence, slot = np.nonzero(~is_pop)
    pushed = sentence, slot, transition[sentence, slot]
    beam.heads[pushed] = beam.top[sentence, slot]
    beam.attachments[pushed] = attachment[sentence, slot]
    beam.unattached[pushed] = False
    np.put_along_axis(beam.on_stack, transition[..., None], ~is_pop[..., None], -1)
    top = np.where(is_pop, grandparent, transition)
    return _Beam(*beam[:5], top, beam.top * is_pop, totals)


def _compute_confidence_factors(
    log_probabilities: Floats, transition: Indices, top: Indices
) -> Floats:
    """Return the (sentence, beam, node) factors by which `transition` scales the confidences."""
    probabilities, is_pop = np.exp(log_probabilities), (transition == top)[..., None]
    push_probability = np.take_along_axis(probabilities, transition[..., None], -1)
    factors = 1 - probabilities * is_pop
    np.put_along_axis(factors, transition[..., None], np.where(is_pop, 1, push_probability), -1)
    return factors


class HeadSelectionScores(NamedTuple):
    """Transition scores from each word's distribution over its heads.

    The pointer selects a head's children and cannot undo an early pop. These scores add the
    dependents' evidence: for a push, log P(the word's head is the top), and for a pop, the
    log-probability that the top is the head of no unattached word.
    """

    attached: Floats  # (batch, head, dependent): log P(arc)
    not_attached: Floats  # (batch, head, dependent): log(1 - P(arc))

    @classmethod
    def from_log_probabilities(cls, log_probabilities: Floats) -> HeadSelectionScores:
        """Return the scores for head `log_probabilities` of (batch, dependent, head)."""
        attached = np.ascontiguousarray(log_probabilities.transpose(0, 2, 1))
        return cls(attached, np.log1p(-np.exp(np.minimum(attached, _MAX_HEAD_LOG_PROBABILITY))))

    def score_transitions(self, top: Indices, unattached: Mask) -> Floats:
        """Return scores shaped like `unattached`, (sentence, beam, node), for each `top` node."""
        sentences = np.arange(len(top))[:, None]
        scores = self.attached[sentences, top]
        pop_scores = (self.not_attached[sentences, top] * unattached).sum(-1)
        scores[sentences, np.arange(top.shape[1]), top] = pop_scores
        return scores
