"""The inputs of the speed benchmarks, in the format that each system reads."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import xparse
from xparse import Layout, Sentence
from xparse.formats.conversion import convert_layout

# Each task's training file, files to parse, and layout. Paths are relative to the data directory.
TASKS = {
    "trees": (
        "ud-chinese/gsdsimp.train.conllu",
        ["ud-chinese/gsdsimp.dev.conllu", "ud-chinese/gsdsimp.test.conllu"],
        Layout.TREE,
    ),
    "graphs": (
        "semeval2016/text.train.conll",
        ["semeval2016/text.dev.conll", "semeval2016/text.test.conll"],
        Layout.SEMEVAL,
    ),
}


def read_sentences(data_directory: Path, names: Iterable[str], layout: Layout) -> list[Sentence]:
    """Return the sentences of the files `names` in `data_directory`, which have `layout`.

    Comments and other extra lines are removed, because not every peer reads them.
    """
    return [
        replace(sentence, extra_lines=())
        for name in names
        for sentence in xparse.read_conll(data_directory / name, layout)
    ]


def write_conll(sentences: Iterable[Sentence], path: Path, system: str) -> Path:
    """Write `sentences` to `path` in the format that `system` reads, and return `path`."""
    blocks = (_format_sentence(sentence, system) for sentence in sentences)
    path.write_text("".join(blocks), encoding="utf-8")
    return path


def _format_sentence(sentence: Sentence, system: str) -> str:
    if sentence.layout is Layout.TREE or system == "xparse":
        return str(sentence)
    return str(convert_layout(sentence)) if system == "supar" else _format_semeval_2015(sentence)


def _format_semeval_2015(sentence: Sentence) -> str:
    """Return `sentence` in allennlp-models' variant of the format, with a column for each head."""
    labels = {(word, head): label for word, head, label in sentence.iterate_arcs()}
    heads = sorted({head for _, head in labels} - {0})
    rows = []
    for word_id, word in enumerate(sentence, start=1):
        flags = ["+" if flag else "-" for flag in ((word_id, 0) in labels, word_id in heads)]
        arguments = [labels.get((word_id, head), "_") for head in heads]
        cells = [str(word_id), word.form, word.lemma, word.upos, "_", "_", *flags, "_", *arguments]
        rows.append("\t".join(cells) + "\n")
    return "".join(rows) + "\n"
