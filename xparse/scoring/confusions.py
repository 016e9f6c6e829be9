"""Count the labels that a system predicts in place of gold labels."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from xparse.scoring.alignment import AlignedArc, Passage
from xparse.scoring.counts import MISSING_ARC, ScoringOptions, pair_scored_arcs


class Confusion(NamedTuple):
    """`total` arcs have the label `system` for `gold`, and `same_head` of them the gold head."""

    gold: str
    system: str
    total: int
    same_head: int


def count_label_confusions(
    passages: Iterable[Passage], scoring_options: ScoringOptions
) -> list[Confusion]:
    """Return the confusions in `passages` under `scoring_options`, the most frequent first."""
    totals: Counter[tuple[str, str]] = Counter()
    same_head_counts: Counter[tuple[str, str]] = Counter()
    for passage in passages:
        for gold_arcs, system_arcs in pair_scored_arcs(passage, scoring_options):
            for gold, system in _pair_incorrect_arcs(gold_arcs, system_arcs):
                if gold.label != system.label:
                    totals[gold.label, system.label] += 1
                    same_head_counts[gold.label, system.label] += gold.head == system.head
    return [
        Confusion(*labels, totals[labels], same_head_counts[labels])
        for labels in sorted(totals, key=lambda labels: (-totals[labels], labels))
    ]


def _pair_incorrect_arcs(
    gold_arcs: Sequence[AlignedArc], system_arcs: Sequence[AlignedArc]
) -> Iterator[tuple[AlignedArc, AlignedArc]]:
    """Yield one word's unmatched `gold_arcs`, each with the one of `system_arcs` that replaces it.

    Arcs with the same head are paired first. The remaining arcs are paired if each side has one.
    """
    incorrect_arcs = [arc for arc in system_arcs if arc not in (*gold_arcs, MISSING_ARC)]
    unpaired_arcs = []
    for gold in (arc for arc in gold_arcs if arc not in system_arcs):
        if system := next((arc for arc in incorrect_arcs if arc.head == gold.head), None):
            incorrect_arcs.remove(system)
            yield gold, system
        else:
            unpaired_arcs.append(gold)
    if len(unpaired_arcs) == len(incorrect_arcs) == 1:
        yield unpaired_arcs[0], incorrect_arcs[0]
