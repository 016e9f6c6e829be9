"""The stack-pointer tree parser."""

import numpy as np
import torch
from allennlp.common import Lazy
from allennlp.common.checks import ConfigurationError
from allennlp.data import Vocabulary
from allennlp.models import Model
from allennlp.modules import Seq2SeqEncoder, TextFieldEmbedder
from allennlp.nn import InitializerApplicator, RegularizerApplicator
from more_itertools import split_into
from torch import Tensor

from xparse.decoding.transitions import batch_oracle_steps
from xparse.network.parser import EncoderOutput
from xparse.network.scorer import BiaffineScorer
from xparse.network.trees import PointerDecoder, TreeNetwork
from xparse.pipeline.results import LabelSet
from xparse.pipeline.trees import TreeDecoder
from xparse.plugin.base_models import ParserModel, count_labels
from xparse.plugin.initializers import apply_initializers
from xparse.plugin.metrics import TreeScores
from xparse.plugin.vocabulary import SharedVocabulary


@Model.register("stack_pointer")
@ParserModel.register("stack_pointer")
class StackPointerParser(TreeNetwork, ParserModel):
    """Builds a tree top-down, pointing at one child at a time (Xia et al. 2019; Ma et al. 2018).

    `attention`, if given, runs between the embeddings and `encoder`. `dropout` applies to the
    encoder's output. A `beam_size` of 1 is greedy search.

    A `head_selection` above 0 extends the paper: the model also predicts a distribution over each
    word's heads, and search adds its log-probabilities, with this weight, to the pointer's scores.
    The arc confidences come from that distribution, with its logits divided by
    `confidence_temperature`, because long training makes a model overconfident.

    With `spanning_tree` as well, a parse is the maximum spanning tree of the head log-probabilities
    alone, which is several times faster. The pointer then runs only for a `beam_size` above 1, the
    k best trees, or kept arcs.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        text_field_embedder: TextFieldEmbedder,
        encoder: Seq2SeqEncoder,
        decoder: Lazy[PointerDecoder],
        scorer: Lazy[BiaffineScorer],
        attention: Seq2SeqEncoder | None = None,
        dropout: float = 0.0,
        beam_size: int = 1,
        head_selection: float = 0.0,
        confidence_temperature: float = 2.0,
        spanning_tree: bool = False,
        metric: TreeScores | None = None,
        train_in_bf16: bool | None = None,
        initializer: InitializerApplicator | None = None,
        regularizer: RegularizerApplicator | None = None,
    ) -> None:
        if spanning_tree and not head_selection > 0:
            raise ConfigurationError("spanning_tree needs a head_selection above 0")
        state_dim = encoder.get_output_dim()
        pointer = decoder.construct(input_dim=state_dim)
        super().__init__(
            text_field_embedder=text_field_embedder,
            attention=attention,
            encoder=encoder,
            dropout=dropout,
            decoder=pointer,
            scorer=scorer.construct(
                dependent_dim=state_dim,
                head_dim=pointer.hidden_dim,
                label_dims=(state_dim, state_dim if spanning_tree else pointer.hidden_dim),
                num_labels=count_labels(vocab),
                word_heads=head_selection > 0,
            ),
            selects_heads=head_selection > 0,
            labels_from_encoder=spanning_tree,
            vocab=vocab,
            metric=metric or TreeScores(),
            train_in_bf16=train_in_bf16,
            regularizer=regularizer,
        )
        labels = LabelSet(SharedVocabulary.from_source(vocab))
        self.decoding = TreeDecoder(
            labels, beam_size, head_selection, confidence_temperature, spanning_tree
        )
        apply_initializers(self, initializer)

    def compute_summed_loss(self, encoded: EncoderOutput, arcs: Tensor) -> Tensor:
        batch_size, node_count = encoded.mask.shape
        sentence_indices, _, heads, _ = arcs.t().cpu().numpy()
        sorted_heads = heads[sentence_indices.argsort(kind="stable")].tolist()
        arc_counts = np.bincount(sentence_indices, minlength=batch_size).tolist()
        oracle = batch_oracle_steps(list(split_into(sorted_heads, arc_counts)), node_count)
        steps = (torch.as_tensor(array, device=self.device) for array in oracle)
        return self.compute_loss(encoded, arcs, *steps)
