"""The interface between the pipeline and a network, which runs on torch or on ONNX Runtime."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

import numpy as np

from xparse.decoding.arrays import Floats
from xparse.features.batching import BatchSize
from xparse.features.feature_set import FeatureSet
from xparse.features.tokens import Tokens
from xparse.features.vocabulary import Vocabulary

# A backend's own array type, which supports NumPy-style indexing.
BackendArray = Any


class Step(Enum):
    """One call into a network. `network.steps.Steps` defines each one's inputs and outputs."""

    ENCODE_UNITS = auto()
    POOL_AND_ENCODE_WORDS = auto()
    EMBED_AND_ENCODE_WORDS = auto()
    SCORE_ANNOTATIONS = auto()
    SCORE_HEADS = auto()
    PREPARE_POINTER = auto()
    SCORE_TRANSITIONS = auto()
    SCORE_TREE_LABELS = auto()
    SCORE_EDGES = auto()
    SCORE_GRAPH_LABELS = auto()


class Backend(Protocol):
    """Runs the steps of one network."""

    @property
    def batch_size(self) -> BatchSize:
        """The batch size that is fastest on this backend."""

    def run(self, step: Step, *inputs: Any) -> Sequence[BackendArray]:
        """Return the outputs of `step` for `inputs`: NumPy arrays, backend arrays or dicts of them.

        It is called from inside `map`, or from a model's `forward`.
        """

    def to_numpy(self, array: BackendArray) -> Floats:
        """Return `array` as a float32 NumPy array."""

    def concatenate(self, arrays: Sequence[BackendArray]) -> BackendArray:
        """Return `arrays` concatenated along their first axis."""

    def map[Batch, Result](
        self, process_batch: Callable[[Batch], Result], batches: Sequence[Batch]
    ) -> list[Result]:
        """Return `process_batch` of each of `batches`, in order. Calls may be concurrent."""

    def release_memory(self) -> None:
        """Return freed memory to the system, between two windows of a long input."""


@dataclass(frozen=True)
class BatchRunner:
    """A `backend`, with the `features` and the `vocabulary` that build its network's inputs."""

    backend: Backend
    features: FeatureSet
    vocabulary: Vocabulary

    def run(self, step: Step, batch: Sequence[Tokens]) -> Sequence[BackendArray]:
        """Return the outputs of `step` for the features and the lengths of `batch`."""
        inputs = self.features.encode(batch, self.vocabulary)
        return self.backend.run(step, inputs, np.array(list(map(len, batch))))


class EncodedWords(NamedTuple):
    """A batch after the word encoder. Each array starts with (batch, node); node 0 is the root."""

    backend: Backend
    embeddings: BackendArray
    states: BackendArray
    mask: BackendArray


def split_arcs(arc_count: int, backend: Backend) -> list[slice]:
    """Return slices that cover `arc_count` arcs, each small enough for one call to `backend`.

    Scoring an arc's labels allocates a (label, hidden) matrix, so the slices bound memory.
    """
    size = backend.batch_size.max_tokens // 8
    return [slice(start, start + size) for start in range(0, arc_count, size)]
