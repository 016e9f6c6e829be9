"""The enhanced UD graph of a tree: https://universaldependencies.org/u/overview/enhanced-syntax.html."""

from collections.abc import Iterator
from dataclasses import replace

import regex

from xparse.analysis.clauses import find_clauses
from xparse.analysis.indexed_tree import IndexedTree
from xparse.formats.sentence import BLANK, Arc, Sentence

# A conjunct inherits at most this many arcs, which keeps the size of the graph linear.
MAX_INHERITED_ARCS = 20

# A conjunct does not inherit these relations.
_UNSHARED_LABELS = {"root", "conj", "parataxis", "punct", "goeswith", "fixed", "list", "dep"}
# By relation, the label of the dependents that are its case markers.
_MARKER_LABELS = {
    "obl": {"case"},
    "nmod": {"case"},
    "advcl": {"case", "mark"},
    "acl": {"case", "mark"},
    "conj": {"cc"},
}
# What UD's format allows as a case marker in a label.
_VALID_MARKER = regex.compile(r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]+")


def add_enhanced_graph(sentence: Sentence, *, case_markers: bool = False) -> Sentence:
    """Return a copy of the tree `sentence` and its alternatives, with the enhanced graph in DEPS.

    With `case_markers`, labels end with their adposition or conjunction, as `obl:在` does.
    """
    tree = IndexedTree.from_tree(sentence)
    arcs = [[Arc(head, label)] for head, label in zip(tree.heads, tree.labels, strict=True)]
    if case_markers:
        for node in tree.order:
            arcs[node] = [Arc(tree.heads[node], _add_case_marker(tree, node))]
    for node, arc in _iterate_shared_arcs(tree):
        arcs[node].append(arc)
    for node in tree.order:
        if tree.labels[node] == "conj":
            first_arcs = arcs[tree.heads[node]][:MAX_INHERITED_ARCS]
            arcs[node] += (
                arc for arc in first_arcs if arc.label.partition(":")[0] not in _UNSHARED_LABELS
            )
    words = [word.with_arcs(word.arcs, word.confidences) for word in sentence.words]
    for node, word in enumerate(words, start=1):
        cells = [f"{head}:{label}" for head, label in sorted(set(arcs[node])) if head != node]
        word.unused_columns = ("|".join(cells),)
    alternatives = tuple(
        add_enhanced_graph(other, case_markers=case_markers) for other in sentence.alternatives
    )
    return replace(sentence, words=words, alternatives=alternatives)


def _iterate_shared_arcs(tree: IndexedTree) -> Iterator[tuple[int, Arc]]:
    """Yield the dependent and the arc of each subject and object that `tree` leaves implicit."""
    for node, clause in find_clauses(tree).items():
        if clause.subject and tree.heads[clause.subject] != node:
            label = "nsubj:pass" if clause.passive_marker else "nsubj"
            yield clause.subject, Arc(node, label + ":xsubj" * (tree.labels[node] == "xcomp"))
        if clause.object and tree.heads[clause.object] != node:
            yield clause.object, Arc(node, "obj")


def _add_case_marker(tree: IndexedTree, node: int) -> str:
    """Return the label of `node` with its case markers, such as `obl:在_上`, if it has any."""
    label = tree.labels[node]
    marker_labels = _MARKER_LABELS.get(label.partition(":")[0], ())
    markers = []
    for child in tree.children[node]:
        # GSD's prefixes are `case`, and its linking adverbs are `mark`. Neither is a case marker.
        is_prefix = tree.tags[child] == "PART" and child < node
        is_adverb = tree.labels[child] == "mark" and tree.tags[child] != "ADP"
        if tree.labels[child] in marker_labels and not is_prefix and not is_adverb:
            word = tree.words[child - 1]
            markers.append((word.form if word.lemma == BLANK else word.lemma).lower())
    suffix = "_".join(filter(_VALID_MARKER.fullmatch, markers))
    return f"{label}:{suffix}" if suffix else label
