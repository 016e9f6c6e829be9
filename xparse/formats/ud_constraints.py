"""Universal Dependencies' constraints on a tree's heads, labels and UPOS tags.

They are the syntactic rules of UD's validator (level 3). Each has a name, and archives store the
names of those that their training data violates, so the names are part of the format.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from xparse.formats.sentence import BLANK
from xparse.formats.validation import UNIVERSAL_TAGS

PROJECTIVE_PUNCTUATION, PUNCTUATION_LABEL = "projective-punct", "label-of-PUNCT"

_NON_MARK_TAGS = {"NOUN", "PROPN", "ADJ", "PRON", "DET", "NUM", "AUX", "INTJ"}
# By relation, the UPOS tags that its dependent may have.
_ALLOWED_TAGS = {
    "advmod": {"ADV", "ADJ", "CCONJ", "DET", "PART", "SYM"},
    "aux": {"AUX"},
    "case": UNIVERSAL_TAGS - (_NON_MARK_TAGS - {"NOUN", "INTJ"}),
    "cc": UNIVERSAL_TAGS - _NON_MARK_TAGS - {"VERB"},
    "cop": {"AUX", "PRON", "DET", "SYM"},
    "det": {"DET", "PRON"},
    "expl": {"PRON", "DET", "PART"},
    "fixed": UNIVERSAL_TAGS - {"PROPN"},
    "mark": UNIVERSAL_TAGS - _NON_MARK_TAGS,
    "nummod": {"NUM", "NOUN", "SYM"},
    "punct": {"PUNCT"},
}
_FUNCTION_WORD_CHILDREN = {"goeswith", "fixed", "reparandum", "conj", "cc", "punct"}
_MODIFIERS = {"advmod", "obl"}
# By the relation of a function word, the relations that its dependents may have.
_ALLOWED_CHILDREN = {
    "aux": _FUNCTION_WORD_CHILDREN,
    "case": _FUNCTION_WORD_CHILDREN | _MODIFIERS,
    "cc": _FUNCTION_WORD_CHILDREN - {"cc"},
    "clf": _FUNCTION_WORD_CHILDREN | _MODIFIERS,
    "cop": _FUNCTION_WORD_CHILDREN,
    "det": _FUNCTION_WORD_CHILDREN
    | _MODIFIERS
    | {"det", "case", "clf", "flat", "compound", "discourse", "parataxis"},
    "fixed": _FUNCTION_WORD_CHILDREN - {"cc", "fixed"},
    "goeswith": set(),
    "mark": _FUNCTION_WORD_CHILDREN | _MODIFIERS,
    "punct": {"punct"},
}
_HEAD_INITIAL_RELATIONS = {"appos", "conj", "fixed", "flat", "goeswith"}
# By relation, the constraint that allows a head only one such dependent.
_UNIQUENESS_CONSTRAINTS = {"nsubj": "one-subject", "csubj": "one-subject", "obj": "one-object"}
# A nominal in one of these relations takes no `obl`, unless a dependent shows it to be a predicate.
_NOMINAL_TAGS = {"NOUN", "PROPN", "PRON"}
_NOMINAL_RELATIONS = {"nsubj", "obj", "iobj", "obl", "vocative", "dislocated", "expl", "nmod"}
_CLAUSE_RELATIONS = {"cop", "nsubj", "csubj"}


class LabeledTree:
    """A mutable tree. `heads`, `labels` and `tags` describe the words, which are nodes 1 and up.

    A blank label and a tag outside UPOS violate no constraint.
    """

    def __init__(self, heads: Iterable[int], labels: Iterable[str], tags: Iterable[str]) -> None:
        self.heads, self.labels, self.tags = [0, *heads], [BLANK, *labels], [BLANK, *tags]
        self.words = range(1, len(self.heads))
        self.children: defaultdict[int, list[int]] = defaultdict(list)
        for node in self.words:
            self.children[self.heads[node]].append(node)

    def update(self, node: int, head: int, label: str, tag: str) -> None:
        """Set the `head`, `label` and `tag` of `node`."""
        self.children[self.heads[node]].remove(node)
        self.children[head].append(node)
        self.heads[node], self.labels[node], self.tags[node] = head, label, tag

    def iterate_violations(self) -> Iterator[str]:
        """Yield the constraint of each violation in the tree."""
        for node in self.words:
            yield from self.find_violations(node)
        if self.find_nonprojective_punctuation():
            yield PROJECTIVE_PUNCTUATION

    def find_violations(self, node: int) -> Sequence[str]:
        """Return the constraints that the arc to `node` violates, apart from projectivity."""
        labels, head = self.labels, self.heads[node]
        violations, uniqueness, is_nominal_obl = _check_arc(
            labels[node], self.tags[node], labels[head], self.tags[head], node < head
        )
        if uniqueness and any(
            sibling != node and _get_uniqueness_constraint(labels[sibling]) == uniqueness
            for sibling in self.children[head]
        ):
            return *violations, uniqueness
        if is_nominal_obl and _CLAUSE_RELATIONS.isdisjoint(
            _get_relation(labels[sibling]) for sibling in self.children[head]
        ):
            return *violations, "obl-of-predicate"
        return violations

    def find_nonprojective_punctuation(self) -> list[int]:
        """Return the `punct` nodes that are attached non-projectively, or make another arc so."""
        return [
            node
            for node in self.words
            if self.labels[node] == "punct" and not self._is_projective_punctuation(node)
        ]

    def has_crossing_arc(self, node: int, head: int) -> bool:
        """Return whether an arc from `head` to `node` would cross one, or span `head`'s head."""
        start, end = sorted((node, head))
        return start < self.heads[head] < end or any(
            True for _ in self._iterate_crossings(start, end)
        )

    def dominates(self, ancestor: int, node: int) -> bool:
        """Return whether `node` is `ancestor` or one of its descendants."""
        while node not in (0, ancestor):
            node = self.heads[node]
        return node == ancestor

    def _iterate_crossings(self, start: int, end: int) -> Iterator[int]:
        """Yield the outer end of each arc that crosses the span from `start` to `end`."""
        for inner in range(start + 1, end):
            for neighbor in (self.heads[inner], *self.children[inner]):
                if not start <= neighbor <= end:
                    yield neighbor

    def _is_projective_punctuation(self, node: int) -> bool:
        """Return whether every arc that crosses `node`'s is in the head's subtree, beyond it."""
        head = self.heads[node]
        if not self.has_crossing_arc(node, head):
            return True
        start, end = sorted((node, head))
        crossing_ends = self._iterate_crossings(start, end)
        return all((outer < node) == (head < node) for outer in crossing_ends) and all(
            self.dominates(head, inner) for inner in range(start + 1, end)
        )


@functools.lru_cache(maxsize=2**15)
def _check_arc(
    label: str, tag: str, head_label: str, head_tag: str, is_head_final: bool
) -> tuple[tuple[str, ...], str | None, bool]:
    """Check an arc by the labels and tags of its two words, and by its direction.

    Returns the constraints that it violates, the uniqueness constraint that its siblings must be
    checked for, and whether it is an `obl` whose nominal head must be a predicate.
    """
    if label == BLANK:
        return (), None, False
    relation, head_relation = _get_relation(label), _get_relation(head_label)
    is_violated = {
        f"tag-of-{relation}": tag in UNIVERSAL_TAGS - _ALLOWED_TAGS.get(relation, UNIVERSAL_TAGS),
        PUNCTUATION_LABEL: tag == "PUNCT" and relation not in ("punct", "root"),
        "head-tag-of-fixed": relation == "fixed" and head_tag == "PROPN",
        f"direction-of-{relation}": is_head_final and relation in _HEAD_INITIAL_RELATIONS,
        f"leaf-{head_relation}": relation not in _ALLOWED_CHILDREN.get(head_relation, {relation}),
    }
    return (
        tuple(constraint for constraint, violated in is_violated.items() if violated),
        _get_uniqueness_constraint(label),
        relation == "obl" and head_tag in _NOMINAL_TAGS and head_relation in _NOMINAL_RELATIONS,
    )


@functools.lru_cache(maxsize=1024)
def _get_uniqueness_constraint(label: str) -> str | None:
    return None if label.endswith(":outer") else _UNIQUENESS_CONSTRAINTS.get(_get_relation(label))


def _get_relation(label: str) -> str:
    return label.partition(":")[0]
