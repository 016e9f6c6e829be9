"""The clauses of a UD tree, with the subjects and objects that they share with other clauses."""

from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from xparse.analysis import word_classes as classes
from xparse.analysis.indexed_tree import IndexedTree

# A subject is shared over at most this many commas.
MAX_SUBJECT_DISTANCE = 2

_SUBJECT_LABELS = {"nsubj", "nsubj:pass"}
# A word is a predicate, whatever its tag, if it has a dependent in one of the first relations,
# or is itself in one of the second.
_ARGUMENT_LABELS = _SUBJECT_LABELS | {"obj", "iobj", "cop", "obl:patient", "aux:pass"}
_CLAUSE_LABELS = {"xcomp", "advcl", "acl:relcl"}
_NEGATIVE_AUXILIARIES = classes.NEGATORS | classes.NEGATED_MODALS


@dataclass(slots=True)
class Clause:
    """A predicate, `node`, and its dependents by function. A missing dependent is 0.

    `subject` and `object` may be inferred, and their head in the tree is then another word.
    """

    node: int
    subject: int = 0
    object: int = 0
    indirect_object: int = 0
    preposed_object: int = 0  # after 把 or 将
    passive_marker: int = 0
    particle: int = 0  # directly after the verb, such as 给 in 卖给
    complement: int = 0  # the first `xcomp` or `ccomp` after the verb
    has_copula: bool = False
    has_clausal_subject: bool = False
    is_auxiliary: bool = False  # a function word that GSD analyzes as a verb: 没有 in 没有参加
    obliques: list[int] = field(default_factory=list)
    modifiers: list[int] = field(default_factory=list)  # auxiliaries and adverbs
    adverbials: list[int] = field(default_factory=list)  # each `advcl` before the verb
    conjuncts: list[int] = field(default_factory=list)


type Clauses = dict[int, Clause]


def find_clauses(tree: IndexedTree) -> Clauses:
    """Return the clauses of `tree` by predicate, each after the clause that contains it."""
    labels, tags, heads = tree.labels, tree.tags, tree.heads
    predicates = {heads[node] for node in tree.order if labels[node] in _ARGUMENT_LABELS}
    clauses = {
        node: _read_clause(tree, node)
        for node in tree.order
        if tags[node] == "VERB" or node in predicates or labels[node] in _CLAUSE_LABELS
    }
    subject_counts = _count_subjects(tree) if len(clauses) > 1 else []
    for node, clause in clauses.items():
        label, parent = labels[node], clauses.get(heads[node])
        previous = clauses.get(clause.adverbials[-1]) if clause.adverbials else None
        if label in ("advcl", "nmod") and _precedes_its_object(tree, clause):
            clause.object = node + 1
        if label == "acl:relcl":
            _fill_relative_gap(tree, clause)
        elif parent and label in ("xcomp", "ccomp") and node > parent.node:
            _apply_control(tree, clause, parent)
        elif parent and (label in ("advcl", "conj") or _is_linked_parataxis(tree, node)):
            _share_subject(tree, clause, parent, subject_counts)
        if previous and _has_pivot_in_series(tree, clause, previous):
            previous.subject = previous.subject or clause.subject
            clause.subject = previous.object
        elif previous and is_likely_agent(tree, previous.subject):
            _share_subject(tree, clause, previous, subject_counts)
        if clause.conjuncts:
            _share_object(tree, [clause, *filter(None, map(clauses.get, clause.conjuncts))])
    return clauses


def _read_clause(tree: IndexedTree, node: int) -> Clause:
    """Return the clause of the predicate `node`, with its own dependents only."""
    clause = Clause(node)
    for child in tree.children[node]:
        match tree.labels[child]:
            case "punct":
                pass
            case "nsubj" | "nsubj:pass" if 0 < clause.passive_marker < child:
                clause.obliques.append(child)  # the agent of a passive
            case "nsubj" | "nsubj:pass" if child < node:
                clause.subject = child
            case "nsubj":  # after the verb, where Chinese has no subjects
                clause.object = clause.object or child
            case "obj":
                clause.object = child
            case "advmod" | "aux":
                clause.modifiers.append(child)
            case "advcl" if tree.forms[child] in classes.COVERBS:
                clause.obliques.append(child)
            case "advcl" if child < node:
                clause.adverbials.append(child)
            case "obl" | "nmod:tmod" | "obl:agent" | "obl:tmod" | "obl:lmod":
                clause.obliques.append(child)
            case "xcomp" | "ccomp" if child > node:
                clause.complement = clause.complement or child
            case "mark" | "compound:dir" | "compound:vv" if child == node + 1:
                clause.particle = child
            case "conj":
                clause.conjuncts.append(child)
            case "cop":
                clause.has_copula = True
                clause.modifiers.append(child)
            case "obl:patient":
                clause.preposed_object = child
            case "aux:pass":
                clause.passive_marker = child
            case "iobj":
                clause.indirect_object = child
            case "csubj" | "csubj:pass":
                clause.has_clausal_subject = True
    if clause.complement and not clause.object:
        form = tree.forms[node]
        # With a `ccomp`, 没有 is existential: 没有人来.
        is_existential = form in classes.EXISTENTIAL_VERBS and (
            tree.labels[clause.complement] == "ccomp"
        )
        clause.is_auxiliary = form in ("是", "由") or (
            form in _NEGATIVE_AUXILIARIES and not is_existential
        )
    return clause


def _count_subjects(tree: IndexedTree) -> list[int]:
    """Return the number of subjects up to each node, apart from those of relative clauses."""
    labels = tree.labels
    pairs = zip(labels, tree.heads, strict=True)
    return list(
        accumulate(
            [label in _SUBJECT_LABELS and labels[head] != "acl:relcl" for label, head in pairs]
        )
    )


def _lacks_subject(clause: Clause) -> bool:
    return not (clause.subject or clause.has_clausal_subject)


def _lacks_object(tree: IndexedTree, clause: Clause) -> bool:
    """Return whether `clause` has an active verb without an object or a complement."""
    return tree.tags[clause.node] == "VERB" and not (
        clause.object or clause.preposed_object or clause.complement or clause.passive_marker
    )


def is_likely_agent(tree: IndexedTree, node: int) -> bool:
    """Return whether `node` is a pronoun, a name or a person."""
    return tree.tags[node] in ("PRON", "PROPN") or tree.forms[node][-1:] in classes.PERSON_SUFFIXES


def _precedes_its_object(tree: IndexedTree, clause: Clause) -> bool:
    """Return whether the verb of `clause` is attached to the noun after it, its likely object."""
    noun = clause.node + 1
    is_attached = tree.heads[clause.node] == noun and tree.tags[noun] in ("NOUN", "PART")
    return is_attached and _lacks_object(tree, clause)


def _is_linked_parataxis(tree: IndexedTree, node: int) -> bool:
    """Return whether `node` is a `parataxis` that starts with a linking word, such as 并."""
    first = tree.firsts[node]
    return tree.labels[node] == "parataxis" and not classes.LINKING_WORDS.isdisjoint(
        tree.forms[first : first + 2]
    )


def _fill_relative_gap(tree: IndexedTree, clause: Clause) -> None:
    """Make the noun that the relative `clause` modifies its subject or its object, if either."""
    node, forms = clause.node, tree.forms
    noun = tree.heads[node]
    form = forms[noun]
    if noun < node or form in classes.CIRCUMSTANCE_NOUNS:
        return
    if classes.is_location_noun(form) or classes.is_time_noun(form):
        return
    if not _lacks_object(tree, clause):
        if _lacks_subject(clause):
            clause.subject = noun
    elif clause.subject or forms[node - 1] in ("所", "可", "可以"):
        clause.object = noun
    # Otherwise the gap may be either: 来的人 and 买的书.
    elif _lacks_subject(clause) and (
        is_likely_agent(tree, noun) or forms[node][:1] in classes.MOTION_MORPHEMES
    ):
        clause.subject = noun


def _apply_control(tree: IndexedTree, clause: Clause, parent: Clause) -> None:
    """Give the complement `clause` the argument of `parent` that it shares, if there is one."""
    node, parent_form = clause.node, tree.forms[parent.node]
    if parent.is_auxiliary and node == parent.complement:
        clause.obliques += parent.obliques
        clause.modifiers[:0] = [*parent.modifiers, parent.node]
        is_cleft = parent_form == "是" and tree.forms[node + 1] == "的"
        if clause.subject and (parent_form == "由" or is_cleft) and _lacks_object(tree, clause):
            clause.object = parent.subject
    if not _lacks_subject(clause) or not tree.is_same_segment(node, parent.node):
        return
    pivot = parent.indirect_object or parent.object
    has_pivot = parent.node < pivot < node
    is_pivot_verb = parent_form in classes.PIVOT_VERBS and not parent.passive_marker
    if is_pivot_verb or tree.labels[node] == "ccomp":
        clause.subject = pivot if has_pivot else 0
    elif has_pivot:  # the object may be either argument: 带他参观 and 买书看
        clause.subject = pivot if is_likely_agent(tree, pivot) else 0
    elif parent_form != "由":
        clause.subject = parent.subject


def _has_pivot_in_series(tree: IndexedTree, clause: Clause, previous: Clause) -> bool:
    """Return whether the object of `previous`, an `advcl`, is the subject of `clause`."""
    return (
        tree.forms[previous.node] in classes.PIVOT_VERBS
        and clause.subject < previous.node < previous.object < clause.node
        and tree.is_same_segment(clause.node, previous.node)
    )


def _share_subject(
    tree: IndexedTree, clause: Clause, source: Clause, subject_counts: list[int]
) -> None:
    """Give `clause` the subject of `source`, a coordinated or serial clause, if it has none."""
    node, subject = clause.node, source.subject
    if not subject or not _lacks_subject(clause):
        return
    is_same_segment = tree.is_same_segment(node, source.node)
    if subject < node:
        end = min(tree.lasts[subject], node)
        distance = tree.segments[node] - tree.segments[end]
        if distance > MAX_SUBJECT_DISTANCE or subject_counts[node] > subject_counts[end]:
            return
    elif not (is_same_segment and tree.firsts[subject] <= node):  # unless in its relative clause
        return
    clause.subject = subject
    if is_same_segment and 0 < source.passive_marker < node and _lacks_object(tree, clause):
        clause.passive_marker = source.passive_marker


def _share_object(tree: IndexedTree, series: list[Clause]) -> None:
    """Give the object of each verb in `series`, a coordination, to an adjacent earlier verb."""
    for later, earlier in pairwise(reversed(series)):
        is_adjacent = 0 < later.node - earlier.node <= 2
        is_direct = not later.particle and not tree.forms[later.node].endswith(("给", "在", "于"))
        if is_adjacent and is_direct and later.object > later.node and _lacks_object(tree, earlier):
            earlier.object = later.object
