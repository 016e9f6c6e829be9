"""The stack-pointer network and its decoder (Xia et al. 2019; Ma et al. 2018)."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from allennlp.common import FromParams
from allennlp.modules import InputVariationalDropout, Seq2SeqEncoder
from torch import Tensor, nn

from xparse.network.losses import GUESSED_ARC, compute_head_log_probabilities, compute_label_loss
from xparse.network.lstm import LstmLayer
from xparse.network.operations import gather_rows
from xparse.network.parser import EncoderOutput, ParserNetwork
from xparse.network.scorer import BiaffineScorer

# The hidden and the cell state, each (sentence, beam, hidden).
LstmState = tuple[Tensor, Tensor]


class PointerMemory(NamedTuple):
    """The per-word terms that all steps share, computed once. Each is (batch, node, ...)."""

    projected: Tensor
    keys: Tensor
    priors: Tensor


class TreeNetwork(ParserNetwork):
    """At each step, scores the transitions of the top of the stack: `biaffine(d_t, e_i)`, eq. 1.

    With `selects_heads`, each word also learns a distribution over its heads. With
    `labels_by_words`, labels are scored from the head's encoder state, and not from the decoder's
    output. `kwargs` go to the base classes.
    """

    def __init__(
        self,
        *,
        attention: Seq2SeqEncoder | None,
        encoder: Seq2SeqEncoder,
        decoder: PointerDecoder,
        scorer: BiaffineScorer,
        selects_heads: bool,
        labels_from_encoder: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.attention, self.encoder = attention, encoder
        self.decoder, self.scorer = decoder, scorer
        self.selects_heads, self.labels_from_encoder = selects_heads, labels_from_encoder
        self.validate_dimensions()

    def get_encoders(self) -> Sequence[Seq2SeqEncoder]:
        return [self.encoder] if self.attention is None else [self.attention, self.encoder]

    def build_memory(self, states: Tensor) -> PointerMemory:
        """Return the PointerMemory of the encoder's `states`."""
        return PointerMemory(self.decoder.project(states), *self.scorer.compute_arc_keys(states))

    def run_decoder_step(
        self, memory: PointerMemory, context: Tensor, state: LstmState
    ) -> tuple[Tensor, ...]:
        """Run the decoder for one step from `state`, on the nodes `context` of `memory`.

        Return the transition scores, (sentence, beam, node), the output, and the next LSTM state.
        """
        output, state = self.decoder.run_step(memory.projected, context, state)
        return self._score_transitions(memory, output), output, *state

    def compute_head_log_probabilities(
        self, states: Tensor, mask: Tensor, keys: tuple[Tensor, Tensor]
    ) -> Tensor:
        """Return (batch, dependent, head) log-probabilities for `states`, `mask` and arc `keys`."""
        return compute_head_log_probabilities(self.scorer.score_word_heads(keys, states), mask)

    def compute_loss(
        self,
        encoded: EncoderOutput,
        arcs: Tensor,
        contexts: Tensor,
        transitions: Tensor,
        push_steps: Tensor,
    ) -> Tensor:
        """Return eq. 2 plus the label loss for `encoded`, summed over the gold `arcs`.

        A row of `arcs` is (sentence, dependent, head, label). `contexts`, `transitions` and
        `push_steps` are the fields of `decoding.transitions.OracleSteps`.
        """
        sentence, dependent, head, label = arcs.unbind(1)
        states, mask = encoded.states, encoded.mask
        memory = self.build_memory(states)
        outputs = self.decoder(memory.projected, contexts)  # (batch, step, hidden)
        scores = self._score_transitions(memory, outputs).float()  # (batch, step, node)
        scores = scores.masked_fill(~mask[:, None], -math.inf)
        step_losses = nn.functional.cross_entropy(
            scores.flatten(0, 1), transitions.flatten(), reduction="none"
        )

        # Push transitions of `GUESSED_ARC` arcs have loss weight 0. Pop transitions are weighted
        # by the fraction of annotated arcs.
        push_step, is_annotated = push_steps[sentence, dependent], (label != GUESSED_ARC).float()
        annotated_counts = is_annotated.new_zeros(len(mask)).index_add(0, sentence, is_annotated)
        annotated_fractions = annotated_counts / (mask.sum(1) - 1)
        step_weights = annotated_fractions[:, None] * (transitions != 0)
        step_weights[sentence, push_step] = is_annotated
        loss = (step_losses * step_weights.flatten()).sum()

        if self.selects_heads:
            log_probabilities = self.compute_head_log_probabilities(states, mask, memory[1:])
            loss = loss - (log_probabilities[sentence, dependent, head] * is_annotated).sum()
        if self.labels_from_encoder:
            label_scores = self.scorer.score_labels(states, states, arcs[:, :3])
        else:
            attachments = torch.stack([sentence, dependent, push_step], 1)
            label_scores = self.scorer.score_labels(states, outputs, attachments)
        return loss + compute_label_loss(label_scores, label)

    def _score_transitions(self, memory: PointerMemory, outputs: Tensor) -> Tensor:
        return self.scorer.score_arcs(memory[1:], outputs).transpose(1, 2)


class PointerDecoder(nn.Module, FromParams):
    """An LSTM over `x = ELU(W e_top + W' e_grandparent + W'' e_sibling + b)` (Ma et al. 2018).

    Ma et al. share one matrix among the three roles, so their decoder cannot distinguish them;
    `separate_roles` uses three matrices. With `residual`, the output is the LSTM's plus `x`. The
    model sets `input_dim`. `dropout` applies to the LSTM's inputs and outputs.
    """

    def __init__(
        self,
        *,
        input_dim: int,
        hidden_dim: int,
        grandparent: bool = True,
        sibling: bool = True,
        separate_roles: bool = False,
        residual: bool = False,
        dropout: float = 0.0,
        hidden_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.hidden_dim = hidden_dim
        self.grandparent, self.sibling = grandparent, sibling
        self.matrix_count, self.residual = 3 if separate_roles else 1, residual
        # The projection is linear, so each word is projected once and the results are summed.
        self.project = nn.Linear(input_dim, self.matrix_count * hidden_dim, bias=False)
        nn.init.kaiming_normal_(self.project.weight, nonlinearity="linear")
        self.project.weight.data[hidden_dim:] *= 0.3  # the top is the most informative role
        self.bias = nn.Parameter(torch.zeros(hidden_dim))
        self.lstm = LstmLayer(
            hidden_dim, hidden_dim, bidirectional=False, hidden_dropout=hidden_dropout
        )
        self.dropout = InputVariationalDropout(dropout)

    def forward(self, projected: Tensor, contexts: Tensor) -> Tensor:
        """Return (batch, step, hidden) outputs for `projected` words and oracle `contexts`."""
        inputs = self._build_inputs(projected, contexts)
        outputs = self.lstm(self.dropout(inputs))
        return self.dropout(outputs + inputs if self.residual else outputs)

    def run_step(
        self, projected: Tensor, context: Tensor, state: LstmState
    ) -> tuple[Tensor, LstmState]:
        """Return the output, (sentence, beam, hidden), and the next `state`, for one `context`."""
        inputs = self._build_inputs(projected, context)
        next_state = self.lstm.run_step(
            inputs.flatten(0, 1), tuple(tensor.flatten(0, 1) for tensor in state)
        )
        hidden, cell = (tensor.view_as(inputs) for tensor in next_state)
        return hidden + inputs if self.residual else hidden, (hidden, cell)

    def _build_inputs(self, projected: Tensor, context: Tensor) -> Tensor:
        """Return `x` from the `projected` words for `context`, (3, sentence, step or beam)."""
        top, grandparent, sibling = context[0], context[1], context[2]
        rows = projected.reshape(-1, self.hidden_dim)
        offsets = projected.size(1) * torch.arange(top.size(0), device=rows.device)[:, None]

        def gather_role(node: Tensor, role: int) -> Tensor:
            index = (offsets + node) * self.matrix_count + role % self.matrix_count
            return gather_rows(rows, index)

        total = gather_role(top, 0) + self.bias
        if self.grandparent:
            total += gather_role(grandparent, 1)
        if self.sibling:
            total += gather_role(sibling, 2) * (sibling != 0)[..., None]
        return nn.functional.elu(total)
