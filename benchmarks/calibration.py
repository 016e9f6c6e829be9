"""Compare a model's confidence in its arcs with their accuracy, from raw text if possible."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import xparse
from xparse.features.units import normalize_forms, to_raw_sentence
from xparse.pipeline.parser import Parser
from xparse.scoring.alignment import align_sentences

BIN_COUNT = 10


def main() -> None:
    argument_parser = argparse.ArgumentParser(description=__doc__)
    argument_parser.add_argument("model", help="an archive, or the name of a built-in model")
    argument_parser.add_argument(
        "gold", type=Path, nargs="+", help="annotated files, such as dev sets"
    )
    args = argument_parser.parse_args()
    parser = xparse.load(args.model)
    print("| File | Mean confidence | Accuracy | Calibration error | Errors in the lowest third |")
    print("|---|--:|--:|--:|--:|")
    for path in args.gold:
        confidences, outcomes = np.array(sorted(generate_outcomes(parser, path))).T
        print(f"| {path.name} |", " | ".join(format_cells(confidences, outcomes)), "|")


def generate_outcomes(parser: Parser, gold_path: Path) -> Iterator[tuple[float, bool]]:
    """Yield the confidence of each arc of `parser` on `gold_path`, and whether it is correct."""
    sentences = xparse.read_conll(gold_path, parser.layout)
    gold = [sentence for sentence in sentences if sentence.is_annotated]
    parses = parser.stream(map(to_raw_sentence, gold) if parser.reads_text else gold)
    expected = map(normalize_forms, gold) if parser.reads_text else gold
    normalize_arcs = parser.scoring_options.normalize_arcs
    for passage in align_sentences(expected, parses):
        gold_arcs = {word.span: normalize_arcs(word.arcs) for word in passage.gold.words}
        for word, span, arcs in passage.words:
            for arc, confidence in zip(normalize_arcs(arcs), word.confidences, strict=True):
                yield confidence.arc * confidence.label, arc in gold_arcs.get(span, ())


def format_cells(confidences: np.ndarray, outcomes: np.ndarray) -> list[str]:
    """Return a row's percentages for ascending `confidences` and `outcomes` (1 if correct)."""
    bins = np.minimum((confidences * BIN_COUNT).astype(int), BIN_COUNT - 1)
    calibration_error = np.abs(np.bincount(bins, confidences - outcomes)).sum() / len(bins)
    error_recall = (1 - outcomes[: len(bins) // 3]).sum() / (1 - outcomes).sum()
    fractions = confidences.mean(), outcomes.mean(), calibration_error, error_recall
    return [f"{100 * fraction:.1f}" for fraction in fractions]


if __name__ == "__main__":
    main()
