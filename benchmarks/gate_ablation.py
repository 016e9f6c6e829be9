"""The graph paper's Table 3: test scores with and without the dependency gate, over seeds."""

import argparse
from collections.abc import Iterator

import numpy as np
from scipy.stats import ttest_rel

from benchmarks.experiments import (
    CONFIGS,
    format_interval,
    format_mean,
    get_data_path,
    parse_file,
    score_file,
    write_table,
)
from benchmarks.graph_table import METRICS, build_graph_argument_parser, train_graph_parser


def main() -> None:
    config_path = CONFIGS / "cascade_biaffine_short.jsonnet"
    parser = build_graph_argument_parser(__doc__, "gate_ablation", config_path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], help="two or more")
    args = parser.parse_args()
    if len(set(args.seeds)) < 2:
        parser.error("--seeds needs at least two different values to estimate an interval")
    write_table(["Model", *METRICS], generate_rows(args), args.runs / "table.md")


def generate_rows(args: argparse.Namespace) -> Iterator[list[str]]:
    """Yield each domain's mean scores with punctuation, and the gain from the gate."""
    test_paths = {domain: get_data_path(args, domain, "test") for domain in args.domains}
    archives = [
        [train_graph_parser(args, gate=gate, seed=seed) for seed in args.seeds]
        for gate in (True, False)
    ]
    for domain, gold_path in test_paths.items():
        reports = [
            [
                score_file(gold_path, parse_file(path, gold_path), "--graphs", "--punctuation")
                for path in paths
            ]
            for paths in archives
        ]
        # Each is indexed by (metric, seed).
        gated, ungated = ([[run[name] for run in runs] for name in METRICS] for runs in reports)
        yield [f"{domain.upper()}, gate", *map(format_mean, gated)]
        yield [f"{domain.upper()}, no gate", *map(format_mean, ungated)]
        gains = map(estimate_gain, gated, ungated, strict=True)
        yield [f"{domain.upper()}, gain", *map(format_interval, gains)]


def estimate_gain(treated: list[float], baseline: list[float]) -> dict[str, float]:
    """Return the mean of `treated` minus `baseline`, paired by seed, and its 95% t interval."""
    low, high = ttest_rel(treated, baseline).confidence_interval()
    return {"difference": float(np.mean(treated) - np.mean(baseline)), "low": low, "high": high}


if __name__ == "__main__":
    main()
