"""The files of the page at `/`, and the HTML that it shows for a parse."""

from html import escape
from importlib.resources import files
from itertools import groupby
from typing import get_args

from xparse.display.diagram import build_figure, draw_figure
from xparse.display.svg import STYLE
from xparse.formats.sentence import BLANK, Event, Role, Sentence, Word

_ROLES = get_args(Role.__value__)


def read_static_files() -> dict[str, tuple[str, str]]:
    """Return the content and the media type of each of the page's files, by URL path."""
    directory = files("xparse.server") / "static"
    html, script, style = (
        (directory / f"page.{suffix}").read_text("utf-8") for suffix in ("html", "js", "css")
    )
    return {
        "/": (html, "text/html"),
        "/page.js": (script, "text/javascript"),
        "/page.css": (STYLE + style, "text/css"),
    }


def format_html(parse: Sentence) -> str:
    """Return an HTML element with the words, entities, diagram and events of `parse`."""
    elements, width, height = draw_figure(build_figure(parse))
    return (
        f'<section class="sentence"><h2>Words and entities</h2>'
        f'<p class="words" lang="zh">{_render_words(parse)}</p><h2>Dependencies</h2>'
        f'<div class="xparse" tabindex="0" lang="zh"><svg width="{width}" '
        f'viewBox="0 0 {width} {height}">{elements}</svg></div>'
        f"<h2>Events</h2>{_render_events(parse.events)}</section>\n"
    )


def _render_words(parse: Sentence) -> str:
    """Return the words of `parse`, with those of each entity in a `mark` element."""
    entities = parse.entities
    indices = {word.id: index for index, entity in enumerate(entities) for word in entity.words}
    parts = []
    for index, words in groupby(parse, lambda word: indices.get(word.id)):
        html = "".join(map(_render_word, words))
        if index is not None:
            html = f"<mark>{html}<b>{escape(entities[index].label)}</b></mark>"
        parts.append(html)
    return "".join(parts)


def _render_word(word: Word) -> str:
    tag = word.xpos if word.upos == BLANK else word.upos
    return f'<span class="word"><span>{escape(word.form)}</span><small>{escape(tag)}</small></span>'


def _render_events(events: list[Event]) -> str:
    """Return a table of `events`, with a column for each role that any of them has."""
    if not events:
        return '<p class="empty">None</p>'
    used_roles = {argument.role for event in events for argument in event.arguments}
    roles = [role for role in _ROLES if role in used_roles]
    rows = ["".join(f"<th>{name.capitalize()}</th>" for name in ("predicate", *roles))]
    for event in events:
        notes = ["negated"] * event.negated + [f"modal: {event.modal}"] * bool(event.modal)
        cells = [
            escape(event.predicate.form)
            + "".join(f"<small>{escape(note)}</small>" for note in notes)
        ]
        for role in roles:
            texts = (argument.text for argument in event.arguments if argument.role == role)
            cells.append("<br>".join(map(escape, texts)))
        rows.append("".join(f'<td lang="zh">{cell}</td>' for cell in cells))
    return f'<table class="events">{"".join(f"<tr>{row}</tr>" for row in rows)}</table>'
