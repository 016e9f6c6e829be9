"""xparse as a spaCy pipeline component: `spacy.blank("zh").add_pipe("xparse")`."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import tee
from pathlib import Path
from typing import Any, Self

from spacy.language import Language
from spacy.tokens import Doc, Span, SpanGroup, Token
from spacy.util import filter_spans

import xparse
from xparse.builtin import BUILT_IN
from xparse.errors import InputError
from xparse.features.dictionary import Dictionary, load_dictionary
from xparse.formats.sentence import BLANK, Entity, Sentence, Word
from xparse.formats.validation import UNIVERSAL_TAGS

_DICTIONARY_FILE = "dictionary.json"


class XparseComponent:
    """Replaces each Doc by one of the same text, with xparse's words, tags, trees and entities.

    `model` and `load_options` are passed to `xparse.load`, and `parse_options` to `parse_texts`.
    `dictionary` is the path or the lines of a user dictionary.
    """

    def __init__(
        self,
        model: str,
        load_options: dict[str, Any],
        parse_options: dict[str, Any],
        dictionary: str | list[str] | None = None,
    ) -> None:
        self.parser, self.parse_options = xparse.load(model, **load_options), parse_options
        self._dictionary_source = dictionary
        if self.parser.parses_graphs:
            raise InputError("a spaCy token has one head, and this model parses graphs", model)

    @cached_property
    def dictionary(self) -> Dictionary | None:
        """The dictionary, read lazily: a saved pipeline has a copy, and the file may not exist."""
        return None if self._dictionary_source is None else load_dictionary(self._dictionary_source)

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int = 0) -> Iterator[Doc]:
        """Yield a parsed Doc for each of `docs`. `batch_size` is ignored: xparse batches them."""
        originals, copies = tee(docs)
        texts = (doc.text for doc in copies)
        parses = self.parser.parse_texts(
            texts, confidence=False, dictionary=self.dictionary, **self.parse_options
        )
        return map(_build_doc, originals, parses, strict=False)

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        """Return the dictionary as JSON, with the setting that it was read from."""
        tags = None if self.dictionary is None else self.dictionary.tags
        return json.dumps({"source": self._dictionary_source, "tags": tags}).encode()

    def from_bytes(self, data: bytes, *, exclude: Iterable[str] = ()) -> Self:
        """Restore the dictionary from `data`, unless the `dictionary` setting has changed."""
        saved = json.loads(data)
        if saved["tags"] is not None and saved["source"] == self._dictionary_source:
            self.dictionary = Dictionary(saved["tags"])
        return self

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Save the dictionary in the directory `path`."""
        Path(path).mkdir(parents=True, exist_ok=True)
        Path(path, _DICTIONARY_FILE).write_bytes(self.to_bytes())

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        """Restore the dictionary from the directory `path`, if one was saved there."""
        dictionary_path = Path(path, _DICTIONARY_FILE)
        return self.from_bytes(dictionary_path.read_bytes()) if dictionary_path.exists() else self


@Language.factory(
    "xparse",
    default_config={
        "model": BUILT_IN,
        "tagger": None,
        "device": "cpu",
        "precision": None,
        "dictionary": None,
        "merge_affixes": False,
        "whole_words": False,
        "wrapped": False,
        "ignore_spaces": False,
    },
    assigns=[
        "token.pos",
        "token.tag",
        "token.head",
        "token.dep",
        "token.is_sent_start",
        "token.morph",
        "token.lemma",
        "token.ent_iob",
        "token.ent_type",
        "doc.ents",
    ],
    retokenizes=True,
)
def make_component(
    nlp: Language,
    name: str,
    model: str,
    tagger: str | None,
    device: str,
    precision: str | None,
    dictionary: str | list[str] | None,
    merge_affixes: bool,
    whole_words: bool,
    wrapped: bool,
    ignore_spaces: bool,
) -> XparseComponent:
    """Return the component for spaCy's factory.

    `model`, `tagger`, `device` and `precision` are the arguments of `xparse.load`. The settings
    after them are those of `Parser.parse_texts`.
    """
    return XparseComponent(
        model,
        {"tagger": tagger, "device": device, "precision": precision},
        {
            "merge_affixes": merge_affixes,
            "whole_words": whole_words,
            "wrapped": wrapped,
            "ignore_spaces": ignore_spaces,
        },
        dictionary,
    )


def _build_doc(original: Doc, parses: list[Sentence]) -> Doc:
    """Return a Doc with the text of `original` and the words and trees of `parses`.

    A gap between words, other than a single space, is a token that depends on the preceding word.
    """
    text, offset = original.text, 0
    # By start offset: a token's text, whether a space follows, UPOS, tag, label and head's offset.
    rows: dict[int, tuple[str, bool, str, str, str, int | None]] = {}

    def add_gap(end: int, head_start: int | None) -> None:
        if offset < end:
            rows[offset] = text[offset:end], False, "SPACE", "_SP", "dep", head_start

    previous_start = parses[0].words[0].start if parses else 0
    for parse in parses:
        for word in parse:
            assert word.start is not None
            assert word.end is not None
            add_gap(word.start, previous_start)
            has_space = text.startswith(" ", word.end)
            head = parse.words[word.head - 1] if word.head else word
            rows[word.start] = (
                text[word.start : word.end],
                has_space,
                word.upos if word.upos in UNIVERSAL_TAGS else "",
                word.upos if word.xpos == BLANK else word.xpos,
                str(word.label) if word.head else "ROOT",
                head.start,
            )
            previous_start, offset = word.start, word.end + has_space
    add_gap(len(text), previous_start)
    if not rows:
        return original

    token_indices: dict[int | None, int] = {start: index for index, start in enumerate(rows)}
    words, spaces, pos, tags, deps, heads = map(list, zip(*rows.values(), strict=True))
    heads = [token_indices[start] for start in heads]
    doc = Doc(original.vocab, words, spaces, pos=pos, tags=tags, deps=deps, heads=heads)
    doc.user_data, doc._context = original.user_data, original._context  # for `as_tuples`
    for parse in parses:
        for word in parse:
            _set_token_attributes(doc[token_indices[word.start]], word)
    _copy_annotations(original, doc)
    if any(parse.has_entity_tags for parse in parses):
        _add_entities(doc, [entity for parse in parses for entity in parse.entities], token_indices)
    return doc


def _set_token_attributes(token: Token, word: Word) -> None:
    """Set the norm, lemma and morphological features of `token` from `word`."""
    if word.form != token.text:
        token.norm_ = word.form  # without the white space inside the token
    if word.lemma != BLANK or word.form == BLANK:
        token.lemma_ = word.lemma
    if word.feats != BLANK:
        token.set_morph(word.feats)  # type: ignore[attr-defined]  # missing from spaCy's stubs


def _add_entities(doc: Doc, entities: list[Entity], token_indices: dict[int | None, int]) -> None:
    """Add those of `entities` that overlap none of `doc.ents`. `token_indices` are by offset."""
    spans = []
    for entity in entities:
        first, last = (token_indices[word.start] for word in (entity.words[0], entity.words[-1]))
        span = Span(doc, first, last + 1, label=entity.label)
        if not any(token.ent_type for token in span):
            spans.append(span)
    doc.set_ents([*doc.ents, *spans])


def _copy_annotations(source: Doc, target: Doc) -> None:
    """Copy `cats`, `spans` and `ents`. Each span expands to the tokens of `target` it overlaps."""
    target.cats = source.cats
    has_entities = source.has_annotation("ENT_IOB")
    if not (has_entities or source.spans):
        return
    starts = [token.idx for token in target]

    def align_span(span: Span) -> Span:
        end = bisect_left(starts, span.end_char)
        start = bisect_right(starts, span.start_char) - 1 if len(span) else end
        return Span(target, start, end, label=span.label, kb_id=span.kb_id, span_id=span.id)

    for key, group in source.spans.items():
        spans = list(map(align_span, group))
        target.spans[key] = SpanGroup(target, name=group.name, attrs=group.attrs, spans=spans)
    if has_entities:
        target.set_ents(filter_spans(map(align_span, source.ents)))
