"""The paired bootstrap test of the difference between two systems' scores."""

from collections.abc import Sequence

import numpy as np

from xparse.scoring.counts import Counts
from xparse.scoring.scores import compute_scores


def run_paired_bootstrap(
    first: Sequence[Counts], second: Sequence[Counts], *, graphs: bool, sample_count: int, seed: int
) -> dict[str, dict[str, float]]:
    """Return each score's difference, `second` minus `first`, its 95% interval and its p-value.

    `first` and `second` are per-sentence counts, of graphs if `graphs` is true. `seed` determines
    `sample_count` resamples of the sentences, drawn with replacement and shared by both systems.
    The interval is a percentile interval. The two-sided `p` is the fraction of resampled
    differences that are at least as far from the observed difference as that is from 0.
    """
    count_matrix = np.hstack([first, second]).astype(float)  # (sentence, both systems' counts)

    def compute_differences(weights: np.ndarray) -> list[float]:
        first_scores, second_scores = (
            compute_scores(Counts(*sums), graphs=graphs)
            for sums in (weights @ count_matrix).reshape(2, -1).tolist()
        )
        return [second_scores[name] - first_scores[name] for name in first_scores]

    size, generator = len(count_matrix), np.random.default_rng(seed)
    observed = compute_differences(np.ones(size))
    resampled = np.array(
        [
            compute_differences(np.bincount(generator.integers(size, size=size), minlength=size))
            for _ in range(sample_count)
        ]
    )
    results = {}
    score_names = compute_scores(Counts(), graphs=graphs)
    for name, difference, samples in zip(score_names, observed, resampled.T, strict=True):
        extreme_count = (abs(samples - difference) >= abs(difference)).sum()
        results[name] = {
            "difference": difference,
            "low": float(np.percentile(samples, 2.5)),
            "high": float(np.percentile(samples, 97.5)),
            "p": float((1 + extreme_count) / (1 + sample_count)),
        }
    return results
