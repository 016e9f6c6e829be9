"""A tree as arrays by word ID, in which rules look up dependents and phrases without a search."""

from bisect import bisect
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

from xparse.formats.sentence import BLANK, NO_SPACE, Arc, Argument, Role, Sentence, join_forms
from xparse.text.normalization import normalize_script

# The punctuation that ends a segment, which is usually one clause.
_SEPARATORS = frozenset("，；：。！？")
# The punctuation that a phrase cannot start with, and cannot end with.
_NON_INITIAL, _NON_FINAL = _SEPARATORS | set("、）”」"), _SEPARATORS | set("、（“「")


class IndexedTree:
    """The tree of `sentence` in which each word has its element of `arcs`, or no head for None.

    A node is a word ID, and node 0 is the root. `forms` are in simplified script, and end with an
    empty string. `order` has the words that the root dominates, each after its head, so it omits
    cycles and words without a valid head. Each subtree spans `firsts[node]` to `lasts[node]`.
    """

    def __init__(self, sentence: Sentence, arcs: Sequence[Arc | None]) -> None:
        self.words = sentence.words
        node_count = len(self.words) + 1
        self.forms = ["", *map(normalize_script, sentence.forms), ""]
        self.tags = [BLANK, *sentence.get_tags("upos")]
        self.heads, self.labels = heads, labels = [0] * node_count, [BLANK] * node_count
        self.children: list[list[int]] = [[] for _ in heads]
        for node, arc in enumerate(arcs, start=1):
            if arc and 0 <= arc[0] < node_count:
                heads[node], labels[node] = arc
                self.children[arc[0]].append(node)
        self.order = order = self.children[0].copy()
        for node in order:
            order += self.children[node]
        self.firsts, self.lasts = firsts, lasts = list(range(node_count)), list(range(node_count))
        for node in reversed(order):
            head = heads[node]
            if firsts[node] < firsts[head]:
                firsts[head] = firsts[node]
            if lasts[node] > lasts[head]:
                lasts[head] = lasts[node]
        # The number of separators up to each node, which is equal within a segment.
        self.segments = list(accumulate(map(_SEPARATORS.__contains__, self.forms)))

    @classmethod
    def from_tree(cls, tree: Sentence) -> IndexedTree:
        """Return the index of `tree`, from the first arc of each word."""
        return cls(tree, [word.arcs[0] if word.arcs else None for word in tree.words])

    def is_same_segment(self, node: int, other: int) -> bool:
        """Return whether no comma or other separator is between `node` and `other`."""
        return self.segments[node] == self.segments[other]

    @cached_property
    def _text(self) -> str:
        return join_forms(self.words)

    @cached_property
    def _offsets(self) -> list[int]:
        """The offset of each node's form in `_text`."""
        lengths = [len(word.form) + (NO_SPACE not in word.misc) for word in self.words]
        return [0, 0, *accumulate(lengths)]

    def build_argument(self, role: Role, node: int, predicate: int, marker: int = 0) -> Argument:
        """Return the argument of `predicate` that `node` heads, without the preposition `marker`.

        If `predicate` is in the subtree of `node`, as in a relative clause, its clause is omitted.
        """
        first, last = self.firsts[node], self.lasts[node]
        if first <= predicate <= last:
            children = self.children[node]
            clause = children[max(bisect(children, predicate, key=self.firsts.__getitem__) - 1, 0)]
            if predicate < node:
                first = min(max(self.lasts[clause], predicate) + 1, node)
            else:
                last = max(min(self.firsts[clause], predicate) - 1, node)
        if first <= marker < node:
            first = marker + 1
        first += first < node and self.forms[first] in _NON_INITIAL
        last -= last > node and self.forms[last] in _NON_FINAL
        first_word, last_word = self.words[first - 1], self.words[last - 1]
        text = self._text[self._offsets[first] : self._offsets[last] + len(last_word.form)]
        return Argument(role, text, first_word.start, last_word.end, self.words[node - 1])
