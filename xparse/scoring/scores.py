"""Percentage scores from counts: overall, by label and by sentence length."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from xparse.scoring.alignment import Passage
from xparse.scoring.counts import MISSING_ARC, Counts, ScoringOptions, pair_scored_arcs, sum_counts

# Scores by group (a label or a length range) and then by name.
Breakdown = dict[str, dict[str, float]]

_BUCKET_WIDTH, _LAST_BUCKET = 10, 5


def compute_scores(counts: Counts, *, graphs: bool) -> dict[str, float]:
    """Return the main scores of `counts` for `graphs` or trees, with the primary score first."""
    arc_count = counts.gold + counts.system
    if not graphs:  # F1, which equals accuracy if the segmentations are equal
        return {
            "LAS": to_percentage(2 * counts.labelled, arc_count),
            "UAS": to_percentage(2 * counts.unlabelled, arc_count),
        }
    non_local_arc_count = counts.non_local_gold + counts.non_local_system
    return {
        "LF": to_percentage(2 * counts.labelled, arc_count),
        "UF": to_percentage(2 * counts.unlabelled, arc_count),
        "NLF": to_percentage(2 * counts.non_local_labelled, non_local_arc_count),
        "NUF": to_percentage(2 * counts.non_local_unlabelled, non_local_arc_count),
    }


def compute_all_scores(counts: Counts, *, graphs: bool) -> dict[str, float]:
    """Return every score of `counts`.

    The order is: main scores, precision and recall (for `graphs`), exact match, and the F1 of
    sentences, words and tags.
    """
    scores = compute_scores(counts, graphs=graphs)
    if graphs:
        scores["LP"] = to_percentage(counts.labelled, counts.system)
        scores["LR"] = to_percentage(counts.labelled, counts.gold)
        scores["UP"] = to_percentage(counts.unlabelled, counts.system)
        scores["UR"] = to_percentage(counts.unlabelled, counts.gold)
    scores["LM"] = to_percentage(counts.labelled_sentences, counts.sentences)
    scores["UM"] = to_percentage(counts.unlabelled_sentences, counts.sentences)
    sentence_count = counts.sentences + counts.system_sentences
    scores["Sentences"] = to_percentage(2 * counts.correct_sentences, sentence_count)
    word_scores = compute_word_scores(counts)
    return scores | {"Words": word_scores["words"], "UPOS": word_scores["tags"]}


def compute_word_scores(counts: Counts) -> dict[str, float]:
    """Return the F1 in `counts` of tagged words, as `tags`, and of segmentation, as `words`."""
    return {
        "tags": to_percentage(2 * counts.correct_tags, counts.gold_and_system_words),
        "words": to_percentage(2 * counts.correct_words, counts.gold_and_system_words),
    }


def to_percentage(count: float, total: float) -> float:
    """Return `count` as a percentage of `total`, or 0 if `total` is 0."""
    return 100 * count / total if total else 0.0


def score_by_label(passages: Iterable[Passage], scoring_options: ScoringOptions) -> Breakdown:
    """Return each label's precision, recall and F1 in `passages` under `scoring_options`.

    Labels are in descending order of gold frequency.
    """
    gold: Counter[str] = Counter()
    system: Counter[str] = Counter()
    correct: Counter[str] = Counter()
    for passage in passages:
        for gold_arcs, system_arcs in pair_scored_arcs(passage, scoring_options):
            gold.update(arc.label for arc in gold_arcs)
            system.update(arc.label for arc in system_arcs if arc != MISSING_ARC)
            correct.update(arc.label for arc in set(gold_arcs).intersection(system_arcs))
    return build_breakdown(gold, system, correct)


def build_breakdown(gold: Counter[str], system: Counter[str], correct: Counter[str]) -> Breakdown:
    """Return the precision, recall and F1 of each label, from its three counts.

    Labels are in descending order of their count in `gold`.
    """
    return {
        label: compute_precision_recall(gold[label], system[label], correct[label])
        for label in sorted(gold + system, key=lambda label: (-gold[label], label))
    }


def compute_precision_recall(gold: int, system: int, correct: int) -> dict[str, float]:
    """Return the counts `gold` and `system`, and the precision, recall and F1 of `correct`."""
    return {
        "gold": gold,
        "system": system,
        "P": to_percentage(correct, system),
        "R": to_percentage(correct, gold),
        "F": to_percentage(2 * correct, gold + system),
    }


def score_by_length(lengths: Sequence[int], counts: Sequence[Counts], *, graphs: bool) -> Breakdown:
    """Return the main scores for sentences of 1-10 words, 11-20 and so on, up to 51 and more.

    `lengths` and `counts` have one item per sentence. `graphs` selects the graph scores.
    """
    buckets = defaultdict(list)
    for length, sentence_counts in zip(lengths, counts, strict=True):
        buckets[min((length - 1) // _BUCKET_WIDTH, _LAST_BUCKET)].append(sentence_counts)
    return {
        _format_bucket_name(bucket): {
            "sentences": len(bucket_counts),
            **compute_scores(sum_counts(bucket_counts), graphs=graphs),
        }
        for bucket, bucket_counts in sorted(buckets.items())
    }


def _format_bucket_name(bucket: int) -> str:
    min_length, max_length = bucket * _BUCKET_WIDTH + 1, (bucket + 1) * _BUCKET_WIDTH
    return f"{min_length}+" if bucket == _LAST_BUCKET else f"{min_length}-{max_length}"
