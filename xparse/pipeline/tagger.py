"""Word segmentation and POS tagging, from a network's label probabilities for each unit."""

from collections.abc import Callable, Container, Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise, repeat
from typing import cast

import numpy as np

from xparse.decoding.arrays import Floats, Indices, Mask, replace_non_finite
from xparse.decoding.repair import TagScores
from xparse.decoding.words import compute_boundary_probabilities, decode_words, tag_joined_suffixes
from xparse.errors import InputError
from xparse.features.batching import build_batches, restore_order
from xparse.features.dictionary import Dictionary
from xparse.features.dictionary_entries import UPOS_BY_JIEBA_TAG
from xparse.features.feature_set import FeatureSet
from xparse.features.units import (
    BOUNDARY,
    NO_LABEL,
    POSITIONS,
    Segmentation,
    UnitSequence,
    build_unit_labels,
    build_unit_sequence,
    normalize_forms,
    to_raw_sentence,
)
from xparse.features.vocabulary import Vocabulary
from xparse.formats.sentence import BLANK, Sentence
from xparse.pipeline.backend import BackendArray, BatchRunner, Step
from xparse.pipeline.results import EncodedUnits, SegmentedSentence
from xparse.scoring.counts import ScoringOptions, count_sentences, sum_counts
from xparse.scoring.scores import compute_word_scores
from xparse.text.inputs import InputSentence
from xparse.text.raw_sentence import RawSentence


class Tagger:
    """Segments raw text and predicts the tags of one `column`, "upos" or "xpos"."""

    def __init__(self, runner: BatchRunner, decoder: WordDecoder, column: str) -> None:
        self.runner, self.decoder, self.column = runner, decoder, column

    def tag_sentences(
        self,
        sentences: Sequence[InputSentence],
        known_tags: Container[str] | None,
        dictionary: Dictionary | None = None,
    ) -> list[SegmentedSentence]:
        """Return `sentences` with words and tags: raw text is segmented, and blank tags are filled.

        In the model input, a predicted tag also replaces each tag outside `known_tags`, unless
        that is None. The entries of `dictionary` are kept whole.
        """

        def is_usable(tag: str) -> bool:
            return tag != BLANK and (known_tags is None or tag in known_tags)

        results = {
            index: SegmentedSentence(sentence, sentence)
            for index, sentence in enumerate(sentences)
            if isinstance(sentence, Sentence)
            and all(map(is_usable, sentence.get_tags(self.column)))
        }
        indices = [index for index in range(len(sentences)) if index not in results]
        predictions = self.segment([sentences[index] for index in indices], dictionary)
        for index, prediction in zip(indices, predictions, strict=True):
            model_input = prediction.model_input
            if isinstance(sentence := sentences[index], Sentence):
                segmentation = cast(EncodedUnits, prediction.units).segmentation
                model_input = apply_segmentation(sentence, segmentation, self.column, is_usable)
            results[index] = prediction._replace(model_input=model_input, units=None)
        return [results[index] for index in range(len(sentences))]

    def segment(
        self, sentences: Sequence[InputSentence], dictionary: Dictionary | None = None
    ) -> list[SegmentedSentence]:
        """Return each of `sentences` with its words, its tags and its unit states.

        The entries of `dictionary` are kept whole.
        """
        backend = self.runner.backend
        inputs = [(sentence, build_unit_sequence(sentence)) for sentence in sentences]
        groups, batches = build_batches(
            inputs, lambda pair: len(pair[1].tokens), backend.batch_size
        )
        return restore_order(groups, backend.map(partial(self._segment_batch, dictionary), batches))

    def score(self, gold: Sequence[Sentence]) -> dict[str, float]:
        """Return the F1 of tags and of words, from the characters of the `gold` sentences."""
        tagged = self.tag_sentences(list(map(to_raw_sentence, gold)), None)
        predicted = [sentence.output_sentence for sentence in tagged]
        scoring_options = ScoringOptions.create_official(graphs=False, tags=self.column)
        counts = count_sentences(map(normalize_forms, gold), predicted, scoring_options)
        return compute_word_scores(sum_counts(counts))

    def validate_compatibility(self, features: FeatureSet, vocabulary: Vocabulary) -> None:
        """Raise unless a parser with `features` and `vocabulary` can read this tagger's tags."""
        for column, namespace in features.tag_namespaces.items():
            if column != self.column:
                raise InputError(
                    f"the tagger predicts {self.column.upper()}, but the parser reads "
                    f"{column.upper()}"
                )
            unknown_tags = [tag for tag in self.decoder.tags if tag not in vocabulary[namespace]]
            if 2 * len(unknown_tags) > len(self.decoder.tags):
                raise InputError(
                    f"the parser does not know the tagger's tags, such as {unknown_tags[0]}: "
                    "train both on one treebank"
                )

    def _segment_batch(
        self, dictionary: Dictionary | None, batch: Sequence[tuple[InputSentence, UnitSequence]]
    ) -> list[SegmentedSentence]:
        sentences, sequences = zip(*batch, strict=True)
        tokens = [sequence.tokens for sequence in sequences]
        states, probabilities = self.runner.run(Step.ENCODE_UNITS, tokens)
        probabilities = self.runner.backend.to_numpy(probabilities)
        segmentations = self.decoder.decode(probabilities, sequences, dictionary)
        return [
            build_segmented_sentence(*arguments, self.decoder, self.column)
            for arguments in zip(sentences, segmentations, states, strict=True)
        ]


class WordDecoder:
    """Decodes words and tags. `label_names` are the unit labels, such as `B-NOUN`, in id order."""

    def __init__(self, label_names: Iterable[str]) -> None:
        self._label_ids = {name: index for index, name in enumerate(label_names)}
        labels = [name.split("-", 1) for name in self._label_ids]
        self.tags = sorted({tag for _, tag in labels})
        self.positions = np.array([POSITIONS.index(position) for position, _ in labels])
        self._tag_indices = np.array([self.tags.index(tag) for _, tag in labels])
        self._position_one_hot = np.eye(len(POSITIONS), dtype=np.float32).take(self.positions, 1)
        # By a dictionary's tag, the model's tags that it allows. The model's own names override.
        allowed_tags = UPOS_BY_JIEBA_TAG | {tag: (tag,) for tag in self.tags}
        masks = {
            tag: np.array([name in allowed for name in self.tags])
            for tag, allowed in allowed_tags.items()
        }
        self._tag_masks = {tag: mask for tag, mask in masks.items() if mask.any()}

    def decode(
        self,
        probabilities: Floats,
        sequences: Sequence[UnitSequence],
        dictionary: Dictionary | None = None,
    ) -> list[Segmentation]:
        """Return the segmentation of each of `sequences`, with `dictionary`'s entries kept whole.

        `probabilities`, (unit, label), has the units of all sequences, concatenated.
        """
        probabilities = replace_non_finite(probabilities)
        unit_count = len(probabilities)
        by_position_and_tag = np.zeros((unit_count, len(POSITIONS), len(self.tags)), np.float32)
        by_position_and_tag[:, self.positions, self._tag_indices] = probabilities
        constraints = [sequence.boundaries for sequence in sequences]
        boundary_probabilities = self.compute_boundary_probabilities(
            probabilities, np.fromiter(chain.from_iterable(constraints), np.int64, unit_count)
        )
        tag_masks = {}
        if dictionary:
            tag_masks = self._apply_dictionary(dictionary, sequences, boundary_probabilities)
        if "PART" in self.tags and "NOUN" in self.tags:
            noun, suffix = self.tags.index("NOUN"), self.tags.index("PART")
            tag_joined_suffixes(by_position_and_tag, boundary_probabilities, suffix, noun)
        words = decode_words(by_position_and_tag, boundary_probabilities, tag_masks)

        unit_offsets = np.cumsum([0, *map(len, constraints)])
        word_offsets = np.searchsorted(words.starts, unit_offsets)
        sentence_starts = unit_offsets[:-1].repeat(np.diff(word_offsets))
        ends = np.append(words.starts[1:], unit_count) - sentence_starts
        tags = list(map(self.tags.__getitem__, words.tags.tolist()))
        is_entry = np.isin(words.starts, list(tag_masks))
        columns = (
            ends.tolist(),
            tags,
            words.confidences.tolist(),
            words.tag_scores,
            is_entry.tolist(),
        )
        return [
            Segmentation._make(column[start:end] for column in columns)
            for start, end in pairwise(word_offsets.tolist())
        ]

    def compute_boundary_probabilities(self, probabilities: Floats, boundaries: Indices) -> Floats:
        """Return the probability that a word starts at each unit.

        `probabilities` is (unit, label), and `boundaries` has each unit's boundary constraint.
        """
        # Not a matrix multiplication, for which NumPy would start threads.
        by_position = np.einsum("ul,pl->up", probabilities, self._position_one_hot)
        return compute_boundary_probabilities(by_position, boundaries)

    def build_tag_scores(
        self, sentence: InputSentence, segmentation: Segmentation, column: str
    ) -> TagScores | None:
        """Return the UPOS scores of `segmentation`, or None if `column` is another one.

        A word that has a tag in `sentence` is allowed only that tag.
        """
        if column != "upos" or (scores := segmentation.tag_scores) is None:
            return None
        if isinstance(sentence, Sentence) and sentence.has_tags(column):
            input_tags = np.array(sentence.get_tags(column))[:, None]
            scores = np.where((input_tags == BLANK) | (input_tags == self.tags), scores, -np.inf)
        return TagScores(self.tags, scores)

    def get_label_ids(self, segmentation: Segmentation) -> list[int]:
        """Return the label id of each unit of `segmentation`, or `NO_LABEL` if it is unknown."""
        return list(map(self._label_ids.get, build_unit_labels(segmentation), repeat(NO_LABEL)))

    def _apply_dictionary(
        self, dictionary: Dictionary, sequences: Sequence[UnitSequence], probabilities: Floats
    ) -> dict[int, Mask]:
        """Set the boundary `probabilities` of each match to 1 at its ends and 0 inside it.

        Return the mask of allowed tags for each match, by its first unit.
        """
        all_tags = np.ones(len(self.tags), bool)
        tag_masks, values, offset = {}, [*probabilities.tolist(), 1.0], 0
        for tokens, boundaries, after_space in sequences:
            fixed_boundaries = {
                index for index, constraint in enumerate(boundaries) if constraint == BOUNDARY
            }
            matches = dictionary.find_matches(
                tokens.forms,
                values[offset : offset + len(boundaries)],
                fixed_boundaries - {0},
                set(after_space),
            )
            for start, end, tag in matches:
                values[offset + start : offset + end + 1] = [1, *[0] * (end - start - 1), 1]
                # jieba gives one tag to a character with many uses, such as nr to 于.
                is_character = end - start == 1 and len(tokens.forms[start]) == 1
                if not is_character or tag in self.tags:
                    tag_masks[offset + start] = self._tag_masks.get(tag, all_tags)
            offset += len(boundaries)
        probabilities[:] = values[:-1]
        return tag_masks


def build_segmented_sentence(
    sentence: InputSentence,
    segmentation: Segmentation,
    states: BackendArray,
    decoder: WordDecoder,
    column: str,
) -> SegmentedSentence:
    """Return `sentence` with its `segmentation` and unit `states`, which may be padded.

    `decoder` gives the label ids that a joint model's parser reads: those of the tags that
    `sentence` already has in `column`, or those of the words from a user dictionary.
    """
    output = apply_segmentation(sentence, segmentation, column)
    input_labels: Sequence[int] = ()
    if isinstance(sentence, Sentence):
        input_labels = decoder.get_label_ids(segmentation._replace(tags=sentence.get_tags(column)))
    elif any(segmentation.is_dictionary_entry):
        pairs = zip(segmentation.tags, segmentation.is_dictionary_entry, strict=True)
        tags = [tag if is_entry else BLANK for tag, is_entry in pairs]
        input_labels = decoder.get_label_ids(segmentation._replace(tags=tags))
    units = EncodedUnits(states[: segmentation.ends[-1]], segmentation, input_labels)
    tag_scores = decoder.build_tag_scores(sentence, segmentation, column)
    return SegmentedSentence(
        output,
        output,
        segmentation.confidences,
        tag_scores,
        units,
        is_from_text=isinstance(sentence, RawSentence),
    )


def apply_segmentation(
    sentence: InputSentence,
    segmentation: Segmentation,
    column: str,
    should_keep_tag: Callable[[str], bool] = BLANK.__ne__,
) -> Sentence:
    """Return a new Sentence with the words of `segmentation`, and its tags in `column`.

    If `sentence` has words already, it keeps them, and each tag for which `should_keep_tag` holds.
    """
    if isinstance(sentence, RawSentence):
        return sentence.to_sentence(segmentation.ends, segmentation.tags, column)
    result = replace(sentence, words=list(map(copy, sentence.words)))
    for word, tag in zip(result, segmentation.tags, strict=True):
        if not should_keep_tag(getattr(word, column)):
            setattr(word, column, tag)
    return result
