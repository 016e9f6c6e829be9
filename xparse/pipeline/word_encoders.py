"""The first two stages of parsing: finding a sentence's words, and encoding them."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from xparse.errors import InputError
from xparse.features.dictionary import Dictionary
from xparse.features.tokens import Tokens, pad_rows
from xparse.features.units import NO_LABEL, count_word_units
from xparse.formats.sentence import Sentence
from xparse.pipeline.annotator import Annotator
from xparse.pipeline.backend import Backend, BatchRunner, EncodedWords, Step
from xparse.pipeline.results import EncodedUnits, SegmentedSentence
from xparse.pipeline.tagger import Tagger
from xparse.text.inputs import InputSentence
from xparse.text.raw_sentence import RawSentence


class WordEncoder:
    """Embeds words with `runner`. A separate `tagger` segments raw text and fills in tags."""

    def __init__(self, runner: BatchRunner, tagger: Tagger | None) -> None:
        if tagger is not None:
            tagger.validate_compatibility(runner.features, runner.vocabulary)
        self.runner, self.tagger = runner, tagger
        self.annotator = Annotator((), runner.vocabulary)
        self.rejects_other_tagsets = True

    @property
    def reads_text(self) -> bool:
        return self.tagger is not None

    def validate_input(self, sentence: InputSentence) -> None:
        """Raise if `sentence` needs a tagger and there is none."""
        if self.reads_text:
            return
        if isinstance(sentence, RawSentence):
            raise InputError("raw text needs a tagger trained on this model's treebank (--tagger)")
        self.runner.features.require_tags(sentence)
        if self.rejects_other_tagsets:
            self.runner.features.require_known_tags(sentence, self.runner.vocabulary)

    def segment_words(
        self, sentences: Sequence[InputSentence], dictionary: Dictionary | None
    ) -> list[SegmentedSentence]:
        """Return `sentences` with their words and tags. `dictionary`'s entries are kept whole."""
        if self.tagger is None:
            for sentence in sentences:
                self.validate_input(sentence)
            return [SegmentedSentence(words, words) for words in cast(list[Sentence], sentences)]
        namespace = self.runner.features.tag_namespaces.get(self.tagger.column)
        known_tags = self.runner.vocabulary[namespace] if namespace else None
        return self.tagger.tag_sentences(sentences, known_tags, dictionary)

    def encode_words(self, batch: Sequence[SegmentedSentence]) -> EncodedWords:
        """Return the encoder's output for `batch`, which `segment_words` produced."""
        tokens = [Tokens.from_sentence(sentence.model_input) for sentence in batch]
        outputs = self.runner.run(Step.EMBED_AND_ENCODE_WORDS, tokens)
        return EncodedWords(self.runner.backend, *outputs)


class JointWordEncoder(WordEncoder):
    """Pools the unit states of a joint model's `joint_tagger` into word vectors.

    It keeps the words and tags that the input has, or that a separate `tagger` predicts.
    `annotator` reads its output.
    """

    def __init__(self, joint_tagger: Tagger, annotator: Annotator, tagger: Tagger | None) -> None:
        super().__init__(joint_tagger.runner, tagger)
        self.joint_tagger, self.annotator = joint_tagger, annotator

    @property
    def reads_text(self) -> bool:
        return True

    def segment_words(
        self, sentences: Sequence[InputSentence], dictionary: Dictionary | None
    ) -> list[SegmentedSentence]:
        if self.tagger is not None:
            tagged = super().segment_words(sentences, dictionary)
            sentences, dictionary = [sentence.output_sentence for sentence in tagged], None
        return self.joint_tagger.segment(sentences, dictionary)

    def encode_words(self, batch: Sequence[SegmentedSentence]) -> EncodedWords:
        return pool_unit_states(self.runner.backend, batch)


def pool_unit_states(backend: Backend, batch: Sequence[SegmentedSentence]) -> EncodedWords:
    """Return the output of `backend`'s word encoder for a `batch` from `Tagger.segment`."""
    units = [cast(EncodedUnits, sentence.units) for sentence in batch]
    states, segmentations, input_labels = zip(*units, strict=True)
    word_ends = [segmentation.ends for segmentation in segmentations]
    unit_counts = list(map(len, states))
    padded_states = backend.concatenate(states)[pad_rows(np.arange(sum(unit_counts)), unit_counts)]
    labels = np.full((len(batch), max(unit_counts)), NO_LABEL)
    for row, sentence_labels in zip(labels, input_labels, strict=True):
        row[: len(sentence_labels)] = sentence_labels
    inputs = padded_states, count_word_units(word_ends), labels, np.arange(len(batch))
    return EncodedWords(backend, *backend.run(Step.POOL_AND_ENCODE_WORDS, *inputs))
