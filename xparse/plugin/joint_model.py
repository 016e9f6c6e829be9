"""The joint segmenter, tagger and parser."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from allennlp.common import Lazy
from allennlp.data import TextFieldTensors, Vocabulary
from allennlp.models import Model
from allennlp.modules import Embedding, Seq2SeqEncoder, TextFieldEmbedder
from allennlp.nn import InitializerApplicator, RegularizerApplicator
from torch import Tensor

from xparse.backends.torch_backend import TorchBackend
from xparse.backends.torch_precision import use_fast_fp32_matmul, use_mixed_precision
from xparse.decoding.words import is_word_start
from xparse.features.tokens import pad_rows
from xparse.features.units import (
    BOUNDARY,
    BOUNDARY_UNKNOWN,
    NO_LABEL,
    POSITIONS,
    build_unit_sequence,
)
from xparse.features.vocabulary import UNIT_LABELS
from xparse.formats.sentence import BLANK
from xparse.formats.validation import require_annotation
from xparse.network.annotations import AnnotationHeads
from xparse.network.joint import JointNetwork, project_batch_arcs, project_word_labels
from xparse.network.lexicon import LexiconEmbedder
from xparse.network.operations import PooledUnits
from xparse.network.tagger import TaggerNetwork
from xparse.pipeline.backend import Step
from xparse.pipeline.parser import decode_sentences
from xparse.pipeline.results import ParseOptions
from xparse.pipeline.tagger import WordDecoder, build_segmented_sentence
from xparse.pipeline.word_encoders import pool_unit_states
from xparse.plugin.base_models import ParserModel, VersionedModel
from xparse.plugin.fields import Example
from xparse.plugin.initializers import apply_initializers
from xparse.plugin.vocabulary import SharedVocabulary


@Model.register("joint")
class JointModel(JointNetwork, VersionedModel):
    """Segments and tags like `character_tagger`, and passes the words to a tree or graph `parser`.

    The parser is configured as usual, but without an embedder. It is trained on the predicted
    segmentation, errors included, and scored from raw text. The reader needs `from_text`.

    `given_tags` is the fraction of training sentences for which the parser receives the gold words
    and tags instead, so that it learns to use tags in its input.

    `annotations` maps any of `xpos`, `feats`, `lemma` and `entities` to a loss weight. Each one
    that the training data has gets a head, and a sentence without it adds no loss. `lexicon` embeds
    the reader's `lexicon` indexer.
    """

    default_predictor = ParserModel.default_predictor
    parser: ParserModel

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        text_field_embedder: TextFieldEmbedder,
        encoder: Seq2SeqEncoder,
        parser: Lazy[ParserModel],
        dropout: float = 0.0,
        label_smoothing: float = 0.0,
        given_tags: float = 0.0,
        annotations: dict[str, float] | None = None,
        lexicon: Lazy[LexiconEmbedder] | None = None,
        train_in_bf16: bool | None = None,
        initializer: InitializerApplicator | None = None,
        regularizer: RegularizerApplicator | None = None,
    ) -> None:
        if UNIT_LABELS not in vocab.get_namespaces():  # a treebank without tags
            labels = [f"{position}-{BLANK}" for position in POSITIONS]
            vocab.add_tokens_to_namespace(labels, UNIT_LABELS)
        input_dim, state_dim = encoder.get_input_dim(), encoder.get_output_dim()
        word_parser = parser.construct(vocab=vocab, text_field_embedder=PooledUnits(state_dim))
        word_dim = state_dim + word_parser.get_encoders()[-1].get_output_dim()
        super().__init__(
            tagger=TaggerNetwork(
                text_field_embedder=text_field_embedder,
                encoder=encoder,
                scorer=Embedding(state_dim, vocab=vocab, vocab_namespace=UNIT_LABELS),
                dropout=dropout,
                label_smoothing=label_smoothing,
                lexicon=lexicon.construct(vocab=vocab, output_dim=input_dim) if lexicon else None,
            ),
            parser=word_parser,
            annotation_heads=AnnotationHeads(vocab, annotations or {}, word_dim),
            given_labels=Embedding(state_dim, vocab=vocab, vocab_namespace=UNIT_LABELS)
            if given_tags
            else None,
            vocab=vocab,
            regularizer=regularizer,
        )
        self.word_decoder = WordDecoder(SharedVocabulary.from_source(vocab)[UNIT_LABELS])
        self.train_in_bf16, self.given_tags = train_in_bf16, given_tags
        self.parser.metric.reports_words = True
        apply_initializers(self, initializer)

    @use_fast_fp32_matmul()
    def forward(
        self,
        tokens: TextFieldTensors,
        labels: Tensor,
        examples: Sequence[Example],
        arcs: Tensor,
        annotations: Tensor,
    ) -> dict[str, Any]:
        """Return `loss` in training mode, and otherwise the `parses`."""
        lengths = labels[:, 0].bincount()
        if self.training:
            if len(arcs[:, 0].unique()) < len(lengths):
                require_annotation(example.sentence for example in examples)
            with use_mixed_precision(self, self.train_in_bf16, self.device):
                states, logits = self.tagger.score_units(tokens, lengths)
                return {"loss": self._compute_loss(states, logits, labels, arcs, annotations)}
        backend, decoder = TorchBackend(self), self.word_decoder
        sentences = [example.get_input() for example in examples]
        states, probabilities = backend.run(Step.ENCODE_UNITS, tokens, lengths)
        sequences = list(map(build_unit_sequence, sentences))
        segmentations = decoder.decode(backend.to_numpy(probabilities), sequences)
        batch = [
            build_segmented_sentence(*arguments, decoder, "upos")
            for arguments in zip(sentences, segmentations, states, strict=True)
        ]
        encoded, layout = pool_unit_states(backend, batch), examples[0].sentence.layout
        parses = decode_sentences(self.parser.decoding, encoded, batch, layout, ParseOptions())
        self.parser.metric(parses, [example.get_gold() for example in examples])
        return {"parses": parses}

    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        return self.parser.get_metrics(reset)

    def _compute_loss(
        self, states: Tensor, logits: Tensor, labels: Tensor, arcs: Tensor, annotations: Tensor
    ) -> Tensor:
        """Return the tagging loss per unit plus the parsing and annotation losses per word.

        `states` and `logits` are the tagger's outputs. The other arguments are the gold rows.
        """
        label_positions = labels.new_tensor(self.word_decoder.positions)
        tagging_loss = self.tagger.compute_loss(logits, labels, label_positions) / len(labels)

        sentence_indices, gold_positions, gold_labels = labels.t().cpu().numpy()
        boundaries = np.where(np.diff(sentence_indices, prepend=-1), BOUNDARY, BOUNDARY_UNKNOWN)
        probabilities = logits.detach().softmax(1).cpu().numpy()
        predicted_starts = (
            self.word_decoder.compute_boundary_probabilities(probabilities, boundaries) > 0.5
        )
        gold_starts = is_word_start(gold_positions)
        sentence_count = sentence_indices[-1] + 1
        uses_gold = (torch.rand(sentence_count) < self.given_tags).numpy()[sentence_indices]
        starts = np.where(uses_gold, gold_starts, predicted_starts)
        projected_arcs, word_lengths = project_batch_arcs(
            arcs.cpu().numpy(), sentence_indices, gold_starts, starts
        )
        unit_counts = np.bincount(sentence_indices).tolist()
        input_labels = pad_rows(np.where(uses_gold, gold_labels, NO_LABEL), unit_counts, NO_LABEL)
        encoded = self.encode_words(states, *map(labels.new_tensor, (word_lengths, input_labels)))
        parsing_loss = self.parser.compute_summed_loss(encoded, arcs.new_tensor(projected_arcs))
        word_labels = project_word_labels(
            annotations[:, 1:].cpu().numpy(), gold_starts, word_lengths
        )
        annotation_loss = self.annotation_heads.compute_loss(
            encoded.embeddings, encoded.states, labels.new_tensor(word_labels)
        )
        return tagging_loss + (parsing_loss + annotation_loss) / int(np.count_nonzero(word_lengths))
