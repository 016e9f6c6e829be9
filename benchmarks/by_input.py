"""Score a model on annotated files for each kind of input: raw text, words, or words and tags."""

import argparse
from dataclasses import replace
from pathlib import Path

import xparse
from xparse import Sentence, Word
from xparse.features.units import normalize_forms, to_raw_sentence
from xparse.scoring.counts import count_sentences, sum_counts
from xparse.scoring.scores import compute_scores


def main() -> None:
    argument_parser = argparse.ArgumentParser(description=__doc__)
    argument_parser.add_argument("model", help="an archive, or the name of a built-in model")
    argument_parser.add_argument("files", nargs="+", type=Path)
    argument_parser.add_argument("--device", default="cpu")
    args = argument_parser.parse_args()
    parser = xparse.load(args.model, device=args.device)
    graphs, official_options = parser.parses_graphs, parser.scoring_options
    # The last column scores punctuation if the official rules do not, and the reverse.
    toggled_options = replace(official_options, punctuation=not official_options.punctuation)
    metrics = list(compute_scores(sum_counts([]), graphs=graphs))
    last_column = f"{metrics[0]} {'with' if toggled_options.punctuation else 'without'} punctuation"
    print(f"| File | Input | {' | '.join(metrics)} | {last_column} |")
    print("|---|---|" + "--:|" * (len(metrics) + 1))
    for path in args.files:
        gold = list(xparse.read_conll(path, parser.layout))
        inputs = {"words and tags": (gold, gold)}
        if parser.reads_text:
            inputs["words"] = list(map(remove_annotations, gold)), gold
            inputs["raw text"] = list(map(to_raw_sentence, gold)), list(map(normalize_forms, gold))
        for name, (sentences, expected) in inputs.items():
            parses = list(parser.stream(sentences, confidence=False))
            scores, toggled_scores = (
                compute_scores(
                    sum_counts(count_sentences(expected, parses, options)), graphs=graphs
                )
                for options in (official_options, toggled_options)
            )
            cells = (f"{score:.2f}" for score in (*scores.values(), toggled_scores[metrics[0]]))
            print("|", " | ".join([path.name, name, *cells]), "|", flush=True)


def remove_annotations(sentence: Sentence) -> Sentence:
    """Return a Sentence that has only the forms of `sentence`."""
    return Sentence([Word(form) for form in sentence.forms])


if __name__ == "__main__":
    main()
