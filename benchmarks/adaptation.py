"""Measure dev and test LAS after `xparse adapt` on each domain, from raw text if possible."""

import argparse
import random
import re
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import xparse
from benchmarks.experiments import (
    build_argument_parser,
    get_data_path,
    write_sentences,
    write_table,
)
from xparse import Sentence
from xparse.archives.files import ARCHIVE
from xparse.io.reading import PathLike
from xparse.training.adaptation import Adaptation
from xparse.training.configs import AdaptationOptions
from xparse.training.inputs import InputFiles
from xparse.training.run_directory import REPORT


def main() -> None:
    parser = build_argument_parser(__doc__, "ud-chinese/{domain}.{split}.conllu", "adaptation")
    parser.add_argument("archive", help="the source archive, or the name of a built-in model")
    parser.add_argument("--targets", nargs="+", default=["patentchar", "cfl", "beginner"])
    parser.add_argument("--rows", nargs="+", help="a word from each row's title (default: all)")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    header = ["Dev / test LAS", *args.targets, "Average"]
    write_table(header, generate_rows(args), args.runs / "table.md")


def generate_rows(args: argparse.Namespace) -> Iterator[list[str]]:
    """Yield the dev and test LAS of each method that `args.rows` selects, by domain."""
    methods_by_domain = {domain: build_methods(args, domain) for domain in args.targets}
    for title in methods_by_domain[args.targets[0]]:
        if args.rows and not any(word in title for word in args.rows):
            continue
        score_pairs = []
        for domain, methods in methods_by_domain.items():
            archive = methods[title](args.runs / domain / re.sub(r"\W+", "-", title.lower()))
            parser = xparse.load(archive, device=args.device)
            score = parser.score_from_text if parser.reads_text else parser.score
            gold_paths = (get_data_path(args, domain, split) for split in ("dev", "test"))
            score_pairs.append([score(xparse.read_conll(path))["LAS"] for path in gold_paths])
        score_pairs.append(list(map(statistics.mean, zip(*score_pairs, strict=True))))
        yield [title, *(f"{dev:.1f} / {test:.1f}" for dev, test in score_pairs)]


def build_methods(args: argparse.Namespace, domain: str) -> dict[str, Callable[[Path], Path]]:
    """Write the training subsets of `domain` under `args.runs`, and return each row's method.

    A method takes a run directory and returns the path of an archive.
    """
    train, dev = (get_data_path(args, domain, split) for split in ("train", "dev"))
    trees, generator = list(xparse.read_conll(train)), random.Random(1)
    directory = args.runs / domain
    half = write_sentences(
        (drop_half_of_arcs(tree, generator) for tree in trees), directory / "half.conllu"
    )
    quarter = write_sentences(trees[::4], directory / "quarter.conllu")
    unlabeled = write_sentences(
        (f"{tree.text}\n" for index, tree in enumerate(trees) if index % 4), directory / "rest.txt"
    )

    def build_method(files: InputFiles, *, new_scorer: bool = False) -> Callable[[Path], Path]:
        options = AdaptationOptions(new_scorer=new_scorer)
        return partial(adapt_model, args.archive, files, options=options, device=args.device)

    return {
        "Source model": lambda _: args.archive,
        "Default": build_method(InputFiles(dev, train)),
        "New scorer": build_method(InputFiles(dev, train), new_scorer=True),
        "Half of the arcs": build_method(InputFiles(dev, half)),
        "A quarter of the sentences": build_method(InputFiles(dev, quarter)),
        "A quarter, the rest unlabelled": build_method(
            InputFiles(dev, quarter, (unlabeled,), "text")
        ),
    }


def adapt_model(
    source: PathLike,
    files: InputFiles,
    run_directory: Path,
    options: AdaptationOptions,
    device: str = "cpu",
) -> Path:
    """Adapt `source` to `files` with `options` on `device`, and return the archive's path.

    A finished run in `run_directory` is reused.
    """
    if not (run_directory / REPORT).exists():
        Adaptation(source, files, run_directory, options, device=device).run()
    return run_directory / ARCHIVE


def drop_half_of_arcs(tree: Sentence, generator: random.Random) -> Sentence:
    """Return `tree` with each arc removed with probability 0.5, drawn from `generator`."""
    return tree.with_arcs(() if generator.random() < 0.5 else word.arcs for word in tree)


if __name__ == "__main__":
    main()
