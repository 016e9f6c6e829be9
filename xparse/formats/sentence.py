"""The sentence type, which preserves every line and column of its source file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum
from operator import attrgetter, itemgetter
from typing import Any, Literal, NamedTuple, overload

from xparse.errors import InputError, Location
from xparse.formats.entities import get_entity_tag, iterate_entity_spans

BLANK = "_"
NO_SPACE = "SpaceAfter=No"
MAX_WORDS = 3000
_MAX_REPR_LENGTH = 40


class Layout(Enum):
    """The columns and rows in which a file stores its arcs."""

    TREE = "tree"  # one head for each word, in HEAD and DEPREL
    SEMEVAL = "semeval"  # a graph in HEAD and DEPREL, a word's row repeated for each head
    DEPS = "deps"  # a graph in the DEPS column


class Arc(NamedTuple):
    """An arc from `head` to a word, with its `label`. Word IDs start at 1; head 0 is the root."""

    head: int
    label: str


class Confidence(NamedTuple):
    """The probability that an `arc` is correct, and that its `label` is, given a correct arc."""

    arc: float
    label: float


@dataclass(slots=True)
class Word:
    """The CoNLL columns of one word, with its incoming `arcs`."""

    form: str
    lemma: str = BLANK
    upos: str = BLANK
    xpos: str = BLANK
    feats: str = BLANK
    arcs: tuple[Arc, ...] = ()
    misc: str = BLANK
    # The verbatim (head, label) of each arc whose head is -1 (unannotated) or an empty node.
    unresolved_arcs: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    # The verbatim HEAD and DEPREL, or DEPS, whichever the layout does not use. Empty if blank.
    unused_columns: tuple[str, ...] = field(default=(), repr=False)
    # The cells in which a word's later rows differ from its first row, as some do in SemEval data:
    # (row, column, text), with 1-based row and column.
    row_differences: tuple[tuple[int, int, str], ...] = field(default=(), repr=False)
    line: int = field(default=0, repr=False, compare=False)
    # One for each arc, if the parser computed confidences.
    confidences: tuple[Confidence, ...] = field(default=(), repr=False, compare=False)
    # In a parse of raw text, the word is `text[start:end]`.
    start: int | None = field(default=None, repr=False, compare=False)
    end: int | None = field(default=None, repr=False, compare=False)
    # The 1-based word ID, which the containing Sentence assigns.
    id: int = field(default=0, repr=False, compare=False)

    @property
    def confidence(self) -> float | None:
        """The minimum, over the word's arcs, of the probability that arc and label are correct."""
        return min((arc * label for arc, label in self.confidences), default=None)

    @property
    def head(self) -> int | None:
        """The first head: in a tree, the only one."""
        return self.arcs[0].head if self.arcs else None

    @property
    def label(self) -> str | None:
        """The first arc's label."""
        return self.arcs[0].label if self.arcs else None

    def with_arcs(self, arcs: Iterable[Arc], confidences: tuple[Confidence, ...] = ()) -> Word:
        """Return a copy in which `arcs` and their `confidences` replace all existing arcs."""
        # `dataclasses.replace` is five times slower than the constructor, and this runs per word.
        return Word(
            self.form,
            self.lemma,
            self.upos,
            self.xpos,
            self.feats,
            tuple(arcs),
            self.misc,
            (),
            self.unused_columns,
            (),
            self.line,
            confidences,
            self.start,
            self.end,
        )

    def format_deps(self) -> str:
        """Return the word's arcs in the syntax of the DEPS column."""
        return "|".join(map(":".join, self.list_serialized_arcs())) or BLANK

    def list_serialized_arcs(self) -> list[tuple[str, str]]:
        """Return the (head, label) strings of the word's arcs, including `unresolved_arcs`."""
        arcs = [(str(head), label) for head, label in self.arcs]
        if arcs and self.unresolved_arcs:
            return sorted([*arcs, *self.unresolved_arcs], key=lambda arc: _parse_node_id(arc[0]))
        return arcs or list(self.unresolved_arcs)


class Entity(NamedTuple):
    """A named entity of the type `label`. In a parse of raw text, it is `text[start:end]`."""

    label: str
    text: str
    start: int | None
    end: int | None
    words: tuple[Word, ...]

    def __repr__(self) -> str:
        return f"Entity({self.label!r}, {self.text!r}, start={self.start}, end={self.end})"

    def to_json(self) -> dict[str, Any]:
        """Return the entity as a JSON object, with the IDs of its `words`."""
        return self._asdict() | {"words": [word.id for word in self.words]}


type Role = Literal["agent", "patient", "recipient", "time", "location"]


class Argument(NamedTuple):
    """The phrase that has `role` in an event, without its preposition. `word` is its head.

    In a parse of raw text, the phrase is `text[start:end]`.
    """

    role: Role
    text: str
    start: int | None
    end: int | None
    word: Word

    def __repr__(self) -> str:
        return f"Argument({self.role!r}, {self.text!r})"

    def to_json(self) -> dict[str, Any]:
        """Return the argument as a JSON object, with the ID of its `word`."""
        role, text, start, end, word = self
        return {"role": role, "text": text, "start": start, "end": end, "word": word.id}


class Event(NamedTuple):
    """A `predicate` with its `arguments`, in sentence order, and its negation and `modal` verb."""

    predicate: Word
    arguments: tuple[Argument, ...]
    negated: bool
    modal: str | None

    def __repr__(self) -> str:
        fields = [repr(self.predicate.form)]
        fields += [f"{argument.role}={argument.text!r}" for argument in self.arguments]
        fields += ["negated=True"] * self.negated + [f"modal={self.modal!r}"] * bool(self.modal)
        return f"Event({', '.join(fields)})"

    def to_json(self) -> dict[str, Any]:
        """Return the event as a JSON object, with the form and the ID of its `predicate`."""
        return {
            "predicate": self.predicate.form,
            "word": self.predicate.id,
            "arguments": [argument.to_json() for argument in self.arguments],
            "negated": self.negated,
            "modal": self.modal,
        }


@dataclass(slots=True, repr=False)
class Sentence:
    """Words and their arcs. `str(sentence)` is its CoNLL text, with the final blank line."""

    words: list[Word]
    layout: Layout = Layout.TREE
    # Comments, multiword ranges and empty nodes, each with the number of words before it.
    extra_lines: tuple[tuple[int, str], ...] = ()
    location: Location | None = field(default=None, repr=False, compare=False)
    # In a k-best parse: the tree's search score, and the next best trees in descending order.
    log_probability: float | None = field(default=None, repr=False, compare=False)
    alternatives: tuple[Sentence, ...] = field(default=(), repr=False, compare=False)

    def __post_init__(self) -> None:
        for word_id, word in enumerate(self.words, start=1):
            word.id = word_id

    def __len__(self) -> int:
        return len(self.words)

    def __iter__(self) -> Iterator[Word]:
        return iter(self.words)

    @overload
    def __getitem__(self, index: int) -> Word: ...
    @overload
    def __getitem__(self, index: slice) -> list[Word]: ...
    def __getitem__(self, index: int | slice) -> Word | list[Word]:
        """Return `words[index]`. The index is 0-based, so the word with ID 1 is at index 0."""
        return self.words[index]

    def __repr__(self) -> str:
        text = " ".join(self.forms)
        if len(text) > _MAX_REPR_LENGTH:
            text = f"{text[:_MAX_REPR_LENGTH]}…"
        return f"<Sentence of {len(self)} word{'s' * (len(self) != 1)}: {text!r}>"

    def _repr_html_(self) -> str | None:
        """Return the diagram that a notebook displays, or None if an arc cannot be drawn."""
        from xparse.display.page import show

        with suppress(InputError):
            return show(self).fragment
        return None

    @property
    def root(self) -> Word | None:
        """The first word that has an arc from the root, or None if no word has one."""
        return next(
            (self[word_id - 1] for word_id, head, _ in self.iterate_arcs() if not head), None
        )

    @property
    def forms(self) -> list[str]:
        """The FORM of each word."""
        return [word.form for word in self.words]

    @property
    def text(self) -> str:
        """The `# text` comment, or else the forms with the spaces that MISC specifies."""
        return self.get_comment("text") or join_forms(self.words)

    @property
    def entities(self) -> list[Entity]:
        """The named entities that the MISC column marks, in order."""
        spans = iterate_entity_spans(get_entity_tag(word.misc) for word in self.words)
        groups = ((label, tuple(self.words[start:end])) for start, end, label in spans)
        return [
            Entity(label, join_forms(words), words[0].start, words[-1].end, words)
            for label, words in groups
        ]

    @property
    def events(self) -> list[Event]:
        """The events of a Chinese UD tree or SemEval graph, in order. Each access computes them."""
        from xparse.analysis.events import find_events

        return find_events(self)

    @property
    def enhanced_graph(self) -> Sentence | None:
        """The forms and the arcs in a tree's DEPS column, or None if it has no arcs there."""
        from xparse.formats.conll import has_enhanced_graph, read_enhanced_graph

        return read_enhanced_graph(self) if has_enhanced_graph(self) else None

    @property
    def has_entity_tags(self) -> bool:
        """Whether entities are annotated, even if there is none: any word has an `NE` tag."""
        return any(get_entity_tag(word.misc) for word in self.words)

    @property
    def confidence(self) -> float | None:
        """The expected fraction of labeled arcs that are correct."""
        probabilities = [arc * label for word in self.words for arc, label in word.confidences]
        return sum(probabilities) / len(probabilities) if probabilities else None

    @property
    def is_annotated(self) -> bool:
        """Whether every word has a head. In DEPS, which allows headless words, whether any has."""
        has_arcs = (bool(word.arcs) for word in self.words)
        return any(has_arcs) if self.layout is Layout.DEPS else all(has_arcs)

    def children(self, word: Word, *labels: str) -> list[Word]:
        """Return the dependents of `word` in order: all, or those with `labels` or subtypes."""
        return [
            self.words[dependent - 1]
            for dependent, head, label in self.iterate_arcs()
            if head == word.id and (not labels or {label, label.partition(":")[0]} & {*labels})
        ]

    def subtree(self, word: Word) -> list[Word]:
        """Return `word` and all its descendants, in sentence order."""
        dependents = defaultdict(list)
        for dependent, head, _ in self.iterate_arcs():
            dependents[head].append(dependent)
        visited, stack = set(), [word.id]
        while stack:
            visited.add(word_id := stack.pop())
            stack += dependents.pop(word_id, ())
        return [self.words[word_id - 1] for word_id in sorted(visited)]

    def get_comment(self, name: str) -> str | None:
        """Return the value of the comment `# name = value`, or None if there is none."""
        comments = (line.partition("=") for _, line in self.extra_lines if line.startswith("#"))
        values = (value.strip() for key, _, value in comments if key.strip("# ") == name)
        return next(values, None)

    def get_tags(self, column: str) -> list[str]:
        """Return each word's tag in `column`, which is "upos" or "xpos"."""
        return list(map(attrgetter(column), self.words))

    def has_tags(self, column: str) -> bool:
        """Return whether the sentence is empty or has a tag in `column`, "upos" or "xpos"."""
        return not self.words or self.get_tags(column).count(BLANK) < len(self.words)

    def iterate_arcs(self) -> Iterator[tuple[int, int, str]]:
        """Yield every arc as (dependent, head, label)."""
        for dependent, word in enumerate(self.words, start=1):
            for head, label in word.arcs:
                yield dependent, head, label

    def with_arcs(self, arcs: Iterable[Iterable[Arc]]) -> Sentence:
        """Return a copy in which each word's arcs are replaced by its element of `arcs`."""
        words = [
            word.with_arcs(word_arcs) for word, word_arcs in zip(self.words, arcs, strict=True)
        ]
        return Sentence(words, self.layout, self.extra_lines, self.location)

    def prepare_for_layout(self, layout: Layout) -> Sentence:
        """Return the sentence in `layout`, ready for new arcs. The other columns are preserved."""
        if (layout is Layout.DEPS) == (self.layout is Layout.DEPS):
            return self if layout is self.layout else replace(self, layout=layout)
        words = [word.with_arcs(()) for word in self.words]
        for word, original in zip(words, self.words, strict=True):
            first_row = next(iter(original.list_serialized_arcs()), ())
            word.unused_columns = first_row if layout is Layout.DEPS else (original.format_deps(),)
        return replace(self, words=words, layout=layout)

    def locate_word(self, word: Word) -> Location | None:
        """Return the file and line of `word`, or the sentence's location if it has no line."""
        if self.location and word.line:
            return self.location._replace(line=word.line)
        return self.location

    def to_json(self) -> dict[str, Any]:
        """Return the tokens, any tags, text and entities, the arcs and the events as JSON.

        A tree has `heads` and `labels`, and a graph has `arcs`. Confidences are in the same order.
        """
        result: dict[str, Any] = {"tokens": self.forms}
        if column := next(filter(self.has_tags, ("upos", "xpos")), None):
            result["tags"] = self.get_tags(column)
        if (text := self.get_comment("text")) is not None:
            result["text"] = text
        if self.words and self.words[0].start is not None:
            result["offsets"] = [[word.start, word.end] for word in self]
        if self.layout is Layout.TREE:
            result["heads"] = [word.head for word in self]
            result["labels"] = [word.label for word in self]
            # DEPS that a parse copied from its input are not validated.
            with suppress(InputError):
                if any(word.unused_columns for word in self) and (graph := self.enhanced_graph):
                    result["enhanced_arcs"] = _serialize_arcs(graph)
        else:
            result["arcs"] = _serialize_arcs(self)
        if self.has_entity_tags:
            result["entities"] = [entity.to_json() for entity in self.entities]
        result["events"] = [event.to_json() for event in self.events]
        if (confidence := self.confidence) is not None:
            pairs = [pair for word in self for pair in word.confidences]
            result["arc_confidences"] = [round(pair.arc, 3) for pair in pairs]
            result["label_confidences"] = [round(pair.label, 3) for pair in pairs]
            result["confidence"] = round(confidence, 3)
        if self.log_probability is not None:
            result["log_probability"] = round(self.log_probability, 3)
        if self.alternatives:
            result["alternatives"] = [tree.to_json() for tree in self.alternatives]
        return result

    def to_records(self) -> list[dict[str, str | int | float | None]]:
        """Return one flat dict for each word, such as `pandas.DataFrame` takes.

        Every dict has the same keys, and a blank column is None. In a graph, `head` and `label`
        are those of the first arc, and `deps` has all arcs.
        """
        sentence_id, is_tree = self.get_comment("sent_id"), self.layout is Layout.TREE
        return [
            {
                "sent_id": sentence_id,
                "id": word.id,
                "form": word.form,
                "lemma": _blank_to_none(word.lemma),
                "upos": _blank_to_none(word.upos),
                "xpos": _blank_to_none(word.xpos),
                "feats": _blank_to_none(word.feats),
                "head": word.head,
                "label": word.label,
                "deps": _blank_to_none(_get_tree_deps(word) if is_tree else word.format_deps()),
                "misc": _blank_to_none(word.misc),
                "start": word.start,
                "end": word.end,
                "confidence": word.confidence,
            }
            for word in self
        ]

    def __str__(self) -> str:
        rows = [
            _format_rows(word_id, word, self.layout)
            for word_id, word in enumerate(self.words, start=1)
        ]
        for index, line in reversed(sorted(self.extra_lines, key=itemgetter(0))):
            rows.insert(index, f"{line}\n")
        return "".join(rows) + "\n" * bool(rows)


def join_forms(words: Iterable[Word]) -> str:
    """Return the forms of `words`, with the spaces between them that MISC specifies."""
    return "".join(word.form + " " * (NO_SPACE not in word.misc) for word in words).removesuffix(
        " "
    )


def check_length(word_count: int, location: Location | None = None) -> None:
    """Raise InputError at `location` if `word_count` exceeds `MAX_WORDS`."""
    if word_count > MAX_WORDS:
        raise InputError(f"the sentence is over the limit of {MAX_WORDS} words", location)


def _serialize_arcs(graph: Sentence) -> list[dict[str, int | str]]:
    return [
        {"dependent": dependent, "head": head, "label": label}
        for dependent, head, label in graph.iterate_arcs()
    ]


def _blank_to_none(cell: str) -> str | None:
    return None if cell == BLANK else cell


def _get_tree_deps(word: Word) -> str:
    """Return the DEPS cell of `word`, in a layout that stores its arcs in HEAD and DEPREL."""
    return word.unused_columns[0] if word.unused_columns else BLANK


def _format_rows(word_id: int, word: Word, layout: Layout) -> str:
    """Return the CoNLL rows of `word`: one in DEPS, and otherwise one for each arc."""
    prefix = f"{word_id}\t{word.form}\t{word.lemma}\t{word.upos}\t{word.xpos}\t{word.feats}"
    if layout is Layout.DEPS:
        head, label = word.unused_columns or (BLANK, BLANK)
        return f"{prefix}\t{head}\t{label}\t{word.format_deps()}\t{word.misc}\n"
    deps = _get_tree_deps(word)
    if len(word.arcs) == 1 and not (word.unresolved_arcs or word.row_differences):
        [(head_id, label)] = word.arcs
        return f"{prefix}\t{head_id}\t{label}\t{deps}\t{word.misc}\n"
    arcs = word.list_serialized_arcs() if word.unresolved_arcs else word.arcs or [(BLANK, BLANK)]
    rows = [f"{prefix}\t{head}\t{label}\t{deps}\t{word.misc}" for head, label in arcs]
    for row, column, text in word.row_differences:
        cells = rows[row - 1].split("\t")
        cells[column - 1] = text
        rows[row - 1] = "\t".join(cells)
    return "\n".join(rows) + "\n"


def _parse_node_id(node_id: str) -> list[int]:
    """Return the sort key of `node_id`, such as [3, 1] for the empty node `3.1`."""
    return [-1] if node_id == BLANK else [int(part) for part in node_id.split(".")]
