"""The dependency-gated cascade biaffine network (Shen et al. 2019), and its pair labeler."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from allennlp.common import FromParams
from allennlp.modules import Seq2SeqEncoder
from torch import Tensor, nn

from xparse.network.losses import (
    build_edge_mask,
    compute_head_log_probabilities,
    compute_label_loss,
)
from xparse.network.operations import gather_nodes, gather_rows, sample_dropout_mask
from xparse.network.parser import EncoderOutput, ParserNetwork
from xparse.network.scorer import BiaffineScorer

# The pair labeler clips the distance between an arc's words to this magnitude.
_MAX_DISTANCE = 6


class GraphLossWeights(NamedTuple):
    """The hyperparameters of `GraphNetwork.compute_loss`."""

    label_weight: float  # the paper's lambda
    label_smoothing: float
    head_selection_weight: float  # the weight of an auxiliary softmax loss over each word's heads


class CascadeOutput(NamedTuple):
    """The output of the cascade's first stage."""

    edge_scores: Tensor  # (batch, dependent, head): the logits of eq. 8
    label_states: Tensor  # (batch, node, hidden): the label scorer's input, eq. 14-17


class GraphNetwork(ParserNetwork):
    """Scores each edge independently, and then labels the edges.

    With `gate`, a word's label state includes the states of its probable heads. `kwargs` go to
    the base classes.
    """

    def __init__(
        self,
        *,
        encoder: Seq2SeqEncoder,
        scorer: BiaffineScorer,
        pair_labeler: PairLabeler | None,
        gate: bool,
        loss_weights: GraphLossWeights,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.encoder, self.scorer, self.pair_labeler = encoder, scorer, pair_labeler
        self.gate, self.loss_weights = gate, loss_weights
        self.validate_dimensions()

    def get_encoders(self) -> Sequence[Seq2SeqEncoder]:
        return [self.encoder]

    def score_edges(self, states: Tensor, mask: Tensor) -> CascadeOutput:
        """Return the edge logits and the label states for the encoder's `states` and `mask`."""
        scores = self.scorer.score_arcs(self.scorer.compute_arc_keys(states), states).float()
        if not self.gate:
            return CascadeOutput(scores, states)
        gates = scores.sigmoid() * ((scores >= 0) & build_edge_mask(mask))
        return CascadeOutput(scores, torch.cat([states, gates.to(states.dtype) @ states], -1))

    def score_labels(
        self, embeddings: Tensor, label_states: Tensor, graphs: Tensor, arcs: Tensor
    ) -> Tensor:
        """Return the (arc, label) scores of `arcs`, a subset of the rows of `graphs`.

        A row is (sentence, dependent, head). The biaffine's scores, from `label_states`, are
        averaged with those of any pair labeler, from `embeddings`.
        """
        dependents = gather_nodes(label_states, arcs[:, 0], arcs[:, 1])
        # Most of the work is per head, and a head has over two arcs on average.
        head_rows = arcs[:, 0] * label_states.size(1) + arcs[:, 2]
        unique_rows, head_of_arc = head_rows.unique(return_inverse=True)
        heads = gather_rows(label_states, unique_rows)
        scores = self.scorer.score_label_pairs(dependents, heads, head_of_arc).float()
        if self.pair_labeler is None:
            return scores
        return (scores + self.pair_labeler(embeddings, graphs, arcs)) / 2

    def compute_loss(self, encoded: EncoderOutput, arcs: Tensor) -> Tensor:
        """Return eq. 18-20 for `encoded`, summed over all word pairs and over the gold labels.

        A row of `arcs` is (sentence, dependent, head, label). A sentence without arcs has no loss.
        """
        sentence, dependent, head, label = arcs.unbind(1)
        edge_scores, label_states = self.score_edges(encoded.states, encoded.mask)
        loss_weights = self.loss_weights
        mask = encoded.mask & (sentence.bincount(minlength=len(encoded.mask)) > 0)[:, None]
        gold_edges = torch.zeros_like(edge_scores)
        gold_edges[sentence, dependent, head] = 1
        edge_loss = nn.functional.binary_cross_entropy_with_logits(
            edge_scores, gold_edges, weight=build_edge_mask(mask).float(), reduction="sum"
        )
        if loss_weights.head_selection_weight:
            log_probabilities = compute_head_log_probabilities(edge_scores, mask)
            head_counts = gold_edges.sum(-1)[sentence, dependent]
            log_likelihood = (log_probabilities[sentence, dependent, head] / head_counts).sum()
            edge_loss = edge_loss - loss_weights.head_selection_weight * log_likelihood
        graphs = arcs[:, :3]
        label_scores = [self.scorer.score_labels(label_states, label_states, graphs)]
        if self.pair_labeler is not None:  # its loss does not train the embeddings
            embeddings = self.dropout(encoded.embeddings.detach())
            label_scores.append(self.pair_labeler(embeddings, graphs, graphs))
        label_loss = sum(
            compute_label_loss(scores, label, loss_weights.label_smoothing)
            for scores in label_scores
        )
        return loss_weights.label_weight * label_loss + (1 - loss_weights.label_weight) * edge_loss


class PairLabeler(nn.Module, FromParams):
    """`W gelu(A [dependent; head; mean of the dependent's children] + E[distance])`.

    It scores labels from the encoder's inputs. Semantic labels depend mostly on the meanings of
    the two words, which a pretrained encoder already represents, so on a small treebank this is
    more accurate than a biaffine over BiLSTM states. The model sets `input_dim` and `num_labels`.
    """

    def __init__(
        self, *, input_dim: int, num_labels: int, hidden_dim: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.pair = nn.Linear(3 * input_dim, hidden_dim)
        self.distance = nn.Embedding(2 * _MAX_DISTANCE + 1, hidden_dim)
        nn.init.normal_(self.distance.weight, std=0.1)
        self.output = nn.Linear(hidden_dim, num_labels)
        self.dropout = dropout

    def forward(self, embeddings: Tensor, graphs: Tensor, arcs: Tensor) -> Tensor:
        """Return (arc, label) scores for `arcs`, a subset of `graphs`, from `embeddings`."""
        sentence, dependent, head = arcs[:, 0], arcs[:, 1], arcs[:, 2]
        dependents = gather_nodes(embeddings, sentence, dependent)
        heads = gather_nodes(embeddings, sentence, head)
        # (row of `arcs`, row of `graphs`): whether the second's head is the first's dependent.
        is_child = (graphs[:, 0] == sentence[:, None]) & (graphs[:, 2] == dependent[:, None])
        child_weights = is_child.to(embeddings.dtype)
        children = child_weights @ gather_nodes(embeddings, graphs[:, 0], graphs[:, 1])
        children = children / child_weights.sum(1, keepdim=True).clamp(min=1)
        distances = (dependent - head).clamp(-_MAX_DISTANCE, _MAX_DISTANCE) + _MAX_DISTANCE
        hidden = self.pair(torch.cat([dependents, heads, children], 1)) + self.distance(distances)
        hidden = nn.functional.gelu(hidden)
        if self.training and self.dropout:
            hidden = hidden * sample_dropout_mask(hidden.shape, self.dropout, hidden)
        return self.output(hidden)
