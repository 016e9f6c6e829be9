"""An LSTM layer with recurrent dropout, which torch's fused kernels do not support."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from xparse.network.operations import gather_rows, sample_dropout_mask

# Each takes the gradient of an activation's output, and that output.
_sigmoid_backward = torch.ops.aten.sigmoid_backward
_tanh_backward = torch.ops.aten.tanh_backward


class LstmLayer(nn.Module):
    """One LSTM layer. It uses torch's fused kernel, except to train with dropout or in CPU bf16.

    `hidden_dropout` drops the same units of the previous hidden state at every step (Gal and
    Ghahramani 2016). `update_dropout` drops units of the candidate update, with a new mask at each
    step, and does not affect the previous cell state (Semeniuta et al. 2016).
    """

    def __init__(
        self,
        input_dim: int,
        hidden_dim: int,
        *,
        bidirectional: bool,
        hidden_dropout: float = 0.0,
        update_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        # With one module for each direction, padded input needs no packing, which is slow on a CPU.
        self.directions = nn.ModuleList(
            _build_lstm(input_dim, hidden_dim) for _ in range(1 + bidirectional)
        )
        self.hidden_dim = hidden_dim
        self.hidden_dropout = hidden_dropout
        self.update_dropout = update_dropout

    def forward(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return the outputs for `inputs`, (batch, step, feature); undefined outside `mask`."""
        batch_size, step_count, _ = inputs.shape
        steps = torch.arange(step_count, device=inputs.device)
        order = steps[None, :, None].expand(1, step_count, batch_size)
        if len(self.directions) == 2:
            assert mask is not None, "a bidirectional layer requires a mask"
            # Each sequence is reversed within its length, so padding is last in both directions.
            order = torch.cat([order, torch.where(mask.t(), mask.sum(1) - 1 - order, order)])
        row = torch.arange(batch_size, device=inputs.device)
        sequences = gather_rows(inputs, row * step_count + order)  # (direction, step, batch, input)

        is_cpu_bf16 = torch.is_autocast_enabled("cpu")  # where the fused kernel is slower
        if self.training and (self.hidden_dropout or self.update_dropout or is_cpu_bf16):
            outputs = self._run_recurrence(sequences)
        else:
            outputs = torch.stack(
                [lstm(sequences[index])[0] for index, lstm in enumerate(self.directions)]
            )

        direction = torch.arange(len(self.directions), device=inputs.device)[:, None, None]
        output_rows = (direction * step_count + order) * batch_size + row
        return gather_rows(outputs, output_rows.permute(2, 1, 0)).flatten(2)

    def run_step(self, inputs: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        """Return the hidden and cell state, (batch, hidden), that follow `state` on `inputs`.

        The layer must be unidirectional. No dropout is applied.
        """
        [lstm] = self.directions
        _, (hidden, cell) = lstm(inputs[None], tuple(tensor[None] for tensor in state))
        return hidden[0], cell[0]

    def _run_recurrence(self, sequences: Tensor) -> Tensor:
        """Return the outputs of `LstmRecurrence` for `sequences`, with new dropout masks."""

        def stack_parameter(name: str) -> Tensor:
            return torch.stack([getattr(lstm, name) for lstm in self.directions])

        bias = stack_parameter("bias_ih_l0") + stack_parameter("bias_hh_l0")
        projected = torch.baddbmm(
            bias[:, None], sequences.flatten(1, 2), stack_parameter("weight_ih_l0").transpose(1, 2)
        ).unflatten(1, sequences.shape[1:3])
        weight = stack_parameter("weight_hh_l0").to(projected.dtype)
        projected = projected.to(bias.dtype)  # under mixed precision, the cell state stays in fp32
        direction_count, step_count, batch_size, _ = projected.shape
        hidden_mask = update_mask = None
        if self.hidden_dropout:
            hidden_mask = sample_dropout_mask(
                (direction_count, batch_size, self.hidden_dim), self.hidden_dropout, bias
            )
        if self.update_dropout:
            shape = (direction_count, step_count, batch_size, self.hidden_dim)
            update_mask = sample_dropout_mask(shape, self.update_dropout, bias)
        return LstmRecurrence.apply(projected, weight, hidden_mask, update_mask)


class LstmRecurrence(torch.autograd.Function):
    """The recurrence of all directions at once, over inputs that are already projected.

        i, f, g, o = sigmoid, sigmoid, tanh, sigmoid of (projected_t + (h_t-1 * hidden_mask) W)
        c_t = f * c_t-1 + i * g * update_mask_t
        h_t = o * tanh(c_t)

    `backward` is explicit because autograd would accumulate the gradient of W at every step, where
    one matrix multiplication after the loop suffices. Matrix multiplications use the dtype of
    `weight`, and all other operations the dtype of `projected`.
    """

    @staticmethod
    def forward(
        ctx: Any,
        projected: Tensor,  # (direction, step, batch, 4 * hidden)
        weight: Tensor,  # (direction, 4 * hidden, hidden)
        hidden_mask: Tensor | None,  # (direction, batch, hidden)
        update_mask: Tensor | None,  # (direction, step, batch, hidden)
    ) -> Tensor:
        direction_count, step_count, batch_size, _ = projected.shape
        hidden_dim = weight.size(-1)
        gates = torch.empty_like(projected)
        cells = projected.new_zeros(direction_count, step_count + 1, batch_size, hidden_dim)
        outputs = projected.new_empty(direction_count, step_count, batch_size, hidden_dim)
        transposed = weight.transpose(1, 2).contiguous()
        for step in range(step_count):
            logits = projected[:, step]
            if step:
                previous = _apply_mask(outputs[:, step - 1], hidden_mask)
                logits = logits + torch.bmm(previous.to(weight.dtype), transposed)
            torch.sigmoid(logits, out=gates[:, step])
            input_gate, forget_gate, update, output_gate = gates[:, step].chunk(4, -1)
            torch.tanh(logits[..., 2 * hidden_dim : 3 * hidden_dim], out=update)
            if update_mask is not None:
                update = update * update_mask[:, step]
            cell = torch.mul(forget_gate, cells[:, step], out=cells[:, step + 1])
            cell.addcmul_(input_gate, update)
            torch.mul(output_gate, cell.tanh(), out=outputs[:, step])
        ctx.save_for_backward(gates, cells, outputs, weight, hidden_mask, update_mask)
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None]:
        gates, cells, outputs, weight, hidden_mask, update_mask = ctx.saved_tensors
        [grad_outputs] = gradients
        grad_logits = torch.empty_like(gates)
        grad_cell = torch.zeros_like(cells[:, 0])
        step_count = gates.size(1)
        for step in reversed(range(step_count)):
            grad_hidden = grad_outputs[:, step]
            if step + 1 < step_count:
                grad_recurrent = torch.bmm(grad_logits[:, step + 1].to(weight.dtype), weight)
                grad_hidden = grad_hidden + _apply_mask(grad_recurrent, hidden_mask)
            input_gate, forget_gate, update, output_gate = gates[:, step].chunk(4, -1)
            cell_tanh = cells[:, step + 1].tanh()
            grad_cell += _tanh_backward(grad_hidden * output_gate, cell_tanh)
            grad_masked = grad_cell if update_mask is None else grad_cell * update_mask[:, step]
            # Views of `grad_logits`, named as in the class docstring and written in place.
            grad_i, grad_f, grad_g, grad_o = grad_logits[:, step].chunk(4, -1)
            _sigmoid_backward.grad_input(grad_masked * update, input_gate, grad_input=grad_i)
            _sigmoid_backward.grad_input(grad_cell * cells[:, step], forget_gate, grad_input=grad_f)
            _tanh_backward.grad_input(grad_masked * input_gate, update, grad_input=grad_g)
            _sigmoid_backward.grad_input(grad_hidden * cell_tanh, output_gate, grad_input=grad_o)
            grad_cell *= forget_gate
        mask = None if hidden_mask is None else hidden_mask[:, None]
        previous = _apply_mask(outputs[:, :-1], mask).to(weight.dtype).flatten(1, 2)
        grad_next_logits = grad_logits[:, 1:].to(weight.dtype).flatten(1, 2)
        return grad_logits, grad_next_logits.transpose(1, 2) @ previous, None, None


def _build_lstm(input_dim: int, hidden_dim: int) -> nn.LSTM:
    """Return an LSTM with larger input weights than torch's, which shrink activations per layer."""
    lstm = nn.LSTM(input_dim, hidden_dim)
    for name, parameter in lstm.named_parameters():
        if name.startswith("bias"):
            nn.init.zeros_(parameter)
        else:
            gain = 1.5 if name.startswith("weight_ih") else 1.0
            nn.init.normal_(parameter, std=gain / math.sqrt(parameter.size(1)))
    return lstm


def _apply_mask(values: Tensor, mask: Tensor | None) -> Tensor:
    return values if mask is None else values * mask
