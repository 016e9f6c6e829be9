"""The base class of the tree and graph networks."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from allennlp.common.checks import check_dimensions_match
from allennlp.data import TextFieldTensors
from allennlp.modules import InputVariationalDropout, Seq2SeqEncoder, TextFieldEmbedder
from torch import Tensor, nn


class EncoderOutput(NamedTuple):
    """An encoded batch of sentences. Node 0 is the root."""

    embeddings: Tensor  # (batch, node, embedding): the first encoder's input
    states: Tensor  # (batch, node, hidden): the last encoder's output
    mask: Tensor  # (batch, node)


class ParserNetwork(nn.Module):
    """Embeds words with `text_field_embedder`, prepends a trained root, and runs the encoders.

    `dropout` applies to the last encoder's output. `kwargs` go to the base classes.
    """

    def __init__(
        self, text_field_embedder: TextFieldEmbedder, dropout: float, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        embedding_dim = text_field_embedder.get_output_dim()
        self.text_field_embedder = text_field_embedder
        self.root = nn.Parameter(torch.randn(embedding_dim) / math.sqrt(embedding_dim))
        self.dropout = InputVariationalDropout(dropout)

    def get_encoders(self) -> Sequence[Seq2SeqEncoder]:
        """Return the encoders, in the order in which they run."""
        raise NotImplementedError

    def validate_dimensions(self) -> None:
        """Raise `ConfigurationError` if an encoder's `input_dim` differs from its input's size."""
        input_dim = len(self.root)
        for encoder in self.get_encoders():
            name = f"{type(encoder).__name__}'s input_dim"
            check_dimensions_match(input_dim, encoder.get_input_dim(), "its input", name)
            input_dim = encoder.get_output_dim()

    def encode(self, tokens: TextFieldTensors, lengths: Tensor) -> EncoderOutput:
        """Return the encoder's output for the words `tokens` of sentences of these `lengths`."""
        embeddings = self.text_field_embedder(tokens)
        states = inputs = torch.cat([self.root.expand(embeddings.size(0), 1, -1), embeddings], 1)
        mask = torch.arange(inputs.size(1), device=embeddings.device) <= lengths[:, None]
        for encoder in self.get_encoders():
            states = encoder(states, mask)
        return EncoderOutput(inputs, self.dropout(states), mask)
