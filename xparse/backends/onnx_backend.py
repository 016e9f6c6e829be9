"""The pipeline's Backend protocol on ONNX Runtime."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xparse.archives.export_format import FEATURE_INPUT_NAMES, GRAPH_NAMES, GRAPH_WEIGHTS
from xparse.archives.files import EXPORT, ArchivePath
from xparse.archives.weights import Weights
from xparse.backends.cpu_count import get_thread_count
from xparse.backends.memory import release_free_memory
from xparse.decoding.arrays import Floats
from xparse.errors import InputError
from xparse.features.batching import BatchSize
from xparse.pipeline.backend import Step

_TELEMETRY_VARIABLE = "ORT_DISABLE_TELEMETRY"
_FATAL_SEVERITY = 4  # errors are raised as exceptions, so they need no log line

# A fork waits for a session that is being created, so that the child inherits no held lock.
_SESSION_LOCK = Lock()
os.register_at_fork(
    before=_SESSION_LOCK.acquire,
    after_in_parent=_SESSION_LOCK.release,
    after_in_child=_SESSION_LOCK.release,
)


def _import_onnxruntime() -> Any:
    """Return the module, imported with the variable set that disables telemetry to Microsoft."""
    was_unset = _TELEMETRY_VARIABLE not in os.environ
    os.environ.setdefault(_TELEMETRY_VARIABLE, "1")
    try:
        import onnxruntime

        return onnxruntime
    finally:
        if was_unset:
            del os.environ[_TELEMETRY_VARIABLE]


onnxruntime = _import_onnxruntime()


class OnnxBackend:
    """Runs the graphs of the archive at `root` with `weights`, quantized if `int8` is set.

    Each step's session is created on first use and is single-threaded. Batches run in parallel.
    """

    batch_size = BatchSize(800, 40)

    def __init__(self, root: ArchivePath, weights: Weights, *, int8: bool = False) -> None:
        weight_names = json.loads((root / GRAPH_WEIGHTS).read_bytes())
        self._graphs = {
            step: ((root / EXPORT / f"{name}.onnx").read_bytes(), weight_names[name])
            for step, name in GRAPH_NAMES.items()
            if name in weight_names
        }
        if int8:
            # Not on first use: a fork during an import leaves the module locked in the child.
            from xparse.backends.onnx_quantization import quantize_graph

            with _wrap_graph_errors():
                self._graphs = {
                    step: (quantize_graph(graph), names)
                    for step, (graph, names) in self._graphs.items()
                }
        self._weights = weights
        self._sessions: dict[Step, Session] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Return the state without the sessions, which cannot be pickled."""
        return vars(self) | {"_sessions": {}}

    def run(self, step: Step, *inputs: Any) -> Sequence[NDArray[Any]]:
        if step not in self._sessions:
            with _SESSION_LOCK:
                if step not in self._sessions:
                    graph, names = self._graphs[step]
                    graph_weights = {name: self._weights[name] for name in names}
                    self._sessions[step] = Session(graph, graph_weights)
        return self._sessions[step].run(dict(flatten_inputs(inputs)))

    def to_numpy(self, array: NDArray[Any]) -> Floats:
        return array

    def release_memory(self) -> None:
        release_free_memory()

    def concatenate(self, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        return np.concatenate(arrays)

    def map[Batch, Result](
        self, process_batch: Callable[[Batch], Result], batches: Sequence[Batch]
    ) -> list[Result]:
        if len(batches) < 2 or (thread_count := get_thread_count()) == 1:
            return list(map(process_batch, batches))
        pool = ThreadPoolExecutor(thread_count)  # a persistent pool would not survive a fork
        try:
            return list(pool.map(process_batch, batches))
        finally:
            pool.shutdown(cancel_futures=True)


class Session:
    """An ONNX Runtime session for the serialized `graph`, whose external data is `weights`."""

    def __init__(self, graph: bytes, weights: Weights) -> None:
        # The session reads these buffers without copying them, so they must outlive it.
        self._weights = {
            name: onnxruntime.OrtValue.ortvalue_from_numpy(_to_runtime_array(array))
            for name, array in weights.items()
        }
        with _wrap_graph_errors():
            self._session = self._create_session(graph)
        self._input_names = [graph_input.name for graph_input in self._session.get_inputs()]

    def run(self, inputs: dict[str, NDArray[Any]]) -> list[NDArray[Any]]:
        """Return the graph's outputs for the named `inputs`. Unused inputs are ignored."""
        return self._session.run(None, {name: inputs[name] for name in self._input_names})

    def _create_session(self, graph: bytes) -> Any:
        options = create_session_options()
        options.enable_mem_pattern = False  # it caches a plan for each shape, and few shapes repeat
        # A graph may name external data files. No file can exist under this path.
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", os.devnull
        )
        if self._weights:
            options.add_external_initializers(list(self._weights), list(self._weights.values()))
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def create_session_options() -> Any:
    """Return the options of a single-threaded session that logs only fatal errors."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, _FATAL_SEVERITY
    return options


def flatten_inputs(
    inputs: Sequence[Any] | Mapping[str, Any], prefix: str = "input"
) -> Iterator[tuple[str, Any]]:
    """Yield each array in the nested `inputs`, with its graph input name under `prefix`."""
    for key, value in inputs.items() if isinstance(inputs, Mapping) else enumerate(inputs):
        if isinstance(value, Mapping):
            yield from flatten_inputs(value, f"{prefix}:{key}")
        else:
            yield f"{prefix}:{FEATURE_INPUT_NAMES[key] if isinstance(key, str) else key}", value


@contextmanager
def _wrap_graph_errors() -> Iterator[None]:
    """Raise any error from reading a graph as an `InputError`."""
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no base class
        message = " ".join(str(error).split())[:200]
        raise InputError(f"the model's exported graph does not load: {message}") from None


def _to_runtime_array(array: NDArray[Any]) -> NDArray[Any]:
    """Return `array` in C order and, if it is floating-point, in float32."""
    return np.asarray(array, np.float32 if array.dtype.kind == "f" else None, order="C")
