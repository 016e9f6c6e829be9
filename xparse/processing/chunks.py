"""Division of an input's lines into chunks that can be parsed independently.

This is the serial part of a parallel run, so it looks no further into a line than it must.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import tee
from typing import Literal, NamedTuple

from more_itertools import consume

from xparse.errors import InputError
from xparse.formats.sentence import MAX_WORDS, Layout
from xparse.formats.tokens import group_token_lines
from xparse.io.reading import poll_items, strip_line
from xparse.text.inputs import InputFormat, read_input_sentences
from xparse.text.lines import join_wrapped_lines, locate_lines
from xparse.text.normalization import remove_invisible, to_half_width

# A CoNLL file has about this many characters for each character of its text.
_CONLL_SIZE_FACTOR = 20
_MAX_CONTEXT_RECORDS = 100

# Lines that stay in one chunk: a sentence with its comments, a wrapped paragraph, or a single line.
type Record = list[str]


class InputOptions(NamedTuple):
    """How to read an input. `wrapped` and `ignore_spaces` apply to "text" and "jsonl"."""

    input_format: InputFormat | Literal["jsonl"]
    encoding: str = "utf-8"
    wrapped: bool = False
    ignore_spaces: bool = False


class Chunk(NamedTuple):
    """Consecutive `lines` of an input, with their terminators."""

    lines: list[str]
    size: float  # an estimate of the characters of text in `lines`
    line_offset: int  # the number of lines before the chunk
    character_offset: int
    context: list[str]  # for raw text, earlier lines on which its sentence boundaries depend
    has_successor: bool  # whether more input had arrived when the chunk was complete
    error: InputError | None = None  # from reading the line after the chunk


def split_chunks(
    lines: Iterable[str], options: InputOptions, max_size: int, *, may_block: bool = False
) -> Iterator[Chunk]:
    """Yield `lines` in chunks of about `max_size`. The first are smaller, to occupy more workers.

    If reading `may_block`, a chunk also ends when the input pauses, and an empty chunk is yielded
    periodically during the pause. Otherwise the chunks depend only on the arguments.
    """
    builder = _ChunkBuilder(has_context=options.input_format == "text")
    sized_records = _iterate_sized_records(lines, options)
    try:
        for item in poll_items(sized_records, 2 * max_size) if may_block else sized_records:
            if item is None:
                yield builder.pop_chunk(has_successor=False)
                continue
            if builder.size >= min(max_size, max(max_size / 4, builder.popped_size / 2)):
                yield builder.pop_chunk(has_successor=True)
            builder.add_record(*item)
    except InputError as error:
        yield builder.pop_chunk(has_successor=False)._replace(error=error)
    else:
        yield builder.pop_chunk(has_successor=False)


class _ChunkBuilder:
    """Accumulates the records of the next chunk. Chunks have a context if `has_context`."""

    def __init__(self, *, has_context: bool) -> None:
        self.has_context = has_context
        self.records: list[Record] = []
        self.context: list[Record] = []
        self.size = self.popped_size = 0.0
        self.line_offset = self.character_offset = 0

    def add_record(self, record: Record, size: float) -> None:
        self.records.append(record)
        self.size += size

    def pop_chunk(self, *, has_successor: bool) -> Chunk:
        """Return the chunk of the records that were added since the last call."""
        lines = [line for record in self.records for line in record]
        # The blank lines keep wrapped paragraphs apart.
        context = [line for record in self.context for line in (*record, "\n")]
        offsets = self.line_offset, self.character_offset
        chunk = Chunk(lines, self.size, *offsets, context, has_successor)
        if self.has_context and self.records:
            self.context = _find_quote_context([*self.context, *self.records])
        self.line_offset += len(lines)
        self.character_offset += sum(map(len, lines))
        self.popped_size += self.size
        self.records, self.size = [], 0.0
        return chunk


def _iterate_sized_records(
    lines: Iterable[str], options: InputOptions
) -> Iterator[tuple[Record, float]]:
    """Yield each record of `lines` in the format of `options`, and its size."""
    if options.input_format == "conll":
        blocks = _group_blocks(lines)
        return ((block, sum(map(len, block)) / _CONLL_SIZE_FACTOR) for block in blocks)
    if options.input_format == "jsonl":  # an escaped character has five additional ones
        return (([line], max(1, len(line) - 5 * line.count("\\u"))) for line in lines)
    if options.input_format == "tokens":
        return ((record, sum(map(len, record))) for record in group_token_lines(lines))
    if options.wrapped:
        return ((paragraph, sum(map(len, paragraph))) for paragraph in _group_paragraphs(lines))
    return (([line], len(line)) for line in lines)


def _group_blocks(lines: Iterable[str]) -> Iterator[Record]:
    """Yield the CoNLL `lines` in blocks, each of which ends in a blank line or is invalid.

    Input in another format may have no blank line, so the first line is validated, and so is a
    block of more than `MAX_WORDS` lines whenever its length doubles.
    """
    block: Record = []
    validation_length = 1
    for line in lines:
        block.append(line)
        is_complete = not (line[0].isdigit() or strip_line(line).strip())
        if len(block) == validation_length:
            is_complete = is_complete or not _is_valid_conll(block)
            validation_length = max(2 * validation_length, MAX_WORDS + 1)
        if is_complete:
            yield block
            block, validation_length = [], MAX_WORDS + 1
    if block:
        yield block


def _is_valid_conll(lines: list[str]) -> bool:
    """Return whether `lines` are valid in the most lenient layout."""
    try:
        consume(read_input_sentences(lines, "conll", Layout.SEMEVAL, "block"))
    except InputError:
        return False
    return True


def _group_paragraphs(lines: Iterable[str]) -> Iterator[Record]:
    """Yield the hard-wrapped `lines` of each paragraph, as they are."""
    lines, lookahead = tee(lines)
    offset = 0
    for paragraph in join_wrapped_lines(locate_lines(lookahead)):
        record: Record = []
        while not record or (paragraph.offsets and offset <= paragraph.offsets[-1]):
            record.append(next(lines))
            offset += len(record[-1])
        yield record


def _find_quote_context(records: Sequence[Record]) -> list[Record]:
    """Return the last `records` that determine which straight quotes are open after all of them.

    That is the only state that `SentenceSplitter` keeps between lines. A line with an even number
    of each quote ignores that state, and replaces it.
    """
    context: list[Record] = []
    for record in reversed(records):
        text = to_half_width(remove_invisible("".join(record)))
        if text.isspace():
            continue
        counts = [text.count(quote) for quote in "\"'"]
        if any(counts):
            context.insert(0, record)
        if not any(count % 2 for count in counts) or len(context) == _MAX_CONTEXT_RECORDS:
            break
    return context
