"""Gathering, pooling and dropout operations that the networks share."""

from collections.abc import Sequence

import torch
from allennlp.data import TextFieldTensors
from allennlp.modules import InputVariationalDropout, TextFieldEmbedder
from torch import Tensor, nn


def gather_rows(values: Tensor, index: Tensor) -> Tensor:
    """Return the vectors of `values` at `index`, which indexes its flattened leading dimensions.

    This form is fast in both the forward and the backward pass, and exports to ONNX.
    """
    vector_dim = values.size(-1)
    rows = values.reshape(-1, vector_dim).index_select(0, index.flatten())
    return rows.view(*index.shape, vector_dim)


def gather_nodes(values: Tensor, sentence: Tensor, node: Tensor) -> Tensor:
    """Return `values[sentence, node]` for `values` of (batch, node, hidden)."""
    return gather_rows(values, sentence * values.size(1) + node)


def pool_spans(vectors: Tensor, counts: Tensor) -> Tensor:
    """Return the means, (batch, span, hidden), of consecutive spans of `vectors`.

    `vectors` is (batch, position, hidden), and `counts`, (batch, span), has the spans' lengths.
    """
    positions = torch.arange(vectors.size(1), device=counts.device)
    ends = counts.cumsum(1)[..., None]
    is_in_span = (positions < ends) & (positions >= ends - counts[..., None])
    return is_in_span.to(vectors.dtype) @ vectors / counts.clamp(min=1)[..., None]


class PooledUnits(TextFieldEmbedder):
    """The embedder of a joint model's parser. It mean-pools unit states of size `output_dim`."""

    def __init__(self, output_dim: int) -> None:
        super().__init__()
        self.output_dim = output_dim

    def get_output_dim(self) -> int:
        return self.output_dim

    def forward(self, tokens: TextFieldTensors) -> Tensor:  # type: ignore[override]
        return pool_spans(**tokens["units"])


def sample_dropout_mask(shape: Sequence[int], probability: float, like: Tensor) -> Tensor:
    """Return a mask of `shape` with mean 1, whose elements are 0 with this `probability`.

    It has the dtype and the device of `like`.
    """
    is_kept = torch.rand(tuple(shape), device=like.device) >= probability
    return is_kept.to(like.dtype).div_(1 - probability)


def remove_variational_dropout(model: nn.Module) -> None:
    """Replace each `InputVariationalDropout` in `model` with the identity, for inference only.

    In evaluation mode that module still multiplies by a mask of ones, which tracing would record.
    """
    for name, module in list(model.named_modules()):
        if isinstance(module, InputVariationalDropout):
            model.set_submodule(name, nn.Identity())
