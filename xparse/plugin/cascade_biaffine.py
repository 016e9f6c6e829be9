"""The dependency-gated cascade biaffine graph parser."""

from allennlp.common import Lazy
from allennlp.common.checks import ConfigurationError
from allennlp.data import Vocabulary
from allennlp.models import Model
from allennlp.modules import Seq2SeqEncoder, TextFieldEmbedder
from allennlp.nn import InitializerApplicator, RegularizerApplicator
from torch import Tensor

from xparse.features.vocabulary import CYCLIC_GRAPHS
from xparse.network.graphs import GraphLossWeights, GraphNetwork, PairLabeler
from xparse.network.parser import EncoderOutput
from xparse.network.scorer import BiaffineScorer
from xparse.pipeline.graphs import GraphDecoder
from xparse.pipeline.results import LabelSet
from xparse.plugin.base_models import ParserModel, count_labels
from xparse.plugin.initializers import apply_initializers
from xparse.plugin.metrics import GraphScores
from xparse.plugin.vocabulary import SharedVocabulary

# Few word pairs are edges. With a bias of 0, half of them would pass the gate in the first steps.
_INITIAL_EDGE_LOGIT = -3.0


@Model.register("cascade_biaffine")
@ParserModel.register("cascade_biaffine")
class CascadeBiaffineGraphParser(GraphNetwork, ParserModel):
    """Scores edges independently, then labels them given the likely edges (Shen et al. 2019).

    `label_weight` is the paper's lambda and `gate` its dependency gate. `dropout` applies to the
    encoder's output. By default, parses are `acyclic` with one root if all training graphs are.

    Four options extend the paper. `head_selection` is the weight of an auxiliary softmax loss over
    each word's heads, and `label_smoothing` applies to the label loss. An edge whose probability
    exceeds `edge_threshold` is predicted even if connectivity does not need it. A `pair_labeler`
    is trained independently of the scorer, and decoding averages their label logits.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        text_field_embedder: TextFieldEmbedder,
        encoder: Seq2SeqEncoder,
        scorer: Lazy[BiaffineScorer],
        pair_labeler: Lazy[PairLabeler] | None = None,
        gate: bool = True,
        label_weight: float = 0.5,
        acyclic: bool | None = None,
        head_selection: float = 0.0,
        edge_threshold: float = 0.5,
        label_smoothing: float = 0.0,
        dropout: float = 0.0,
        metric: GraphScores | None = None,
        train_in_bf16: bool | None = None,
        initializer: InitializerApplicator | None = None,
        regularizer: RegularizerApplicator | None = None,
    ) -> None:
        if not 0 <= label_weight <= 1:
            raise ConfigurationError(f"label_weight should be from 0 to 1, but is {label_weight}")
        label_count, labeler = count_labels(vocab), None
        if pair_labeler is not None:
            labeler = pair_labeler.construct(
                input_dim=encoder.get_input_dim(), num_labels=label_count
            )
        super().__init__(
            text_field_embedder=text_field_embedder,
            encoder=encoder,
            dropout=dropout,
            scorer=scorer.construct(
                dependent_dim=encoder.get_output_dim(),
                head_dim=encoder.get_output_dim(),
                num_labels=label_count,
                label_dims=(encoder.get_output_dim() * (2 if gate else 1),) * 2,
                arc_bias=_INITIAL_EDGE_LOGIT,
            ),
            pair_labeler=labeler,
            gate=gate,
            loss_weights=GraphLossWeights(
                label_weight, label_smoothing, head_selection_weight=head_selection
            ),
            vocab=vocab,
            metric=metric or GraphScores(),
            train_in_bf16=train_in_bf16,
            regularizer=regularizer,
        )
        vocabulary = SharedVocabulary.from_source(vocab)
        acyclic = CYCLIC_GRAPHS not in vocabulary if acyclic is None else acyclic
        self.decoding = GraphDecoder(LabelSet(vocabulary), edge_threshold, acyclic)
        apply_initializers(self, initializer)

    def compute_summed_loss(self, encoded: EncoderOutput, arcs: Tensor) -> Tensor:
        return self.compute_loss(encoded, arcs)
