"""Errors for a tree's violations of the constraints in `ud_constraints`."""

import re
from collections.abc import Iterator

from xparse.errors import InputError
from xparse.formats.sentence import BLANK, Sentence, Word
from xparse.formats.ud_constraints import PROJECTIVE_PUNCTUATION, PUNCTUATION_LABEL, LabeledTree

# By the name of a constraint, or its prefix before the relation.
_MESSAGES = {
    "one-subject": "{word} is a second subject of {head}",
    "one-object": "{word} is a second object of {head}",
    "obl-of-predicate": "{word} has the label {label}, but its head {head} is a nominal; use nmod",
    "head-tag-of-fixed": "{word} has the label {label}, but its head {head} is a PROPN; use flat",
    PUNCTUATION_LABEL: "{word} has the tag PUNCT, so its label must be punct, not {label}",
    PROJECTIVE_PUNCTUATION: "the arc from {head} to the punctuation {word} crosses another arc",
    "tag-of": "{word} has the label {label}, which does not allow the tag {tag}",
    "direction-of": "{word} has the label {label}, so it must follow its head {head}",
    "leaf": "{head} has the label {head_label}, so it cannot have {word} as its {label}",
}
_UNIQUENESS_CONSTRAINTS = ("one-subject", "one-object")
_EXTERNAL_TAG = re.compile(r"(?:^|\|)ExtPos=(\w+)")


def find_constraint_errors(sentence: Sentence) -> Iterator[InputError]:
    """Yield an error for each violation in `sentence`, which must have no structure errors.

    Unannotated words are skipped, and projectivity is checked only in a complete tree.
    """
    heads = [word.head or 0 for word in sentence]
    labels = [word.label or BLANK for word in sentence]
    tree = LabeledTree(heads, labels, map(_get_external_tag, sentence))
    crossing_nodes = set(tree.find_nonprojective_punctuation() if sentence.is_annotated else ())
    filled_slots = set()  # (head, uniqueness constraint), so that only later dependents are errors

    def describe_node(node: int) -> str:
        return f"{sentence.words[node - 1].form!r} (word {node})" if node else "the root"

    for node, word in enumerate(sentence, start=1):
        head = tree.heads[node]
        for name in (
            *tree.find_violations(node),
            *[PROJECTIVE_PUNCTUATION] * (node in crossing_nodes),
        ):
            if name in _UNIQUENESS_CONSTRAINTS and (head, name) not in filled_slots:
                filled_slots.add((head, name))
            elif not _is_exempt(name, node, tree, sentence):
                template = _MESSAGES.get(name) or _MESSAGES[name.rpartition("-")[0]]
                message = template.format(
                    word=describe_node(node),
                    head=describe_node(head),
                    label=word.label,
                    head_label=tree.labels[head],
                    tag=tree.tags[node],
                )
                yield InputError(message, sentence.locate_word(word))


def _get_external_tag(word: Word) -> str:
    """Return the UPOS of `word` or, for the head of a fixed expression, its `ExtPos` feature."""
    match = _EXTERNAL_TAG.search(word.feats)
    return match[1] if match else word.upos


def _is_exempt(constraint: str, node: int, tree: LabeledTree, sentence: Sentence) -> bool:
    """Return whether UD's validator allows `node` to violate `constraint`.

    Decoding does not use these exceptions, most of which depend on FEATS.
    """
    word, relation = sentence.words[node - 1], tree.labels[node].partition(":")[0]
    if constraint == "tag-of-advmod":
        return any(tree.labels[child] == "goeswith" for child in tree.children[node])
    if constraint.startswith("leaf-") and relation == "advmod":
        is_negation = word.upos in ("PART", "ADV") and "Polarity=Neg" in word.feats.split("|")
        return is_negation and constraint != "leaf-punct"
    if constraint == "leaf-det" and relation in ("acl", "appos", "nmod"):
        return "Poss=Yes" in sentence.words[tree.heads[node] - 1].feats.split("|")
    return False
