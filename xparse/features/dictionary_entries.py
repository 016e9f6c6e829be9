"""The entry formats of a user dictionary: space-separated as in jieba, tab-separated, or CSV."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from string import ascii_letters

from xparse.errors import InputError, Location
from xparse.formats.validation import UNIVERSAL_TAGS

# The UPOS tags that each group of jieba's tags allows. The model chooses among them, or among all
# UPOS tags if none is listed.
_JIEBA_TAG_GROUPS = {
    "nr nrt nrfg ns nt nw nz PER LOC ORG": "PROPN",
    "n ng s t tg TIME": "NOUN",
    "v vd vg vi vq": "VERB AUX ADP",
    "vn": "VERB NOUN",
    "a ag z": "ADJ",
    "b": "ADJ DET ADV NOUN",
    "ad": "ADJ ADV",
    "an": "ADJ NOUN",
    "d df dg": "ADV SCONJ AUX ADJ",
    "m mg mq": "NUM DET NOUN ADJ",
    "q": "NOUN",
    "f": "ADP NOUN",
    "r rg rr rz": "PRON DET ADV NOUN",
    "p": "ADP VERB AUX CCONJ",
    "c": "CCONJ SCONJ ADP ADV AUX",
    "u ud ug uj ul uv uz y": "PART AUX SCONJ",
    "e o": "INTJ",
    "w": "PUNCT",
    "eng g h i j k l x xc zg": "",
}
UPOS_BY_JIEBA_TAG = {
    tag: tuple(upos.split()) for tags, upos in _JIEBA_TAG_GROUPS.items() for tag in tags.split()
}

# Tags are in one case, except for those such as Ng, so a capitalized word is never a tag.
_TAG = re.compile(r"[!-`{-~]+|[a-z][!-@[-~]*|[A-Z]g")
_FREQUENCY = re.compile(r"\d+(?:,\d{3})*(?:\.\d*)?(?:[eE][-+]?\d+)?|\.\d+")
_DELIMITER = re.compile("[,;，]")
# X is excluded because it also ends names, such as Model X.
_KNOWN_TAGS = (UNIVERSAL_TAGS | UPOS_BY_JIEBA_TAG.keys()) - {"X"}
_WORD_HEADERS = frozenset(["word", "term", "entry", "词", "词语", "词条", "詞", "詞語", "詞條"])


def parse_entries(
    lines: Iterable[str], source: str, *, is_csv: bool = False
) -> Iterator[tuple[str, str]]:
    """Yield the word and the tag, or "", of each entry. `source` names `lines` in errors.

    Unless `is_csv`, a comma separates columns only if a frequency or a tag follows it.
    """
    for line_number, line in enumerate(lines, start=1):
        if not isinstance(line, str):
            message = f"expected a string, found {line!r:.40}"
            raise InputError(message, Location(source, line_number))
        try:
            if (columns := _split_columns(line, is_csv)) is None:
                yield from _parse_fields(line.split())
            elif any(columns) and not (line_number == 1 and _is_header(columns)):
                yield _parse_columns(columns)
        except (ValueError, csv.Error) as error:
            raise InputError(f"{error}: {line!r:.60}", Location(source, line_number)) from None


def _split_columns(line: str, is_csv: bool) -> list[str] | None:
    """Return the columns of a tab-separated or CSV `line`, or None for a space-separated one."""
    if "\t" in line and "\t" in line.strip():
        return _read_row(line.strip(), "\t")
    delimiters = dict.fromkeys(_DELIMITER.findall(line))
    for delimiter in delimiters:
        columns = _read_row(line, delimiter)
        if len(columns) > 1 and (_is_header(columns) or _find_tag(columns[1:]) is not None):
            # In "Hello, world", the comma is not a delimiter.
            is_name = len(columns) == 2 and f"{delimiter} {columns[1]}" in line
            if not is_name or not columns[1].isalpha() or columns[1] in _KNOWN_TAGS:
                return columns
    return _read_row(line, next(iter(delimiters), ",")) if is_csv else None


def _read_row(line: str, delimiter: str) -> list[str]:
    row = next(csv.reader([line.rstrip("\r\n")], delimiter=delimiter, skipinitialspace=True))
    return [column.strip() for column in row]


def _is_header(columns: Sequence[str]) -> bool:
    """Return whether `columns` are names, such as `word,frequency,tag`."""
    return columns[0].lower() in _WORD_HEADERS and not any(
        column in _KNOWN_TAGS or _FREQUENCY.fullmatch(column) for column in columns[1:]
    )


def _parse_columns(columns: Sequence[str]) -> tuple[str, str]:
    tag = _find_tag(columns[1:])
    if tag is None or not columns[0]:
        raise ValueError("expected a word in the first column, then at most a frequency and a tag")
    return " ".join(columns[0].split()), tag


def _find_tag(columns: Sequence[str]) -> str | None:
    """Return the tag in `columns`, "" if there is none, or None if they have other data."""
    tags = [field for field in " ".join(columns).split() if not _FREQUENCY.fullmatch(field)]
    return "".join(tags) if len(tags) < 2 and all(map(_TAG.fullmatch, tags)) else None


def _parse_fields(fields: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the entry of a space-separated line, and each longer word that the line may mean.

    `iPhone 15` and `Apple TV` may be names, or a word with a frequency or a tag. A longer word
    matches only text that contains all of it, so both interpretations can be entries.
    """
    tag, has_frequency = "", False
    while len(fields) > 1:
        field = fields[-1]
        if not has_frequency and (field.isdecimal() or _FREQUENCY.fullmatch(field)):
            has_frequency = True
            follows_tag = len(fields) > 2 and fields[-2] in _KNOWN_TAGS
            if fields[-2][-1].isascii() and not follows_tag:
                yield " ".join(fields), tag
        elif not tag and (field in _KNOWN_TAGS or _TAG.fullmatch(field)):
            tag = field
            if tag not in _KNOWN_TAGS or fields[-2][-1] in ascii_letters:
                yield " ".join(fields), ""
        else:
            break
        fields = fields[:-1]
    if len(fields) > 1 and tag and fields[1] in _KNOWN_TAGS and not fields[0].isascii():
        raise ValueError("expected a word, then at most one frequency and one tag")
    if fields:
        yield " ".join(fields), tag
