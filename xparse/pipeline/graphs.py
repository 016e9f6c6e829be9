"""Decoding graphs from a cascade biaffine network's scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xparse.decoding.arrays import replace_non_finite
from xparse.decoding.graphs import decode_graphs
from xparse.errors import InputError
from xparse.pipeline.backend import EncodedWords, Step, split_arcs
from xparse.pipeline.results import DecodedArcs, LabelSet, ParseOptions, SegmentedSentence


@dataclass(frozen=True)
class GraphDecoder:
    """Keeps each edge whose probability reaches `threshold`, and adds those that validity needs.

    With `acyclic`, each graph has one root and no cycle.
    """

    labels: LabelSet
    threshold: float
    acyclic: bool

    def __post_init__(self) -> None:
        if not 0 < self.threshold < 1:
            raise InputError(f"edge_threshold should be between 0 and 1, not {self.threshold}")

    def decode(
        self, encoded: EncodedWords, batch: Sequence[SegmentedSentence], options: ParseOptions
    ) -> DecodedArcs:
        """Return the arcs of `batch`, whose encoder output is `encoded`, as `options` ask."""
        backend = encoded.backend
        edge_scores, label_states = backend.run(Step.SCORE_EDGES, encoded.states, encoded.mask)
        logits = replace_non_finite(backend.to_numpy(edge_scores))
        margins = logits - math.log(self.threshold / (1 - self.threshold))
        lengths = [len(sentence.output_sentence) for sentence in batch]
        arcs = np.argwhere(decode_graphs(margins, lengths, acyclic=self.acyclic))

        inputs = encoded.embeddings, label_states, arcs
        label_scores = [
            backend.to_numpy(*backend.run(Step.SCORE_GRAPH_LABELS, *inputs, arcs[chunk]))
            for chunk in split_arcs(len(arcs), backend)
        ]
        decoded = self.labels.label_arcs(arcs, np.concatenate(label_scores))
        if not options.confidence:
            return decoded
        return decoded._replace(confidences=np.exp(-np.logaddexp(0, -logits[tuple(arcs.T)])))
