"""Stack arcs in levels on one side of a row of words, and render them as SVG."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xparse.display.svg import LABEL_FONT_SIZE, estimate_text_width, render_text

# All sizes are in pixels.
_LEVEL_HEIGHT, _ENDPOINT_SPACING, _CORNER_RADIUS, _LABEL_HEIGHT = 22, 7, 6, 16
# The sign of the y offset from the words to their arcs.
ABOVE, BELOW = -1, 1

# (dependent, head, label)
NumberedArc = tuple[int, int, str]


class _StyledArc(NamedTuple):
    dependent: int
    head: int
    label: str
    css_class: str

    @property
    def span(self) -> range:
        """The indices of the gaps under the arc, where gap `i` follows word `i`."""
        return range(min(self.dependent, self.head), max(self.dependent, self.head))


class ArcStack:
    """The arcs that `css_classes` maps to CSS classes, in a sentence of `word_count` words."""

    def __init__(self, css_classes: Mapping[NumberedArc, str], word_count: int) -> None:
        arcs = [_StyledArc(*arc, css_class) for arc, css_class in css_classes.items()]
        # Arcs are stacked in this order: the shortest first, and root arcs last.
        arcs.sort(key=lambda arc: (arc.head == 0, len(arc.span), arc))
        self._levels = _assign_levels(arcs, word_count)
        self._endpoints = _order_endpoints(self._levels)
        self.height = _LEVEL_HEIGHT * max(self._levels.values(), default=0) + _LABEL_HEIGHT

    def get_endpoint_width(self, word_id: int) -> int:
        """Return the width that the ends of the arcs at `word_id` need."""
        return _ENDPOINT_SPACING * len(self._endpoints.get(word_id, ()))

    def widen_gaps(self, gaps: list[float]) -> None:
        """Increase `gaps`, the distances between word centres, until each label fits its arc."""
        for arc in self._levels:
            if arc.head:
                start, stop = arc.span.start, arc.span.stop
                endpoint_width = (
                    self.get_endpoint_width(start) + self.get_endpoint_width(stop)
                ) / 2
                min_width = estimate_text_width(arc.label, LABEL_FONT_SIZE) + endpoint_width + 4
                gaps[start] += max(0, min_width - sum(gaps[start:stop]))

    def render_arcs(self, centres: Sequence[float], baseline: int, side: int) -> str:
        """Return SVG elements on the `side` of the y `baseline`. `centres` are by word ID."""

        def get_endpoint_x(arc: _StyledArc, word_id: int) -> float:
            word_arcs = self._endpoints[word_id]
            offset = word_arcs.index(arc) - (len(word_arcs) - 1) / 2
            return centres[word_id] + _ENDPOINT_SPACING * offset

        lines, labels = [], []
        corner_dy, line_end = side * _CORNER_RADIUS, baseline + side * 5
        for arc, level in self._levels.items():
            y, end_x = baseline + side * _LEVEL_HEIGHT * level, get_endpoint_x(arc, arc.dependent)
            start_x = get_endpoint_x(arc, arc.head) if arc.head else end_x
            corner_dx = _CORNER_RADIUS if end_x > start_x else -_CORNER_RADIUS
            path = (
                f"M{start_x:.1f} {baseline}V{y - corner_dy}q0 {corner_dy} {corner_dx} {corner_dy}"
                f"H{end_x - corner_dx:.1f}q{corner_dx} 0 {corner_dx} {-corner_dy}V{line_end}"
                if arc.head
                else f"M{end_x:.1f} {y}V{line_end}"
            )
            lines.append(
                f'<g class="{arc.css_class}"><path class="line" d="{path}"/>'
                f'<path class="tip" d="M{end_x:.1f} {baseline}l-3.2 {side * 7}h6.4z"/></g>'
            )
            label_x, label_y = (start_x + end_x) / 2, y + (-5 if side == ABOVE else 13)
            labels.append(render_text(arc.label, f"label {arc.css_class}", label_x, label_y))
        return "".join(lines + labels)


def _assign_levels(arcs: list[_StyledArc], word_count: int) -> dict[_StyledArc, int]:
    """Return the level of each of `arcs`: one above the earlier arcs that it overlaps."""
    heights, levels = [0] * (word_count + 1), {}
    for arc in arcs:
        gaps = arc.span if arc.head else range(arc.dependent - 1, arc.dependent + 1)
        levels[arc] = max(heights[gaps.start : gaps.stop]) + 1
        heights[gaps.start : gaps.stop] = [levels[arc]] * len(gaps)
    return levels


def _order_endpoints(levels: dict[_StyledArc, int]) -> dict[int, list[_StyledArc]]:
    """Return the arcs of `levels` at each word ID, left to right in an order without crossings."""
    endpoints = defaultdict(list)
    for arc, level in levels.items():
        if arc.head:
            endpoints[arc.span.stop].append((-1, level, arc))
            endpoints[arc.span.start].append((1, -level, arc))
        else:
            endpoints[arc.dependent].append((0, 0, arc))
    return {word_id: [arc for *_, arc in sorted(entries)] for word_id, entries in endpoints.items()}
