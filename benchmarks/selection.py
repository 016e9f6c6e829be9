"""Compare test LAS after adapting on the output of `xparse select` and on a random sample."""

import random
import statistics
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import xparse
from benchmarks.adaptation import adapt_model
from benchmarks.experiments import (
    SPLITS,
    build_argument_parser,
    format_mean,
    get_data_path,
    score_archive,
    write_sentences,
    write_table,
)
from xparse import Sentence
from xparse.selection import sample_candidates, select_sentences
from xparse.training.configs import AdaptationOptions
from xparse.training.inputs import InputFiles

# For each method, its scores indexed by (budget, run).
Curves = dict[str, list[list[float]]]


def main() -> None:
    parser = build_argument_parser(__doc__, "{domain}.{split}.conllu", "selection")
    parser.add_argument(
        "--pool",
        nargs=2,
        action="append",
        required=True,
        metavar=("DOMAIN", "ARCHIVE"),
        help="a domain whose training file is the pool, and the source model; may be repeated",
    )
    parser.add_argument(
        "--budgets",
        nargs="+",
        type=int,
        default=[250, 500, 1000, 2000],
        help="the number of words annotated by the end of each round",
    )
    parser.add_argument("--seeds", type=int, default=2, help="the number of random samples")
    args = parser.parse_args()

    curves_by_domain: dict[str, Curves] = {}
    for domain, archive in args.pool:
        train, dev, test = (get_data_path(args, domain, split) for split in SPLITS)
        name, pool = Path(domain).name, list(xparse.read_conll(train))
        simulation = AnnotationSimulation(Path(archive), pool, dev, args.runs / name)
        runs_by_method = {
            "select": [simulation.adapt_on_selection(args.budgets)],
            "random": [
                simulation.adapt_on_sample(args.budgets, seed) for seed in range(args.seeds)
            ],
        }
        curves_by_domain[name] = curves = {
            method: [
                [score_archive(model, test)["LAS"] for model in models]
                for models in zip(*runs, strict=True)
            ]
            for method, runs in runs_by_method.items()
        }
        header = [f"{name}: words", "select", "random", "Fraction of the words that select needs"]
        write_table(header, generate_rows(args.budgets, curves), args.runs / f"{name}.md")
    plot_curves(args.budgets, curves_by_domain, args.runs / "selection.png")


@dataclass
class AnnotationSimulation:
    """Rounds of annotation that take the gold trees of `pool`. Every run starts from `source`."""

    source: Path
    pool: list[Sentence]
    dev_path: Path
    output_directory: Path

    def adapt_on_selection(self, budgets: list[int]) -> Iterator[Path]:
        """Yield an archive for each word count in `budgets`. The previous one selects its data."""
        gold_by_location, archive = {tree.location: tree for tree in self.pool}, self.source
        annotated: list[Sentence] = []
        for budget in budgets:
            parser, word_count = xparse.load(archive), budget - sum(map(len, annotated))
            parses = list(parser.stream(sample_candidates(self.pool, word_count, annotated)))
            selected = select_sentences(parser, parses, word_count, annotated)
            annotated += [gold_by_location[parse.location] for parse in selected]
            archive = self._adapt_source(annotated, f"select-{budget}")
            yield archive

    def adapt_on_sample(self, budgets: list[int], seed: int) -> Iterator[Path]:
        """Yield an archive for each word count in `budgets`, from the pool shuffled by `seed`."""
        shuffled = random.Random(seed).sample(self.pool, len(self.pool))
        for budget in budgets:
            sentence_count = bisect_left(list(accumulate(map(len, shuffled))), budget) + 1
            yield self._adapt_source(shuffled[:sentence_count], f"random{seed}-{budget}")

    def _adapt_source(self, trees: list[Sentence], run_name: str) -> Path:
        train_path = write_sentences(trees, self.output_directory / f"{run_name}.conllu")
        files, options = InputFiles(self.dev_path, train_path), AdaptationOptions()
        return adapt_model(self.source, files, self.output_directory / run_name, options)


def generate_rows(budgets: list[int], curves: Curves) -> Iterator[list[str]]:
    """Yield the scores in `curves` for each of `budgets`.

    The last cell is the fraction of the budget at which `select` reaches the mean random score,
    interpolated on a logarithmic scale.
    """
    best_scores = np.maximum.accumulate([scores[0] for scores in curves["select"]])
    for budget, select_scores, random_scores in zip(
        budgets, curves["select"], curves["random"], strict=True
    ):
        target = statistics.mean(random_scores)
        fraction = np.exp(np.interp(target, best_scores, np.log(budgets))) / budget
        bound = "under " if target < best_scores[0] else "over " if target > best_scores[-1] else ""
        means = map(format_mean, (select_scores, random_scores))
        yield [f"{budget:,}", *means, f"{bound}{fraction:.0%}"]


def plot_curves(budgets: list[int], curves_by_domain: dict[str, Curves], path: Path) -> None:
    """Save to `path` a plot of LAS against `budgets` for each domain in `curves_by_domain`."""
    figure = Figure(figsize=(4 * len(curves_by_domain), 3), layout="constrained")
    [panels] = figure.subplots(1, len(curves_by_domain), squeeze=False)
    for panel, (name, curves) in zip(panels, curves_by_domain.items(), strict=True):
        for method, scores in curves.items():
            panel.plot(budgets, list(map(statistics.mean, scores)), marker="o", label=method)
        panel.set(title=name, xlabel="Annotated words", ylabel="Test LAS", xscale="log")
        panel.set_xticks(budgets, list(map(str, budgets)))
        panel.minorticks_off()
        panel.legend()
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main()
