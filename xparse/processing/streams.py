"""Parsing of one file or pipe, chunk by chunk, in this process or in workers."""

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field

from xparse.errors import InputError, Location
from xparse.pipeline.parser import WINDOW_WORDS, Parser
from xparse.processing.chunks import Chunk, InputOptions, split_chunks
from xparse.processing.documents import read_document
from xparse.processing.rendering import Renderer, TemplateItem, encode_output
from xparse.processing.workers import Crash, Worker, WorkerPool, warm_up_parser
from xparse.text.inputs import read_input_sentences
from xparse.text.raw_sentence import RawSentence
from xparse.text.splitting import split_sentences

# A smaller chunk has fewer sentences of equal length to batch, and a larger one balances worse.
_BATCHES_PER_CHUNK = 24
# A worker returns a chunk's output at once. A line of more characters is streamed in the parent.
_MAX_WORKER_CHUNK_SIZE = 500_000
_MAX_PENDING_CHUNKS_PER_WORKER = 4
_SENTENCE_ID = re.compile(rb"\n# sent_id = (\d+)")


@dataclass
class Output:
    """The UTF-8 `content` for a chunk, or for a part of a very long one."""

    content: bytes = b""
    word_count: int = 0
    # These fields are set in a chunk's last part.
    sentence_count: int = 0  # for raw text, whose sentences are numbered from 1 in each chunk
    document_errors: list[str] = field(default_factory=list)
    error: InputError | None = None  # that ends the input


@dataclass(frozen=True)
class StreamParser:
    """Parses the input named `source`, which is read with `input_options`."""

    parser: Parser
    renderer: Renderer
    input_options: InputOptions
    source: str

    def parse_lines(
        self, lines: Iterable[str], worker_count: int = 1, *, may_block: bool = False
    ) -> Generator[Output]:
        """Yield the output for `lines` in order. An InputError follows the output before it.

        A `worker_count` above 1 allows that many worker processes. If reading `may_block`, no
        output waits for later lines.
        """
        max_size = _BATCHES_PER_CHUNK * self.parser.backend.batch_size.max_tokens
        max_size //= self.renderer.options.k_best
        chunks = split_chunks(lines, self.input_options, max_size, may_block=may_block)
        sentence_count = 0
        with closing(self._parse_chunks(chunks, worker_count)) as outputs:
            for output in outputs:
                if sentence_count:
                    output.content = _shift_sentence_ids(output.content, sentence_count)
                sentence_count += output.sentence_count
                yield output
                if output.error:
                    raise output.error

    def _parse_chunks(self, chunks: Iterable[Chunk], worker_count: int) -> Generator[Output]:
        """Yield the outputs of `chunks`. Workers are used only while input is waiting."""
        is_warm = False
        with WorkerPool(Worker(self._list_outputs) for _ in range(worker_count)) as pool:
            for chunk in chunks:
                has_backlog = worker_count > 1 and (chunk.has_successor or pool.pending_count)
                if not (chunk.lines or chunk.error):
                    pass
                elif has_backlog and chunk.size <= _MAX_WORKER_CHUNK_SIZE:
                    if not is_warm:
                        warm_up_parser(self.parser)
                        is_warm = True
                    pool.submit_task(chunk)
                else:
                    yield from self._collect_outputs(pool, 0)
                    yield from self._parse_chunk(chunk)
                max_pending = _MAX_PENDING_CHUNKS_PER_WORKER * worker_count
                yield from self._collect_outputs(pool, max_pending)
            yield from self._collect_outputs(pool, 0)

    def _collect_outputs(
        self, pool: WorkerPool[Chunk, list[Output]], max_pending: int
    ) -> Iterator[Output]:
        for chunk, outputs in pool.collect_results(max_pending):
            if isinstance(outputs, Crash):
                message = f"the chunk of {len(chunk.lines)} lines was not parsed: {outputs}"
                raise InputError(message, Location(self.source, chunk.line_offset + 1))
            yield from outputs

    def _list_outputs(self, chunk: Chunk) -> list[Output]:
        return list(self._parse_chunk(chunk))

    def _parse_chunk(self, chunk: Chunk) -> Iterator[Output]:
        """Yield the output of `chunk`, in parts of at most about `WINDOW_WORDS` words."""
        last_part, texts, word_count = Output(error=chunk.error), [], 0
        try:
            items = self._read_items(chunk, last_part)
            for text, item_word_count in self.renderer.render_items(self.parser, items):
                texts.append(text)
                word_count += item_word_count
                if word_count * self.renderer.options.k_best >= WINDOW_WORDS:
                    yield Output(encode_output(texts), word_count)
                    texts, word_count = [], 0
        except InputError as error:
            last_part.error = self._shift_error(error, chunk)
        last_part.content, last_part.word_count = encode_output(texts), word_count
        yield last_part

    def _read_items(self, chunk: Chunk, last_part: Output) -> Iterator[TemplateItem]:
        """Yield the items of `chunk`, and record its sentence count and errors in `last_part`."""
        input_format, encoding, wrapped, ignore_spaces = self.input_options
        if input_format == "jsonl":
            for line_number, line in enumerate(chunk.lines, start=chunk.line_offset + 1):
                document = read_document(line, encoding)
                if document.error:
                    location = Location(self.source, line_number)
                    last_part.document_errors.append(f"{location}: {document.error}")
                yield from document.build_template(wrapped=wrapped, ignore_spaces=ignore_spaces)
                yield "\n"
        elif input_format == "text":
            for sentence_id, sentence in enumerate(self._split_text(chunk), start=1):
                sentence.sentence_id = last_part.sentence_count = sentence_id
                yield sentence
        else:
            layout = self.parser.layout
            try:
                yield from read_input_sentences(chunk.lines, input_format, layout, self.source)
            except InputError as error:  # not raised, so that the earlier sentences are parsed
                last_part.error = self._shift_error(error, chunk)

    def _split_text(self, chunk: Chunk) -> Iterator[RawSentence]:
        """Yield the sentences of the raw text `chunk`, with offsets in the whole input."""
        context_length = sum(map(len, chunk.context))
        shift = chunk.character_offset - context_length
        for sentence in split_sentences(
            chunk.context + chunk.lines,
            self.source,
            wrapped=self.input_options.wrapped,
            ignore_spaces=self.input_options.ignore_spaces,
        ):
            if (offsets := sentence.offsets)[0] < context_length:
                continue
            if isinstance(offsets, range):
                sentence.offsets = range(offsets.start + shift, offsets.stop + shift)
            else:
                sentence.offsets = [offset + shift for offset in offsets]
            yield sentence

    def _shift_error(self, error: InputError, chunk: Chunk) -> InputError:
        """Return `error`, whose line number is relative to `chunk`, with that of the input."""
        if not error.line:
            return error
        message = str(error).removeprefix(f"{Location(self.source, error.line)}: ")
        line_number = chunk.line_offset + error.line - len(chunk.context)
        return InputError(message, Location(self.source, line_number))


def _shift_sentence_ids(content: bytes, shift: int) -> bytes:
    """Return `content` with `shift` added to the number in each `# sent_id` comment."""

    def shift_id(match: re.Match[bytes]) -> bytes:
        return b"\n# sent_id = %d" % (int(match[1]) + shift)

    return _SENTENCE_ID.sub(shift_id, b"\n" + content)[1:]
