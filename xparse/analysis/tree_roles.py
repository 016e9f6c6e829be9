"""The roles of a clause's dependents, in the conventions of the Chinese GSD treebanks."""

from collections.abc import Iterator

from xparse.analysis import word_classes as classes
from xparse.analysis.clauses import MAX_SUBJECT_DISTANCE, Clause, Clauses, is_likely_agent
from xparse.analysis.indexed_tree import IndexedTree
from xparse.formats.entities import OUTSIDE, get_entity_tag
from xparse.formats.sentence import Role

# The head of an argument, its role or None if it has none, and its preposition or 0.
type RoleFiller = tuple[int, Role | None, int]


def assign_roles(tree: IndexedTree, clause: Clause, clauses: Clauses) -> Iterator[RoleFiller]:
    """Yield the candidate arguments of `clause`, which is one of the `clauses` of `tree`."""
    subject_role = _get_subject_role(tree, clause) if clause.subject else None
    if subject_role:
        marker = _find_preposition(tree, clause.subject) if subject_role == "location" else 0
        yield clause.subject, subject_role, marker
    if node := clause.preposed_object:
        yield node, "patient", _find_preposition(tree, node)
    if node := clause.indirect_object:
        # After 把, GSD labels any postverbal noun `iobj`.
        yield (
            node,
            _get_object_role(tree, clause, node) if clause.preposed_object else "recipient",
            0,
        )
    if node := clause.object:
        is_existent = _is_existential(tree, clause, subject_role)
        yield node, "agent" if is_existent else _get_object_role(tree, clause, node), 0
    elif complement := clauses.get(clause.complement):
        yield from _assign_complement_role(tree, clause, complement, subject_role)
    for oblique in clause.obliques:
        if tree.labels[oblique] != "advcl":
            node, marker = oblique, _find_preposition(tree, oblique)
        elif oblique in clauses and clauses[oblique].object > oblique:
            node, marker = clauses[oblique].object, oblique
        else:
            continue
        yield node, _get_oblique_role(tree, clause, node, tree.forms[marker]), marker
    for node in clause.adverbials:
        if _get_localizer(tree, node) in classes.TEMPORAL_LOCALIZERS:
            yield node, "time", _find_preposition(tree, node)


def _get_subject_role(tree: IndexedTree, clause: Clause) -> Role | None:
    subject, verb = clause.subject, tree.forms[clause.node]
    is_own = tree.heads[subject] == clause.node
    if tree.segments[clause.node] - tree.segments[tree.lasts[subject]] > MAX_SUBJECT_DISTANCE:
        return None
    if _is_location(tree, subject):
        return "location" if is_own else None
    if clause.object and classes.is_time_noun(tree.forms[subject]) and not _has_name(tree, subject):
        return "time" if is_own else None
    if tree.forms[subject] in ("什么", "啥") and not clause.object:  # 什么都不吃
        return "patient"
    if verb in classes.OCCURRENCE_VERBS and clause.object:
        return "location"
    is_passive = clause.passive_marker or (is_own and tree.labels[subject] == "nsubj:pass")
    return "patient" if is_passive or (is_own and _is_resultative(tree, clause)) else "agent"


def _is_resultative(tree: IndexedTree, clause: Clause) -> bool:
    """Return whether `clause` is a passive without a marker, as 作业写完了 is."""
    return (
        _get_particle(tree, clause) in classes.RESULTATIVE_MARKERS
        and not (clause.object or clause.complement or clause.preposed_object)
        and not is_likely_agent(tree, clause.subject)
    )


def _get_particle(tree: IndexedTree, clause: Clause) -> str:
    """Return the particle after the verb of `clause`, or else a compound verb's last character."""
    return tree.forms[clause.particle] if clause.particle else tree.forms[clause.node][1:][-1:]


def _is_existential(tree: IndexedTree, clause: Clause, subject_role: Role | None) -> bool:
    """Return whether the object of `clause` is what exists or occurs, as in 桌上有一本书."""
    verb = tree.forms[clause.node]
    if verb not in classes.EXISTENTIAL_VERBS:
        return verb in classes.OCCURRENCE_VERBS
    # Before a bare noun, 有 usually means "have", and its subject is omitted.
    return subject_role != "agent" and bool(subject_role or tree.children[clause.object])


def _assign_complement_role(
    tree: IndexedTree, clause: Clause, complement: Clause, subject_role: Role | None
) -> Iterator[RoleFiller]:
    """Yield the pivot of `clause`, or its `complement` if that is one word, as in 开始工作."""
    verb = tree.forms[clause.node]
    if tree.heads[complement.subject] == complement.node:
        if verb in classes.EXISTENTIAL_VERBS:
            yield complement.subject, "patient" if subject_role == "agent" else "agent", 0
        elif verb in classes.PIVOT_VERBS and tree.is_same_segment(clause.node, complement.subject):
            yield complement.subject, "patient", 0
    elif complement.node == clause.node + 1 and not tree.children[complement.node]:
        yield complement.node, _get_object_role(tree, clause, complement.node), 0


def _get_object_role(tree: IndexedTree, clause: Clause, node: int) -> Role | None:
    """Return the role of `node`, an object of `clause`, or None if it has none of the roles."""
    verb, noun = tree.forms[clause.node], tree.forms[node]
    if verb in classes.LINKING_VERBS or verb in classes.PATH_VERBS:
        return None
    if clause.node < node and not tree.is_same_segment(clause.node, node):
        return None
    if node < clause.node:
        return None if verb in classes.LOCATIVE_VERBS else "patient"
    particle = _get_particle(tree, clause)
    has_patient = clause.preposed_object or (clause.passive_marker and clause.subject)
    if particle == "给" or (has_patient and verb in classes.DITRANSITIVE_VERBS):
        return "patient" if clause.indirect_object not in (0, node) else "recipient"
    if particle in (classes.RESULT_MARKERS if clause.particle else ("为", "自")):
        return None
    if particle in ("在", "于"):
        return _get_oblique_role(tree, clause, node, particle)
    if tree.tags[clause.node] == "ADJ" or _is_measure(tree, node):
        return None
    if verb in classes.LOCATIVE_VERBS or particle in classes.GOAL_MARKERS:
        return "location"
    if particle in classes.DIRECTIONAL_MARKERS and (
        has_patient or verb[0] in classes.MOTION_MORPHEMES or _is_location(tree, node)
    ):
        return "time" if classes.is_time_noun(noun) else "location"
    return None if has_patient else "patient"


def _get_oblique_role(tree: IndexedTree, clause: Clause, node: int, marker: str) -> Role | None:
    """Return the role in `clause` of `node`, whose preposition is `marker` or empty."""
    form, localizer = tree.forms[node], _get_localizer(tree, node)
    is_time = classes.is_time_noun(form) or localizer in classes.TEMPORAL_LOCALIZERS
    if tree.labels[node] == "obl:agent" or marker == "被":
        return "agent"
    if marker == "由":
        return None if is_time or _is_location(tree, node) else "agent"
    if marker in classes.RECIPIENT_MARKERS:
        is_direction = _is_location(tree, node) or form in classes.DIRECTIONS
        return None if is_direction else "recipient"
    if marker in ("到", "往"):
        return None if is_time else "location"
    if marker and marker not in classes.LOCATIVE_MARKERS:
        return None
    if is_time:
        return "time"
    if not marker and 0 < clause.passive_marker < node < clause.node:
        return "agent"
    if (
        tree.tags[node] == "NUM"
        or form in classes.CIRCUMSTANCE_NOUNS
        or localizer in ("下", "方面")
    ):
        return None
    is_name = marker == "于" and tree.tags[node] in ("PROPN", "PART")
    return "location" if marker == "在" or is_name or _is_location(tree, node) else None


def _is_measure(tree: IndexedTree, node: int) -> bool:
    """Return whether `node` is a number, a frequency or a duration, as 两次 and 三年 are."""
    form = tree.forms[node]
    if tree.tags[node] == "NUM" or form in classes.VERBAL_CLASSIFIERS:
        return True
    return classes.is_time_noun(form) and "NUM" in tree.tags[max(node - 2, 0) : node]


def _is_location(tree: IndexedTree, node: int) -> bool:
    """Return whether the phrase of `node` is a place by its form, as 桌子上 and 这里 are."""
    if localizer := _get_localizer(tree, node):
        return classes.is_location_noun(localizer)
    return classes.is_location_noun(tree.forms[node]) and not _has_name(tree, node)


def _has_name(tree: IndexedTree, node: int) -> bool:
    """Return whether `node` is part of a name, whose last character says nothing of its meaning."""
    if "PROPN" in (tree.tags[node], tree.tags[tree.firsts[node]]):
        return True
    return get_entity_tag(tree.words[node - 1].misc) not in (None, OUTSIDE)


def _get_localizer(tree: IndexedTree, node: int) -> str:
    """Return the form of the postposition that ends the phrase of `node`, or an empty string."""
    if tree.lasts[node] > node:
        for child in tree.children[node][:-3:-1]:  # punctuation may follow it
            if child > node and tree.labels[child] in ("case", "acl", "mark", "case:loc"):
                return tree.forms[child]
    return ""


def _find_preposition(tree: IndexedTree, node: int) -> int:
    """Return the preposition of `node`, or 0. GSD's prefixes are `case` too, but tagged PART."""
    for child in tree.children[node][:2]:  # punctuation may precede it
        if child < node and tree.labels[child] == "case" and tree.tags[child] != "PART":
            return child
    return 0
