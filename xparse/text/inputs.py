"""The input formats of the parser: CoNLL, tokenized lines and raw text."""

import unicodedata
from collections.abc import Iterable, Iterator
from typing import Literal

from xparse.formats.conll import parse_conll
from xparse.formats.sentence import Layout, Sentence
from xparse.formats.tokens import parse_tokens
from xparse.io.reading import strip_line
from xparse.text.normalization import remove_invisible
from xparse.text.raw_sentence import RawSentence
from xparse.text.splitting import split_sentences

InputFormat = Literal["conll", "tokens", "text"]
InputSentence = Sentence | RawSentence


def read_input_sentences(
    lines: Iterable[str],
    input_format: InputFormat,
    layout: Layout,
    source: str,
    *,
    wrapped: bool = False,
    ignore_spaces: bool = False,
) -> Iterator[InputSentence]:
    """Return an iterator over the sentences of `lines`, in `input_format`. Errors name `source`.

    `lines` include their terminators. `layout` applies to CoNLL, and `wrapped` and `ignore_spaces`
    to raw text.
    """
    if input_format == "text":
        return split_sentences(lines, source, wrapped=wrapped, ignore_spaces=ignore_spaces)
    contents = map(strip_line, lines)
    if input_format == "conll":
        return parse_conll(contents, layout, source)
    return parse_tokens(contents, source)


def get_deduplication_key(sentence: InputSentence) -> str:
    """Return a key for `sentence` that ignores segmentation, white space and character width."""
    text = "".join(sentence.forms) if isinstance(sentence, Sentence) else sentence.content
    return "".join(unicodedata.normalize("NFKC", remove_invisible(text)).split())
