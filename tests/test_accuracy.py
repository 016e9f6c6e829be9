"""Accuracy floors for the built-in models, on sentences that they were not trained on.

The fixtures have 247 words and do not follow GSD in everything, so the floors detect a broken model
or pipeline, and do not estimate accuracy.
"""

from itertools import pairwise

import pytest
from more_itertools import flatten

import xparse
from tests.helpers import FIXTURES, ROOT
from xparse import Arc

GOLD_PATHS = sorted(FIXTURES.glob("*.conllu"))


def read_gold():
    """Return the fixtures with each classifier under its numeral, as GSD has it."""
    sentences = [sentence for path in GOLD_PATHS for sentence in xparse.read_conll(path)]
    for numeral, classifier in flatten(map(pairwise, sentences)):
        if classifier.label == "clf" and numeral.head == classifier.id:
            numeral.arcs = (Arc(classifier.head, numeral.label),)
            classifier.arcs = (Arc(numeral.id, "clf"),)
    return sentences


def test_gold_sentences_are_not_in_the_training_data():
    paths = (ROOT / "tools" / "data").glob("*.conllu")
    training_texts = {"".join(tree.forms) for path in paths for tree in xparse.read_conll(path)}
    assert training_texts.isdisjoint("".join(sentence.forms) for sentence in read_gold())


@pytest.mark.parametrize(
    ("model", "min_las", "min_uas"),
    [("builtin", 63, 68), pytest.param("builtin-large", 70, 76, marks=pytest.mark.slow)],
)
def test_scores_from_raw_text_reach_the_floor(model, min_las, min_uas):
    scores = xparse.load(model).score_from_text(read_gold())
    assert scores["LAS"] >= min_las
    assert scores["UAS"] >= min_uas
