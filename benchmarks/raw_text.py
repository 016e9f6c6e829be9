"""Score a model from raw text with the official UD scorer, and print a Markdown table."""

import argparse
import io
import time
import warnings
from itertools import accumulate
from pathlib import Path

from udtools import udeval

import xparse
from xparse import Sentence
from xparse.backends.memory import configure_allocator
from xparse.scoring.alignment import align_sentences
from xparse.scoring.entities import ALL_TYPES, score_entities

METRICS = ["Sentences", "Words", "UPOS", "XPOS", "UFeats", "Lemmas", "UAS", "LAS"]
PARTICLES = ("吗", "吧", "呢")


def main() -> None:
    argument_parser = argparse.ArgumentParser(description=__doc__)
    argument_parser.add_argument("model", help="an archive, or the name of a built-in model")
    argument_parser.add_argument("files", nargs="+", type=Path, help="CoNLL-U with `# text` lines")
    argument_parser.add_argument("--precision")
    args = argument_parser.parse_args()
    warnings.simplefilter("ignore")
    parser = xparse.load(args.model, precision=args.precision)
    configure_allocator()  # as `xparse parse` does

    header = ["File", *METRICS, "Entities", "Final particles as discourse", "Words a second"]
    print(f"| {' | '.join(header)} |\n|---|" + "--:|" * (len(header) - 1))
    for path in args.files:
        gold = list(xparse.read_conll(path))
        start = time.perf_counter()
        parses = parser.parse_text("".join(map(get_text_comment, gold)), confidence=False)
        speed = sum(map(len, gold)) / (time.perf_counter() - start)
        files = (io.StringIO("".join(map(str, sentences))) for sentences in (gold, parses))
        scores = udeval.evaluate(*(udeval.load_conllu(file, path.name, {}) for file in files))
        cells = [f"{100 * scores[name].f1:.2f}" for name in METRICS]
        entity_scores = score_entities(align_sentences(gold, parses))
        cells.append(f"{entity_scores[ALL_TYPES]['F']:.2f}" if entity_scores else "")
        cells += [score_final_particles(gold, parses), f"{speed:,.0f}"]
        print("|", " | ".join([path.name, *cells]), "|")


def get_text_comment(sentence: Sentence) -> str:
    """Return the value of the `# text` comment of `sentence`."""
    prefix = "# text = "
    return next(line for _, line in sentence.extra_lines if line.startswith(prefix))[len(prefix) :]


def score_final_particles(gold: list[Sentence], parses: list[Sentence]) -> str:
    """Return "N of M" for the M particles that end a sentence of `gold`.

    N counts those that `parses` segment as a word and label `discourse`.
    """
    predicted_words = [word for parse in parses for word in parse]
    end_offsets = accumulate(len("".join(word.form.split())) for word in predicted_words)
    words_by_end = dict(zip(end_offsets, predicted_words, strict=True))
    end, outcomes = 0, []
    for sentence in gold:
        for word_id, word in enumerate(sentence, start=1):
            end += len("".join(word.form.split()))
            is_final = all(later.upos == "PUNCT" for later in sentence.words[word_id:])
            if word.form in PARTICLES and is_final:
                predicted = words_by_end.get(end)
                outcomes.append(
                    predicted is not None
                    and predicted.form == word.form
                    and predicted.label.partition(":")[0] == "discourse"
                )
    return f"{sum(outcomes)} of {len(outcomes)}"


if __name__ == "__main__":
    main()
