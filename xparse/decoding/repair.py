"""Local search from a decoded tree to a nearby one that obeys UD's constraints.

It works on lists: on such small rows, NumPy is slower, and each call releases the GIL.
"""

import heapq
import math
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from more_itertools import flatten

from xparse.decoding.arrays import Floats
from xparse.formats.ud_constraints import PROJECTIVE_PUNCTUATION, PUNCTUATION_LABEL, LabeledTree

# A word may move to this many of its best heads.
_HEAD_CANDIDATE_COUNT = 5
# In place of a word, this many of its siblings with a violation may change, such as other subjects.
_SIBLING_CANDIDATE_COUNT = 4

# The loss of score, then a node with its new head, label and tag.
type _Change = tuple[float, int, int, str, str]


class TagScores(NamedTuple):
    """The UPOS log-probabilities of one sentence."""

    names: Sequence[str]
    scores: Floats  # (word, tag): -inf for a tag that the word may not have


class TreeScores(NamedTuple):
    """The log-probabilities of one sentence. Each array has a row for each word, in order."""

    heads: Floats  # (word, node)
    labels: Floats  # (word, label): -inf for a label that the word's arc may not have
    label_names: Sequence[str]
    tags: TagScores | None  # None if no tag may change


def repair_tree(tree: LabeledTree, scores: TreeScores, disabled: Container[str]) -> None:
    """Change `tree` in place until it obeys the constraints that are not `disabled`.

    Each step changes one word's arc or tag: of the changes that leave fewer violations, the one
    that lowers the `scores` least. It stops early if no such change exists.
    """
    is_changed = True
    while is_changed:
        is_changed = False
        for node in filter(tree.find_violations, tree.words):
            if _sum_violation_weights(tree, [node], disabled):
                is_changed |= _repair_arc(tree, node, scores, disabled)
    if PROJECTIVE_PUNCTUATION not in disabled:
        _reattach_punctuation(tree, scores.heads)


def _repair_arc(tree: LabeledTree, node: int, scores: TreeScores, disabled: Container[str]) -> bool:
    """Apply the best change to `node`, its head or a sibling that reduces the violations.

    Returns whether there is such a change.
    """
    head = tree.heads[node]
    siblings = filter(tree.find_violations, tree.children[head])
    words = {node, head, *islice(siblings, _SIBLING_CANDIDATE_COUNT)} - {0}
    changes = flatten(_list_changes(tree, word, scores) for word in words)
    for _, word, new_head, label, tag in heapq.merge(*changes):
        old_head = tree.heads[word]
        if new_head != old_head and tree.dominates(word, new_head):
            continue
        # The first check is fast, and rejects most changes.
        change = word, new_head, label, tag
        if _reduces_violations(tree, change, {node, word}, disabled):
            affected = {*tree.children[word], *tree.children[old_head], *tree.children[new_head]}
            if _reduces_violations(tree, change, affected, disabled):
                tree.update(*change)
                return True
    return False


def _reduces_violations(
    tree: LabeledTree, change: tuple[int, int, str, str], nodes: set[int], disabled: Container[str]
) -> bool:
    """Return whether `tree.update(*change)` would reduce the violations at `nodes`."""
    word = change[0]
    original = tree.heads[word], tree.labels[word], tree.tags[word]
    tree.update(*change)
    changed_weight = _sum_violation_weights(tree, nodes, disabled)
    tree.update(word, *original)
    return changed_weight < _sum_violation_weights(tree, nodes, disabled)


def _list_changes(tree: LabeledTree, node: int, scores: TreeScores) -> list[Iterator[_Change]]:
    """Return the candidate changes of `node`, as several lazy sequences in ascending cost."""
    head, label, tag = tree.heads[node], tree.labels[node], tree.tags[node]
    changes: list[Iterator[_Change]] = []
    if scores.tags is not None and tag in scores.tags.names:
        tag_costs = _sort_costs(scores.tags.scores[node - 1], scores.tags.names, tag)
        changes.append((cost, node, head, label, name) for cost, name in tag_costs)
    if not head:  # the root word keeps its arc
        return changes
    head_scores = scores.heads[node - 1].tolist()
    label_costs = _sort_costs(scores.labels[node - 1], scores.label_names, label)

    def iterate_relabelings(new_head: int) -> Iterator[_Change]:
        head_cost = head_scores[head] - head_scores[new_head]
        return ((head_cost + cost, node, new_head, name, tag) for cost, name in label_costs)

    best_heads = _sort_heads(tree, head_scores)[:_HEAD_CANDIDATE_COUNT]
    return [*changes, *map(iterate_relabelings, {head, *best_heads, *tree.children[0]})]


def _sort_costs(scores: Floats, names: Sequence[str], current: str) -> list[tuple[float, str]]:
    """Return the allowed `names`, each with the drop in `scores` from `current`, lowest first."""
    values = scores.tolist()
    current_score = values[names.index(current)]
    pairs = zip(values, names, strict=True)
    return sorted((current_score - score, name) for score, name in pairs if score > -math.inf)


def _sort_heads(tree: LabeledTree, head_scores: list[float]) -> list[int]:
    """Return the words of `tree` in descending order of `head_scores`."""
    return sorted(tree.words, key=head_scores.__getitem__, reverse=True)


def _reattach_punctuation(tree: LabeledTree, head_scores: Floats) -> None:
    """Move each non-projective `punct` of `tree` to its best head whose arc crosses no other.

    Such an arc makes no other punctuation non-projective. A neighbour's arc crosses nothing.
    """
    for node in tree.find_nonprojective_punctuation():
        for head in _sort_heads(tree, head_scores[node - 1].tolist()):
            if not (tree.has_crossing_arc(node, head) or tree.dominates(node, head)):
                tree.update(node, head, tree.labels[node], tree.tags[node])
                break


def _sum_violation_weights(
    tree: LabeledTree, nodes: Iterable[int], disabled: Container[str]
) -> int:
    """Return the weighted number of violations at `nodes`, without those that are `disabled`."""
    return sum(
        # Punctuation gets its label first, however many of its dependents must then move.
        len(tree.heads) ** 2 if constraint == PUNCTUATION_LABEL else 1
        for node in nodes
        for constraint in tree.find_violations(node)
        if constraint not in disabled
    )
