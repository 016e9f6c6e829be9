"""Decoding valid dependency graphs from edge scores."""

from collections.abc import Sequence

import numpy as np

from xparse.decoding.arrays import Floats, Mask, build_word_mask, replace_non_finite
from xparse.decoding.spanning_tree import find_best_trees

# Keeps the number of edges, and so time and memory, linear in the word count for any weights.
MAX_CONFIDENT_HEADS = 16


def decode_graphs(scores: Floats, lengths: Sequence[int], *, acyclic: bool) -> Mask:
    """Return the edge masks of graphs in which every word is reachable from the root.

    `scores` and the result are (batch, dependent, head), and `lengths` counts words. The confident
    edges, whose logit is at least 0, are the result if they form such a graph. Otherwise they are
    added, in descending order of score, to the best single-root tree. With `acyclic`, the root has
    one child and no edge closes a cycle.
    """
    nodes = np.arange(max(lengths) + 1)
    scores = replace_non_finite(scores)[:, : len(nodes), : len(nodes)].copy()
    node_mask = nodes <= np.array(lengths)[:, None]
    scores[~(node_mask[:, :, None] & node_mask[:, None, :])] = -np.inf
    scores[:, 0] = scores[:, nodes, nodes] = -np.inf
    edges = scores >= 0
    over_limit = np.nonzero(edges.sum(-1) > MAX_CONFIDENT_HEADS)
    pruned_heads = np.argsort(-scores[over_limit], kind="stable")[:, MAX_CONFIDENT_HEADS:]
    edges[over_limit[0][:, None], over_limit[1][:, None], pruned_heads] = False

    heads = find_best_trees(scores, lengths)
    graphs = (heads[..., None] == nodes) & build_word_mask(lengths)[..., None]
    for sentence in np.flatnonzero((edges & ~graphs).any((1, 2))).tolist():
        unpadded = sentence, slice(lengths[sentence] + 1), slice(lengths[sentence] + 1)
        graph, confident_edges = graphs[unpadded], edges[unpadded]
        if acyclic:  # a valid graph contains the best tree, so all of its edges are kept
            _add_acyclic_edges(graph, confident_edges, scores[unpadded])
        elif len(_find_reachable_nodes(confident_edges)) == len(confident_edges):
            graph[:] = confident_edges
        else:
            graph |= confident_edges
    return graphs


def _add_acyclic_edges(tree: Mask, edges: Mask, scores: Floats) -> None:
    """Add `edges` to `tree` in place, by descending `scores`, except root edges and cycles."""
    candidates = edges & ~tree
    candidates[:, 0] = False
    ancestors = np.eye(len(tree), dtype=bool)  # (node, ancestor); the relation is reflexive
    heads = tree.argmax(1).tolist()
    for node in _find_reachable_nodes(tree)[1:]:
        ancestors[node] |= ancestors[heads[node]]
    order = np.argsort(-scores[candidates], kind="stable")
    for dependent, head in np.argwhere(candidates)[order].tolist():
        if not ancestors[head, dependent]:
            tree[dependent, head] = True
            ancestors[ancestors[:, dependent] & ~ancestors[:, head]] |= ancestors[head]


def _find_reachable_nodes(edges: Mask) -> list[int]:
    """Return the nodes that are reachable from the root along `edges`, in breadth-first order."""
    children: list[list[int]] = [[] for _ in edges]
    for dependent, head in np.argwhere(edges).tolist():
        children[head].append(dependent)
    queue, visited = [0], {0}
    for head in queue:  # grows during iteration
        for child in children[head]:
            if child not in visited:
                visited.add(child)
                queue.append(child)
    return queue
