"""The events of a semantic graph with the labels of SemEval-2016 Task 9."""

from collections import defaultdict
from operator import itemgetter

from xparse.analysis import word_classes as classes
from xparse.analysis.indexed_tree import IndexedTree
from xparse.analysis.polarity import AFFIRMATIVE, Polarity, embed_polarity, read_polarity
from xparse.formats.sentence import BLANK, Arc, Event, Role, Sentence, Word

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("Agt", "Exp", "Aft", "Poss"), "agent"),
    **dict.fromkeys(("Pat", "Cont", "Prod", "Belg"), "patient"),
    **dict.fromkeys(("Loc", "Lfin"), "location"),
    "Datv": "recipient",
    "Time": "time",
}
_VERB_TAGS = {"VERB", "VV", "VE"}
# A word with a dependent in one of these roles is a verb, whatever its tag. Nouns and adjectives
# have the other roles too: a possessor, an experiencer, a time or a location.
_VERBAL_LABELS = {"Agt", "Aft", "Pat", "Cont", "Prod", "Belg"}


def find_graph_events(graph: Sentence) -> list[Event]:
    """Return the events of `graph`, in sentence order."""
    # Phrases are subtrees of the tree in which each word keeps its nearest head.
    tree = IndexedTree(graph, list(map(_get_nearest_arc, graph.words)))
    fillers: defaultdict[int, list[tuple[int, str]]] = defaultdict(list)
    modifiers: defaultdict[int, list[int]] = defaultdict(list)
    prepositions: dict[int, int] = {}
    for dependent, head, label in graph.iterate_arcs():
        if head == dependent or not 0 < head <= len(graph):
            continue
        if label in _ROLES:
            fillers[head].append((dependent, label))
        elif label.startswith("r") and label[1:] in _ROLES:  # the arc of a relative clause
            fillers[dependent].append((head, label[1:]))
        elif label in ("mNeg", "mMod"):
            # A negator of a modal verb also negates that verb's head.
            modifiers[tree.heads[head] if tree.labels[head] == "mMod" else head].append(dependent)
        elif label == "mPrep":
            prepositions.setdefault(head, dependent)
    polarities = _find_polarities(tree, modifiers)
    return [
        Event(
            word,
            tuple(
                tree.build_argument(_ROLES[label], filler, node, prepositions.get(filler, 0))
                for filler, label in sorted(fillers.get(node, ()), key=itemgetter(0))
            ),
            *polarities.get(node, AFFIRMATIVE),
        )
        for node, word in enumerate(graph.words, start=1)
        if _is_event(word, fillers.get(node, []))
    ]


def _get_nearest_arc(word: Word) -> Arc | None:
    if len(word.arcs) == 1:
        return word.arcs[0]
    return min(word.arcs, key=lambda arc: abs(arc.head - word.id), default=None)


def _is_event(word: Word, fillers: list[tuple[int, str]]) -> bool:
    """Return whether `word`, which has the (node, label) pairs `fillers`, is a content verb."""
    if word.upos in _VERB_TAGS or word.xpos in _VERB_TAGS:
        return bool(fillers) or not (word.label or "m").startswith("m")
    is_untagged = word.upos == word.xpos == BLANK
    return any(label in _VERBAL_LABELS or (is_untagged and label == "Exp") for _, label in fillers)


def _find_polarities(tree: IndexedTree, modifiers: dict[int, list[int]]) -> dict[int, Polarity]:
    """Return the polarity of each node that has `modifiers` or inherits one."""
    polarities = {node: read_polarity(tree, node, nodes) for node, nodes in modifiers.items()}
    for node in tree.order:
        label, head = tree.labels[node], tree.heads[node]
        if label not in ("eCoo", "dCont") or not tree.is_same_segment(node, head):
            continue
        polarity, inherited = polarities.get(node, AFFIRMATIVE), polarities.get(head, AFFIRMATIVE)
        if label == "eCoo":
            polarities[node] = inherited if polarity == AFFIRMATIVE else polarity
        elif node == head + 1 or tree.forms[head] in classes.NEGATIVE_VERBS:
            polarities[node] = embed_polarity(polarity, tree.forms[head], inherited)
    return polarities
