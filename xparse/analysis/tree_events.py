"""The events of a UD tree in the conventions of the Chinese GSD treebanks."""

from operator import itemgetter

from xparse.analysis import word_classes as classes
from xparse.analysis.clauses import Clause, Clauses, find_clauses
from xparse.analysis.indexed_tree import IndexedTree
from xparse.analysis.polarity import AFFIRMATIVE, Polarity, embed_polarity, read_polarity
from xparse.analysis.tree_roles import assign_roles
from xparse.formats.sentence import Argument, Event

_NON_EVENT_LABELS = {"mark", "case", "cop", "aux", "compound", "compound:dir", "compound:vv"}


def find_tree_events(tree: IndexedTree) -> list[Event]:
    """Return the events of `tree`, in sentence order."""
    clauses = find_clauses(tree)
    polarities: dict[int, Polarity] = {}
    for node, clause in clauses.items():
        polarities[node] = _find_polarity(tree, clause, clauses, polarities)
    final_heads = _find_final_heads(tree)
    return [
        Event(
            tree.words[node - 1],
            _build_arguments(tree, clauses[node], clauses, final_heads),
            *polarities[node],
        )
        for node in sorted(clauses)
        if _is_event(tree, clauses[node])
    ]


def _is_event(tree: IndexedTree, clause: Clause) -> bool:
    """Return whether the predicate of `clause` is a content verb."""
    node = clause.node
    label, form, tag = tree.labels[node], tree.forms[node], tree.tags[node]
    if clause.is_auxiliary or label in _NON_EVENT_LABELS or form in ("是", "由"):
        return False
    if label == "advcl" and (form in classes.COVERBS or tree.forms[node + 1] == "地"):
        return False
    if form in classes.NEGATORS or form in classes.NEGATED_MODALS:
        return bool(clause.object or clause.complement)
    if tag == "VERB":
        return label != "amod" or bool(clause.subject or clause.object)
    # A predicate with another tag is a verb that the tagger missed, or an adjective or a noun.
    if clause.has_copula or tag in ("PRON", "NUM", "PUNCT"):
        return False
    if tag == "ADP" and tree.heads[clause.subject] != node:
        return False
    if clause.object or clause.complement or clause.passive_marker:
        return True
    modifiers = map(tree.forms.__getitem__, clause.modifiers)
    return bool(clause.subject) and classes.DEGREE_ADVERBS.isdisjoint(modifiers)


def _find_final_heads(tree: IndexedTree) -> dict[int, int]:
    """Return, by node, its last conjunct or its closing appositive, such as 部门 in 税务等部门.

    UD makes the first word of such a phrase its head.
    """
    labels, heads = tree.labels, tree.heads
    return {
        heads[node]: node
        for node in tree.order
        if labels[node] == "conj"
        or (
            labels[node] == "appos"
            and tree.tags[node] == "NOUN"
            and tree.lasts[node] == node
            and tree.is_same_segment(node, heads[node])
        )
    }


def _build_arguments(
    tree: IndexedTree, clause: Clause, clauses: Clauses, final_heads: dict[int, int]
) -> tuple[Argument, ...]:
    """Return the arguments of `clause`. `final_heads` is the result of `_find_final_heads`."""
    arguments = []
    for node, role, marker in sorted(assign_roles(tree, clause, clauses), key=itemgetter(0)):
        if role and node != clause.node:
            argument = tree.build_argument(role, node, clause.node, marker)
            final = final_heads.get(node, 0)
            # As in SemEval's graphs, a coordination's head is the conjunct nearest to the verb.
            if node < final < clause.node or (
                clause.node < node < final and tree.labels[final] == "appos"
            ):
                argument = argument._replace(word=tree.words[final - 1])
            arguments.append(argument)
    return tuple(arguments)


def _find_polarity(
    tree: IndexedTree, clause: Clause, clauses: Clauses, polarities: dict[int, Polarity]
) -> Polarity:
    """Return the polarity of `clause`, given the `polarities` of the clauses that contain it."""
    node, polarity = clause.node, _read_own_polarity(tree, clause)
    label, parent = tree.labels[node], clauses.get(tree.heads[node])
    if parent and not parent.is_auxiliary and tree.is_same_segment(node, parent.node):
        governor = tree.forms[parent.node]
        takes_pivot = governor in classes.PIVOT_VERBS or governor in classes.NEGATIVE_VERBS
        if node > parent.node and (label == "xcomp" or (label == "ccomp" and takes_pivot)):
            return embed_polarity(polarity, governor, polarities[parent.node])
    if polarity != AFFIRMATIVE:
        return polarity
    if parent and tree.heads[clause.subject] != node and tree.is_same_segment(node, parent.node):
        if label == "conj":
            return polarities[parent.node]
        if label == "advcl" and parent.modifiers and parent.modifiers[-1] < node < parent.node:
            return polarities[parent.node]
    # A modal verb has scope over a whole series of verbs: 不得利用职权索取财物.
    if clause.adverbials and tree.forms[node - 1] not in classes.LINKING_WORDS:
        previous = clauses.get(clause.adverbials[0])
        if previous and tree.is_same_segment(node, previous.node):
            shared = _read_own_polarity(tree, previous)
            return shared if shared.modal else polarity
    return polarity


def _read_own_polarity(tree: IndexedTree, clause: Clause) -> Polarity:
    """Return the polarity of `clause` by its modifiers, and by a negator directly before it."""
    modifiers, previous = clause.modifiers, clause.node - 1
    form = tree.forms[previous]
    is_negator = form in classes.NEGATORS or form in classes.NEGATED_MODALS
    if is_negator and tree.lasts[previous] == previous and previous not in modifiers:
        modifiers = [*modifiers, previous]
    return read_polarity(tree, clause.node, modifiers) if modifiers else AFFIRMATIVE
