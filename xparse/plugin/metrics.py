"""AllenNLP Metrics. They use the same counts as `xparse score`."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from allennlp.nn.util import dist_reduce_sum
from allennlp.training.metrics import Metric

from xparse.formats.sentence import Sentence
from xparse.scoring.counts import Counts, ScoringOptions, count_sentences, sum_counts
from xparse.scoring.scores import compute_scores, compute_word_scores


class ParseScores(Metric):
    """Percentages by the official rules, which `punctuation` and `subtypes` override if set."""

    graphs: ClassVar[bool]

    def __init__(self, punctuation: bool | None = None, subtypes: bool | None = None) -> None:
        self.scoring_options = ScoringOptions.create_official(
            graphs=self.graphs, punctuation=punctuation, subtypes=subtypes
        )
        self.counts = Counts()
        # A tagger reports only word scores, and a joint model reports both arc and word scores.
        self.reports_arcs, self.reports_words = True, False

    def __call__(  # type: ignore[override]
        self, predictions: Sequence[Sentence], gold: Sequence[Sentence]
    ) -> None:
        self.counts = sum_counts(
            [self.counts, *count_sentences(gold, predictions, self.scoring_options)]
        )

    def get_metric(self, reset: bool = False) -> dict[str, float]:
        """Return this worker's scores or, with `reset` (a collective call), all workers'."""
        counts = self.counts
        if reset:
            counts = Counts(*dist_reduce_sum(torch.tensor(counts)).tolist())
            self.reset()
        scores = compute_scores(counts, graphs=self.graphs) if self.reports_arcs else {}
        return scores | compute_word_scores(counts) if self.reports_words else scores

    def reset(self) -> None:
        self.counts = Counts()


@Metric.register("tree_scores")
class TreeScores(ParseScores):
    """LAS and UAS."""

    graphs = False


@Metric.register("graph_scores")
class GraphScores(ParseScores):
    """LF, UF, NLF and NUF."""

    graphs = True
