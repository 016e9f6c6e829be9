"""Lossless conversion of a graph between SemEval-2016 rows and the DEPS column.

Data that the target layout has no column for is encoded so that the inverse conversion restores it.
An arc of the basic tree is stored in the ninth SemEval column, as `head/label`. A cell in which a
word's later row differs from its first row is stored in MISC, as `Row2Column4=text`.
"""

import re
from dataclasses import replace
from urllib.parse import unquote

from xparse.errors import InputError
from xparse.formats.sentence import BLANK, Layout, Sentence, Word

_ENCODED_ARC = re.compile("(-?[0-9]+|_)(?:/(.+))?")
_ENCODED_CELL = re.compile(r"Row([1-9][0-9]*)Column([34569]|10)=(.+)")


def convert_layout(sentence: Sentence) -> Sentence:
    """Return the graph `sentence` in the other layout: SEMEVAL for DEPS, and the reverse."""
    if sentence.layout is Layout.DEPS:
        words = list(map(_convert_to_semeval, sentence))
        return replace(sentence, layout=Layout.SEMEVAL, words=words)
    words = [_convert_to_deps(word, sentence) for word in sentence]
    return replace(sentence, layout=Layout.DEPS, words=words)


def _convert_to_semeval(word: Word) -> Word:
    if word.unused_columns:
        head, label = word.unused_columns
        word = replace(word, unused_columns=(head if label == BLANK else f"{head}/{label}",))
    if "Row" not in word.misc:
        return word
    misc, differences = [], []
    for item in word.misc.split("|"):
        cell = _ENCODED_CELL.fullmatch(item)
        if cell and int(cell[1]) <= len(word.list_serialized_arcs()):
            differences.append((int(cell[1]), int(cell[2]), unquote(cell[3])))
        else:
            misc.append(item)
    return replace(word, misc="|".join(misc) or BLANK, row_differences=tuple(differences))


def _convert_to_deps(word: Word, sentence: Sentence) -> Word:
    for _, label in word.list_serialized_arcs():
        if "|" in label:
            raise InputError(f"DEPS cannot contain the label {label!r}", sentence.locate_word(word))
    if word.unused_columns:
        [ninth_cell] = word.unused_columns
        if not (arc := _ENCODED_ARC.fullmatch(ninth_cell)):
            message = f"converting would overwrite {ninth_cell!r} in the ninth column"
            raise InputError(message, sentence.locate_word(word))
        word = replace(word, unused_columns=(arc[1], arc[2] or BLANK))
    if not word.row_differences:
        return word
    misc = [] if word.misc == BLANK else [word.misc]
    for row, column, text in word.row_differences:
        misc.append(f"Row{row}Column{column}={text.replace('%', '%25').replace('|', '%7C')}")
    return replace(word, misc="|".join(misc), row_differences=())
