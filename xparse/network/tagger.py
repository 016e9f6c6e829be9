"""The network of the word segmenter and POS tagger."""

from typing import Any

import torch
from allennlp.common.checks import check_dimensions_match
from allennlp.data import TextFieldTensors
from allennlp.modules import Embedding, Seq2SeqEncoder, TextFieldEmbedder
from torch import Tensor, nn

from xparse.features.vocabulary import LEXICON
from xparse.network.lexicon import LexiconEmbedder
from xparse.network.losses import compute_label_loss


class TaggerNetwork(nn.Module):
    """Scores each unit's labels. `scorer` is an Embedding, so transfer matches its rows by label.

    `dropout` applies to the output of `encoder`. The output of `lexicon` is added to the input of
    `encoder`. `kwargs` go to the base classes.
    """

    def __init__(
        self,
        *,
        text_field_embedder: TextFieldEmbedder,
        encoder: Seq2SeqEncoder,
        scorer: Embedding,
        dropout: float,
        label_smoothing: float,
        lexicon: LexiconEmbedder | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_dimensions_match(
            text_field_embedder.get_output_dim(), encoder.get_input_dim(), "its input", "input_dim"
        )
        self.text_field_embedder, self.encoder, self.scorer = text_field_embedder, encoder, scorer
        self.dropout, self.label_smoothing = nn.Dropout(dropout), label_smoothing
        self.lexicon = lexicon

    def score_units(self, tokens: TextFieldTensors, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Return the states of `tokens`, (batch, unit, hidden), and their label scores.

        The scores are (unit, label), with the first `lengths` units of each sentence.
        """
        if self.lexicon is None:
            embeddings = self.text_field_embedder(tokens)
        else:
            others = {name: arrays for name, arrays in tokens.items() if name != LEXICON}
            embeddings = self.text_field_embedder(others) + self.lexicon(**tokens[LEXICON])
        mask = torch.arange(embeddings.size(1), device=embeddings.device) < lengths[:, None]
        states = self.encoder(embeddings, mask)
        unpadded = states.flatten(0, 1).index_select(0, mask.flatten().nonzero()[:, 0])
        return states, nn.functional.linear(self.dropout(unpadded), self.scorer.weight).float()

    def compute_loss(self, scores: Tensor, labels: Tensor, label_positions: Tensor) -> Tensor:
        """Return the summed loss of `scores` for `labels`, rows of (sentence, position, label).

        A unit whose word has no tag has no label. Its loss is that of its BMES position,
        marginalized over the labels that have that position in `label_positions`.
        """
        _, position, label = labels.unbind(1)
        has_position = label_positions == position[:, None]
        masked_score = torch.finfo(scores.dtype).min
        marginals = scores.log_softmax(1).masked_fill(~has_position, masked_score).logsumexp(1)
        is_untagged = (label < 0) & has_position.any(1)
        label_loss = compute_label_loss(scores, label, self.label_smoothing)
        return label_loss - (marginals * is_untagged).sum()
