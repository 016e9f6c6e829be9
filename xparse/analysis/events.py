"""The events of a sentence, from whichever annotation it has."""

import regex

from xparse.analysis.graph_events import find_graph_events
from xparse.analysis.indexed_tree import IndexedTree
from xparse.analysis.tree_events import find_tree_events
from xparse.formats.sentence import Arc, Event, Layout, Sentence, Word

_HAN_CHARACTER = regex.compile(r"\p{Han}")
_SEMEVAL_ROOT = Arc(0, "Root")


def find_events(sentence: Sentence) -> list[Event]:
    """Return the events of `sentence`, a UD tree or a SemEval graph, in order.

    Without a Han character it has none, because the rules would miss another language's negation.
    """
    if not any(_HAN_CHARACTER.search(word.form) for word in sentence.words):
        return []
    # SemEval's label differs from UD's `root`, and its graphs may be in any layout.
    if any(_SEMEVAL_ROOT in word.arcs for word in sentence.words):
        return find_graph_events(sentence)
    if sentence.layout is not Layout.DEPS:
        return find_tree_events(IndexedTree.from_tree(sentence))
    return find_tree_events(IndexedTree(sentence, list(map(_get_basic_arc, sentence.words))))


def _get_basic_arc(word: Word) -> Arc | None:
    """Return the arc in HEAD and DEPREL of `word`, which is in an enhanced UD graph."""
    match word.unused_columns:
        case (head, label) if head.isdecimal():
            return Arc(int(head), label)
    return None
