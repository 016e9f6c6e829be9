"""Score a system's parses against gold, by the official scorers' rules."""

import argparse
import json
from typing import Any, NamedTuple

from xparse.commands.options import (
    add_encoding_option,
    add_layout_options,
    format_table,
    is_graph_input,
    parse_positive_integer,
)
from xparse.commands.pairing import add_pairing_option, read_compared_files
from xparse.errors import require_extra
from xparse.formats.sentence import Sentence
from xparse.formats.validation import build_no_annotation_error, validate_gold
from xparse.io.reading import STANDARD_STREAM, get_source_name
from xparse.io.writing import open_output, reject_input_overwrite
from xparse.scoring.alignment import Passage, align_sentences
from xparse.scoring.confusions import count_label_confusions
from xparse.scoring.counts import Counts, ScoringOptions, count_passage, sum_counts
from xparse.scoring.entities import ALL_TYPES, score_entities
from xparse.scoring.scores import Breakdown, compute_all_scores, score_by_label, score_by_length
from xparse.scoring.ud_columns import score_enhanced_graphs, score_word_columns

# The heading of the first column of each table, by its key in the JSON output.
_TABLE_TITLES = {
    "by_entity_type": "entity",
    "by_label": "label",
    "confusions": "gold -> system",
    "by_length": "length",
    "bootstrap": "bootstrap",
}


class _Evaluation(NamedTuple):
    """One system's results. `passages` and `counts` have one item for each gold sentence."""

    passages: list[Passage]
    counts: list[Counts]
    scores: dict[str, float]
    entity_scores: Breakdown


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `xparse score` to `parser`."""
    parser.add_argument("gold")
    parser.add_argument("system")
    add_layout_options(parser)
    add_encoding_option(parser)
    add_pairing_option(parser)
    parser.add_argument(
        "--punctuation",
        action=argparse.BooleanOptionalAction,
        help="score punctuation words (default: for trees, not for graphs)",
    )
    parser.add_argument(
        "--subtypes",
        action=argparse.BooleanOptionalAction,
        help="compare label subtypes, which follow a colon (default: for graphs, not for trees)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--by-label", action="store_true", help="add scores for each label")
    parser.add_argument(
        "--confusions",
        type=parse_positive_integer,
        metavar="N",
        help="add the N most frequent label confusions",
    )
    parser.add_argument("--by-length", action="store_true", help="add scores by sentence length")
    parser.add_argument("--plot", metavar="FILE", help="plot scores by length (.png, .svg, .pdf)")
    parser.add_argument(
        "--compare", metavar="SYSTEM", help="test a second system by the paired bootstrap"
    )
    parser.add_argument(
        "--samples", type=parse_positive_integer, default=10_000, help="bootstrap resamples"
    )
    parser.add_argument("--seed", type=parse_positive_integer, default=1, help="bootstrap seed")


def run(args: argparse.Namespace) -> int:
    """Run `xparse score` with `args`, and return the exit status."""
    for output_name in filter(None, (STANDARD_STREAM, args.plot)):
        reject_input_overwrite(output_name, [args.gold, args.system, args.compare])
    graphs = is_graph_input(args)
    scoring_options = ScoringOptions.create_official(
        graphs=graphs, punctuation=args.punctuation, subtypes=args.subtypes
    )
    system_paths = [args.system, *filter(None, [args.compare])]
    gold, *systems = read_compared_files([args.gold, *system_paths], args)
    gold = list(validate_gold(gold, get_source_name(args.gold)))
    evaluations = [
        _evaluate_system(gold, system, path, scoring_options, graphs)
        for path, system in zip(system_paths, systems, strict=True)
    ]
    passages, counts, scores, entity_scores = evaluations[0]

    details: dict[str, Any] = {"by_entity_type": entity_scores} if entity_scores else {}
    if args.by_label:
        details["by_label"] = score_by_label(passages, scoring_options)
    if args.confusions:
        confusions = count_label_confusions(passages, scoring_options)[: args.confusions]
        details["confusions"] = [confusion._asdict() for confusion in confusions]
    scores_by_length = score_by_length(list(map(len, gold)), counts, graphs=graphs)
    if args.by_length:
        details["by_length"] = scores_by_length
    if args.plot:
        require_extra("--plot", "plot", "matplotlib")
        from xparse.display.plot import plot_by_length

        plot_by_length(scores_by_length, args.plot)
    if args.compare:
        from xparse.scoring.bootstrap import run_paired_bootstrap

        details["bootstrap"] = run_paired_bootstrap(
            counts, evaluations[1].counts, graphs=graphs, sample_count=args.samples, seed=args.seed
        )

    if args.json:
        compared = {"compared": evaluations[1].scores} if args.compare else {}
        report = json.dumps(scores | compared | details, ensure_ascii=False)
    else:
        report = _format_tables(dict(zip(system_paths, evaluations, strict=True)), details)
    with open_output(STANDARD_STREAM) as output:
        print(report, file=output)
    return 0


def _evaluate_system(
    gold: list[Sentence],
    system: list[Sentence],
    path: str,
    scoring_options: ScoringOptions,
    graphs: bool,
) -> _Evaluation:
    """Score `system`, which was read from `path`, on every annotation that `gold` has too."""
    passages = align_sentences(gold, system)
    if not any(word.arcs for sentence in system for word in sentence):
        raise build_no_annotation_error(system[0], get_source_name(path))
    counts = [count_passage(passage, scoring_options) for passage in passages]
    scores = compute_all_scores(sum_counts(counts), graphs=graphs)
    scores |= score_word_columns(passages) | score_enhanced_graphs(gold, system)
    if entity_scores := score_entities(passages):
        scores["Entities"] = entity_scores[ALL_TYPES]["F"]
    return _Evaluation(passages, counts, scores, entity_scores)


def _format_tables(evaluations: dict[str, _Evaluation], details: dict[str, Any]) -> str:
    """Return a table of the scores that all `evaluations` have, and one for each of `details`."""
    first, *others = (evaluation.scores for evaluation in evaluations.values())
    names = [name for name in first if all(name in scores for scores in others)]
    tables = {
        "system": {
            path: {name: evaluation.scores[name] for name in names}
            for path, evaluation in evaluations.items()
        }
    }
    for key, rows in details.items():
        if key == "confusions":
            rows = {
                f"{row['gold']} -> {row['system']}": {
                    "total": row["total"],
                    "same head": row["same_head"],
                }
                for row in rows
            }
        tables[_TABLE_TITLES[key] if rows else f"no {key}"] = rows
    return "\n\n".join(format_table(title, rows) for title, rows in tables.items())
