"""Lines of raw text with their character offsets, and the joining of hard-wrapped lines."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import regex

from xparse.io.reading import BYTE_ORDER_MARK, strip_line

# A line under this fraction of an adjacent line's width is a heading, or ends a paragraph.
_MIN_WIDTH_RATIO = 0.6
# Lines are joined up to this many characters, which bounds memory on text without terminators.
_MAX_PARAGRAPH_LENGTH = 100_000
# Hard wrapping is detected from this many consecutive lines of similar width, at least this wide.
MIN_WRAPPED_LINE_COUNT, _MIN_WRAPPED_WIDTH = 3, 20
_MID_SENTENCE_END = regex.compile(r"[\p{Han}，、]\s*$")
_AMBIGUOUS_LETTER = regex.compile(r"[\p{East_Asian_Width=A}&&[\p{L}\p{M}]]", regex.VERSION1)
# Han characters, and the punctuation that Chinese text sets without spaces.
_CJK = r"[\p{Han}，。、：；？！“”‘’（）《》〈〉「」『』【】…]"
_SPACES_IN_CJK = regex.compile(rf"(?<={_CJK})\s+(?={_CJK})")


class Line(NamedTuple):
    """A line's `content` without its terminator, and its 1-based `number`."""

    content: str
    number: int
    offsets: Sequence[int]  # of each character of `content`, in the whole text


def locate_lines(lines: Iterable[str]) -> Iterator[Line]:
    """Yield each of `lines`, which include their terminators, with its number and offsets."""
    line_offset = 0
    for line_number, line in enumerate(lines, start=1):
        content, start = strip_line(line), line_offset + line.startswith(BYTE_ORDER_MARK)
        yield Line(content, line_number, range(start, start + len(content)))
        line_offset += len(line)


def join_wrapped_lines(lines: Iterable[Line]) -> Iterator[Line]:
    """Yield the paragraphs of `lines`.

    A paragraph ends at a blank or short line, a deeper indent, or a line that ends in 。.
    """
    paragraph: list[Line] = []
    paragraph_length = 0
    for line in lines:
        if paragraph and not _continues_paragraph(paragraph, line.content):
            yield _join_lines(paragraph)
            paragraph = []
        paragraph_length = paragraph_length * bool(paragraph) + len(line.content)
        paragraph.append(line)
        if line.content.rstrip().endswith("。") or paragraph_length > _MAX_PARAGRAPH_LENGTH:
            yield _join_lines(paragraph)
            paragraph = []
    if paragraph:
        yield _join_lines(paragraph)


def remove_cjk_spaces(line: Line) -> Line:
    """Return `line` without white space between CJK characters. Offsets keep their values."""
    spans = (match.span() for match in _SPACES_IN_CJK.finditer(line.content))
    removed = {index for span in spans for index in range(*span)}
    if not removed:
        return line
    offsets = [offset for index, offset in enumerate(line.offsets) if index not in removed]
    return Line(_SPACES_IN_CJK.sub("", line.content), line.number, offsets)


def is_probably_wrapped(lines: Iterable[str]) -> bool:
    """Return whether `lines` have similar widths and end mid-sentence, though one contains 。."""
    stripped = [line.strip() for line in lines]
    if len(stripped) < MIN_WRAPPED_LINE_COUNT or not all(
        _MID_SENTENCE_END.match(line[-1:]) for line in stripped
    ):
        return False
    widths = list(map(_count_columns, stripped))
    has_uniform_width = min(widths) >= max(_MIN_WRAPPED_WIDTH, 0.9 * max(widths))
    return has_uniform_width and any("。" in line for line in stripped)


def _continues_paragraph(paragraph: list[Line], text: str) -> bool:
    """Return whether the line `text` continues `paragraph`."""
    last = paragraph[-1].content
    if not (last.strip() and text.strip()) or _get_indent(text) > _get_indent(last):
        return False
    neighbors = [text, *(line.content for line in paragraph[-2:-1])]
    neighbor_width = max(_count_columns(neighbor.rstrip()) for neighbor in neighbors)
    return _count_columns(last.rstrip()) >= _MIN_WIDTH_RATIO * neighbor_width


def _join_lines(lines: list[Line]) -> Line:
    """Return `lines` as one line. A line break becomes a space only between narrow characters."""
    texts: list[str] = []
    offsets: list[int] = []
    for index, (content, _, line_offsets) in enumerate(lines):
        start = _get_indent(content) if index else 0
        end = len(content) if index == len(lines) - 1 else len(content.rstrip())
        if index and _count_columns(texts[-1][-1] + content[start]) == 2:
            texts.append(" ")
            offsets.append(offsets[-1] + 1)
        texts.append(content[start:end])
        offsets += line_offsets[start:end]
    return Line("".join(texts), lines[0].number, offsets)


def _get_indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _count_columns(text: str) -> int:
    """Return the column count of `text`. Ambiguous-width letters, such as é, take one column."""
    wide_count = sum(unicodedata.east_asian_width(character) in "WFA" for character in text)
    return len(text) + wide_count - len(_AMBIGUOUS_LETTER.findall(text))
