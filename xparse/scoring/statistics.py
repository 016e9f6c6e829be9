"""Descriptive statistics of a treebank."""

from collections import Counter
from collections.abc import Sequence

from xparse.formats.sentence import BLANK, Sentence
from xparse.scoring.scores import to_percentage


def compute_statistics(sentences: Sequence[Sentence]) -> dict[str, dict[str, float]]:
    """Return counts in `sentences`, each with its percentage of all sentences, words or arcs."""
    head_counts = [len(word.arcs) for sentence in sentences for word in sentence]
    multi_head_counts = [count for count in head_counts if count > 1]
    sentence_count, word_count, arc_count = len(sentences), len(head_counts), sum(head_counts)
    multi_head_sentence_count = sum(
        any(len(word.arcs) > 1 for word in sentence) for sentence in sentences
    )
    fractions = {
        "sentences": (sentence_count, sentence_count),
        "words": (word_count, word_count),
        "arcs": (arc_count, arc_count),
        "sentences with a word of several heads": (multi_head_sentence_count, sentence_count),
        "words with several heads": (len(multi_head_counts), word_count),
        "arcs to words with several heads": (sum(multi_head_counts), arc_count),
        "words without a head": (head_counts.count(0), word_count),
        "arcs without a label": (_count_labels(sentences)[BLANK], arc_count),
        "non-projective sentences": (sum(map(has_crossing_arcs, sentences)), sentence_count),
    }
    return {name: _build_row(count, total) for name, (count, total) in fractions.items()}


def compute_label_statistics(sentences: Sequence[Sentence]) -> dict[str, dict[str, float]]:
    """Return the count and percentage of each label in `sentences`, the most frequent first."""
    labels = _count_labels(sentences)
    del labels[BLANK]
    return {label: _build_row(count, labels.total()) for label, count in labels.most_common()}


def has_crossing_arcs(sentence: Sentence) -> bool:
    """Return whether two arcs of `sentence` cross, with the root before the first word."""
    spans = [(min(word, head), max(word, head)) for word, head, _ in sentence.iterate_arcs()]
    open_ends: list[int] = []
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        while open_ends and open_ends[-1] <= start:
            open_ends.pop()
        if open_ends and open_ends[-1] < end:
            return True
        open_ends.append(end)
    return False


def _count_labels(sentences: Sequence[Sentence]) -> Counter[str]:
    return Counter(label for sentence in sentences for *_, label in sentence.iterate_arcs())


def _build_row(count: int, total: int) -> dict[str, float]:
    return {"count": count, "%": to_percentage(count, total)}
