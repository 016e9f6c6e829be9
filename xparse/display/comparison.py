"""Figures that mark the arcs and entities in which a system's parses differ from gold."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from xparse.display.diagram import Figure, build_figure
from xparse.formats.conll import has_enhanced_graph, read_enhanced_graph
from xparse.scoring.alignment import AlignedSentence, Passage, Span
from xparse.scoring.entities import align_entities

# A numbered arc or entity.
type _Item = tuple[int, int, str]
# By field of Figure: each item, with a key that is independent of the segmentation.
type _Keys = dict[str, dict[_Item, Hashable]]


def compare_passages(passages: Sequence[Passage]) -> Iterator[list[Figure]]:
    """Yield one figure for each of `passages`, or one per sentence if its segmentations differ."""
    system_sentences = [aligned for passage in passages for aligned in passage.sentences]
    gold_keys = _collect_keys(passage.gold for passage in passages)
    system_keys = _collect_keys(system_sentences)
    system_fields = {field for aligned in system_sentences for field in _list_fields(aligned)}
    # A system arc is not an error if gold leaves its dependent unannotated.
    unannotated_spans = {
        word.span
        for gold, _, _ in passages
        if not gold.sentence.is_annotated
        for word in gold.words
        if not word.arcs
    }
    for aligned in system_sentences:
        for (dependent, _, _), key in _build_keys(aligned)["arcs"].items():
            if aligned.words[dependent - 1].span in unannotated_spans:
                gold_keys.add(("arcs", key))

    for gold, _, sentences in passages:
        fields = _list_fields(gold) & system_fields
        gold_figure = _mark_differences(gold, "gold", system_keys, fields)
        figures = [_mark_differences(aligned, "system", gold_keys, fields) for aligned in sentences]
        if list(map(_list_spans, sentences)) == [_list_spans(gold)]:
            merged = {
                field: getattr(gold_figure, field) | getattr(figures[0], field) for field in fields
            }
            yield [figures[0]._replace(side="", **merged)]
        else:
            yield [*figures, gold_figure]


def _mark_differences(
    aligned: AlignedSentence, side: str, other_keys: set[Hashable], fields: set[str]
) -> Figure:
    """Return the figure of `aligned`, with `side`-only items of `fields` not in `other_keys`."""
    figure, keys = build_figure(aligned.sentence), _build_keys(aligned)
    marked: dict[str, Any] = {
        field: {
            item: css_class if (field, keys[field][item]) in other_keys else f"{side}-only"
            for item, css_class in getattr(figure, field).items()
        }
        for field in fields
    }
    return figure._replace(side=side, **marked)


def _list_fields(aligned: AlignedSentence) -> set[str]:
    """Return the fields of Figure that `aligned` is annotated for."""
    is_annotated = {
        "arcs": True,
        "enhanced_arcs": has_enhanced_graph(aligned.sentence),
        "entities": aligned.sentence.has_entity_tags,
    }
    return set(filter(is_annotated.get, is_annotated))


def _collect_keys(sentences: Iterable[AlignedSentence]) -> set[Hashable]:
    """Return the (field, key) of every item of `sentences`."""
    return {
        (field, key)
        for aligned in sentences
        for field, keys in _build_keys(aligned).items()
        for key in keys.values()
    }


def _build_keys(aligned: AlignedSentence) -> _Keys:
    sentence, spans = aligned.sentence, [None, *_list_spans(aligned)]
    keys: _Keys = {
        field: {arc: (spans[arc[0]], spans[arc[1]], arc[2]) for arc in graph.iterate_arcs()}
        for field, graph in (("arcs", sentence), ("enhanced_arcs", read_enhanced_graph(sentence)))
    }
    entities = build_figure(sentence).entities
    return keys | {"entities": dict(zip(entities, align_entities(aligned), strict=True))}


def _list_spans(aligned: AlignedSentence) -> list[Span]:
    return [word.span for word in aligned.words]
