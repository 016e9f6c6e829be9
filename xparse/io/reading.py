"""Locale-independent reading of text from files, pipes and terminals."""

import io
import os
import re
import stat
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from threading import Condition, Thread
from typing import Any

from xparse.errors import InputError, Location

PathLike = str | os.PathLike[str]

STANDARD_STREAM = "-"
BYTE_ORDER_MARK = "\ufeff"
# The surrogates that "surrogateescape" substitutes for invalid bytes, and the NULs of UTF-16 text
# that is decoded with another encoding.
INVALID_CHARACTER = re.compile("[\ud800-\udfff\0]")
_ENCODING_HINT = (
    "specify the file's encoding with --encoding or the reader's \"encoding\" option "
    "(such as gbk or utf-16)"
)
# In seconds: the delay that counts as a pause in the input, and the interval of later polls.
_PAUSE_TIMEOUT, _POLL_INTERVAL = 0.002, 0.02


def read_lines(path: PathLike, encoding: str = "utf-8") -> Iterator[str]:
    """Yield the lines of `path` in `encoding`, without line terminators or byte order marks.

    The path "-" is standard input.
    """
    return map(strip_line, read_raw_lines(path, encoding))


def read_raw_lines(
    path: PathLike,
    encoding: str = "utf-8",
    error_hint: str = _ENCODING_HINT,
    *,
    is_json_lines: bool = False,
) -> Iterator[str]:
    """Yield the lines of `path` in `encoding`, with their terminators and byte order marks.

    The path "-" is standard input. The message of a decoding error ends with `error_hint`. With
    `is_json_lines`, only a line feed ends a line, and an undecodable byte becomes a surrogate.
    """
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)  # also rejects non-text codecs such as hex
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}") from None
    is_stdin = path == STANDARD_STREAM
    file = sys.stdin.fileno() if is_stdin else path
    line_count = 0
    options: dict[str, Any] = {"newline": "\n" if is_json_lines else "", "closefd": not is_stdin}
    with open(file, encoding=encoding, errors="surrogateescape", **options) as lines:
        try:
            for line in lines:
                if not is_json_lines and INVALID_CHARACTER.search(line):
                    raise UnicodeError
                line_count += 1
                yield line
        except UnicodeError:
            location = Location(get_source_name(path), line_count + 1)
            raise InputError(f"not {encoding} text; {error_hint}", location) from None


def split_lines(text: str, source: str = "text") -> Iterator[str]:
    """Yield the lines of `text` as `read_raw_lines` does for a file. Errors name `source`."""
    if not isinstance(text, str):
        raise InputError(f"text should be a string, found {text!r:.40}", source)
    for line_number, line in enumerate(io.StringIO(text, newline=""), start=1):
        if match := INVALID_CHARACTER.search(line):
            location = Location(source, line_number)
            raise InputError(f"{match[0]!r} is not a valid text character", location)
        yield line


def strip_line(line: str) -> str:
    """Return `line` without its terminator and without a leading byte order mark."""
    return line.rstrip("\r\n").removeprefix(BYTE_ORDER_MARK)


def poll_items[Item](
    sized_items: Iterable[tuple[Item, float]], max_size: float
) -> Iterator[tuple[Item, float] | None]:
    """Yield `sized_items`, which are (item, size) pairs, and None periodically while none is ready.

    A thread reads ahead, until the sizes of the waiting items add up to `max_size`.
    """
    waiting: deque[tuple[Item, float]] = deque()
    waiting_size, condition = 0.0, Condition()
    final_exception: Exception | None = None

    def read_items() -> None:
        nonlocal waiting_size, final_exception
        exception: Exception = StopIteration()
        try:
            for item, size in sized_items:
                with condition:
                    waiting.append((item, size))
                    waiting_size += size
                    condition.notify()
                    while waiting_size >= max_size:
                        condition.wait()
        except Exception as error:
            exception = error
        with condition:
            final_exception = exception
            condition.notify()

    Thread(target=read_items, daemon=True).start()
    timeout = _PAUSE_TIMEOUT
    while True:
        with condition:
            condition.wait_for(lambda: waiting or final_exception, timeout)
            batch, is_last = list(waiting), final_exception is not None
            waiting.clear()
            waiting_size = 0.0
            condition.notify()
        yield from batch
        if is_last:
            break
        if not batch:
            yield None
        timeout = _PAUSE_TIMEOUT if batch else _POLL_INTERVAL
    if final_exception and not isinstance(final_exception, StopIteration):
        raise final_exception


def get_source_name(path: PathLike) -> str:
    """Return the name of `path` in error messages."""
    return "<stdin>" if path == STANDARD_STREAM else os.fspath(path)


def is_url(path: PathLike) -> bool:
    """Return whether `path` has the scheme of a remote resource."""
    return bool(re.match("(https?|s3|gs|hf)://", os.fspath(path)))


def is_pipe(path: PathLike) -> bool:
    """Return whether reading `path` may block for more data, as with a pipe or a terminal."""
    mode = os.stat(sys.stdin.fileno() if path == STANDARD_STREAM else path).st_mode
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))
