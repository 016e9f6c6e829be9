"""The decoding algorithms, checked against exhaustive enumeration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import enumerate_trees, is_rooted_dag
from xparse.decoding.graphs import MAX_CONFIDENT_HEADS, decode_graphs
from xparse.decoding.search import search_trees
from xparse.decoding.spanning_tree import find_best_trees, find_maximum_spanning_tree
from xparse.decoding.transitions import UNCONSTRAINED, batch_oracle_steps, run_oracle

TREES = {word_count: enumerate_trees(word_count) for word_count in range(1, 6)}
SEEDS = st.integers(0, 10_000)


def test_oracle_attaches_left_then_right_children_nearest_first():
    transitions = [transition for *_, transition in run_oracle([3, 3, 0, 3, 3])]
    assert transitions == [3, 2, 2, 1, 1, 4, 4, 5, 5]


@pytest.mark.parametrize("word_count", TREES)
def test_search_reproduces_every_oracle_tree_with_the_same_contexts(word_count):
    trees = TREES[word_count]
    # Cayley's formula, so non-projective trees are included.
    assert len(trees) == word_count ** (word_count - 1)
    oracle = batch_oracle_steps(trees, word_count + 1)
    steps = iter(range(oracle.transitions.shape[1]))

    def follow_oracle(context, unattached, origin):
        step = next(steps)
        assert np.array_equal(np.array(context)[..., 0], oracle.contexts[..., step])
        return np.eye(word_count + 1)[oracle.transitions[:, step, None]]

    result = search_trees(follow_oracle, [word_count] * len(trees), 1)
    assert result.heads[:, 0, 1:].tolist() == [list(heads) for heads in trees]
    assert np.array_equal(result.steps[:, 0, 1:], oracle.push_steps[:, 1:])


class RandomScorer:
    """Transition scores that depend on the sentence, the context and a scalar recurrent state."""

    def __init__(self, sentence_count, node_count, seed=0):
        shape = 4, sentence_count, node_count, node_count
        self.tables = 2 * np.random.default_rng(seed).normal(size=shape)
        self.states = []

    def compute_scores(self, sentence, top, grandparent, sibling, state):
        state = np.sin(3 * state + top + 1)
        by_top, by_grandparent, by_sibling, by_state = self.tables
        scores = by_top[sentence, top] + by_grandparent[sentence, grandparent]
        scores = scores + by_sibling[sentence, sibling]
        return scores + state[..., None] * by_state[sentence, top], state

    def score_transitions(self, context, unattached, origin):
        sentences = np.arange(len(context.top))[:, None]
        state = self.states[-1][sentences, 0 if origin is None else origin] if self.states else 0
        with np.errstate(invalid="ignore"):
            scores, state = self.compute_scores(sentences, *context, state)
        self.states.append(state)
        return scores

    def get_attachment_states(self, result, sentence, rank, word_count):
        words = sentence, rank, slice(1, word_count + 1)
        indices = zip(result.steps[words], result.slots[words], strict=True)
        return [self.states[step][sentence, slot] for step, slot in indices]

    def enumerate_derivations(
        self, sentence, word_count, stack=(0,), sibling=0, attachments=(), state=0, total=0.0
    ):
        """Yield each legal derivation as (log-probability, {word: (head, state)})."""
        attachments = dict(attachments)
        transitions = [word for word in range(1, word_count + 1) if word not in attachments]
        if not transitions:
            yield total, attachments
            return
        top, grandparent = stack[-1], stack[-2] if len(stack) > 1 else 0
        transitions += [top] * (len(stack) > 2)
        scores, state = self.compute_scores(sentence, top, grandparent, sibling, state)
        log_probabilities = scores[transitions] - np.logaddexp.reduce(scores[transitions])
        for transition, log_probability in zip(transitions, log_probabilities, strict=True):
            if transition == top:
                successor = stack[:-1], top, attachments
            else:
                successor = (*stack, transition), 0, attachments | {transition: (top, float(state))}
            yield from self.enumerate_derivations(
                sentence, word_count, *successor, state, total + log_probability
            )


def get_heads_and_states(attachments):
    return zip(*(attachments[word] for word in sorted(attachments)), strict=True)


@pytest.mark.parametrize("seed", range(5))
def test_large_beam_matches_enumeration(seed):
    lengths = [4, 4, 3, 2, 1]
    scorer = RandomScorer(len(lengths), 5, seed)
    result = search_trees(scorer.score_transitions, lengths, 200)
    for sentence, length in enumerate(lengths):
        derivations = scorer.enumerate_derivations(sentence, length)
        total, attachments = max(derivations, key=lambda derivation: derivation[0])
        heads, states = get_heads_and_states(attachments)
        assert tuple(result.heads[sentence, 0, 1 : length + 1].tolist()) == heads
        assert scorer.get_attachment_states(result, sentence, 0, length) == pytest.approx(states)
        assert result.log_probability[sentence, 0] == pytest.approx(total, abs=1e-4)


@pytest.mark.slow
@given(
    st.sampled_from(TREES[5]),
    st.lists(st.booleans(), min_size=5, max_size=5),
    st.sampled_from([1, 2, 3, 7, 625]),
    SEEDS,
)
def test_beam_of_size_k_finds_k_distinct_trees_with_the_fixed_heads(tree, fixed_mask, k, seed):
    fixed_heads = [
        head if is_fixed else UNCONSTRAINED for head, is_fixed in zip(tree, fixed_mask, strict=True)
    ]
    result = search_trees(
        RandomScorer(1, 6, seed).score_transitions,
        [5],
        k,
        k_best=k,
        fixed_heads=np.array([[UNCONSTRAINED, *fixed_heads]]),
    )
    trees = list(map(tuple, result.heads[np.isfinite(result.log_probability)][:, 1:].tolist()))
    consistent_trees = {
        heads
        for heads in TREES[5]
        if all(
            fixed_head in (UNCONSTRAINED, head)
            for fixed_head, head in zip(fixed_heads, heads, strict=True)
        )
    }
    assert set(trees) <= consistent_trees
    assert len(set(trees)) == len(trees) == min(k, len(consistent_trees))


@pytest.mark.parametrize("seed", range(3))
def test_k_best_matches_enumeration_of_oracle_derivations(seed):
    lengths = [5, 4, 3]
    scorer = RandomScorer(3, 6, seed)
    result = search_trees(scorer.score_transitions, lengths, 625, k_best=625)
    for sentence, length in enumerate(lengths):
        derivations = []
        for total, attachments in scorer.enumerate_derivations(sentence, length):
            heads, states = get_heads_and_states(attachments)
            oracle_pushes = [node for top, *_, node in run_oracle(heads) if node != top]
            if list(attachments) == oracle_pushes:
                derivations.append((total, heads, states))
        assert np.isfinite(result.log_probability[sentence]).sum() == len(TREES[length])
        for rank, (total, heads, states) in enumerate(sorted(derivations, reverse=True)[:9]):
            assert tuple(result.heads[sentence, rank, 1 : length + 1].tolist()) == heads
            actual_states = scorer.get_attachment_states(result, sentence, rank, length)
            assert actual_states == pytest.approx(states)
            assert float(result.log_probability[sentence, rank]) == pytest.approx(total, abs=1e-4)


@pytest.mark.parametrize("beam_size", [1, 3])
def test_confidence_is_push_probability_times_no_push_at_earlier_pops(beam_size):
    # For each top, the odds of nodes 0 to 3. The best derivation: push 1, push 2, pop, push 3, pop.
    odds = np.array([[0, 8, 1, 1], [0, 1, 9, 1], [0, 0, 7, 3], [0, 0, 1, 1.0]])

    def score_transitions(context, unattached, origin):
        return np.log(odds + 1e-30)[context.top]

    result = search_trees(score_transitions, [3], beam_size, confidence=True)
    assert result.heads[0, 0, 1:].tolist() == [0, 1, 1]
    assert result.confidence[0, 0, 1:].tolist() == pytest.approx([0.8, 0.9, 0.7])


@given(
    st.lists(st.integers(1, 9), min_size=1, max_size=4), st.integers(1, 6), st.integers(1, 2), SEEDS
)
def test_search_returns_trees_for_non_finite_scores(lengths, beam_size, k_best, seed):
    lengths.sort(reverse=True)
    scorer = RandomScorer(len(lengths), lengths[0] + 1, seed)
    scorer.tables.flat[::7] = [0, np.nan, np.inf, -np.inf][seed % 4]
    k_best = min(k_best, beam_size)
    result = search_trees(scorer.score_transitions, lengths, beam_size, k_best=k_best)
    for trees, length in zip(result.heads.tolist(), lengths, strict=True):
        assert all(is_rooted_dag([head] for head in heads[1 : length + 1]) for heads in trees)


@pytest.mark.parametrize("word_count", TREES)
def test_spanning_tree_matches_enumeration(word_count):
    trees, dependents = np.array(TREES[word_count]), np.arange(1, word_count + 1)
    generator = np.random.default_rng(0)
    for has_ties in [False, True] * 100:
        scores = generator.normal(size=(word_count + 1, word_count + 1)).round(0 if has_ties else 6)
        heads = find_maximum_spanning_tree(scores)[1:]
        assert tuple(heads) in TREES[word_count]
        best_score = scores[dependents, trees].sum(1).max()
        assert scores[dependents, heads].sum() == pytest.approx(best_score)


def test_batched_best_trees_match_enumeration_for_each_sentence():
    generator, lengths = np.random.default_rng(0), [4, 4, 3, 2, 1] * 40
    batch_scores = generator.normal(size=(len(lengths), 5, 5)).astype(np.float32)
    batch_heads = find_best_trees(batch_scores, lengths)
    for scores, length, heads in zip(batch_scores, lengths, batch_heads, strict=True):
        totals = scores[np.arange(1, length + 1), np.array(TREES[length])].sum(1)
        assert tuple(heads[1 : length + 1]) == TREES[length][totals.argmax()]


def decode_heads(scores, *, acyclic=True, padding=0):
    """Return each word's heads in the graph of `scores`, after adding `padding` nodes."""
    padded = np.pad(scores, (0, padding), constant_values=9.0)
    edges = decode_graphs(padded[None], [len(scores) - 1], acyclic=acyclic)[0]
    assert not edges[0].any()
    assert not edges[len(scores) :].any()
    return [np.flatnonzero(row).tolist() for row in edges[1 : len(scores)]]


@given(st.integers(1, 5), st.sampled_from([-2, -0.5, 0, 2]), SEEDS)
def test_graph_decoding_matches_reference(word_count, bias, seed):
    scores = np.random.default_rng(seed).normal(size=(word_count + 1, word_count + 1)) + bias
    words = range(1, word_count + 1)
    pairs = [(word, head) for word in words for head in range(word_count + 1)]
    confident = [(word, head) for word, head in pairs if word != head and scores[word, head] >= 0]

    def group_heads(arcs):
        return [sorted(head for dependent, head in arcs if dependent == word) for word in words]

    expected = set(confident)
    if not is_rooted_dag(group_heads(expected)):
        table = scores.tolist()
        best_tree = max(
            TREES[word_count],
            key=lambda tree: sum(table[word][head] for word, head in enumerate(tree, 1)),
        )
        expected = set(enumerate(best_tree, start=1))
        for arc in sorted(confident, key=lambda arc: -scores[arc]):
            if is_rooted_dag(group_heads(expected | {arc})):
                expected.add(arc)
    assert decode_heads(scores, padding=2) == group_heads(expected)


def test_cyclic_decoding_keeps_cycles_and_roots_and_connects_every_word():
    scores = np.full((6, 6), -5.0)
    for word, head in [(1, 0), (2, 0), (1, 3), (3, 1), (4, 5), (5, 4)]:
        scores[word, head] = 1
    scores[4, 2] = -1
    heads = decode_heads(scores, acyclic=False)
    assert {0, 3} <= {*heads[0]}
    assert 0 in heads[1]
    assert heads[2:] == [[1], [2, 5], [4]]


def test_head_count_per_word_is_bounded():
    heads = decode_heads(np.random.default_rng(0).random((60, 60)))
    assert is_rooted_dag(heads)
    assert 1 < max(map(len, heads)) <= MAX_CONFIDENT_HEADS + 1
