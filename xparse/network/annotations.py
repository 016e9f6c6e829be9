"""The annotation heads of a joint model: one linear classifier of words for each annotation."""

from collections.abc import Mapping

import torch
from allennlp.common.checks import ConfigurationError
from allennlp.data import Vocabulary
from allennlp.modules import Embedding
from torch import Tensor, nn

from xparse.features.word_annotations import ANNOTATION_NAMESPACES
from xparse.network.losses import compute_label_loss


class AnnotationHeads(nn.Module):
    """`W_a [embedding; state]` for each annotation `a` in `loss_weights` with labels in `vocab`.

    `input_dim` is the size of that concatenation. Each `W_a` is an Embedding, so transfer matches
    its rows by label. It is initially 0, so a new head does not disturb trained encoders.
    """

    def __init__(
        self, vocab: Vocabulary, loss_weights: Mapping[str, float], input_dim: int
    ) -> None:
        super().__init__()
        if unknown_names := sorted(loss_weights.keys() - ANNOTATION_NAMESPACES.keys()):
            raise ConfigurationError(
                f"annotations has the keys {unknown_names}; expected {list(ANNOTATION_NAMESPACES)}"
            )
        self.loss_weights = loss_weights
        self.scorers = nn.ModuleDict(
            {
                name: Embedding(input_dim, vocab=vocab, vocab_namespace=namespace)
                for name, namespace in ANNOTATION_NAMESPACES.items()
                if loss_weights.get(name) and namespace in vocab.get_namespaces()
            }
        )
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, embeddings: Tensor, states: Tensor) -> list[Tensor]:
        """Return each head's scores, (batch, word, label), for a parser's encoder output."""
        if not (weights := tuple(self.parameters())):
            return []
        inputs = torch.cat([embeddings, states], -1)[:, 1:]
        scores = nn.functional.linear(inputs, torch.cat(weights)).float()
        return list(scores.split(list(map(len, weights)), -1))

    def compute_loss(self, embeddings: Tensor, states: Tensor, labels: Tensor) -> Tensor | float:
        """Return the weighted loss, summed over the non-negative `labels`.

        `labels` is (batch, word, annotation), with every annotation of `ANNOTATION_NAMESPACES`.
        """
        columns = dict(zip(ANNOTATION_NAMESPACES, labels.flatten(0, 1).unbind(1), strict=True))
        return sum(
            self.loss_weights[name] * compute_label_loss(scores.flatten(0, 1), columns[name])
            for name, scores in zip(self.scorers, self(embeddings, states), strict=True)
        )
