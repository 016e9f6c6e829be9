"""The joint tagger and parser network, and the projection of gold arcs onto its predicted words."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from allennlp.modules import Embedding
from torch import Tensor, nn

from xparse.decoding.arrays import Indices, Mask
from xparse.features.tokens import pad_rows
from xparse.network.annotations import AnnotationHeads
from xparse.network.losses import UNSEEN_LABEL
from xparse.network.parser import EncoderOutput, ParserNetwork
from xparse.network.tagger import TaggerNetwork

# (dependent, head, label), with 1-based word indices.
NumberedArc = tuple[int, int, int]


class JointNetwork(nn.Module):
    """A `parser` whose input for a word is the mean of the `tagger`'s states of the word's units.

    Predicted tags are not an input, so tagging errors do not propagate. `given_labels`, if set,
    embeds the tags that the input has. `annotation_heads` read the parser's encoder output.
    `kwargs` go to the base classes.
    """

    def __init__(
        self,
        *,
        tagger: TaggerNetwork,
        parser: ParserNetwork,
        given_labels: Embedding | None,
        annotation_heads: AnnotationHeads,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.tagger, self.parser, self.given_labels = tagger, parser, given_labels
        self.annotation_heads = annotation_heads

    def encode_words(self, states: Tensor, counts: Tensor, labels: Tensor) -> EncoderOutput:
        """Return the parser's encoder output for the tagger's `states`, (batch, unit, hidden).

        `counts`, (batch, word), is the number of units in each word. `labels`, (batch, unit), is
        each unit's input label, or negative if it has none.
        """
        if self.given_labels is not None:
            states = states + self.given_labels(labels.clamp(min=0)) * (labels >= 0)[..., None]
        units = {"vectors": states, "counts": counts}
        return self.parser.encode({"units": units}, (counts > 0).sum(1))


def project_batch_arcs(
    arcs: Indices, unit_sentences: Indices, gold_starts: Mask, predicted_starts: Mask
) -> tuple[Indices, Indices]:
    """Return the gold `arcs` projected onto the predicted words, and those words' unit counts.

    For each unit, `unit_sentences` is its sentence's index, and `gold_starts` and
    `predicted_starts` are whether it starts a word. A sentence whose arcs cannot be projected
    keeps its gold words.
    """
    starts, projected_sentences, projected_rows = predicted_starts.copy(), [], []
    mismatched = np.unique(unit_sentences[starts != gold_starts])
    bounds = (
        np.searchsorted(sentence_indices, mismatched + offset).tolist()
        for sentence_indices in (unit_sentences, arcs[:, 0])
        for offset in (0, 1)
    )
    for sentence, start, end, arc_start, arc_end in zip(mismatched.tolist(), *bounds, strict=True):
        word_ends = (_get_word_ends(mask[start:end]) for mask in (gold_starts, starts))
        if projected := project_gold_arcs(arcs[arc_start:arc_end, 1:].tolist(), *word_ends):
            projected_sentences.append(sentence)
            projected_rows += [(sentence, *arc) for arc in projected]
        else:
            starts[start:end] = gold_starts[start:end]
    unchanged_arcs = arcs[~np.isin(arcs[:, 0], projected_sentences)]
    projected_arcs = np.array(projected_rows, np.int64).reshape(-1, 4)
    word_lengths = np.diff(np.flatnonzero(starts), append=len(starts))
    counts = pad_rows(word_lengths, np.bincount(unit_sentences[starts]).tolist())
    return np.concatenate([unchanged_arcs, projected_arcs]), counts


def project_gold_arcs(
    arcs: Sequence[NumberedArc], gold_ends: Sequence[int], predicted_ends: Sequence[int]
) -> list[NumberedArc] | None:
    """Return `arcs` projected from the words at `gold_ends` onto those at `predicted_ends`.

    The result is in word order, and a tree stays a tree. A gold word is aligned with the predicted
    word that contains its last unit, and its other fragments depend on that word with no label.
    Return None if a predicted word merges gold words of different phrases.
    """
    alignment = [0, *(bisect_left(predicted_ends, end) + 1 for end in gold_ends)]
    external_arcs: dict[int, list[NumberedArc]] = defaultdict(list)
    for dependent, head, label in arcs:
        if alignment[dependent] != alignment[head]:
            external_arcs[alignment[dependent]].append((dependent, alignment[head], label))

    projected, aligned_words = [], set(alignment)
    for word, end in enumerate(predicted_ends, start=1):
        if len({dependent for dependent, _, _ in external_arcs[word]}) > 1:
            return None
        if word in aligned_words:
            labels = {head: label for _, head, label in external_arcs[word]}
            projected += [(word, head, label) for head, label in labels.items()]
        else:
            projected.append((word, alignment[bisect_left(gold_ends, end) + 1], UNSEEN_LABEL))
    return projected


def project_word_labels(labels: Indices, gold_starts: Mask, unit_counts: Indices) -> Indices:
    """Return the gold words' `labels`, (word, annotation), for the words of `unit_counts`.

    `unit_counts` is (sentence, word), and `gold_starts` is whether each unit starts a gold word.
    The result is (sentence, word, annotation). A word that is no gold word has `UNSEEN_LABEL`.
    """
    ends = unit_counts.cumsum().reshape(unit_counts.shape)
    gold_bounds = np.append(np.flatnonzero(gold_starts), len(gold_starts))
    gold_indices = gold_bounds.searchsorted(ends - unit_counts).clip(max=len(labels) - 1)
    is_gold = (gold_bounds[gold_indices] == ends - unit_counts) & (
        gold_bounds[gold_indices + 1] == ends
    )
    return np.where(is_gold[..., None], labels[gold_indices], UNSEEN_LABEL)


def _get_word_ends(starts: Mask) -> list[int]:
    return [*starts.nonzero()[0][1:].tolist(), len(starts)]
