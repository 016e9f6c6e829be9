"""The biaffine scorer of arcs and labels, which is the part of a parser that transfer replaces."""

import torch
from allennlp.common import FromParams
from allennlp.modules import InputVariationalDropout
from allennlp.nn import Activation
from torch import Tensor, nn

from xparse.network.operations import sample_dropout_mask


class BiaffineScorer(nn.Module, FromParams):
    """`dependent' U head + W [dependent; head] + b` (Dozat and Manning 2017), for arcs and labels.

    Each of the four inputs first goes through a one-layer projection. The model sets `num_labels`
    and the input sizes; `label_dims` are those of the dependent's and the head's label projections.
    `word_heads` adds a projection that scores words as heads, for a model whose usual heads are
    other vectors, such as decoder states. With `diagonal_labels`, each label's U is diagonal.
    """

    def __init__(
        self,
        *,
        dependent_dim: int,
        head_dim: int,
        label_dims: tuple[int, int],
        num_labels: int,
        arc_dim: int,
        label_dim: int,
        activation: Activation,
        dropout: float = 0.0,
        arc_bias: float = 0.0,
        word_heads: bool = False,
        diagonal_labels: bool = False,
    ) -> None:
        super().__init__()
        self.arc_dependent = _build_projection(dependent_dim, arc_dim)
        self.arc_head = _build_projection(head_dim, arc_dim)
        self.label_dependent = _build_projection(label_dims[0], label_dim)
        self.label_head = _build_projection(label_dims[1], label_dim)
        if word_heads:
            self.word_head = _build_projection(dependent_dim, arc_dim)
        self.arc_biaffine = ArcBiaffine(arc_dim, bias=arc_bias)
        label_class = DiagonalLabelBiaffine if diagonal_labels else LabelBiaffine
        self.label_biaffine = label_class(label_dim, num_labels)
        self.activation = activation
        self.dropout = InputVariationalDropout(dropout)

    def compute_arc_keys(self, dependents: Tensor) -> tuple[Tensor, Tensor]:
        """Return the terms of `score_arcs` that depend only on the states `dependents`."""
        return self.arc_biaffine.compute_keys(self._project(self.arc_dependent, dependents))

    def score_arcs(self, keys: tuple[Tensor, Tensor], heads: Tensor) -> Tensor:
        """Return (batch, dependent, head) scores for the arc `keys` and the states `heads`."""
        return self.arc_biaffine.score_heads(*keys, self._project(self.arc_head, heads))

    def score_word_heads(self, keys: tuple[Tensor, Tensor], words: Tensor) -> Tensor:
        """Return (batch, dependent, head) scores for the arc `keys` and the states `words`."""
        return self.arc_biaffine.score_heads(*keys, self._project(self.word_head, words))

    def score_labels(self, dependents: Tensor, heads: Tensor, arcs: Tensor) -> Tensor:
        """Return the (arc, label) scores of `arcs`, whose rows are (sentence, dependent, head).

        The states `dependents` and `heads` are (batch, position, hidden).
        """
        sentence, dependent, head = arcs.unbind(1)
        features, rows = self._project_unique(self.label_dependent, dependents, sentence, dependent)
        return self.label_biaffine(
            features.index_select(0, rows),
            *self._project_unique(self.label_head, heads, sentence, head),
        )

    def score_label_pairs(
        self, dependents: Tensor, heads: Tensor, head_of_arc: Tensor | None = None
    ) -> Tensor:
        """Return `LabelBiaffine.score_pairs` of the projected states, without dropout."""
        dependents = self.activation(self.label_dependent(dependents))
        heads = self.activation(self.label_head(heads))
        return self.label_biaffine.score_pairs(dependents, heads, head_of_arc)

    def _project(self, projection: nn.Module, states: Tensor) -> Tensor:
        return self.dropout(self.activation(projection(states)))

    def _project_unique(
        self, projection: nn.Module, states: Tensor, sentence: Tensor, position: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return `_project` of each distinct `states[sentence, position]`, and each arc's row."""
        batch_size, length, _ = states.shape
        unique_rows, row_of_arc = (sentence * length + position).unique(return_inverse=True)
        features = self.activation(projection(states.flatten(0, 1).index_select(0, unique_rows)))
        if self.training and self.dropout.p:  # one mask for each sentence, as in `self.dropout`
            masks = sample_dropout_mask((batch_size, features.size(1)), self.dropout.p, features)
            features = features * masks[torch.div(unique_rows, length, rounding_mode="floor")]
        return features, row_of_arc


class ArcBiaffine(nn.Module):
    """One score for every pair, initially `bias`. The dependents' terms are computed only once."""

    def __init__(self, input_dim: int, *, bias: float = 0.0) -> None:
        super().__init__()
        self.bilinear = _build_zero_linear(input_dim, input_dim)  # U, and the head's half of W
        self.prior = _build_zero_linear(input_dim, 1)  # the dependent's half of W, and b
        nn.init.constant_(self.prior.bias, bias)

    def compute_keys(self, dependents: Tensor) -> tuple[Tensor, Tensor]:
        """Return the keys and the priors of `dependents`, (batch, dependent, hidden)."""
        return self.bilinear(dependents), self.prior(dependents)

    @staticmethod
    def score_heads(keys: Tensor, priors: Tensor, heads: Tensor) -> Tensor:
        """Return the (batch, dependent, head) scores of `heads` for these `keys` and `priors`."""
        return torch.bmm(heads, keys.transpose(1, 2)).transpose(1, 2) + priors


class LabelBiaffine(nn.Module):
    """The scores of `num_labels` labels, for selected arcs only. Each head is projected once."""

    def __init__(self, input_dim: int, num_labels: int) -> None:
        super().__init__()
        self.num_labels = num_labels
        # One matrix for each label, stacked. Appending a 1 to dependent and head gives W and b.
        self.projection = _build_zero_linear(
            input_dim + 1, num_labels * (input_dim + 1), bias=False
        )

    def forward(self, dependents: Tensor, heads: Tensor, head_of_arc: Tensor) -> Tensor:
        """Return (arc, label) scores of `dependents`, (arc, hidden), and `heads[head_of_arc]`."""
        # Heads with the same number of arcs form one group, whose multiplication needs no padding.
        fan_outs, head_order = head_of_arc.bincount(minlength=len(heads)).sort()
        arc_order = head_order.argsort()[head_of_arc].argsort()
        dependents = _append_ones(dependents).index_select(0, arc_order)
        matrices = self._compute_matrices(heads.index_select(0, head_order))
        fan_outs, group_sizes = fan_outs.unique_consecutive(return_counts=True)
        scores = []
        for group_matrices, group_dependents in zip(
            matrices.split(group_sizes.tolist()),
            dependents.split((fan_outs * group_sizes).tolist()),
            strict=True,
        ):
            by_head = group_dependents.view(len(group_matrices), -1, dependents.size(1))
            scores.append(_apply_matrices(group_matrices, by_head))
        return torch.cat(scores).index_select(0, arc_order.argsort())

    def score_pairs(self, dependents: Tensor, heads: Tensor, head_of_arc: Tensor | None) -> Tensor:
        """Return the result of `forward`, in operations that export to ONNX.

        If `head_of_arc` is None, `heads` has one row for each arc.
        """
        matrices = self._compute_matrices(heads)
        if head_of_arc is not None:
            matrices = matrices.index_select(0, head_of_arc)
        return _apply_matrices(matrices, _append_ones(dependents)[:, None])

    def _compute_matrices(self, heads: Tensor) -> Tensor:
        return self.projection(_append_ones(heads)).view(heads.size(0), self.num_labels, -1)


class DiagonalLabelBiaffine(nn.Module):
    """`LabelBiaffine` with a diagonal U for each label (Dozat and Manning 2018).

    Its cost is linear in `input_dim`, where that of a full U is quadratic.
    """

    def __init__(self, input_dim: int, num_labels: int) -> None:
        super().__init__()
        # A label's row is the diagonal of U, and then W.
        self.projection = _build_zero_linear(3 * input_dim, num_labels)

    def forward(self, dependents: Tensor, heads: Tensor, head_of_arc: Tensor | None) -> Tensor:
        """Return (arc, label) scores of `dependents`, (arc, hidden), and `heads[head_of_arc]`."""
        if head_of_arc is not None:
            heads = heads.index_select(0, head_of_arc)
        return self.projection(torch.cat([dependents * heads, dependents, heads], 1))

    score_pairs = forward


def _apply_matrices(matrices: Tensor, dependents: Tensor) -> Tensor:
    """Return (arc, label) for `matrices`, (head, label, n), and `dependents`, (head, arc, n)."""
    return torch.bmm(matrices, dependents.transpose(1, 2)).transpose(1, 2).flatten(0, 1)


def _append_ones(rows: Tensor) -> Tensor:
    return torch.cat([rows, torch.ones_like(rows[:, :1])], 1)


def _build_projection(input_dim: int, output_dim: int) -> nn.Linear:
    linear = nn.Linear(input_dim, output_dim)
    nn.init.kaiming_normal_(linear.weight, nonlinearity="linear")
    return linear


def _build_zero_linear(input_dim: int, output_dim: int, *, bias: bool = True) -> nn.Linear:
    linear = nn.Linear(input_dim, output_dim, bias=bias)
    for parameter in linear.parameters():
        nn.init.zeros_(parameter)
    return linear
