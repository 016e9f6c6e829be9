"""Precision, recall and F1 of named entities, by exact character span and type."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

from xparse.scoring.alignment import AlignedSentence, Passage, Span
from xparse.scoring.scores import Breakdown, build_breakdown, compute_precision_recall

# The name of the row that sums all entity types.
ALL_TYPES = "(all)"


def score_entities(passages: Sequence[Passage]) -> Breakdown:
    """Return the entity scores of `passages`: `ALL_TYPES` first, and then each type.

    The result is empty unless both gold and the system have `NE` tags.
    """
    gold_sentences = (passage.gold.sentence for passage in passages)
    system_sentences = (aligned.sentence for passage in passages for aligned in passage.sentences)
    for sentences in (gold_sentences, system_sentences):
        if not any(sentence.has_entity_tags for sentence in sentences):
            return {}
    gold, system, correct = count_entities(passages)
    totals = compute_precision_recall(gold.total(), system.total(), correct.total())
    return {ALL_TYPES: totals} | build_breakdown(gold, system, correct)


def count_entities(passages: Sequence[Passage]) -> list[Counter[str]]:
    """Return the gold, the system's and the correct entities of `passages`, counted by type.

    A gold sentence without `NE` tags is not scored, nor is a system entity that ends in one.
    """
    is_scored = [passage.gold.sentence.has_entity_tags for passage in passages]
    end_offsets = [passage.gold.span[1] for passage in passages]
    gold_entities = {entity for passage in passages for entity in align_entities(passage.gold)}
    system_entities = {
        (span, label)
        for passage in passages
        for aligned in passage.sentences
        for span, label in align_entities(aligned)
        if is_scored[bisect_left(end_offsets, span[1])]
    }
    return [
        Counter(label for _, label in entities)
        for entities in (gold_entities, system_entities, gold_entities & system_entities)
    ]


def align_entities(aligned: AlignedSentence) -> list[tuple[Span, str]]:
    """Return the character span and the type of each entity of `aligned`, in order."""
    spans = [word.span for word in aligned.words]
    return [
        ((spans[entity.words[0].id - 1][0], spans[entity.words[-1].id - 1][1]), entity.label)
        for entity in aligned.sentence.entities
    ]
