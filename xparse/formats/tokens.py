"""Sentences from tokenized input: lists, JSON objects and files with one sentence per line."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import regex
from more_itertools import split_after

from xparse.errors import InputError, Location
from xparse.formats.sentence import BLANK, MAX_WORDS, NO_SPACE, Sentence, Word, check_length
from xparse.io.reading import strip_line

# The valid content of one CoNLL cell.
_CELL = re.compile("[^\t\r\n\0\ud800-\udfff]+")
_COMMENT = re.compile(r"\s*# *(sent_id|text) *=")
_SPACE_BESIDE_HAN = regex.compile(r"(?<=\p{Han}) | (?=\p{Han})")


def build_sentence(
    tokens: Sequence[str], tags: Sequence[str] | None = None, *, location: Location | None = None
) -> Sentence:
    """Return an unparsed sentence of `tokens`. Errors name `location`.

    `tags` are stored in both UPOS and XPOS, so that a model of either column reads them.
    """
    _check_cells("tokens", tokens, location)
    check_length(len(tokens), location)
    if tags is None:
        tags = [BLANK] * len(tokens)
    _check_cells("tags", tags, location)
    if len(tags) != len(tokens):
        raise InputError(f"{len(tokens)} tokens but {len(tags)} tags", location)
    tags = [tag.strip() or BLANK for tag in tags]
    words = [Word(form, upos=tag, xpos=tag) for form, tag in zip(tokens, tags, strict=True)]
    return Sentence(words, location=location)


def build_sentence_from_json(value: Any, *, location: Location | None = None) -> Sentence:
    """Return the sentence of the `tokens` and `tags` in the object `value`, at `location`."""
    if not isinstance(value, dict) or "tokens" not in value:
        raise InputError('expected {"tokens": [...]}, with "tags": [...] if needed', location)
    return build_sentence(value["tokens"], value.get("tags"), location=location)


def parse_tokens(lines: Iterable[str], source: str) -> Iterator[Sentence]:
    """Yield a sentence for each non-blank one of `lines`, split at white space, from `source`.

    A `# sent_id = ...` or `# text = ...` line is a comment of the next sentence. Any other line
    that starts with `#` is a sentence. Comments after the last sentence are one without words.
    """
    comments: dict[str, tuple[int, str]] = {}
    for line_number, line in enumerate(lines, start=1):
        location = Location(source, line_number)
        if comment := _COMMENT.match(line):
            if comment[1] in comments:
                message = f"a second `# {comment[1]}`; is the previous sentence's line missing?"
                raise InputError(message, location)
            comments[comment[1]] = (0, line.strip())
        elif tokens := line.split(maxsplit=MAX_WORDS):
            sentence = build_sentence(tokens, location=location)
            sentence.extra_lines, comments = tuple(comments.values()), {}
            if (text := sentence.get_comment("text")) is not None:
                _restore_spaces(sentence, text)
            yield sentence
    if comments:
        yield Sentence([], extra_lines=tuple(comments.values()))


def group_token_lines(lines: Iterable[str]) -> Iterator[list[str]]:
    """Yield the raw `lines` of each sentence with its comments, which must stay together."""

    def has_tokens(line: str) -> bool:
        content = strip_line(line)
        return bool(content.strip()) and not _COMMENT.match(content)

    return split_after(lines, has_tokens)


def format_tokens(sentence: Sentence) -> str:
    """Return the `sent_id`, the text and the words of `sentence`, for `parse_tokens` to read."""
    tokens = ["".join(form.split()) for form in sentence.forms]
    # The text restores the spaces in a form, so it is written even if there is no such comment.
    text = sentence.get_comment("text") if tokens == sentence.forms else sentence.text
    comments = {"sent_id": sentence.get_comment("sent_id"), "text": text}
    lines = [f"# {name} = {value}\n" for name, value in comments.items() if value]
    return f"{''.join(lines)}{' '.join(tokens)}\n\n" if sentence.words else ""


def _restore_spaces(sentence: Sentence, text: str) -> None:
    """Copy the spacing of `text` to the words of `sentence`, which must spell it.

    A form gets the spaces that it has in `text`, as `40 000` does, except beside a Han character.
    """
    expected, actual = "".join(text.split()), "".join(sentence.forms)
    if expected != actual:
        offset = len(os.path.commonprefix([expected, actual]))
        excerpts = (f"{side[offset : offset + 10]!r}" for side in (expected, actual))
        message = "the words differ from `# text`: expected {}, got {}".format(*excerpts)
        raise InputError(message, sentence.location)
    offsets = (offset for offset, character in enumerate(text) if not character.isspace())
    for word in sentence:
        word_offsets = list(islice(offsets, len(word.form)))
        start, end = word_offsets[0], word_offsets[-1] + 1
        word.form = _SPACE_BESIDE_HAN.sub("", " ".join(text[start:end].split()))
        if end < len(text) and not text[end].isspace():
            word.misc = NO_SPACE


def _check_cells(name: str, cells: object, location: Location | None) -> None:
    if isinstance(cells, str | bytes) or not isinstance(cells, Sequence):
        raise InputError(f"{name} should be a list of strings, found {cells!r:.40}", location)
    for cell in cells:
        if not isinstance(cell, str) or not _CELL.fullmatch(cell):
            raise InputError(
                f"{name} should be non-empty strings without tabs or line ends, found {cell!r:.40}",
                location,
            )
