"""Loss terms and masks that several networks share."""

import torch
from torch import Tensor, nn

# Sentinel label ids: a label that is not in the vocabulary, and any label of a guessed arc.
UNSEEN_LABEL, GUESSED_ARC = -1, -2


def compute_label_loss(scores: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    """Return the summed cross-entropy of `scores`, with `smoothing`, for non-negative `labels`."""
    return nn.functional.cross_entropy(
        scores.float(),
        labels.clamp(min=UNSEEN_LABEL),
        ignore_index=UNSEEN_LABEL,
        reduction="sum",
        label_smoothing=smoothing,
    )


def build_edge_mask(mask: Tensor) -> Tensor:
    """Return the possible edges, (batch, dependent, head), for a `mask` of (batch, node).

    Padding, self-loops and edges whose dependent is the root are excluded.
    """
    nodes = torch.arange(mask.size(1), device=mask.device)
    return (mask & (nodes > 0))[:, :, None] & mask[:, None, :] & (nodes[:, None] != nodes)


def compute_head_log_probabilities(scores: Tensor, mask: Tensor) -> Tensor:
    """Return the log-softmax of `scores`, (batch, dependent, head), over the heads in `mask`."""
    # Finite, so that the rows of the root and of padding do not become NaN.
    masked_score = torch.finfo(torch.float32).min / 2
    return scores.float().masked_fill(~build_edge_mask(mask), masked_score).log_softmax(-1)
