"""Splitting of raw text into sentences of units, from which its lines can be restored exactly."""

from collections.abc import Iterable, Iterator
from itertools import count, pairwise
from typing import NamedTuple

import regex

from xparse.errors import Location
from xparse.text.boundaries import SentenceSplitter
from xparse.text.lines import Line, join_wrapped_lines, locate_lines, remove_cjk_spaces
from xparse.text.normalization import find_invisible_indices, to_half_width, unify_radicals
from xparse.text.raw_sentence import RawSentence
from xparse.text.units import UNITS, normalize_unit

# A span of more units than this without a terminator is split into chunks of about the target size.
MAX_UNITS = 300
_MIN_CHUNK_SIZE, _TARGET_CHUNK_SIZE, _MAX_CHUNK_SIZE = 10, 50, 120
# The punctuation after which a chunk may end, in order of preference.
_CHUNK_SEPARATORS = [regex.compile(pattern) for pattern in ("[;；]", "[,，:：]", r"[\p{Term}…—]")]


class _Units(NamedTuple):
    starts: list[int]
    ends: list[int]
    normalized_units: list[str]


def split_sentences(
    lines: Iterable[str], source: str, *, wrapped: bool = False, ignore_spaces: bool = False
) -> Iterator[RawSentence]:
    """Yield the sentences of `lines`, from `source`. Each ends at a terminator or a line's end.

    Lines without visible characters are skipped. Offsets index the concatenation of `lines`,
    including line terminators. With `wrapped`, hard-wrapped lines are joined first. With
    `ignore_spaces`, white space between CJK characters is removed.
    """
    sentence_ids, splitter = count(1), SentenceSplitter()
    for line in join_wrapped_lines(locate_lines(lines)) if wrapped else locate_lines(lines):
        if ignore_spaces:
            line = remove_cjk_spaces(line)
        yield from _split_line(line, splitter, sentence_ids, Location(source, line.number))


def _split_line(
    line: Line, splitter: SentenceSplitter, sentence_ids: Iterator[int], location: Location
) -> Iterator[RawSentence]:
    """Yield the sentences of `line`. The rules apply to its normalized, visible characters."""
    content, invisible = line.content, set(find_invisible_indices(line.content))
    visible_indices = (
        [index for index in range(len(content)) if index not in invisible] if invisible else None
    )
    normalized = to_half_width(
        content if visible_indices is None else "".join(content[index] for index in visible_indices)
    )
    normalized = unify_radicals(normalized)
    chunks = (
        _restore_offsets(chunk, visible_indices)
        for start, end in pairwise([0, *splitter.find_sentence_ends(normalized), len(normalized)])
        for chunk in _split_into_chunks(normalized, start, end)
    )
    chunk, chunk_start = next(chunks, None), 0
    while chunk:
        next_chunk = next(chunks, None)
        chunk_end = next_chunk.starts[0] if next_chunk else len(content)
        if next_chunk and not any(map(str.isspace, content[chunk.ends[-1] : chunk_end])):
            chunk_end = chunk.ends[-1]  # invisible characters go in the next SpacesBefore
        starts, ends = (
            [index - chunk_start for index in indices] if chunk_start else indices
            for indices in chunk[:2]
        )
        text = content[chunk_start:chunk_end] + ("" if next_chunk else "\n")
        offsets = line.offsets[chunk_start:chunk_end]
        yield RawSentence(
            text, starts, ends, chunk.normalized_units, offsets, next(sentence_ids), location
        )
        chunk, chunk_start = next_chunk, chunk_end


def _restore_offsets(units: _Units, visible_indices: list[int] | None) -> _Units:
    """Return `units` with offsets in the original line, mapped through `visible_indices`."""
    if visible_indices is None:
        return units
    starts = [visible_indices[start] for start in units.starts]
    ends = [visible_indices[end - 1] + 1 for end in units.ends]
    return _Units(starts, ends, units.normalized_units)


def _split_into_chunks(text: str, start: int, end: int) -> Iterator[_Units]:
    """Yield the units of `text[start:end]` as one chunk, or as several if over `MAX_UNITS`."""
    units = starts, ends, normalized_units = _Units([], [], [])
    limit = MAX_UNITS
    for match in UNITS.finditer(text, start, end):
        match_start, match_end = match.span()
        if match.lastgroup == "characters":
            starts += range(match_start, match_end)
            ends += range(match_start + 1, match_end + 1)
            normalized_units += match[0]
        else:
            starts.append(match_start)
            ends.append(match_end)
            normalized_units.append(normalize_unit(match[0]))
        while len(starts) > limit:
            limit, size = _MAX_CHUNK_SIZE + _MIN_CHUNK_SIZE, _choose_chunk_size(text, units)
            yield _Units(starts[:size], ends[:size], normalized_units[:size])
            del starts[:size], ends[:size], normalized_units[:size]
    if starts:
        yield units


def _choose_chunk_size(text: str, units: _Units) -> int:
    """Return the number of `units` of `text` in the next chunk.

    The chunk ends at the preferred separator, and ties are broken by distance to the target size.
    """

    def compute_cost(size: int) -> tuple[int, int]:
        start, end = units.starts[size - 1], units.ends[size - 1]
        matches = [bool(pattern.fullmatch(text, start, end)) for pattern in _CHUNK_SEPARATORS]
        separator_rank = [*matches, units.starts[size] > end, True].index(True)
        return separator_rank, abs(size - _TARGET_CHUNK_SIZE)

    return min(range(_MIN_CHUNK_SIZE, _MAX_CHUNK_SIZE + 1), key=compute_cost)
