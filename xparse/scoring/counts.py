"""Count a system's sentences, words and arcs that match gold, by the official scorers' rules."""

import unicodedata
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from xparse.formats.sentence import Layout, Sentence
from xparse.scoring.alignment import (
    AlignedArc,
    AlignedWord,
    Passage,
    align_sentences,
    iterate_word_pairs,
)

# The placeholder for a missing arc in a system's tree, which counts as an incorrect arc.
MISSING_ARC = AlignedArc((-2, -2), "")

# One word's gold arcs and system arcs.
ArcPair = tuple[Sequence[AlignedArc], Sequence[AlignedArc]]


@dataclass(frozen=True)
class ScoringOptions:
    """Whether to score `punctuation` and label `subtypes`, and which column of `tags` to score.

    A subtype is the part of a label after its first colon.
    """

    punctuation: bool
    subtypes: bool
    tags: str = "upos"

    @classmethod
    def create_official(
        cls,
        *,
        graphs: bool,
        punctuation: bool | None = None,
        subtypes: bool | None = None,
        tags: str = "upos",
    ) -> ScoringOptions:
        """Return the options of SemEval-2016 if `graphs` is true, and else those of CoNLL 2018.

        `punctuation` and `subtypes` override them unless None. `tags` is the column to score.
        """
        return cls(
            punctuation=not graphs if punctuation is None else punctuation,
            subtypes=graphs if subtypes is None else subtypes,
            tags=tags,
        )

    def is_scored(self, form: str) -> bool:
        """Return whether the arcs of a word with this `form` are scored."""
        return self.punctuation or not is_punctuation(form)

    def normalize_arcs(self, arcs: Sequence[AlignedArc]) -> Sequence[AlignedArc]:
        """Return `arcs`, without their label subtypes unless those are scored."""
        if self.subtypes:
            return arcs
        return [AlignedArc(head, label.partition(":")[0]) for head, label in arcs]


class Counts(NamedTuple):
    """The sufficient statistics of every score.

    The first eight fields count arcs: gold, system, and labelled and unlabelled matches. An arc
    is non-local if its dependent has several heads in gold or in the system output.
    """

    gold: int = 0
    system: int = 0
    labelled: int = 0
    unlabelled: int = 0
    non_local_gold: int = 0
    non_local_system: int = 0
    non_local_labelled: int = 0
    non_local_unlabelled: int = 0
    sentences: int = 0
    labelled_sentences: int = 0
    unlabelled_sentences: int = 0
    system_sentences: int = 0
    correct_sentences: int = 0
    gold_and_system_words: int = 0
    correct_words: int = 0
    correct_tags: int = 0


def count_sentences(
    gold: Iterable[Sentence], system: Iterable[Sentence], scoring_options: ScoringOptions
) -> list[Counts]:
    """Return the counts of `system` under `scoring_options`, one for each sentence of `gold`."""
    return [count_passage(passage, scoring_options) for passage in align_sentences(gold, system)]


def count_passage(passage: Passage, scoring_options: ScoringOptions) -> Counts:
    """Return the counts of `passage` under `scoring_options`."""
    word_pairs = [(gold.word, system.word) for gold, system in iterate_word_pairs(passage)]
    get_tag = attrgetter(scoring_options.tags)
    return _count_arcs(pair_scored_arcs(passage, scoring_options))._replace(
        system_sentences=len(passage.sentences),
        correct_sentences=sum(sentence.span == passage.gold.span for sentence in passage.sentences),
        gold_and_system_words=len(passage.gold.words) + len(passage.words),
        correct_words=len(word_pairs),
        correct_tags=sum(get_tag(gold) == get_tag(system) for gold, system in word_pairs),
    )


def sum_counts(counts: Iterable[Counts]) -> Counts:
    """Return the field-wise sum of `counts`."""
    return Counts(*map(sum, zip(*counts, strict=True)))


def pair_scored_arcs(passage: Passage, scoring_options: ScoringOptions) -> Iterator[ArcPair]:
    """Yield the gold and system arcs of each annotated word that `scoring_options` scores.

    A word that only one side of `passage` has is paired with no arcs on the other side.
    """
    gold, annotated_mask = passage.gold, find_scored_words(passage.gold.sentence)
    end_offsets = [word.span[1] for word in gold.words]
    unmatched_words = {word.span: word for word in passage.words}
    default_arcs = [MISSING_ARC] if gold.sentence.layout is Layout.TREE else []

    def get_system_arcs(word: AlignedWord | None) -> Sequence[AlignedArc]:
        if word is None:
            return []
        return scoring_options.normalize_arcs(word.arcs) or default_arcs

    for (word, span, arcs), is_annotated in zip(gold.words, annotated_mask, strict=True):
        matching_word = unmatched_words.pop(span, None)
        if is_annotated and scoring_options.is_scored(word.form):
            yield scoring_options.normalize_arcs(arcs), get_system_arcs(matching_word)
    for system_word in unmatched_words.values():
        is_annotated = annotated_mask[bisect_left(end_offsets, system_word.span[1])]
        if is_annotated and scoring_options.is_scored(system_word.word.form):
            yield [], get_system_arcs(system_word)


def find_scored_words(gold: Sentence) -> list[bool]:
    """Return whether each word of `gold` is annotated. In DEPS, a headless word can be."""
    allows_headless = gold.layout is Layout.DEPS and gold.is_annotated
    return [bool(word.arcs) or (allows_headless and not word.unresolved_arcs) for word in gold]


def is_punctuation(form: str) -> bool:
    """Return whether every character of `form` is Unicode punctuation."""
    return all(unicodedata.category(character)[0] == "P" for character in form)


def _count_arcs(arc_pairs: Iterable[ArcPair]) -> Counts:
    """Return the arc and exact-match counts of the sentence whose words have `arc_pairs`."""
    local_rows, non_local_rows = [(0, 0, 0, 0)], [(0, 0, 0, 0)]
    for gold_arcs, system_arcs in arc_pairs:
        labelled = _count_common_items(gold_arcs, system_arcs)
        unlabelled = _count_common_items(
            [arc.head for arc in gold_arcs], [arc.head for arc in system_arcs]
        )
        rows = non_local_rows if len(gold_arcs) > 1 or len(system_arcs) > 1 else local_rows
        rows.append((len(gold_arcs), len(system_arcs), labelled, unlabelled))
    gold, system, labelled, unlabelled = map(sum, zip(*local_rows, *non_local_rows, strict=True))
    non_local_counts = map(sum, zip(*non_local_rows, strict=True))
    return Counts(gold, system, labelled, unlabelled, *non_local_counts)._replace(
        sentences=1,
        labelled_sentences=int(gold == system == labelled),
        unlabelled_sentences=int(gold == system == unlabelled),
    )


def _count_common_items(gold: Sequence[Hashable], system: Sequence[Hashable]) -> int:
    """Return the size of the multiset intersection of `gold` and `system`."""
    if gold == system:
        return len(gold)
    return sum(min(gold.count(item), system.count(item)) for item in set(gold))
