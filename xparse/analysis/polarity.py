"""The negation and the modal verb of a predicate."""

from collections.abc import Iterable
from typing import NamedTuple

from xparse.analysis.indexed_tree import IndexedTree
from xparse.analysis.word_classes import (
    MODALS,
    NEGATED_MODALS,
    NEGATIVE_VERBS,
    NEGATORS,
    NON_NEGATING_ADVERBS,
    OPAQUE_VERBS,
)


class Polarity(NamedTuple):
    """Whether a predicate is `negated`, and its `modal` verb as written, such as 不得."""

    negated: bool = False
    modal: str | None = None


AFFIRMATIVE = Polarity()


def read_polarity(tree: IndexedTree, predicate: int, modifiers: Iterable[int]) -> Polarity:
    """Return the polarity that `modifiers`, in sentence order, give `predicate` in `tree`.

    Two negations cancel. Of several modal verbs, the first is returned.
    """
    forms, negated, modal = tree.forms, False, None
    for node in modifiers:
        form = forms[node]
        if form in NEGATORS:
            negated ^= _negates(tree, node, predicate)
        elif node < predicate and (form in MODALS or form in NEGATED_MODALS):
            negated ^= form in NEGATED_MODALS
            modal = modal or _spell_modal(tree, node)
    return Polarity(negated, modal) if negated or modal else AFFIRMATIVE


def embed_polarity(polarity: Polarity, governor: str, governor_polarity: Polarity) -> Polarity:
    """Return the polarity of a complement, given its own and that of the verb `governor`."""
    if governor in OPAQUE_VERBS:
        return polarity
    negated = polarity.negated ^ governor_polarity.negated
    if governor in NEGATIVE_VERBS:
        return Polarity(not negated, polarity.modal)
    return Polarity(negated, polarity.modal or governor_polarity.modal)


def _negates(tree: IndexedTree, negator: int, predicate: int) -> bool:
    """Return whether `negator`, a modifier of `predicate`, negates it."""
    previous, form, following = tree.forms[negator - 1 : negator + 2]
    is_question = previous[:1] == following[:1]  # 去不去
    if is_question or form + following in NON_NEGATING_ADVERBS:
        return False
    is_potential = negator == predicate + 1 and form == "不" and following not in MODALS  # 跑不动
    return negator < predicate or is_potential


def _spell_modal(tree: IndexedTree, node: int) -> str:
    """Return the modal verb `node` with its negators, however 不能 or 不得不 is segmented."""
    first = node - (tree.forms[node - 1] in NEGATORS)
    is_negated = first < node or tree.forms[node] in NEGATED_MODALS
    last = node + (is_negated and tree.forms[node + 1] == "不")
    return "".join(word.form for word in tree.words[first - 1 : last])
