"""The style sheet of diagrams, and their SVG text and box elements."""

import re
import unicodedata
from html import escape

STYLE = """
.xparse svg { display: block; font-family: system-ui, sans-serif; }
.xparse text { text-anchor: middle; white-space: pre; fill: currentColor; }
.xparse .form { font-size: 17px; }
.xparse .tag { font-size: 11px; color: #667; }
.xparse .line { fill: none; stroke: currentColor; stroke-width: 1.2; }
.xparse .tip { fill: currentColor; }
.xparse .label { font-size: 11px; paint-order: stroke; stroke: #fff; stroke-width: 4px; }
.xparse .plain { color: #445; }
.xparse .enhanced { color: #18794e; }
.xparse .system-only { color: #c62f1e; }
.xparse .gold-only { color: #1667c4; }
.xparse .gold-only .line { stroke-dasharray: 4 3; }
.xparse .doubtful { fill: #ffeb99; background: #ffeb99; }
.xparse .uncertain { fill: #ffc591; background: #ffc591; }
.xparse .confidence, .xparse .entity-type { font-size: 11px; }
.xparse .entity { color: #6b3fb0; }
.xparse .entity-box { fill: currentColor; fill-opacity: 0.12; stroke: currentColor; }
.xparse .gold-only .entity-box { stroke-dasharray: 4 3; }
"""
# In pixels. They must equal the sizes in STYLE.
FORM_FONT_SIZE, LABEL_FONT_SIZE = 17, 11

_INVALID_XML_CHARACTER = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def estimate_text_width(text: str, font_size: int) -> float:
    """Return the approximate width of `text` at `font_size`."""
    width_classes = map(unicodedata.east_asian_width, text)
    return font_size * sum(1 if width_class in "WF" else 0.62 for width_class in width_classes)


def render_text(content: str, css_classes: str, x: float, y: float) -> str:
    """Return a `text` element of `content` at (`x`, `y`). U+FFFD replaces what XML forbids."""
    escaped = escape(_INVALID_XML_CHARACTER.sub("\ufffd", content))
    return f'<text class="{css_classes}" x="{x:.1f}" y="{y}">{escaped}</text>'


def render_box(css_class: str, centre_x: float, top: float, width: float, height: float) -> str:
    """Return a `rect` element with rounded corners, centred horizontally on `centre_x`."""
    position = f'x="{centre_x - width / 2:.1f}" y="{top}"'
    return f'<rect class="{css_class}" {position} width="{width:.1f}" height="{height}" rx="4"/>'
