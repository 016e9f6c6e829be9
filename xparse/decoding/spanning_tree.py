"""The single-root maximum spanning tree, in quadratic time and without recursion."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from xparse.decoding.arrays import Floats, Indices, build_word_mask


def find_best_trees(scores: Floats, lengths: Sequence[int]) -> Indices:
    """Return the heads, (batch, node), of the best trees of sentences of `lengths` words.

    `scores`, (batch, dependent, head), must be finite. In most sentences the words' best heads
    already form a tree, so only the others need the full algorithm.
    """
    is_word, sentences = build_word_mask(lengths), np.arange(len(lengths))[:, None]
    ancestors = heads = scores.argmax(-1) * is_word
    is_padding_head = heads > np.array(lengths)[:, None]
    for _ in range(max(lengths).bit_length()):  # each iteration doubles the ancestor's distance
        ancestors = ancestors[sentences, ancestors]
    root_counts = (is_word & (heads == 0)).sum(1)
    is_invalid = (ancestors | is_padding_head).any(1) | (root_counts != 1)
    for sentence in np.flatnonzero(is_invalid).tolist():
        nodes = slice(lengths[sentence] + 1)
        heads[sentence, nodes] = find_maximum_spanning_tree(scores[sentence, nodes, nodes])
    return heads


def find_maximum_spanning_tree(scores: NDArray[np.floating]) -> NDArray[np.int64]:
    """Return each node's head for finite `scores` of (dependent, head). The root's head is 0.

    This is Chu-Liu-Edmonds, followed by the root constraint of Gabow and Tarjan (1984).
    """
    graph = _ContractedGraph(scores)
    graph.remove_cycles()
    graph.remove_extra_root_arcs()
    return graph.expand_components()


class _ContractedGraph:
    """The words of `scores` in components, each of which has selected its best incoming arc.

    A component has the row of one of its words. Components are numbered after the nodes.
    """

    def __init__(self, scores: NDArray[np.floating]) -> None:
        self.nodes = np.arange(len(scores))
        # By row and head: the gain of the best arc into the component, and that arc's dependent.
        self.gains = scores.astype(np.float64)
        np.fill_diagonal(self.gains, -np.inf)
        self.dependents = self.nodes[:, None].repeat(len(scores), axis=1)
        self.head_of_row = dict(enumerate(self.gains[1:].argmax(1).tolist(), start=1))
        self.row_of_node = self.nodes.copy()
        self.component_of_row = self.nodes.tolist()
        self.parent_component = [0] * len(scores)  # 0 until the component is contracted
        self.selected_arcs: dict[int, tuple[int, int]] = {}

    def remove_cycles(self) -> None:
        """Contract cycles until the selected arcs connect every component to the root."""
        connected_rows = {0}
        for row in list(self.head_of_row):
            path: dict[int, None] = {}  # an ordered set
            while row in self.head_of_row and row not in connected_rows:
                if row in path:
                    cycle = self._find_cycle(row)
                    for _ in cycle:
                        path.popitem()
                    self._contract_cycle(cycle)
                    self.head_of_row[row] = int(self.gains[row].argmax())
                path[row] = None
                row = self._get_head_row(row)
            connected_rows.update(path)

    def remove_extra_root_arcs(self) -> None:
        """Raise a penalty on arcs from the root until only one component selects one."""
        root_rows = [row for row, head in self.head_of_row.items() if not head]
        # By row, the penalty at which the component prefers an arc from a word.
        thresholds = {row: self._compute_root_advantage(row) for row in root_rows}
        penalty = 0.0
        while len(thresholds) > 1:
            row = min(thresholds, key=thresholds.__getitem__)
            self.gains[:, 0] -= thresholds[row] - penalty
            penalty = thresholds.pop(row)
            self.head_of_row[row] = int(self.gains[row, 1:].argmax()) + 1
            if cycle := self._find_cycle(row):
                self._contract_cycle(cycle)
                self.head_of_row[row] = 0
                thresholds[row] = penalty + self._compute_root_advantage(row)

    def expand_components(self) -> NDArray[np.int64]:
        """Return each node's head. A component's arc replaces those of the components it enters."""
        for row in self.head_of_row:
            self._record_arc(row)
        heads, entered = np.zeros_like(self.nodes), {0}
        for component in range(len(self.parent_component) - 1, 0, -1):
            if component not in entered:
                inner, head = self.selected_arcs[component]
                heads[inner] = head
                while inner not in entered:
                    entered.add(inner)
                    inner = self.parent_component[inner]
        return heads

    def _find_cycle(self, row: int) -> list[int]:
        """Return the rows of the cycle from `row`, or an empty list if it leads to the root."""
        cycle = [row]
        while (head_row := self._get_head_row(cycle[-1])) not in (0, row):
            cycle.append(head_row)
        return cycle if head_row else []

    def _contract_cycle(self, cycle: list[int]) -> None:
        """Merge the components of the rows `cycle` into its first row, which has no head yet."""
        component, rows = len(self.parent_component), np.array(cycle)
        self.parent_component.append(0)
        for row in cycle:
            self._record_arc(row)
            self.parent_component[self.component_of_row[row]] = component
            self.row_of_node[self.row_of_node == row] = cycle[0]
        heads = [self.head_of_row.pop(row) for row in cycle]
        gains = self.gains[rows] - self.gains[rows, heads][:, None]
        self.dependents[cycle[0]] = self.dependents[rows[gains.argmax(0)], self.nodes]
        self.gains[cycle[0]] = np.where(self.row_of_node == cycle[0], -np.inf, gains.max(0))
        self.component_of_row[cycle[0]] = component

    def _record_arc(self, row: int) -> None:
        head = self.head_of_row[row]
        self.selected_arcs[self.component_of_row[row]] = self.dependents.item(row, head), head

    def _get_head_row(self, row: int) -> int:
        return self.row_of_node.item(self.head_of_row[row])

    def _compute_root_advantage(self, row: int) -> float:
        return self.gains.item(row, 0) - self.gains[row, 1:].max()
