"""The tree paper's Table 3: test LAS with and without self-attention and transfer."""

import argparse
import statistics
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import xparse
from benchmarks.experiments import (
    CONFIGS,
    SHIPPED_CONFIGS,
    SPLITS,
    build_argument_parser,
    compare_archives,
    format_interval,
    get_data_path,
    parse_file,
    score_file,
    train_model,
    write_sentences,
    write_table,
)
from xparse.training.datasets import complete_annotation

METHODS = {
    "source": SHIPPED_CONFIGS / "stack_pointer.jsonnet",
    "target": CONFIGS / "paper_target_only.jsonnet",
    "transfer": SHIPPED_CONFIGS / "stack_pointer_transfer.jsonnet",
}
# Each system's training method, and whether it has self-attention.
SYSTEMS = {
    "Transfer, self-attention": ("transfer", True),
    "Target only, self-attention": ("target", True),
    "Source only, self-attention": ("source", True),
    "Transfer": ("transfer", False),
    "Target only": ("target", False),
    "Source only": ("source", False),
}
# Each gain is the second system's LAS minus the first's.
GAINS = {
    "Gain from transfer": ("Target only, self-attention", "Transfer, self-attention"),
    "Gain from self-attention, with transfer": ("Transfer", "Transfer, self-attention"),
    "Gain from self-attention, target only": ("Target only", "Target only, self-attention"),
}


def main() -> None:
    parser = build_argument_parser(__doc__, "ud-chinese/{domain}.{split}.conllu", "tree_table")
    parser.add_argument("--source", default="gsdsimp")
    parser.add_argument("--targets", nargs="+", default=["cfl", "patentchar", "beginner"])
    parser.add_argument("--word-vectors", metavar="FILE")
    args = parser.parse_args()
    for domain in args.targets:
        for split in SPLITS:
            get_data_path(args, domain, split)  # exits before any training if a file is missing
    write_table(["Model", *args.targets, "Average"], generate_rows(args), args.runs / "table.md")


def generate_rows(args: argparse.Namespace) -> Iterator[list[str]]:
    """Yield each system's test LAS on `args.targets`, then each gain with its 95% interval."""

    @cache
    def train_system(method: str, attention: bool, domain: str) -> Path:
        domain = args.source if method == "source" else domain
        source = str(train_system("source", attention, domain)) if method == "transfer" else None
        return train_model(
            args.runs.resolve() / f"{method}{'-attention' * attention}-{domain}",
            METHODS[method],
            [prepare_training_file(args, domain)],
            [get_data_path(args, domain, "dev")],
            seed=None,
            self_attention=attention,
            source_archive=source,
            word_vectors=args.word_vectors,
        )

    test_paths = {domain: get_data_path(args, domain, "test") for domain in args.targets}
    for title, system in SYSTEMS.items():
        scores = [
            score_file(path, parse_file(train_system(*system, domain), path))["LAS"]
            for domain, path in test_paths.items()
        ]
        yield [title, *(f"{score:.2f}" for score in (*scores, statistics.mean(scores)))]
    for title, system_names in GAINS.items():
        gains = []
        for domain, path in test_paths.items():
            archives = (train_system(*SYSTEMS[name], domain) for name in system_names)
            gains.append(compare_archives(path, *archives)["bootstrap"]["LAS"])
        mean_gain = statistics.mean(gain["difference"] for gain in gains)
        yield [title, *map(format_interval, gains), f"{mean_gain:+.2f}"]


def prepare_training_file(args: argparse.Namespace, domain: str) -> Path:
    """Return the path of a training file for `domain` that has only complete trees.

    Partial trees are completed by a model trained on the complete trees of `args.source`.
    """
    path = get_data_path(args, domain, "train")
    trees = list(xparse.read_conll(path))
    if all(tree.is_annotated for tree in trees):
        return path
    source_trees = xparse.read_conll(get_data_path(args, args.source, "train"))
    train_path = write_sentences(
        (tree for tree in source_trees if tree.is_annotated), args.runs / "whole.conllu"
    )
    dev_path = get_data_path(args, args.source, "dev")
    archive = train_model(
        args.runs / "completer", METHODS["source"], [train_path], [dev_path], seed=None
    )
    return write_sentences(
        complete_annotation(xparse.load(archive), trees),
        args.runs / f"{domain}.completed.conllu",
    )


if __name__ == "__main__":
    main()
