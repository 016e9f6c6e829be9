"""Merging of the parts that the GSD treebanks segment as words, such as 图书 and 馆.

Each merge contracts arcs between adjacent words, or removes leaves, so a tree stays a tree.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import regex
from more_itertools import split_when

from xparse.builtin import WORD_LIST
from xparse.formats.entities import build_entity_tags, set_entity_tag
from xparse.formats.sentence import BLANK, NO_SPACE, Arc, Sentence, Word
from xparse.text.normalization import normalize_script
from xparse.text.raw_sentence import SPACES_BEFORE

MAX_WORD_LENGTH = 4
# An entity of up to this many characters is one word.
_MAX_NAME_LENGTHS, _MAX_OTHER_NAME_LENGTH = {"PER": MAX_WORD_LENGTH}, 3

# These have the same tag as affixes, but are independent words.
_PARTICLES = set("的之地得了着著过過所吗嗎吧呢啊呀")
_PLURAL_SUFFIXES, _VERB_SUFFIXES = set("们們"), set("化")
# Two characters in one of these relations are a phrase, even if listed: 一个, 向前.
_PHRASE_LABELS = {"case", "clf", "det", "nummod"}
# Under these labels UD restricts a word's tag, so a merged word keeps that of its head part.
_FUNCTION_LABELS = {"advmod", "aux", "case", "cc", "cop", "det", "mark"}
_XPOS_BY_SUFFIX_XPOS = {"SFN": "NN", "SFV": "VV", "SFA": "JJ"}
_HAN_TEXT = regex.compile(r"\p{Han}+")


def merge_tree_affixes(tree: Sentence) -> Sentence:
    """Return `tree` and its alternatives with each affix merged with its stem."""
    merged = _merge_pairs(tree, lambda *pair: _is_prefixed(*pair) or _is_suffixed(*pair))
    return replace(merged, alternatives=tuple(map(merge_tree_affixes, tree.alternatives)))


def merge_whole_words(tree: Sentence) -> Sentence:
    """Return `tree` and its alternatives with names, listed words and suffixes merged.

    A prefix is merged only in a listed word, because GSD's prefixes include adjectives: 新 手机.
    """
    merged = _merge_pairs(_merge_groups(tree, list(_group_whole_words(tree))), _is_suffixed)
    return replace(merged, alternatives=tuple(map(merge_whole_words, tree.alternatives)))


def _merge_pairs(tree: Sentence, should_merge: Callable[[Word, Word], bool]) -> Sentence:
    """Return `tree` with each word merged into an adjacent head after it, if `should_merge`."""

    def is_boundary(left: Word, right: Word) -> bool:
        return not (
            left.head == right.id and _are_adjacent(left, right) and should_merge(left, right)
        )

    return _merge_groups(tree, list(split_when(tree.words, is_boundary)))


def _group_whole_words(tree: Sentence) -> Iterator[Sequence[Word]]:
    """Yield the words of `tree` in groups: from left to right, the longest that is one word."""
    words, start, dependents = tree.words, 0, _list_dependents(tree)
    name_spans = {
        (entity.words[0].id - 1, entity.words[-1].id)
        for entity in tree.entities
        if len(entity.text) <= _MAX_NAME_LENGTHS.get(entity.label, _MAX_OTHER_NAME_LENGTH)
    }
    while start < len(words):
        best_end, form = start + 1, words[start].form
        for end in range(start + 2, len(words) + 1):
            form += words[end - 1].form
            if len(form) > MAX_WORD_LENGTH or not _are_adjacent(words[end - 2], words[end - 1]):
                break
            parts = words[start:end]
            is_word = (start, end) in name_spans or _is_name(parts) or _is_listed_word(parts, form)
            if is_word and _HAN_TEXT.fullmatch(form) and _find_head_part(parts, dependents):
                best_end = end
        yield words[start:best_end]
        start = best_end


def _is_name(parts: Sequence[Word]) -> bool:
    """Return whether the arcs of `parts` make them a surname and a given name."""
    surname, *others = parts
    if all(part.arcs == (Arc(surname.id, "flat:name"),) for part in others):
        return True
    # Before a title, GSD attaches both to the title.
    return (
        [len(part.form) for part in parts] == [1, 2]
        and surname.upos == others[0].upos == "PROPN"
        and surname.arcs == others[0].arcs
    )


def _is_listed_word(parts: Sequence[Word], form: str) -> bool:
    """Return whether `parts`, which spell `form`, are connected by arcs and are a listed word."""
    if normalize_script(form) not in _load_word_list():
        return False
    labels = [part.label for part in parts if parts[0].id <= (part.head or 0) <= parts[-1].id]
    is_phrase = len(form) == len(parts) < MAX_WORD_LENGTH and (
        len(parts) > 2 or not _PHRASE_LABELS.isdisjoint(labels)
    )
    return len(labels) == len(parts) - 1 and not is_phrase


def _list_dependents(tree: Sentence) -> list[list[int]]:
    """Return the IDs of each node's dependents in `tree`."""
    dependents: list[list[int]] = [[] for _ in range(len(tree) + 1)]
    for word in tree:
        dependents[word.head or 0].append(word.id)
    return dependents


def _find_head_part(parts: Sequence[Word], dependents: list[list[int]]) -> Word | None:
    """Return the one of `parts` whose arc and outside `dependents` the merged word takes.

    Return None if another part heads a phrase of its own.
    """
    ids = range(parts[0].id, parts[-1].id + 1)
    phrase_heads = [part for part in parts if any(node not in ids for node in dependents[part.id])]
    candidates = [part for part in phrase_heads or parts if part.head not in ids]
    return candidates[0] if candidates and len(phrase_heads) < 2 else None


def _is_prefixed(left: Word, _: Word) -> bool:
    return left.label == "case" and _is_affix(left)


def _is_suffixed(left: Word, right: Word) -> bool:
    return _is_affix(right) and (left.label == "compound" or right.form in _PLURAL_SUFFIXES)


def _is_affix(word: Word) -> bool:
    return word.upos == "PART" and len(word.form) == 1 and word.form not in _PARTICLES


def _are_adjacent(left: Word, right: Word) -> bool:
    """Return whether nothing stands between `left` and `right`, and neither is punctuation."""
    is_adjacent = NO_SPACE in left.misc and SPACES_BEFORE not in right.misc
    return is_adjacent and "PUNCT" not in (left.upos, right.upos)


def _merge_groups(tree: Sentence, groups: Sequence[Sequence[Word]]) -> Sentence:
    """Return `tree` with one word for each of `groups`, which partition its words."""
    if len(groups) == len(tree):
        return tree
    new_ids = {0: 0} | {
        word.id: new_id for new_id, group in enumerate(groups, start=1) for word in group
    }
    dependents = _list_dependents(tree)
    words = [_merge_parts(group, new_ids, dependents) for group in groups]
    if tree.has_entity_tags:
        tags = build_entity_tags(_project_entities(tree, groups, new_ids), len(words))
        for word, tag in zip(words, tags, strict=True):
            word.misc = set_entity_tag(word.misc, tag)
    return replace(tree, words=words)


def _project_entities(
    tree: Sentence, groups: Sequence[Sequence[Word]], new_ids: dict[int, int]
) -> Iterator[tuple[int, int, str]]:
    """Yield the entities of `tree` as disjoint spans of `groups`, whose IDs are `new_ids`.

    An entity that is only part of a word, as in 美元, is dropped. Any other grows to whole words.
    """
    previous_end = 0
    for entity in tree.entities:
        start, end = new_ids[entity.words[0].id] - 1, new_ids[entity.words[-1].id]
        is_inside_word = end - start == 1 and len(entity.words) < len(groups[start])
        if start >= previous_end and not is_inside_word:
            yield start, end, entity.label
            previous_end = end


def _merge_parts(
    parts: Sequence[Word], new_ids: dict[int, int], dependents: list[list[int]]
) -> Word:
    """Return one word for `parts`, with its head part's arc. `new_ids` renumbers the heads."""
    first, last = parts[0], parts[-1]
    # An affix is merged even if its stem has `dependents`, and then the last part is the head.
    head_part = last if len(parts) == 1 else _find_head_part(parts, dependents) or last
    arcs = [Arc(new_ids[head], label) for head, label in head_part.arcs]
    word = head_part.with_arcs(arcs, head_part.confidences)
    if len(parts) == 1:
        return word
    word.form, word.start, word.end = "".join(part.form for part in parts), first.start, last.end
    spaces_before = [item for item in first.misc.split("|") if item.startswith(SPACES_BEFORE)]
    word.misc = "|".join([*spaces_before, last.misc]).removesuffix(f"|{BLANK}")
    is_plural = last.form in _PLURAL_SUFFIXES
    if word.lemma != BLANK:
        word.lemma = word.form[:-1] if is_plural else word.form
    if head_part is last and str(word.label).partition(":")[0] not in _FUNCTION_LABELS:
        if is_plural and parts[-2].upos != "PART":
            word.upos, word.xpos = parts[-2].upos, parts[-2].xpos
        elif _is_affix(last):
            word.upos = "VERB" if last.form in _VERB_SUFFIXES else "NOUN"
            word.xpos = _XPOS_BY_SUFFIX_XPOS.get(word.xpos, word.xpos)
    return word


@functools.cache
def _load_word_list() -> frozenset[str]:
    return frozenset(WORD_LIST.read_text("utf-8").split())
