"""The prediction path that the `xparse` command, the Python API and the predictors share."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from more_itertools import constrained_batches, split_after

from xparse.analysis.enhanced import add_enhanced_graph
from xparse.analysis.whole_words import merge_tree_affixes, merge_whole_words
from xparse.decoding.arrays import Floats
from xparse.errors import InputError, Location
from xparse.features.batching import BatchSize, build_batches, restore_order
from xparse.features.dictionary import Dictionary, load_dictionary
from xparse.features.units import normalize_forms, to_raw_sentence
from xparse.formats.sentence import Layout, Sentence, check_length
from xparse.formats.tokens import build_sentence
from xparse.formats.validation import find_structure_errors, validate_gold
from xparse.io.reading import PathLike, split_lines
from xparse.pipeline.backend import Backend, EncodedWords
from xparse.pipeline.graphs import GraphDecoder
from xparse.pipeline.results import ParseOptions, SegmentedSentence, build_sentences
from xparse.pipeline.trees import TreeDecoder
from xparse.pipeline.word_encoders import WordEncoder
from xparse.scoring.alignment import Passage, align_sentences
from xparse.scoring.counts import ScoringOptions, count_passage, sum_counts
from xparse.scoring.scores import compute_scores
from xparse.text.inputs import InputSentence
from xparse.text.raw_sentence import RawSentence
from xparse.text.splitting import split_sentences

# Sentences are sorted by length within a window of this many words, which bounds memory.
WINDOW_WORDS = 50_000
MAX_K_BEST = 50
# Above this beam size, batches are smaller, so that memory does not grow with the beam.
_MAX_FULL_BATCH_BEAM_SIZE = 16

# A file of words to keep whole, or its lines.
type DictionarySource = PathLike | Iterable[str] | Dictionary


class Parser:
    """A trained model, ready to parse. `xparse.load` returns one.

    `word_encoder` finds and encodes the words, and `decoder` predicts the arcs. `layout` is that
    of the training data and of the parses. `scoring_options` are those of the model's metric.
    """

    def __init__(
        self,
        word_encoder: WordEncoder,
        decoder: TreeDecoder | GraphDecoder,
        layout: Layout,
        scoring_options: ScoringOptions,
    ) -> None:
        self.word_encoder, self.decoder = word_encoder, decoder
        self.layout, self.scoring_options = layout, scoring_options

    @property
    def backend(self) -> Backend:
        return self.word_encoder.runner.backend

    @property
    def reads_text(self) -> bool:
        return self.word_encoder.reads_text

    @property
    def parses_graphs(self) -> bool:
        return isinstance(self.decoder, GraphDecoder)

    def parse(
        self,
        sentences: Iterable[Sequence[str] | Sentence],
        *,
        tags: Iterable[Sequence[str]] | None = None,
        confidence: bool = True,
        keep_arcs: bool = False,
        k_best: int = 1,
        enhanced: bool = False,
        case_markers: bool = False,
    ) -> list[Sentence]:
        """Parse `sentences`, which are Sentences or lists of tokens, and return new Sentences.

        Args:
            tags: The POS tags of each list of tokens, for a model that needs them.
            confidence: Compute each arc's confidence, which takes a little time.
            keep_arcs: For trees, keep the input's arcs, which are otherwise never read.
            k_best: For trees, a value above 1 gives each parse its `alternatives`.
            enhanced: For trees, also write the enhanced UD graph in DEPS.
            case_markers: Write that graph with case markers in its labels, as in `obl:在`.
        """
        inputs = list(_require_iterable(sentences, "sentences"))
        tag_lists = [None] * len(inputs) if tags is None else list(_require_iterable(tags, "tags"))
        if len(tag_lists) != len(inputs):
            raise InputError(f"{len(inputs)} sentences but {len(tag_lists)} lists of tags")
        validated = list(map(_to_input_sentence, count(1), inputs, tag_lists))
        options = self._build_options(
            confidence=confidence,
            keep_arcs=keep_arcs,
            k_best=k_best,
            enhanced=enhanced,
            case_markers=case_markers,
        )
        return list(self._parse_windows(validated, options))

    def parse_text(
        self,
        text: str,
        *,
        wrapped: bool = False,
        ignore_spaces: bool = False,
        dictionary: DictionarySource | None = None,
        merge_affixes: bool = False,
        whole_words: bool = False,
        confidence: bool = True,
        k_best: int = 1,
        enhanced: bool = False,
        case_markers: bool = False,
    ) -> list[Sentence]:
        """Split `text` into sentences and words, and return the sentences tagged and parsed.

        Args:
            wrapped: A line may end inside a sentence or a word.
            ignore_spaces: White space between two Han characters is not a word boundary.
            dictionary: The path of a file of words to keep whole, or a list of its lines.
            merge_affixes: For trees, join each affix to its stem, as in 图书 and 馆.
            whole_words: For trees, also join the parts of names and of listed words.
            confidence: Compute each arc's confidence, which takes a little time.
            k_best: For trees, a value above 1 gives each parse its `alternatives`.
            enhanced: For trees, also write the enhanced UD graph in DEPS.
            case_markers: Write that graph with case markers in its labels, as in `obl:在`.
        """
        options = self._build_options(
            confidence=confidence,
            k_best=k_best,
            dictionary=dictionary,
            merge_affixes=merge_affixes,
            whole_words=whole_words,
            enhanced=enhanced,
            case_markers=case_markers,
        )
        lines = split_lines(text)
        sentences = split_sentences(lines, "text", wrapped=wrapped, ignore_spaces=ignore_spaces)
        return list(self._parse_windows(sentences, options))

    def parse_texts(
        self,
        texts: Iterable[str],
        *,
        wrapped: bool = False,
        ignore_spaces: bool = False,
        dictionary: DictionarySource | None = None,
        merge_affixes: bool = False,
        whole_words: bool = False,
        confidence: bool = True,
        k_best: int = 1,
        enhanced: bool = False,
        case_markers: bool = False,
    ) -> Iterator[list[Sentence]]:
        """Yield the result of `parse_text`, with the same options, for each of `texts`.

        It reads ahead, so that one batch can have sentences of several texts. Sentences are
        numbered consecutively across `texts`, so each `sent_id` is unique.
        """
        options = self._build_options(
            confidence=confidence,
            k_best=k_best,
            dictionary=dictionary,
            merge_affixes=merge_affixes,
            whole_words=whole_words,
            enhanced=enhanced,
            case_markers=case_markers,
        )
        sentences = _split_texts(_require_iterable(texts, "texts"), wrapped, ignore_spaces)
        groups = split_after(self._parse_windows(sentences, options), lambda parse: not parse.words)
        return (parses[:-1] for parses in groups)

    def stream(
        self,
        sentences: Iterable[Sequence[str] | InputSentence],
        *,
        confidence: bool = True,
        keep_arcs: bool = False,
        k_best: int = 1,
        dictionary: DictionarySource | None = None,
        merge_affixes: bool = False,
        whole_words: bool = False,
        enhanced: bool = False,
        case_markers: bool = False,
    ) -> Iterator[Sentence]:
        """Yield the parse of each of `sentences`, in order and in constant memory.

        `parse` and `parse_text` describe the options.
        """
        options = self._build_options(
            confidence=confidence,
            keep_arcs=keep_arcs,
            k_best=k_best,
            dictionary=dictionary,
            merge_affixes=merge_affixes,
            whole_words=whole_words,
            enhanced=enhanced,
            case_markers=case_markers,
        )
        inputs = map(_to_input_sentence, count(1), _require_iterable(sentences, "sentences"))
        return self._parse_windows(inputs, options)

    def score(self, gold: Iterable[Sentence]) -> dict[str, float]:
        """Return LAS and UAS, or LF, UF, NLF and NUF, given the words and any tags of `gold`."""
        return self._score_passages(self.align_parses(gold, from_text=False))

    def score_from_text(self, gold: Iterable[Sentence]) -> dict[str, float]:
        """Return the same metrics as `score`, given only the characters of `gold`."""
        return self._score_passages(self.align_parses(gold, from_text=True))

    def align_parses(self, gold: Iterable[Sentence], *, from_text: bool) -> list[Passage]:
        """Parse `gold`, from its characters if `from_text`, and align the parses with it."""
        sentences = _to_gold_sentences(gold)
        inputs = map(to_raw_sentence, sentences) if from_text else sentences
        expected = map(normalize_forms, sentences) if from_text else sentences
        return align_sentences(expected, self.stream(inputs, confidence=False))

    def encode_sentences(self, sentences: Iterable[Sentence]) -> Iterator[Floats]:
        """Yield the encoder's states, (node, hidden), for each of `sentences`."""
        for window in constrained_batches(sentences, WINDOW_WORDS, strict=False):
            segmented = self.word_encoder.segment_words(window, None)
            groups, batches = build_batches(segmented, _count_words, self.backend.batch_size)
            yield from restore_order(groups, self.backend.map(self._encode_batch, batches))

    def _score_passages(self, passages: Iterable[Passage]) -> dict[str, float]:
        counts = [count_passage(passage, self.scoring_options) for passage in passages]
        return compute_scores(sum_counts(counts), graphs=self.parses_graphs)

    def _build_options(
        self,
        *,
        confidence: bool,
        k_best: int,
        keep_arcs: bool = False,
        dictionary: DictionarySource | None = None,
        merge_affixes: bool = False,
        whole_words: bool = False,
        enhanced: bool = False,
        case_markers: bool = False,
    ) -> ParseOptions:
        """Return the arguments as ParseOptions, validated and with `dictionary` loaded."""
        if not (isinstance(k_best, int) and 1 <= k_best <= MAX_K_BEST):
            raise InputError(f"k-best should be from 1 to {MAX_K_BEST}, not {k_best!r}")
        if (keep_arcs or k_best > 1 or merge_affixes or whole_words) and self.parses_graphs:
            raise InputError(
                "keeping arcs, k-best and merging words are for tree models, not for graphs"
            )
        enhanced = enhanced or case_markers
        if enhanced and self.parses_graphs:
            raise InputError("enhanced graphs are derived from trees; this model parses graphs")
        if not isinstance(dictionary, Dictionary | None):
            dictionary = load_dictionary(dictionary)
        return ParseOptions(
            confidence,
            keep_arcs,
            k_best,
            dictionary,
            merge_affixes,
            whole_words,
            enhanced,
            case_markers,
        )

    def _parse_windows(
        self, sentences: Iterable[InputSentence], options: ParseOptions
    ) -> Iterator[Sentence]:
        """Yield the parse of each of `sentences`, of which one window is in memory at a time."""
        window_size = WINDOW_WORDS // options.k_best
        windows = constrained_batches(sentences, window_size, get_len=_count_lines, strict=False)
        for index, window in enumerate(windows):
            if index:
                self.backend.release_memory()
            parses = iter(self._parse_window(list(filter(len, window)), options))
            for sentence in window:
                if isinstance(sentence, RawSentence):
                    yield _enhance_tree(_merge_words(next(parses), options), options)
                elif sentence.words:
                    yield _enhance_tree(next(parses), options)
                else:
                    yield sentence.with_arcs([]).prepare_for_layout(self.layout)

    def _parse_window(
        self, sentences: Sequence[InputSentence], options: ParseOptions
    ) -> list[Sentence]:
        """Return the parses of `sentences`, none of which is empty."""
        if options.keep_arcs:
            _require_partial_trees(sentences)
        segmented = self.word_encoder.segment_words(sentences, options.dictionary)
        groups, batches = build_batches(segmented, _count_words, self._get_batch_size(options))
        return restore_order(groups, self.backend.map(partial(self._parse_batch, options), batches))

    def _parse_batch(
        self, options: ParseOptions, batch: Sequence[SegmentedSentence]
    ) -> list[Sentence]:
        encoded = self.word_encoder.encode_words(batch)
        parses = decode_sentences(self.decoder, encoded, batch, self.layout, options)
        self.word_encoder.annotator.annotate(encoded, parses)
        return parses

    def _encode_batch(self, batch: Sequence[SegmentedSentence]) -> list[Floats]:
        batch_states = self.backend.to_numpy(self.word_encoder.encode_words(batch).states)
        pairs = zip(batch_states, batch, strict=True)
        return [states[: len(sentence.output_sentence) + 1] for states, sentence in pairs]

    def _get_batch_size(self, options: ParseOptions) -> BatchSize:
        """Return the backend's batch size, reduced if `options` or the decoder need a wide beam."""
        if isinstance(self.decoder, GraphDecoder):
            return self.backend.batch_size
        max_tokens, max_padding = self.backend.batch_size
        divisor = math.ceil(self.decoder.get_beam_size(options) / _MAX_FULL_BATCH_BEAM_SIZE)
        return BatchSize(max_tokens // divisor, max_padding)


def decode_sentences(
    decoder: TreeDecoder | GraphDecoder,
    encoded: EncodedWords,
    batch: Sequence[SegmentedSentence],
    layout: Layout,
    options: ParseOptions,
) -> list[Sentence]:
    """Return the parses of `batch` in `layout`, which `decoder` finds from `encoded` and `options`.

    Validation during training calls it too, on the encoder output that it has for the loss.
    """
    decoded = decoder.decode(encoded, batch, options)
    return build_sentences(batch, decoded, decoder.labels, layout, options)


def _merge_words(parse: Sentence, options: ParseOptions) -> Sentence:
    """Return `parse`, of raw text, with the words merged that `options` ask for."""
    if options.whole_words:
        return merge_whole_words(parse)
    return merge_tree_affixes(parse) if options.merge_affixes else parse


def _enhance_tree(parse: Sentence, options: ParseOptions) -> Sentence:
    if not options.enhanced:
        return parse
    return add_enhanced_graph(parse, case_markers=options.case_markers)


def _split_texts(
    texts: Iterable[str], wrapped: bool, ignore_spaces: bool
) -> Iterator[InputSentence]:
    """Yield the sentences of each of `texts`, and then an empty Sentence that marks its end."""
    sentence_ids = count(1)
    for number, text in enumerate(texts, start=1):
        source = f"text {number}"
        lines = split_lines(text, source)
        sentences = split_sentences(lines, source, wrapped=wrapped, ignore_spaces=ignore_spaces)
        for sentence in sentences:
            sentence.sentence_id = next(sentence_ids)
            yield sentence
        yield Sentence([])


def _count_words(sentence: SegmentedSentence) -> int:
    return len(sentence.output_sentence)


def _count_lines(sentence: InputSentence) -> int:
    """Return an upper bound on the number of CoNLL lines of `sentence`, its size in a window."""
    return len(sentence) + (len(sentence.extra_lines) if isinstance(sentence, Sentence) else 0) + 1


def _require_iterable[Item](value: Iterable[Item], name: str) -> Iterable[Item]:
    """Return `value`, the argument `name`, if it is a collection of items and not a single one."""
    if isinstance(value, str | bytes | Sentence | Mapping) or not isinstance(value, Iterable):
        message = f"{name} should be a list or an iterator, not a {type(value).__name__}"
        raise InputError(message + "; for raw text, see parse_text" * isinstance(value, str))
    return value


def _to_input_sentence(
    number: int, sentence: Sequence[str] | InputSentence, tags: Sequence[str] | None = None
) -> InputSentence:
    """Return `sentence` validated, or built from its tokens and `tags`. Errors name `number`."""
    if isinstance(sentence, RawSentence):
        return sentence
    location = Location(f"sentence {number}")
    if not isinstance(sentence, Sentence):
        return build_sentence(sentence, tags, location=location)
    if tags is not None:
        raise InputError("tags go with lists of tokens; a Sentence holds its own", location)
    check_length(len(sentence), sentence.location or location)
    return sentence


def _to_gold_sentences(gold: Iterable[Sentence]) -> list[Sentence]:
    """Return the sentences of `gold` that have words, with their annotation validated."""
    sentences = list(_require_iterable(gold, "gold"))
    for number, sentence in enumerate(sentences, start=1):
        if not isinstance(sentence, Sentence):
            message = f"gold should be Sentences, as from read_conll, found {sentence!r:.40}"
            raise InputError(message, f"sentence {number}")
    return list(validate_gold(sentences, "gold"))


def _require_partial_trees(sentences: Iterable[InputSentence]) -> None:
    """Raise unless the arcs of each of `sentences` are a subset of some tree."""
    for sentence in sentences:
        if isinstance(sentence, RawSentence):
            continue
        for word in sentence:
            if len(word.arcs) > 1:
                message = f"{word.form!r} has several heads in a tree"
                raise InputError(message, sentence.locate_word(word))
        for error in find_structure_errors(replace(sentence, layout=Layout.TREE)):
            raise error
