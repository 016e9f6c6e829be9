"""Score the arguments of `sentence.events` against SemEval-2016, and print a Markdown table."""

import argparse
import time
from itertools import islice
from pathlib import Path

import xparse
from xparse import Sentence

# The gold roles, the predicted roles and UD's labels, each as a subject or an object.
GOLD_CLASSES = dict.fromkeys(["Agt", "Exp", "Aft", "Poss"], "subject")
GOLD_CLASSES |= dict.fromkeys(["Pat", "Cont", "Prod", "Belg", "Datv"], "object")
EVENT_CLASSES = {"agent": "subject", "patient": "object", "recipient": "object"}
LABEL_CLASSES = {"nsubj": "subject", "obj": "object"}
VERB_TAGS = {"VV", "VE"}

# The IDs of a verb and of an argument's head, and the argument's class.
type Triple = tuple[int, int, str]


def main() -> None:
    argument_parser = argparse.ArgumentParser(description=__doc__)
    argument_parser.add_argument("model", help="an archive, or the name of a built-in model")
    argument_parser.add_argument("files", nargs="+", type=Path, help="SemEval-2016 graphs")
    argument_parser.add_argument("--max-sentences", type=int, default=700, help="of each file")
    args = argument_parser.parse_args()
    parser = xparse.load(args.model)

    header = ["File", "Precision", "Recall", "F1", "F1 of `nsubj` and `obj`", "µs a word"]
    print(f"| {' | '.join(header)} |\n|---|" + "--:|" * (len(header) - 1))
    for path in args.files:
        gold = list(islice(xparse.read_conll(path, "semeval"), args.max_sentences))
        parses = parser.parse([sentence.forms for sentence in gold])
        start = time.process_time()
        predicted = list(map(list_event_triples, parses))
        microseconds = (time.process_time() - start) * 1e6 / sum(map(len, gold))
        baseline = compute_scores(gold, list(map(list_label_triples, parses)))
        cells = [*compute_scores(gold, predicted), baseline[-1], microseconds]
        print("|", " | ".join([path.name, *(f"{cell:.1f}" for cell in cells)]), "|")


def list_gold_triples(graph: Sentence) -> list[Triple]:
    """Return the triples of `graph`. A reverse role's arc points from the argument to the verb."""
    arcs = (
        (dependent, head, label[1:]) if label.startswith("r") else (head, dependent, label)
        for dependent, head, label in graph.iterate_arcs()
    )
    return [(verb, word, GOLD_CLASSES[role]) for verb, word, role in arcs if role in GOLD_CLASSES]


def list_event_triples(parse: Sentence) -> list[Triple]:
    return [
        (event.predicate.id, argument.word.id, EVENT_CLASSES[argument.role])
        for event in parse.events
        for argument in event.arguments
        if argument.role in EVENT_CLASSES
    ]


def list_label_triples(parse: Sentence) -> list[Triple]:
    return [
        (head, dependent, LABEL_CLASSES[label])
        for dependent, head, label in parse.iterate_arcs()
        if label in LABEL_CLASSES
    ]


def compute_scores(gold: list[Sentence], predicted: list[list[Triple]]) -> list[float]:
    """Return the precision, recall and F1 of the `predicted` triples of the verbs of `gold`."""
    match_count = predicted_count = gold_count = 0
    for graph, triples in zip(gold, predicted, strict=True):
        verbs = {word.id for word in graph if word.upos in VERB_TAGS}
        expected = {triple for triple in list_gold_triples(graph) if triple[0] in verbs}
        actual = {triple for triple in triples if triple[0] in verbs}
        match_count += len(expected & actual)
        predicted_count, gold_count = predicted_count + len(actual), gold_count + len(expected)
    counts = (predicted_count, gold_count, (predicted_count + gold_count) / 2)
    return [100 * match_count / count for count in counts]


if __name__ == "__main__":
    main()
