"""Arc diagrams as an HTML page, an SVG image or inline in a notebook, optionally against gold."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from itertools import islice

from xparse.display.comparison import compare_passages
from xparse.display.diagram import (
    LOW_CONFIDENCE,
    Drawing,
    Figure,
    build_figure,
    draw_figure,
    format_low_confidence,
)
from xparse.display.svg import STYLE, estimate_text_width, render_box, render_text
from xparse.errors import InputError
from xparse.formats.annotations import DOUBTFUL, has_misc_flag
from xparse.formats.conll import read_enhanced_graph
from xparse.formats.sentence import Sentence
from xparse.formats.validation import find_arc_errors
from xparse.scoring.alignment import align_sentences, pair_by_sentence_id

_PAGE_STYLE = """
.xparse { background: #fff; color: #111; font-family: system-ui, sans-serif; padding: 4px 12px; }
.xparse figure { margin: 12px 0; }
.xparse figcaption, .xparse .legend { font-size: 12px; color: #667; }
.xparse .legend span { display: inline-block; margin-right: 8px; padding: 1px 5px; }
.xparse .scroll { overflow-x: auto; }
"""
_IMAGE_STYLE = """
.xparse { color: #111; font-family: system-ui, sans-serif; }
.xparse .caption { font-size: 12px; color: #667; text-anchor: start; }
.xparse .key { font-size: 12px; }
"""
# In pixels.
_CAPTION_FONT_SIZE, _CAPTION_HEIGHT, _MARGIN = 12, 24, 12
# The text of each legend entry, by CSS class.
_LEGEND = {
    "plain": "── in both",
    "system-only": "── system only",
    "gold-only": "╌╌ gold only",
    "enhanced": "── enhanced graph",
    "doubtful": DOUBTFUL,
    "uncertain": f"confidence below {LOW_CONFIDENCE}",
}


@dataclass(frozen=True, repr=False)
class Diagrams:
    """Diagrams that notebooks render inline. `str()` returns a self-contained HTML page.

    `drawings` has a caption for each drawing, and `legend` the CSS classes to explain.
    """

    drawings: list[tuple[str, Drawing]]
    legend: list[str]

    @property
    def fragment(self) -> str:
        """The diagrams and their style sheet as one HTML element."""
        entries = "".join(f'<span class="{name}">{_LEGEND[name]}</span>' for name in self.legend)
        figures = "".join(
            f"<figure><figcaption>{escape(caption)}</figcaption>"
            f'<div class="scroll">{drawing}</div></figure>\n'
            for caption, drawing in self.drawings
        )
        legend = f'<p class="legend">{entries}</p>' if entries else ""
        return f'<div class="xparse"><style>{_PAGE_STYLE}{STYLE}</style>{legend}\n{figures}</div>'

    def to_svg(self) -> str:
        """Return one SVG image of all diagrams. A single diagram has no caption."""
        rows = [_draw_legend(self.legend)] if self.legend else []
        for caption, drawing in self.drawings:
            rows += [_draw_caption(caption), drawing] if len(self.drawings) > 1 else [drawing]
        groups, y = [], _MARGIN
        for row in rows:
            groups.append(f'<g transform="translate({_MARGIN} {y})">{row.elements}</g>\n')
            y += row.height
        width, height = max((row.width for row in rows), default=0) + 2 * _MARGIN, y + _MARGIN
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" class="xparse" width="{width}" '
            f'height="{height}" viewBox="0 0 {width} {height}">\n'
            f'<style>{_IMAGE_STYLE}{STYLE}</style><rect width="100%" height="100%" fill="#fff"/>\n'
            f"{''.join(groups)}</svg>\n"
        )

    def _repr_html_(self) -> str:
        return self.fragment

    def __str__(self) -> str:
        return (
            '<!DOCTYPE html>\n<html><head><meta charset="utf-8"><title>xparse</title></head>\n'
            f"<body>{self.fragment}</body></html>\n"
        )


def show(
    sentences: Sentence | Iterable[Sentence],
    *,
    gold: Sentence | Iterable[Sentence] | None = None,
    limit: int | None = None,
    pair_by_id: bool = False,
) -> Diagrams:
    """Return diagrams of the first `limit` of `sentences`, highlighting differences from `gold`.

    With `pair_by_id`, only the sentences whose `sent_id` is also in `gold` are drawn.
    """
    system = _validate_sentences(sentences)
    groups: Iterable[list[Figure]]
    if gold is None:
        if pair_by_id:
            raise InputError("pair_by_id requires gold")
        groups = ([build_figure(parse)] for parse in system)
    else:
        treebanks = [_validate_sentences(gold), system]
        groups = compare_passages(
            align_sentences(*(pair_by_sentence_id(*treebanks) if pair_by_id else treebanks))
        )
    numbered_figures = [
        (number, figure)
        for number, group in enumerate(islice(groups, limit), start=1)
        for figure in group
    ]
    return Diagrams(
        [(_format_caption(*pair), draw_figure(pair[1])) for pair in numbered_figures],
        _list_legend_classes([figure for _, figure in numbered_figures], gold is not None),
    )


def _validate_sentences(sentences: Sentence | Iterable[Sentence]) -> list[Sentence]:
    """Return the non-empty `sentences`. Raise InputError for an arc that cannot be drawn."""
    if isinstance(sentences, Sentence):
        sentences = [sentences]
    non_empty_sentences = [sentence for sentence in sentences if sentence.words]
    for sentence in non_empty_sentences:
        for error in (*find_arc_errors(sentence), *find_arc_errors(read_enhanced_graph(sentence))):
            raise error
    return non_empty_sentences


def _format_caption(number: int, figure: Figure) -> str:
    parts = [str(number), figure.side, figure.sentence.get_comment("sent_id")]
    return " · ".join(filter(None, parts))


def _list_legend_classes(figures: list[Figure], has_gold: bool) -> list[str]:
    """Return the keys of `_LEGEND` that apply to `figures`."""
    words = [word for figure in figures for word in figure.sentence]
    is_used = {
        "enhanced": any(figure.enhanced_arcs for figure in figures),
        "doubtful": any(has_misc_flag(word, DOUBTFUL) for word in words),
        "uncertain": any(map(format_low_confidence, words)),
    }
    return [name for name in _LEGEND if is_used.get(name, has_gold)]


def _draw_legend(css_classes: list[str]) -> Drawing:
    elements, x = [], 0.0
    for css_class in css_classes:
        width = estimate_text_width(_LEGEND[css_class], _CAPTION_FONT_SIZE) + _MARGIN
        is_highlight, centre = css_class in ("doubtful", "uncertain"), x + width / 2
        if is_highlight:
            elements.append(render_box(css_class, centre, 0, width, 18))
        text_classes = "key" if is_highlight else f"key {css_class}"
        elements.append(render_text(_LEGEND[css_class], text_classes, centre, 13))
        x += width + _MARGIN
    return Drawing("".join(elements), round(x), _CAPTION_HEIGHT)


def _draw_caption(caption: str) -> Drawing:
    width = estimate_text_width(caption, _CAPTION_FONT_SIZE)
    return Drawing(render_text(caption, "caption", 0, 20), round(width), _CAPTION_HEIGHT)
