"""JSON documents: objects with a `text`, to which parsing adds `sentences` or an `error`."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from more_itertools import intersperse

from xparse.errors import InputError
from xparse.io.reading import INVALID_CHARACTER, split_lines, strip_line
from xparse.processing.rendering import TemplateItem, dump_json
from xparse.text.raw_sentence import RawSentence
from xparse.text.splitting import split_sentences

_EXPECTED_SHAPE = 'expected a JSON object such as {"text": "..."}'
_UNDECODABLE_BYTE = re.compile("[\udc80-\udcff]")
_TOO_DEEP = "the JSON value is nested too deeply"


class Document(NamedTuple):
    """A `text` to parse, or the `error` of an invalid input."""

    members: str = ""  # the input's keys and values as JSON, each followed by a comma
    text: str = ""
    error: str | None = None

    def split_sentences(self, *, wrapped: bool, ignore_spaces: bool) -> Iterator[RawSentence]:
        """Yield the sentences of `text`. `Parser.parse_text` describes the options."""
        lines = split_lines(self.text)
        return split_sentences(lines, "text", wrapped=wrapped, ignore_spaces=ignore_spaces)

    def build_template(self, *, wrapped: bool, ignore_spaces: bool) -> Iterator[TemplateItem]:
        """Yield the items of the output object. The options are those of `split_sentences`."""
        if self.error is not None:
            yield f'{{{self.members}"error": {dump_json(self.error)}}}'
            return
        yield f'{{{self.members}"sentences": ['
        sentences = self.split_sentences(wrapped=wrapped, ignore_spaces=ignore_spaces)
        yield from intersperse(", ", sentences)
        yield "]}"


def read_document(line: str, encoding: str) -> Document:
    """Return the document in `line`, which was decoded from `encoding` with "surrogateescape"."""
    line, undecodable_count = _UNDECODABLE_BYTE.subn("\ufffd", strip_line(line))
    error = f"not {encoding} text" if undecodable_count else None
    if not line.strip():
        return Document(error=f"{_EXPECTED_SHAPE}; got a blank line")
    try:
        return build_document(load_json(line), error)
    except InputError as json_error:
        return Document(error=error or str(json_error))


def build_document(value: Any, error: str | None = None) -> Document:
    """Return the document of the JSON `value`. An `error` marks it as invalid."""
    error = error or _find_error(value)
    if not isinstance(value, dict):
        return Document(error=error)
    replaced_keys = ("sentences", "error") if error else ("sentences",)
    kept = {key: member for key, member in value.items() if key not in replaced_keys}
    try:
        members = f"{dump_json(kept)[1:-1]}, " if kept else ""
    except RecursionError:
        return Document(error=_TOO_DEEP)
    return Document(members, error=error) if error else Document(members, value["text"])


def load_json(text: str) -> Any:
    """Return the value of the JSON `text`, or raise InputError."""
    try:
        return json.loads(text, parse_float=_parse_finite_float)
    except json.JSONDecodeError as error:
        raise InputError(f"not JSON at offset {error.pos}: {error.msg}") from None
    except ValueError:
        raise InputError("a JSON number is too large") from None
    except RecursionError:
        raise InputError(_TOO_DEEP) from None


def _find_error(value: Any) -> str | None:
    """Return the reason why the JSON `value` is not a document, or None if it is one."""
    if not isinstance(value, dict) or "text" not in value:
        return _EXPECTED_SHAPE
    if not isinstance(value["text"], str):
        return '"text" must be a string'
    if match := INVALID_CHARACTER.search(value["text"]):
        return f'"text" has the invalid character U+{ord(match[0]):04X} at offset {match.start()}'
    return None


def _parse_finite_float(text: str) -> float:
    """Return `text` as a float. An overflow is rejected, because it would be output as Infinity."""
    if math.isinf(value := float(text)):
        raise ValueError(text)
    return value
