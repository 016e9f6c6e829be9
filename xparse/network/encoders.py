"""Sequence encoders: a stacked BiLSTM, dilated convolutions and multi-head self-attention."""

import math

import torch
from allennlp.common.checks import ConfigurationError
from allennlp.modules import InputVariationalDropout, Seq2SeqEncoder
from torch import Tensor, nn

from xparse.network.lstm import LstmLayer
from xparse.network.operations import gather_rows


@Seq2SeqEncoder.register("deep_bilstm")
class DeepBiLstm(Seq2SeqEncoder):
    """`num_layers` BiLSTMs of `hidden_dim` units a direction, with optional `highway` connections.

    `input_dropout` applies before the first layer and `layer_dropout` before the others, each with
    one mask for all positions. `LstmLayer` describes `hidden_dropout` and `update_dropout`.
    """

    def __init__(
        self,
        *,
        input_dim: int,
        hidden_dim: int,
        num_layers: int,
        highway: bool = False,
        input_dropout: float = 0.0,
        layer_dropout: float = 0.0,
        hidden_dropout: float = 0.0,
        update_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.input_dim, self.output_dim = input_dim, 2 * hidden_dim
        layer_input_dims = [input_dim] + [self.output_dim] * (num_layers - 1)
        dropout_probabilities = [input_dropout] + [layer_dropout] * (num_layers - 1)
        self.dropouts = nn.ModuleList(map(InputVariationalDropout, dropout_probabilities))
        self.layers = nn.ModuleList(
            LstmLayer(
                layer_input_dim,
                hidden_dim,
                bidirectional=True,
                hidden_dropout=hidden_dropout,
                update_dropout=update_dropout,
            )
            for layer_input_dim in layer_input_dims
        )
        self.highways = nn.ModuleList(
            Highway(layer_input_dim, self.output_dim)
            for layer_input_dim in layer_input_dims
            if highway
        )

    def get_input_dim(self) -> int:
        return self.input_dim

    def get_output_dim(self) -> int:
        return self.output_dim

    def is_bidirectional(self) -> bool:
        return True

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        for index, (dropout, layer) in enumerate(zip(self.dropouts, self.layers, strict=True)):
            inputs = dropout(inputs)
            outputs = layer(inputs, mask)
            inputs = self.highways[index](inputs, outputs) if self.highways else outputs
        return inputs * mask[..., None]


class Highway(nn.Module):
    """`transformed * T(x) + x * C(x)`, with untied sigmoid gates (Shen et al. 2019, eq. 2-4)."""

    def __init__(self, input_dim: int, output_dim: int) -> None:
        super().__init__()
        self.transform_gate = nn.Linear(input_dim, output_dim)
        self.carry_gate = nn.Linear(input_dim, output_dim)
        self.carry = (
            nn.Identity()
            if input_dim == output_dim
            else nn.Linear(input_dim, output_dim, bias=False)
        )
        # With a bias of 0, each layer would initially halve the LSTM's output.
        nn.init.constant_(self.transform_gate.bias, 2.0)
        if isinstance(self.carry, nn.Linear):
            nn.init.kaiming_normal_(self.carry.weight, nonlinearity="linear")

    def forward(self, inputs: Tensor, transformed: Tensor) -> Tensor:
        """Return the gated sum of a layer's `inputs` and its output, `transformed`."""
        carried = self.carry(inputs) * self.carry_gate(inputs).sigmoid_()
        return transformed * self.transform_gate(inputs).sigmoid_() + carried


@Seq2SeqEncoder.register("convolutions")
class Convolutions(Seq2SeqEncoder):
    """Residual layers, `x_i + GELU(W [n_(i-d); n_i; n_(i+d)] + b)`, where `n = LayerNorm(x)`.

    There is one layer for each `d` in `dilations`, and `n` is zero outside the sentence. On
    characters, this encoder is faster than an LSTM.
    """

    def __init__(
        self, *, input_dim: int, hidden_dim: int, dilations: list[int], dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.input_dim, self.hidden_dim, self.dilations = input_dim, hidden_dim, dilations
        self.project = nn.Linear(input_dim, hidden_dim, bias=False)
        # Linear layers, because int8 quantization applies to those and not to Conv1d.
        self.layers = nn.ModuleList(nn.Linear(3 * hidden_dim, hidden_dim) for _ in dilations)
        self.norms = nn.ModuleList(nn.LayerNorm(hidden_dim) for _ in dilations)
        self.final_norm, self.dropout = nn.LayerNorm(hidden_dim), nn.Dropout(dropout)

    def get_input_dim(self) -> int:
        return self.input_dim

    def get_output_dim(self) -> int:
        return self.hidden_dim

    def is_bidirectional(self) -> bool:
        return True

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        # `states` has no padding. `row_numbers` has each position's 1-based row, and 0 for padding.
        positions = mask.flatten().nonzero()[:, 0]
        row_numbers = mask.flatten().long().cumsum(0).view_as(mask) * mask
        states = self.project(self.dropout(gather_rows(inputs, positions)))
        for dilation, norm, layer in zip(self.dilations, self.norms, self.layers, strict=True):
            padded = nn.functional.pad(row_numbers, (dilation, dilation))
            left, right = padded[:, : -2 * dilation], padded[:, 2 * dilation :]
            neighbors = gather_rows(torch.stack([left, row_numbers, right], -1), positions)
            windows = _select_rows(norm(states), neighbors.flatten()).view(-1, 3 * self.hidden_dim)
            states = states + self.dropout(nn.functional.gelu(layer(windows)))
        outputs = _select_rows(self.final_norm(states), row_numbers.flatten())
        return outputs.view(*mask.shape, self.hidden_dim)


def _select_rows(rows: Tensor, row_numbers: Tensor) -> Tensor:
    """Return the `rows` with these 1-based `row_numbers`, and zeros for the number 0."""
    return nn.functional.pad(rows, (0, 0, 1, 0)).index_select(0, row_numbers)


@Seq2SeqEncoder.register("residual_self_attention")
class ResidualSelfAttention(Seq2SeqEncoder):
    """`X + W_M [head_1; ...; head_r]`, `head_i = softmax(Q_i K_i' / sqrt(d)) V_i`.

    Xia et al. 2019, eq. 3-5, where `d` is `input_dim` and `r` is `num_heads`. The paper has no
    residual connection. Without one, every word's initial output is the mean of its sentence.
    """

    def __init__(self, *, input_dim: int, num_heads: int) -> None:
        super().__init__()
        if input_dim % num_heads:
            raise ConfigurationError(
                f"input_dim should be a multiple of num_heads ({num_heads}), but is {input_dim}"
            )
        self.input_dim, self.num_heads = input_dim, num_heads
        self.queries_keys_values = nn.Linear(input_dim, 3 * input_dim, bias=False)
        self.merge = nn.Linear(input_dim, input_dim, bias=False)
        nn.init.zeros_(self.merge.weight)  # the module is initially the identity

    def get_input_dim(self) -> int:
        return self.input_dim

    def get_output_dim(self) -> int:
        return self.input_dim

    def is_bidirectional(self) -> bool:
        return False

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        projected = self.queries_keys_values(inputs).view(*mask.shape, 3, self.num_heads, -1)
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)  # (batch, head, word, hidden)
        scores = (queries / math.sqrt(self.input_dim)) @ keys.transpose(-1, -2)
        weights = scores.masked_fill(~mask[:, None, None], -math.inf).softmax(-1)
        return inputs + self.merge((weights @ values).transpose(1, 2).flatten(2))
