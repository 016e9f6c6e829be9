"""The base classes of xparse's AllenNLP Models."""

from collections.abc import Sequence
from typing import Any

import torch
from allennlp.data import TextFieldTensors, Vocabulary
from allennlp.models import Model
from allennlp.nn import RegularizerApplicator
from torch import Tensor

from xparse.archives.weights import FORMAT_VERSION, check_format
from xparse.backends.torch_backend import TorchBackend
from xparse.backends.torch_precision import use_fast_fp32_matmul, use_mixed_precision
from xparse.errors import InputError
from xparse.features.vocabulary import LABELS
from xparse.formats.sentence import Sentence
from xparse.formats.validation import require_annotation
from xparse.network.parser import EncoderOutput, ParserNetwork
from xparse.pipeline.backend import EncodedWords
from xparse.pipeline.graphs import GraphDecoder
from xparse.pipeline.parser import decode_sentences
from xparse.pipeline.results import ParseOptions, SegmentedSentence
from xparse.pipeline.trees import TreeDecoder
from xparse.plugin.metrics import ParseScores


class VersionedModel(Model):
    """Saves `FORMAT_VERSION` with its weights, and rejects the weights of a newer format."""

    format_version: Tensor

    def __init__(self, vocab: Vocabulary, regularizer: RegularizerApplicator | None) -> None:
        super().__init__(vocab, regularizer)  # type: ignore[arg-type]
        self.register_buffer("format_version", torch.tensor(FORMAT_VERSION))

    @property
    def device(self) -> torch.device:
        """The device of the model's weights."""
        return self.format_version.device

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        check_format(state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *args)


class ParserModel(ParserNetwork, VersionedModel):
    """The interface of both parsers to AllenNLP's trainer and evaluator.

    A parser inherits from its network, so that the network's state-dict keys have no prefix.
    Parsers are also registered under this class, from which a joint model builds its `parser`.
    If `train_in_bf16` is None, training uses bf16 where the hardware supports it.
    """

    default_predictor = "parse_to_json"
    decoding: TreeDecoder | GraphDecoder

    def __init__(
        self,
        *,
        vocab: Vocabulary,
        metric: ParseScores,
        train_in_bf16: bool | None,
        regularizer: RegularizerApplicator | None,
        **network_arguments: Any,
    ) -> None:
        super().__init__(vocab=vocab, regularizer=regularizer, **network_arguments)
        self.metric, self.train_in_bf16 = metric, train_in_bf16

    def compute_summed_loss(self, encoded: EncoderOutput, arcs: Tensor) -> Tensor:
        """Return the loss of the gold `arcs`, summed over the words of `encoded`."""
        raise NotImplementedError

    @use_fast_fp32_matmul()
    def forward(
        self, tokens: TextFieldTensors, sentences: Sequence[Sentence], arcs: Tensor | None = None
    ) -> dict[str, Any]:
        """Return `loss` if there are gold `arcs` and, in evaluation mode, the `parses`."""
        if self.training:
            require_annotation(sentences)
        output: dict[str, Any] = {}
        lengths = torch.tensor(list(map(len, sentences)), device=self.device)
        with use_mixed_precision(self, self.training and self.train_in_bf16, self.device):
            encoded = self.encode(tokens, lengths)
            if arcs is not None and len(arcs):
                word_count = lengths[arcs[:, 0].unique()].sum()
                output["loss"] = self.compute_summed_loss(encoded, arcs) / word_count
            elif arcs is not None:
                output["loss"] = encoded.states.new_zeros(())
        if not self.training:
            batch = [SegmentedSentence(sentence, sentence) for sentence in sentences]
            encoded_words = EncodedWords(TorchBackend(self), *encoded)
            output["parses"] = decode_sentences(
                self.decoding, encoded_words, batch, sentences[0].layout, ParseOptions()
            )
            if arcs is not None:
                self.metric(output["parses"], sentences)
        return output

    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        return {} if self.training else self.metric.get_metric(reset)


def count_labels(vocab: Vocabulary) -> int:
    """Return the number of dependency labels in `vocab`, which must have some."""
    if LABELS not in vocab.get_namespaces():
        raise InputError("no training sentence has a head for every word, and labels")
    return vocab.get_vocab_size(LABELS)
