"""Render one sentence as SVG: its arcs, words, tags, uncertain words and entities."""

import re
from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import NamedTuple

from xparse.display.arcs import ABOVE, BELOW, ArcStack, NumberedArc
from xparse.display.svg import (
    FORM_FONT_SIZE,
    LABEL_FONT_SIZE,
    estimate_text_width,
    render_box,
    render_text,
)
from xparse.formats.annotations import DOUBTFUL, has_misc_flag
from xparse.formats.conll import read_enhanced_graph
from xparse.formats.sentence import BLANK, Sentence, Word

# A confidence below this is displayed: the word's arc is more likely wrong than right.
LOW_CONFIDENCE = 0.5
# All sizes are in pixels.
_WORD_GAP, _WORD_HEIGHT, _ROW_HEIGHT, _BOX_HEIGHT, _BOX_PADDING = 16, 44, 20, 16, 10
_NUMBER = r"[01](?:\.[0-9]+)?"
_CONFIDENCE_ITEM = re.compile(rf"(?:^|\|)(Arc|Label)Confidence=({_NUMBER}(?:,{_NUMBER})*)")

# (first word's ID, last word's ID, type)
NumberedEntity = tuple[int, int, str]


class Figure(NamedTuple):
    """A `sentence`, and the items to draw with it, each mapped to its class in STYLE."""

    sentence: Sentence
    arcs: Mapping[NumberedArc, str]
    enhanced_arcs: Mapping[NumberedArc, str]
    entities: Mapping[NumberedEntity, str]
    side: str = ""  # "system" or "gold" if their segmentations differ


class Drawing(NamedTuple):
    """SVG `elements`, and the size of the area that contains them."""

    elements: str
    width: int
    height: int

    def __str__(self) -> str:
        return f'<svg width="{self.width}" height="{self.height}">{self.elements}</svg>'


def build_figure(sentence: Sentence) -> Figure:
    """Return the Figure of `sentence`, with the enhanced arcs that its tree does not have."""
    arcs = dict.fromkeys(sentence.iterate_arcs(), "plain")
    enhanced_arcs = (arc for arc in read_enhanced_graph(sentence).iterate_arcs() if arc not in arcs)
    entities = (
        (entity.words[0].id, entity.words[-1].id, entity.label) for entity in sentence.entities
    )
    return Figure(
        sentence, arcs, dict.fromkeys(enhanced_arcs, "enhanced"), dict.fromkeys(entities, "entity")
    )


def draw_figure(figure: Figure) -> Drawing:
    """Draw `figure` from the top: arcs, words, low confidences, entities and enhanced arcs."""
    sentence = figure.sentence
    upper, lower = (ArcStack(arcs, len(sentence)) for arcs in (figure.arcs, figure.enhanced_arcs))
    widths = _compute_word_widths(figure, [upper, lower])
    gaps = [(left + right) / 2 + _WORD_GAP for left, right in pairwise([*widths, 0])]
    upper.widen_gaps(gaps)
    lower.widen_gaps(gaps)
    *centres, width = accumulate(gaps, initial=0.0)

    y = upper.height
    elements = [upper.render_arcs(centres, y, ABOVE)]
    elements += [_render_word(word, centres[word.id], widths[word.id], y) for word in sentence]
    y += _WORD_HEIGHT
    if confidences := "".join(_render_confidence(word, centres[word.id], y) for word in sentence):
        elements.append(confidences)
        y += _ROW_HEIGHT
    for row in _assign_entity_rows(figure.entities):
        elements += [
            _render_entity(entity, figure.entities[entity], centres, widths, y) for entity in row
        ]
        y += _ROW_HEIGHT
    if figure.enhanced_arcs:
        elements.append(lower.render_arcs(centres, y, BELOW))
        y += lower.height + 2
    return Drawing("".join(elements), round(width), y)


def format_low_confidence(word: Word) -> str:
    """Return the confidence of `word` if it is below `LOW_CONFIDENCE`, and otherwise ""."""
    confidence = _read_confidence(word.misc) if word.confidence is None else word.confidence
    is_low = confidence is not None and round(confidence, 2) < LOW_CONFIDENCE
    return f"{confidence:.2f}" if is_low else ""


def _read_confidence(misc: str) -> float | None:
    """Return `Word.confidence` from the MISC value `misc`, or None if it has no valid one."""
    values = {name: numbers.split(",") for name, numbers in _CONFIDENCE_ITEM.findall(misc)}
    pairs = zip(values.get("Arc", ()), values.get("Label", ()), strict=False)
    return min((float(arc) * float(label) for arc, label in pairs), default=None)


def _compute_word_widths(figure: Figure, stacks: list[ArcStack]) -> list[float]:
    """Return, by word ID, a width that fits the word's texts and the endpoints of `stacks`."""
    widths = [0.0]
    for word in figure.sentence:
        labels = (_get_tag(word), format_low_confidence(word))
        widths.append(
            max(
                estimate_text_width(word.form, FORM_FONT_SIZE),
                *(estimate_text_width(label, LABEL_FONT_SIZE) for label in labels),
                *(stack.get_endpoint_width(word.id) for stack in stacks),
            )
        )
    for first, last, label in figure.entities:
        min_width = estimate_text_width(label, LABEL_FONT_SIZE) / (last - first + 1)
        widths[first : last + 1] = [max(width, min_width) for width in widths[first : last + 1]]
    return widths


def _assign_entity_rows(entities: Mapping[NumberedEntity, str]) -> list[list[NumberedEntity]]:
    """Return `entities` in rows without overlaps. Only a comparison with gold needs two rows."""
    rows: list[list[NumberedEntity]] = []
    for entity in sorted(entities, key=lambda entity: (entity[0], entities[entity] == "gold-only")):
        if row := next((row for row in rows if row[-1][1] < entity[0]), None):
            row.append(entity)
        else:
            rows.append([entity])
    return rows


def _render_word(word: Word, centre: float, width: float, top: int) -> str:
    highlight = ""
    if has_misc_flag(word, DOUBTFUL):
        highlight = render_box("doubtful", centre, top + 2, width + _BOX_PADDING, _WORD_HEIGHT - 5)
    form = render_text(word.form, "form", centre, top + 20)
    return highlight + form + render_text(_get_tag(word), "tag", centre, top + 36)


def _render_confidence(word: Word, centre: float, top: int) -> str:
    if not (text := format_low_confidence(word)):
        return ""
    width = estimate_text_width(text, LABEL_FONT_SIZE) + _BOX_PADDING
    box = render_box("uncertain", centre, top, width, _BOX_HEIGHT)
    return box + render_text(text, "confidence", centre, top + 12)


def _render_entity(
    entity: NumberedEntity, css_class: str, centres: list[float], widths: list[float], top: int
) -> str:
    first, last, label = entity
    left, right = centres[first] - widths[first] / 2, centres[last] + widths[last] / 2
    centre = (left + right) / 2
    box = render_box("entity-box", centre, top, right - left + _BOX_PADDING, _BOX_HEIGHT)
    return f'<g class="{css_class}">{box}{render_text(label, "entity-type", centre, top + 12)}</g>'


def _get_tag(word: Word) -> str:
    return next((tag for tag in (word.upos, word.xpos) if tag != BLANK), "")
