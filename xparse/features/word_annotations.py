"""The word annotations that a joint model predicts beside its tags and arcs, as class labels."""

import functools
import json
from collections.abc import Sequence
from difflib import SequenceMatcher

from xparse.formats.entities import (
    build_entity_tags,
    get_entity_tag,
    iterate_entity_spans,
    set_entity_tag,
)
from xparse.formats.sentence import BLANK, Sentence, Word

XPOS, FEATS, LEMMA, ENTITIES = "xpos", "feats", "lemma", "entities"
# By annotation, the vocabulary namespace of its labels. All but the last are attributes of Word.
ANNOTATION_NAMESPACES = {
    XPOS: "xpos_labels",
    FEATS: "feats_labels",
    LEMMA: "lemma_labels",
    ENTITIES: "entity_labels",
}
# The namespace of the training words' UPOS and FEATS, joined by a space, unless FEATS is blank.
UPOS_FEATS_PAIRS = "upos_feats_labels"
# A lemma's label is a JSON list: the number of characters to remove from the form's start, the
# text to prepend, and the same two for its end.
_IDENTITY_RULE = json.dumps([0, "", 0, ""])
# Most words have one of a few MISC values.
_set_entity_tag = functools.lru_cache(maxsize=2**10)(set_entity_tag)


def has_annotation(sentence: Sentence, name: str) -> bool:
    """Return whether any word of `sentence` has a value for the annotation `name`."""
    if name == ENTITIES:
        return sentence.has_entity_tags
    return bool(sentence.words) and sentence.has_tags(name)


def extract_labels(sentence: Sentence, name: str) -> list[str | None]:
    """Return each word's label for the annotation `name`, or None where `sentence` has none."""
    if not has_annotation(sentence, name):
        return [None] * len(sentence)
    if name == ENTITIES:
        spans = iterate_entity_spans(get_entity_tag(word.misc) for word in sentence)
        return [*build_entity_tags(spans, len(sentence))]
    if name == FEATS:  # a blank is a value: the word has no features
        return [word.feats for word in sentence]
    if name == XPOS:
        return [None if word.xpos == BLANK else word.xpos for word in sentence]
    return [
        None if word.lemma == BLANK else build_lemma_rule(word.form, word.lemma)
        for word in sentence
    ]


def apply_labels(sentence: Sentence, name: str, labels: Sequence[str]) -> None:
    """Set the annotation `name` of the words of `sentence` from their `labels`."""
    pairs = zip(sentence.words, labels, strict=False)
    if name == ENTITIES:
        for word, label in pairs:
            word.misc = _set_entity_tag(word.misc, label)
    elif name == LEMMA:
        for word, label in pairs:
            word.lemma = (
                word.form if label == _IDENTITY_RULE else apply_lemma_rule(word.form, label)
            )
    else:
        for word, label in pairs:
            setattr(word, name, label)


def copy_annotation(source: Sentence, target: Sentence, name: str) -> None:
    """Set the annotation `name` of the words of `target` to that of the same words in `source`."""
    attribute = "misc" if name == ENTITIES else name  # a parse keeps the other items of MISC
    for source_word, word in zip(source, target, strict=True):
        setattr(word, attribute, getattr(source_word, attribute))


def join_upos_and_feats(word: Word) -> str:
    """Return the item of `word` in `UPOS_FEATS_PAIRS`."""
    return f"{word.upos} {word.feats}"


def build_lemma_rule(form: str, lemma: str) -> str:
    """Return the edit rule from `form` to `lemma`, which keeps their longest common substring."""
    if form == lemma:
        return _IDENTITY_RULE
    form_start, lemma_start, size = SequenceMatcher(None, form, lemma).find_longest_match()
    removed_count = len(form) - form_start - size
    rule = [form_start, lemma[:lemma_start], removed_count, lemma[lemma_start + size :]]
    return json.dumps(rule, ensure_ascii=False)


def apply_lemma_rule(form: str, rule: str) -> str:
    """Return the lemma that `rule` makes of `form`, or `form` if it is too short for the rule."""
    start_count, prefix, end_count, suffix = json.loads(rule)
    if start_count + end_count > len(form):
        return form
    return (prefix + form[start_count : len(form) - end_count] + suffix).strip() or form
