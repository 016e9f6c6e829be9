"""The official UD scorer's metrics for the optional columns: XPOS, FEATS, LEMMA and DEPS."""

from collections.abc import Callable, Sequence
from itertools import product

from xparse.formats.conll import has_enhanced_graph, read_enhanced_graph
from xparse.formats.sentence import BLANK, Sentence
from xparse.scoring.alignment import Passage, align_sentences, iterate_word_pairs
from xparse.scoring.scores import to_percentage

# The features that UFeats compares. The official scorer ignores those that UD added later.
_UNIVERSAL_FEATURES = frozenset(
    """
    Abbr Animacy Aspect Case Definite Degree Evident Foreign Gender Mood Number NumType Person
    Polarity Polite Poss PronType Reflex Tense VerbForm Voice
    """.split()  # noqa: SIM905
)


def _list_universal_features(feats: str) -> list[str]:
    features = sorted(feats.split("|"))
    return [feature for feature in features if feature.partition("=")[0] in _UNIVERSAL_FEATURES]


# By score name: its column, and whether a gold value and a system value match.
_COLUMN_SCORES: dict[str, tuple[str, Callable[[str, str], bool]]] = {
    "XPOS": ("xpos", lambda gold, system: gold == system),
    "UFeats": (
        "feats",
        lambda gold, system: _list_universal_features(gold) == _list_universal_features(system),
    ),
    "Lemmas": ("lemma", lambda gold, system: gold in (system, BLANK)),
}


def score_word_columns(passages: Sequence[Passage]) -> dict[str, float]:
    """Return XPOS, UFeats and Lemmas of `passages`, each if both sides have its column."""
    gold_words = [aligned.word for passage in passages for aligned in passage.gold.words]
    system_words = [aligned.word for passage in passages for aligned in passage.words]
    word_pairs = [pair for passage in passages for pair in iterate_word_pairs(passage)]
    scores = {}
    for name, (column, is_match) in _COLUMN_SCORES.items():
        sides = (gold_words, system_words)
        if all(any(getattr(word, column) != BLANK for word in words) for words in sides):
            correct_count = sum(
                is_match(getattr(gold.word, column), getattr(system.word, column))
                for gold, system in word_pairs
            )
            scores[name] = to_percentage(2 * correct_count, len(gold_words) + len(system_words))
    return scores


def score_enhanced_graphs(gold: Sequence[Sentence], system: Sequence[Sentence]) -> dict[str, float]:
    """Return ELAS and EULAS of the trees `system`, if they and `gold` have graphs in DEPS.

    As in the official scorer, every pair of matching arcs counts: for EULAS, two gold arcs that
    differ only in their subtype both match one system arc.
    """
    if not all(any(map(has_enhanced_graph, sentences)) for sentences in (gold, system)):
        return {}
    arc_count = labelled_count = universal_count = 0
    graphs = (map(read_enhanced_graph, sentences) for sentences in (gold, system))
    for passage in align_sentences(*graphs):
        arc_count += sum(len(word.arcs) for word in (*passage.gold.words, *passage.words))
        for gold_word, system_word in iterate_word_pairs(passage):
            for gold_arc, system_arc in product(gold_word.arcs, system_word.arcs):
                if gold_arc.head == system_arc.head:
                    labels = gold_arc.label, system_arc.label
                    labelled_count += labels[0] == labels[1]
                    universal_count += _strip_subtypes(labels[0]) == _strip_subtypes(labels[1])
    return {
        "ELAS": to_percentage(2 * labelled_count, arc_count),
        "EULAS": to_percentage(2 * universal_count, arc_count),
    }


def _strip_subtypes(label: str) -> list[str]:
    """Return the relations in `label`, which is a path such as `conj:and>obj` via empty nodes."""
    return [step.partition(":")[0] for step in label.split(">")]
