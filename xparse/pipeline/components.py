"""The components of a loaded model, on any backend."""

from collections.abc import Sequence
from typing import NamedTuple

from xparse.errors import InputError
from xparse.formats.sentence import Layout
from xparse.pipeline.annotator import Annotator
from xparse.pipeline.backend import BatchRunner
from xparse.pipeline.graphs import GraphDecoder
from xparse.pipeline.parser import Parser
from xparse.pipeline.tagger import Tagger, WordDecoder
from xparse.pipeline.trees import TreeDecoder
from xparse.pipeline.word_encoders import JointWordEncoder, WordEncoder
from xparse.scoring.counts import ScoringOptions


class ModelComponents(NamedTuple):
    """A word-level parser has a `decoder`, a tagger has unit labels, and a joint model has both."""

    runner: BatchRunner
    decoder: TreeDecoder | GraphDecoder | None
    layout: Layout
    scoring_options: ScoringOptions
    unit_label_namespace: str | None
    annotations: Sequence[str] = ()  # the names of a joint model's annotation heads

    def build_parser(self, tagger: Tagger | None = None) -> Parser:
        """Return the model as a Parser, with a separate `tagger` if there is one."""
        if self.decoder is None:
            raise InputError("model must be a parser archive; got a tagger")
        if self.unit_label_namespace is None:
            word_encoder = WordEncoder(self.runner, tagger)
        else:
            annotator = Annotator(self.annotations, self.runner.vocabulary)
            word_encoder = JointWordEncoder(self.build_tagger(), annotator, tagger)
        return Parser(word_encoder, self.decoder, self.layout, self.scoring_options)

    def build_tagger(self) -> Tagger:
        """Return the model as a Tagger."""
        if self.unit_label_namespace is None:
            raise InputError(
                "tagger must be a character_tagger or joint archive; got a word-level parser"
            )
        decoder = WordDecoder(self.runner.vocabulary[self.unit_label_namespace])
        return Tagger(self.runner, decoder, self.scoring_options.tags)
