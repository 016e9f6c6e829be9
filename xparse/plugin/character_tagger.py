"""The joint word segmenter and POS tagger."""

from collections.abc import Sequence
from typing import Any

from allennlp.data import TextFieldTensors, Vocabulary
from allennlp.models import Model
from allennlp.modules import Embedding, Seq2SeqEncoder, TextFieldEmbedder
from allennlp.nn import InitializerApplicator, RegularizerApplicator
from torch import Tensor

from xparse.backends.torch_precision import use_fast_fp32_matmul, use_mixed_precision
from xparse.features.units import build_unit_sequence
from xparse.features.vocabulary import LABELS
from xparse.network.tagger import TaggerNetwork
from xparse.pipeline.tagger import WordDecoder, apply_segmentation
from xparse.plugin.base_models import VersionedModel
from xparse.plugin.fields import Example
from xparse.plugin.initializers import apply_initializers
from xparse.plugin.metrics import TreeScores
from xparse.plugin.vocabulary import SharedVocabulary


@Model.register("character_tagger")
class CharacterTagger(TaggerNetwork, VersionedModel):
    """Labels each character with its position in its word and that word's tag, as in `B-NOUN`.

    `dropout` applies to the encoder's output.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        text_field_embedder: TextFieldEmbedder,
        encoder: Seq2SeqEncoder,
        dropout: float = 0.0,
        label_smoothing: float = 0.0,
        train_in_bf16: bool | None = None,
        initializer: InitializerApplicator | None = None,
        regularizer: RegularizerApplicator | None = None,
    ) -> None:
        super().__init__(
            text_field_embedder=text_field_embedder,
            encoder=encoder,
            scorer=Embedding(encoder.get_output_dim(), vocab=vocab, vocab_namespace=LABELS),
            dropout=dropout,
            label_smoothing=label_smoothing,
            vocab=vocab,
            regularizer=regularizer,
        )
        self.train_in_bf16, self.metric = train_in_bf16, TreeScores()
        self.metric.reports_arcs, self.metric.reports_words = False, True
        self.word_decoder = WordDecoder(SharedVocabulary.from_source(vocab)[LABELS])
        apply_initializers(self, initializer)

    @use_fast_fp32_matmul()
    def forward(
        self, tokens: TextFieldTensors, labels: Tensor, examples: Sequence[Example]
    ) -> dict[str, Any]:
        """Return `loss` and, in evaluation mode, the `tagged` sentences."""
        with use_mixed_precision(self, self.training and self.train_in_bf16, self.device):
            _, logits = self.score_units(tokens, labels[:, 0].bincount())
        positions = labels.new_tensor(self.word_decoder.positions)
        output: dict[str, Any] = {
            "loss": self.compute_loss(logits, labels, positions) / len(labels)
        }
        if not self.training:
            sentences = [example.get_input() for example in examples]
            probabilities = logits.detach().softmax(1).cpu().numpy()
            sequences = list(map(build_unit_sequence, sentences))
            segmentations = self.word_decoder.decode(probabilities, sequences)
            output["tagged"] = [
                apply_segmentation(sentence, segmentation, "upos")
                for sentence, segmentation in zip(sentences, segmentations, strict=True)
            ]
            self.metric(output["tagged"], [example.get_gold() for example in examples])
        return output

    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        return {} if self.training else self.metric.get_metric(reset)
