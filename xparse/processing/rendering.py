"""From unparsed sentences to output text."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import tee
from typing import NamedTuple

from xparse.errors import InputError
from xparse.formats.annotations import add_confidences, add_offsets, list_ranked_parses
from xparse.formats.sentence import Sentence
from xparse.pipeline.parser import Parser
from xparse.pipeline.results import ParseOptions
from xparse.text.inputs import InputSentence

# JSON allows these characters in a string, but `str.splitlines` treats them as line terminators.
_UNICODE_LINE_TERMINATORS = "\x85\u2028\u2029"

# A string that is output as it is, or a sentence that is replaced by its formatted parse.
type TemplateItem = str | InputSentence


class Renderer(NamedTuple):
    """Parses sentences with `options`, and converts each parse to text with `format_parse`."""

    options: ParseOptions
    format_parse: Callable[[Sentence], str]

    def validate_options(self, parser: Parser, *, needs_text: bool) -> None:
        """Raise InputError unless `parser` supports `options` and, if `needs_text`, raw text."""
        if needs_text and not parser.reads_text:
            raise InputError("a document's raw text needs a tagger for this model (--tagger)")
        parser.stream([], **self.options._asdict())

    def render_items(
        self, parser: Parser, items: Iterable[TemplateItem]
    ) -> Iterator[tuple[str, int]]:
        """Yield the text and the word count of each of `items`, which `parser` parses together."""
        items, lookahead = tee(items)
        sentences = (item for item in lookahead if not isinstance(item, str))
        parses = parser.stream(sentences, **self.options._asdict())
        for item in items:
            if isinstance(item, str):
                yield item, 0
            else:
                parse = next(parses)
                yield self.format_parse(parse), len(parse)


def format_conll(parse: Sentence) -> str:
    """Return the CoNLL text of `parse` and of its alternatives, with any confidences."""
    return "".join(map(str, _list_annotated_parses(parse)))


def format_conll_with_offsets(parse: Sentence) -> str:
    """Return the result of `format_conll` for `parse`, with each word's offsets in MISC."""
    return "".join(map(str, map(add_offsets, _list_annotated_parses(parse))))


def format_json(parse: Sentence) -> str:
    """Return `parse` as a JSON object."""
    return dump_json(parse.to_json())


def format_json_line(parse: Sentence) -> str:
    """Return `parse` as a line of JSON, or "" if it has no words."""
    return f"{format_json(parse)}\n" if parse.words else ""


def dump_json(value: object) -> str:
    """Return `value` as JSON on one line."""
    text = json.dumps(value, ensure_ascii=False)
    for character in _UNICODE_LINE_TERMINATORS:
        text = text.replace(character, f"\\u{ord(character):04x}")
    return text


def encode_output(texts: Iterable[str]) -> bytes:
    """Return `texts` in UTF-8. A lone surrogate from a JSON input becomes its escape again."""
    return "".join(texts).encode(errors="backslashreplace")


def _list_annotated_parses(parse: Sentence) -> list[Sentence]:
    return list(map(add_confidences, list_ranked_parses(parse)))
