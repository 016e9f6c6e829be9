"""The steps in which the pipeline runs a network. Each is exported as one ONNX graph."""

from collections.abc import Callable, Sequence
from typing import Any

from allennlp.data import TextFieldTensors
from torch import Tensor, nn

from xparse.network.parser import EncoderOutput
from xparse.network.trees import PointerMemory
from xparse.pipeline.backend import Step


class Steps:
    """The steps of `network`, which supports only those of its own kind.

    Exported graphs identify inputs and outputs by position, so their order is part of the format.
    """

    def __init__(self, network: nn.Module) -> None:
        self.network: Any = network
        self.tagger: Any = getattr(network, "tagger", network)
        self.parser: Any = getattr(network, "parser", network)

    def run(self, step: Step, *inputs: Any) -> Sequence[Tensor]:
        """Return the outputs of `step` for the tensors `inputs`."""
        return _METHODS[step](self, *inputs)

    def encode_units(self, tokens: TextFieldTensors, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Return the states of `tokens`, (batch, unit, hidden), and their label probabilities.

        The probabilities are (unit, label), with the first `lengths` units of each sentence.
        """
        states, scores = self.tagger.score_units(tokens, lengths)
        return states, scores.softmax(1)

    def pool_and_encode_words(
        self, states: Tensor, counts: Tensor, labels: Tensor, order: Tensor
    ) -> EncoderOutput:
        """Return `JointNetwork.encode_words` of the rows `order` of the other arguments."""
        return self.network.encode_words(states[order], counts[order], labels[order])

    def embed_and_encode_words(self, tokens: TextFieldTensors, lengths: Tensor) -> EncoderOutput:
        """Return the encoder's output for the words `tokens` of sentences of these `lengths`."""
        return self.parser.encode(tokens, lengths)

    def score_annotations(self, embeddings: Tensor, states: Tensor) -> Sequence[Tensor]:
        """Return each annotation head's (batch, word, label) scores for an encoder's output."""
        return self.network.annotation_heads(embeddings, states)

    def score_heads(self, states: Tensor, mask: Tensor) -> tuple[Tensor]:
        """Return the head log-probabilities, (batch, dependent, head), for `states` and `mask`."""
        keys = self.parser.scorer.compute_arc_keys(states)
        return (self.parser.compute_head_log_probabilities(states, mask, keys),)

    def prepare_pointer(self, states: Tensor) -> tuple[Tensor, ...]:
        """Return the PointerMemory of `states`, and the pointer LSTM's initial output and cell."""
        initial_state = states.new_zeros(states.size(0), 1, self.parser.decoder.hidden_dim)
        return *self.parser.build_memory(states), initial_state

    def score_transitions(
        self,
        projected: Tensor,
        keys: Tensor,
        priors: Tensor,
        context: Tensor,
        hidden: Tensor,
        cell: Tensor,
    ) -> tuple[Tensor, ...]:
        """Return `run_decoder_step` for a PointerMemory, a decoder `context` and an LSTM state."""
        return self.parser.run_decoder_step(
            PointerMemory(projected, keys, priors), context, (hidden, cell)
        )

    def score_tree_labels(self, dependents: Tensor, heads: Tensor) -> tuple[Tensor]:
        """Return the (arc, label) scores for the states `dependents` and `heads`."""
        return (self.parser.scorer.score_label_pairs(dependents, heads),)

    def score_edges(self, states: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the edge logits and the label states for `states` and `mask`."""
        return self.parser.score_edges(states, mask)

    def score_graph_labels(
        self, embeddings: Tensor, label_states: Tensor, graphs: Tensor, arcs: Tensor
    ) -> tuple[Tensor]:
        """Return the (arc, label) scores of `arcs`, a subset of the rows of `graphs`."""
        return (self.parser.score_labels(embeddings, label_states, graphs, arcs),)


_METHODS: dict[Step, Callable[..., Sequence[Tensor]]] = {
    Step.ENCODE_UNITS: Steps.encode_units,
    Step.POOL_AND_ENCODE_WORDS: Steps.pool_and_encode_words,
    Step.EMBED_AND_ENCODE_WORDS: Steps.embed_and_encode_words,
    Step.SCORE_ANNOTATIONS: Steps.score_annotations,
    Step.SCORE_HEADS: Steps.score_heads,
    Step.PREPARE_POINTER: Steps.prepare_pointer,
    Step.SCORE_TRANSITIONS: Steps.score_transitions,
    Step.SCORE_TREE_LABELS: Steps.score_tree_labels,
    Step.SCORE_EDGES: Steps.score_edges,
    Step.SCORE_GRAPH_LABELS: Steps.score_graph_labels,
}
