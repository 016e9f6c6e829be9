"""The graph paper's Table 2 and Figure 5: test scores by domain, and by sentence length."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from benchmarks.experiments import (
    SHIPPED_CONFIGS,
    build_argument_parser,
    get_data_path,
    parse_file,
    score_file,
    train_model,
    write_table,
)

METRICS = ["LF", "UF", "NLF", "NUF"]


def main() -> None:
    config_path = SHIPPED_CONFIGS / "cascade_biaffine.jsonnet"
    parser = build_graph_argument_parser(__doc__, "graph_table", config_path)
    args = parser.parse_args()
    write_table(["Test set", *METRICS], generate_rows(args), args.runs / "table.md")


def build_graph_argument_parser(
    description: str | None, run_name: str, config_path: Path
) -> argparse.ArgumentParser:
    """Return the options of a graph benchmark whose default config is `config_path`."""
    parser = build_argument_parser(description, "semeval2016/{domain}.{split}.conll", run_name)
    parser.add_argument("--domains", nargs="+", default=["text", "news"], help="trained together")
    parser.add_argument("--config", type=Path, default=config_path)
    parser.add_argument("--word-vectors", metavar="FILE")
    return parser


def train_graph_parser(args: argparse.Namespace, *, gate: bool, seed: int) -> Path:
    """Train `args.config` on all domains, or resume that run, and return its archive."""
    train, dev = (
        [get_data_path(args, domain, split) for domain in args.domains]
        for split in ("train", "dev")
    )
    directory = args.runs / f"{args.config.stem}-{'gate' if gate else 'no-gate'}-{seed}"
    return train_model(
        directory, args.config, train, dev, seed, gate=gate, word_vectors=args.word_vectors
    )


def generate_rows(args: argparse.Namespace) -> Iterator[list[str]]:
    """Yield each domain's scores with and without punctuation, and save its plot by length."""
    test_paths = {domain: get_data_path(args, domain, "test") for domain in args.domains}
    archive = train_graph_parser(args, gate=True, seed=1)
    for domain, gold_path in test_paths.items():
        options = {
            "with punctuation": ["--punctuation", "--plot", args.runs / f"{domain}-by-length.png"],
            "without punctuation": [],
        }
        for title, extra_options in options.items():
            scores = score_file(
                gold_path, parse_file(archive, gold_path), "--graphs", *extra_options
            )
            yield [f"{domain.upper()}, {title}", *(f"{scores[name]:.2f}" for name in METRICS)]


if __name__ == "__main__":
    main()
