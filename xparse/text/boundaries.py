"""Sentence boundary detection by terminators, brackets, quotation marks and markup."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import regex

from xparse.text.units import ADDRESS

_FLAGS = regex.VERBOSE | regex.VERSION1
_TERMINATOR = r"[\p{Sentence_Terminal}--[.．﹒․]]"
# A dot also marks decimals, abbreviations and list items, and joins the parts of foreign names.
_DOT = r"(?<=[\p{Han}\p{Pe}\p{Pf}]) [.．﹒] (?![.．﹒\dA-Za-z]) | (?<=\D) ． (?!．)"
_PAIRED_MARKS = r"""
      (?P<opener> [\p{Ps}\p{Pi}] )
    | (?<=[A-Za-z]) ['’] (?=[A-Za-z]) (*SKIP)(*FAIL)  # an apostrophe
    | (?P<closer> [\p{Pe}\p{Pf}] ) | (?P<straight> ["'] )
"""
# Markdown and HTML. Closing markup stays with the sentence that it follows.
_MARKUP = r"""
      (?: <!-- | <(?!br\b)[!?A-Za-z][^<>。！？]{0,300}> | !(?=\[[^\[\]]{0,300}\]\() ) (*SKIP)(*FAIL)
    | (?P<markup> </[A-Za-z][-\dA-Za-z]*> | <br\ ?/?> | --> | (?<=\])\([^\s()]*\) | \|(?!\S) )
    | (?<=[\dA-Za-z]) [*_] (?=[\dA-Za-z]) (*SKIP)(*FAIL)  # multiplication or an identifier
    | (?P<emphasis> \*\*? | __? | ~~? | `{1,3} | == )
"""
# Runs of common characters are skipped first, for speed.
_SCANNERS = {
    with_dots: regex.compile(
        rf"(?:[\u4e00-\u9fff，、]++|{ADDRESS})(*SKIP)(*FAIL) | {_MARKUP} | {_PAIRED_MARKS}"
        rf"| (?P<terminator> {_TERMINATOR} {f'| {_DOT}' * with_dots} )",
        _FLAGS,
    )
    for with_dots in (False, True)
}
_FINAL_DOT = regex.compile(rf"""(?:{_DOT}|．) [\p{{Pe}}\p{{Pf}}"'*_~`]* (?:\s|$|</)""", _FLAGS)
# The number of a list item or a heading, with its dot: 三. （二）． 第一章.
_LIST_NUMBER = regex.compile(
    r"""
    (?: [-\s\#>*_+] | <\w+> )*+ [(（\[【]? 第?
    (?: [\p{N}一二三四五六七八九十百零壹贰叁肆伍陆柒捌玖拾]{1,6} | [甲乙丙丁戊己庚辛壬癸A-Za-z] )
    [章节節条條步]? [)）\]】]? [.．﹒] [*_]*
    """,
    _FLAGS,
)
_QUOTE = regex.compile(r"\p{Quotation_Mark}")
_CLAUSE_SEPARATOR = regex.compile(r"\s*[\p{Terminal_Punctuation}--\p{Sentence_Terminal}]", _FLAGS)
_SPEECH_START = regex.compile(r"(?<=[:：,，]\s{0,3})")
_OPENING_QUOTE = regex.compile(r"""\s*[[\p{Quotation_Mark}&&[\p{Ps}\p{Pi}]]"']""", _FLAGS)
_LINE_END = regex.compile(r"\s*+$")
_PERIODS = "。｡.．﹒"
# Terminators inside an embedded title, parenthesis or quotation of up to this length are ignored.
_MAX_EMBEDDED_LENGTH = 60


class _Mark(NamedTuple):
    start: int
    end: int
    kind: str  # "opener", "closer", "terminator" or "markup", which is closing markup
    opener_start: int | None = None  # for a closer, the offset of its opener on the same line


class SentenceSplitter:
    """Finds sentence boundaries. Lines must be passed in order, since quotations may span lines."""

    def __init__(self) -> None:
        self.open_quotes: set[str] = set()

    def find_sentence_ends(self, line: str) -> list[int]:
        """Return the end offsets of the sentences in `line`. They may include `len(line)`."""
        ends: list[int] = []
        terminator, is_end = "", False  # the state of the current run of terminators and closers
        marks = list(self._scan_marks(line))
        for index, (start, end, kind, opener) in enumerate(marks):
            if kind == "terminator":
                terminator, is_end = line[start], True
            elif kind == "closer" and opener is not None:
                is_embedded = _is_embedded(line, opener, start, terminator, ends)
                is_end = is_end and not is_embedded
                while (
                    is_embedded and start - opener <= _MAX_EMBEDDED_LENGTH and ends[-1:] > [opener]
                ):
                    ends.pop()
            next_mark = marks[index + 1] if index + 1 < len(marks) else None
            if not (next_mark and _is_attached(line, end, next_mark)):
                if (
                    is_end
                    and not _CLAUSE_SEPARATOR.match(line, end)
                    and not _LIST_NUMBER.fullmatch(line, ends[-1] if ends else 0, end)
                ):
                    ends.append(end)
                terminator, is_end = "", False
        return ends

    def _scan_marks(self, line: str) -> Iterator[_Mark]:
        """Yield the marks in `line`, and update `open_quotes`."""
        # Dots are terminators only in a line that has no 。 and has an unambiguously final dot.
        list_number = _LIST_NUMBER.match(line)
        body_start = list_number.end() if list_number else 0
        with_dots = "。" not in line and bool(_FINAL_DOT.search(line, body_start))
        pending_quotes = {quote for quote in self.open_quotes if line.count(quote) % 2}
        openers: defaultdict[str, list[int]] = defaultdict(list)
        open_emphasis: set[str] = set()
        for match in _SCANNERS[with_dots].finditer(line):
            (start, end), kind, pair_type = match.span(), str(match.lastgroup), match[0]
            if kind == "emphasis":
                if pair_type not in open_emphasis and line[end : end + 1].strip():
                    open_emphasis.add(pair_type)
                    continue
                open_emphasis.discard(pair_type)
                kind = "markup"
            elif kind == "straight":
                previous = line[start - 1 : start]
                follows_word = previous.isascii() and previous.isalnum()
                is_pending = pair_type in pending_quotes and bool(line[:start].strip())
                ends_line = bool(previous.strip(" :：,，") and _LINE_END.match(line, end))
                is_closer = openers[pair_type] or is_pending or follows_word or ends_line
                kind = "closer" if is_closer else "opener"
                pending_quotes.discard(pair_type)
            elif kind in ("opener", "closer"):
                pair_type = "quote" if _QUOTE.match(pair_type) else "bracket"
            if kind == "opener":
                openers[pair_type].append(start)
            has_opener = kind == "closer" and openers[pair_type]
            yield _Mark(start, end, kind, openers[pair_type].pop() if has_opener else None)
        if line.strip():
            self.open_quotes = {quote for quote in "\"'" if openers[quote]}


def _is_attached(line: str, end: int, mark: _Mark) -> bool:
    """Return whether `mark` continues the run of terminators and closers that ends at `end`."""
    if mark.kind == "markup" and line[mark.start] in "<|-":
        return not line[end : mark.start].strip()
    return mark.start == end and mark.kind != "opener"


def _is_embedded(line: str, opener: int, closer: int, terminator: str, ends: list[int]) -> bool:
    """Return whether the sentence continues after the pair at offsets `opener` and `closer`.

    The enclosed text ends in `terminator`, which may be "". `ends` are the boundaries so far.
    """
    if not _QUOTE.match(line[opener]):
        # A title or a parenthesis may end in a question or exclamation mark.
        return not terminator or terminator not in _PERIODS
    if not terminator or _CLAUSE_SEPARATOR.match(line, closer + 1):
        return True
    if _SPEECH_START.match(line, opener) or _OPENING_QUOTE.match(line, closer + 1):
        return False
    if _LINE_END.match(line, closer + 1):
        return False
    # A sentence-initial quotation is followed by its reporting clause.
    end_count = bisect_right(ends, opener)
    start = ends[end_count - 1] if end_count else 0
    return terminator not in _PERIODS or not line[start:opener].strip()
