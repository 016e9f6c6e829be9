"""The reader of CoNLL-U, CoNLL-X and SemEval-2016 files."""

import re
from collections.abc import Callable, Iterable, Iterator

import regex

from xparse.errors import InputError, Location
from xparse.formats.sentence import BLANK, Arc, Layout, Sentence, Word, check_length
from xparse.io.reading import PathLike, get_source_name, read_lines

_NUMBER = re.compile("[0-9]{1,9}")
_EMPTY_NODE = re.compile(r"[0-9]+\.[1-9][0-9]*")
_RANGE = re.compile("[0-9]+-[0-9]+")
_DEPS_HEAD = re.compile(" *[0-9.]+:")
_UNANNOTATED_HEADS = ("-1", BLANK)
_COLUMNS_COMMENT = re.compile(r"\s*#\s*global\.columns\s*=(.*)")
_STANDARD_COLUMNS = "ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC"
_PADDING = regex.compile(r"^[\s\p{DI}]+|[\s\p{DI}]+$")
# A spreadsheet quotes either every cell, or the cells that contain a quote or a separator.
_QUOTED_CELL = re.compile('"(?:[^"]|"")+"')
_NEEDS_QUOTES = re.compile('[,;"]')


def read_conll(
    path: PathLike, layout: Layout | str = Layout.TREE, *, encoding: str = "utf-8"
) -> Iterator[Sentence]:
    """Yield the sentences of the file `path` in `encoding`, with arcs read according to `layout`.

    A block that has only comments is a sentence without words.
    """
    return parse_conll(read_lines(path, encoding), Layout(layout), get_source_name(path))


def parse_conll(
    lines: Iterable[str],
    layout: Layout,
    source: str,
    *,
    on_error: Callable[[InputError], None] | None = None,
) -> Iterator[Sentence]:
    """Yield the sentences in `lines`, with arcs read according to `layout`. Errors name `source`.

    With `on_error`, the error of each invalid row is passed to it and that sentence is skipped.
    """
    builder: _SentenceBuilder | None = None
    for line_number, line in enumerate(lines, start=1):
        if not line or line.isspace():
            if builder and builder.is_valid:
                yield builder.build_sentence()
            builder = None
            continue
        if builder is None:
            _reject_custom_columns(line, Location(source, line_number))
        builder = builder or _SentenceBuilder(layout, Location(source, line_number))
        try:
            builder.add_line(line, line_number)
        except InputError as row_error:
            error = InputError(str(row_error), Location(source, line_number))
            if on_error is None:
                raise error from None
            on_error(error)
            builder.is_valid = False
    if builder and builder.is_valid:
        yield builder.build_sentence()


def detect_graph_layout(lines: Iterable[str]) -> Layout:
    """Return DEPS if that column of `lines` has arcs and no word has two rows, or else SEMEVAL."""
    layout, previous_id = Layout.SEMEVAL, ""
    for line in lines:
        cells = line.split("\t" if "\t" in line else None) or [""]
        word_id = cells[0].strip()
        if _NUMBER.fullmatch(word_id):
            if word_id == previous_id:
                return Layout.SEMEVAL
            if len(cells) > 8 and _DEPS_HEAD.match(cells[8]):
                layout = Layout.DEPS
        previous_id = word_id
    return layout


def has_enhanced_graph(sentence: Sentence) -> bool:
    """Return whether `sentence` is a tree that also has arcs in its DEPS column."""
    return sentence.layout is Layout.TREE and any(
        _DEPS_HEAD.match(word.unused_columns[0]) for word in sentence if word.unused_columns
    )


def read_enhanced_graph(sentence: Sentence) -> Sentence:
    """Return the graph in the DEPS column of the tree `sentence`, without arcs if it has none."""
    graph = Sentence(
        [Word(word.form, line=word.line) for word in sentence],
        Layout.DEPS,
        sentence.extra_lines,
        sentence.location,
    )
    if has_enhanced_graph(sentence):
        for word, graph_word in zip(sentence, graph, strict=True):
            try:
                _add_deps(graph_word, next(iter(word.unused_columns), BLANK))
            except InputError as error:
                raise InputError(str(error), sentence.locate_word(word)) from None
    return graph


class _SentenceBuilder:
    """Accumulates the lines between two blank lines."""

    def __init__(self, layout: Layout, location: Location) -> None:
        self.layout = layout
        self.location = location
        self.words: list[Word] = []
        self.extra_lines: list[tuple[int, str]] = []
        self.first_row: list[str] = []  # of the last word
        self.is_valid = True

    def build_sentence(self) -> Sentence:
        return Sentence(self.words, self.layout, tuple(self.extra_lines), self.location)

    def add_line(self, line: str, line_number: int) -> None:
        """Add `line`: a comment, a word's row, a multiword range or an empty node."""
        if line.lstrip().startswith("#"):
            self.extra_lines.append((len(self.words), line.lstrip().rstrip("\t")))
            return
        cells = _split_row(line)
        if '"' in line:
            self._reject_quoted_cells(cells)
        if _NUMBER.fullmatch(cells[0]):
            self._add_row(cells, _parse_word(cells, self.layout, line_number))
        elif _RANGE.fullmatch(cells[0]) or _EMPTY_NODE.fullmatch(cells[0]):
            self.extra_lines.append((len(self.words), "\t".join(cells)))
        else:
            raise InputError(f"ID should be a number, found {cells[0]!r}")

    def _reject_quoted_cells(self, cells: list[str]) -> None:
        """Raise InputError for spreadsheet quoting in `cells`.

        A quoted FORM or LEMMA is accepted if the `# text` comment contains it with its quotes.
        """
        for column, cell in enumerate(cells):
            is_text = column in (1, 2)
            if not _QUOTED_CELL.fullmatch(cell) or (
                is_text and not _NEEDS_QUOTES.search(cell[1:-1])
            ):
                continue
            if not (is_text and cell in (self.build_sentence().get_comment("text") or "")):
                raise InputError(
                    f"{cell} looks like a spreadsheet's quoting; save the file as tab-separated "
                    "text without quotes or, if they are part of the word, add a `# text` comment"
                )

    def _add_row(self, cells: list[str], word: Word) -> None:
        if not self.is_valid:
            return  # after an invalid row, the expected ID is unknown
        word_id, expected_id = int(cells[0]), len(self.words) + 1
        if word_id == expected_id:
            check_length(word_id)
            self.words.append(word)
            self.first_row = cells
        elif self.words and word_id == expected_id - 1:
            self._merge_repeated_row(cells, word)
        else:
            hint = "; is a blank line missing?" if word_id == 1 else ""
            raise InputError(f"expected ID {expected_id}, found {word_id}{hint}")

    def _merge_repeated_row(self, cells: list[str], row: Word) -> None:
        """Add the arc of `row`, which was parsed from `cells`, to the last word."""
        word = self.words[-1]
        if self.layout is not Layout.SEMEVAL:
            raise InputError(f"ID {cells[0]} is repeated, which only SemEval-2016 graphs allow")
        if row.form != word.form:
            raise InputError(f"word {cells[0]} is both {word.form!r} and {row.form!r}")
        if not (word.list_serialized_arcs() and row.list_serialized_arcs()):
            raise InputError(f"word {cells[0]} has several rows, but one of them has no head")
        word.arcs += row.arcs
        word.unresolved_arcs += row.unresolved_arcs
        word.row_differences += tuple(
            (len(word.arcs) + len(word.unresolved_arcs), column, cells[column - 1])
            for column in (3, 4, 5, 6, 9, 10)
            if cells[column - 1] != self.first_row[column - 1]
        )


def _reject_custom_columns(line: str, location: Location) -> None:
    match = _COLUMNS_COMMENT.match(line)
    if match and " ".join(match[1].split()) != _STANDARD_COLUMNS:
        message = f"CoNLL-U Plus is not supported; the columns should be {_STANDARD_COLUMNS}"
        raise InputError(message, location)


def _split_row(line: str) -> list[str]:
    """Return the ten cells of the row `line`."""
    if line.startswith('"#'):
        raise InputError("this comment has a spreadsheet's quoting; save the file without quotes")
    if "\t" not in line:
        cells = re.split(" +", line.strip(" "))
        if len(cells) not in (8, 10):
            raise InputError("columns need tabs between them (for plain words, see --tokens)")
    else:
        cells = line.split("\t")
        if " " in line:  # a FORM or LEMMA that consists of spaces is not stripped
            cells = [
                cell.strip(" ") or cell * (column in (1, 2)) for column, cell in enumerate(cells)
            ]
        if not "".join([cells[0], *cells[3:9]]).isascii():  # such as a full-width space
            for column in (0, *range(3, min(len(cells), 9))):
                cells[column] = _PADDING.sub("", cells[column])
        while len(cells) not in (8, 10) and cells and not cells[-1].strip():
            cells.pop()  # spreadsheets add trailing empty cells
        if len(cells) not in (8, 10):
            column_count = line.count("\t") + 1
            raise InputError(f"expected 8 or 10 columns separated by tabs, found {column_count}")
        if not cells[1]:
            raise InputError("FORM is empty")
        if "" in cells:
            cells = [cell or BLANK for cell in cells]
    return cells if len(cells) == 10 else [*cells, BLANK, BLANK]


def _parse_word(cells: list[str], layout: Layout, line_number: int) -> Word:
    _, form, lemma, upos, xpos, feats, head, label, deps, misc = cells
    word = Word(form, lemma, upos, xpos, feats, misc=misc, line=line_number)
    if layout is Layout.DEPS:
        word.unused_columns = () if head == label == BLANK else (head, label)
        _add_deps(word, deps)
    else:
        word.unused_columns = () if deps == BLANK else (deps,)
        if not (head == label == BLANK or _add_arc(word, head, label, layout)):
            raise InputError(f"HEAD should be a number, -1 or _, found {head!r}")
    return word


def _add_deps(word: Word, deps: str) -> None:
    """Add the arcs in the DEPS value `deps` to `word`. Raise InputError if it is malformed."""
    for arc in [] if deps == BLANK else deps.split("|"):
        head, _, label = arc.partition(":")
        if not label or not _add_arc(word, head, label, Layout.DEPS):
            raise InputError(f"DEPS should be head:label pairs joined by |, found {deps!r}")


def _add_arc(word: Word, head: str, label: str, layout: Layout) -> bool:
    """Add the arc (`head`, `label`) to `word`. Return False if `head` is invalid in `layout`."""
    if _NUMBER.fullmatch(head):
        word.arcs += (Arc(int(head), label),)
    elif head in _UNANNOTATED_HEADS or (layout is not Layout.TREE and _EMPTY_NODE.fullmatch(head)):
        word.unresolved_arcs += ((head, label),)
    else:
        return False
    return True
