"""Array types and operations that the decoders share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]

_MAX_SCORE = 1e30


def replace_non_finite(scores: Floats) -> Floats:
    """Return `scores` with NaN replaced by 0, and infinities by large finite values.

    A legal candidate then always outscores one that is masked with -inf, even with corrupt weights.
    """
    if np.isfinite(scores).all():
        return scores
    return np.nan_to_num(scores, nan=0.0, posinf=_MAX_SCORE, neginf=-_MAX_SCORE)


def log_softmax(scores: Floats) -> Floats:
    """Return the log-softmax of `scores` over the last axis, which must have a finite score."""
    shifted = scores - scores.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def build_word_mask(lengths: Sequence[int]) -> Mask:
    """Return a (batch, node) mask for sentences of `lengths` words, false at root and padding."""
    nodes = np.arange(max(lengths) + 1)
    return (nodes > 0) & (nodes <= np.array(lengths)[:, None])
