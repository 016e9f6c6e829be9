"""Tracing a torch network's steps to ONNX graphs, with inputs recorded from the pipeline."""

import io
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from xparse.backends.onnx_backend import (
    OnnxBackend,
    create_session_options,
    flatten_inputs,
    onnxruntime,
)
from xparse.backends.torch_backend import TorchBackend, to_tensors
from xparse.network.operations import remove_variational_dropout
from xparse.network.steps import Steps
from xparse.pipeline.backend import Step

_OPSET_VERSION = 20  # the first in which both LayerNorm and GELU are single operators
_WEIGHT_PREFIX = "network."  # the attribute of `_StepModule` that holds the weights
_TOLERANCE = 1e-3


class Graph(NamedTuple):
    """A serialized ONNX graph without its weights."""

    content: bytes
    weight_names: list[str]  # the state-dict keys of the weights that it reads


class RecordingBackend(TorchBackend):
    """Records the inputs of each step's first call. `module` loses its variational dropout."""

    def __init__(self, module: nn.Module) -> None:
        remove_variational_dropout(module)
        super().__init__(module)
        self.recorded_inputs: dict[Step, list[Any]] = {}

    def run(self, step: Step, *inputs: Any) -> Sequence[Tensor]:
        self.recorded_inputs.setdefault(step, list(map(to_tensors, inputs)))
        return super().run(step, *inputs)

    def map(self, process_batch: Callable[[Any], Any], batches: Sequence[Any]) -> list[Any]:
        with torch.no_grad():  # tensors from inference mode cannot be traced
            return list(map(process_batch, batches))

    def trace_graphs(self) -> dict[Step, Graph]:
        """Return the graph of each step that has been run."""
        return {
            step: _trace_graph(_StepModule(self.module, step, inputs))
            for step, inputs in self.recorded_inputs.items()
        }


class VerifyingBackend(TorchBackend):
    """Runs each step of `module` on torch and on `exported`, and raises if the outputs differ.

    Whole parses are not compared, since a near-tie in the search can make them differ.
    """

    def __init__(self, module: nn.Module, exported: OnnxBackend) -> None:
        super().__init__(module)
        self.exported = exported

    def run(self, step: Step, *inputs: Any) -> Sequence[Tensor]:
        outputs = super().run(step, *inputs)
        exported_outputs = self.exported.run(step, *map(_to_arrays, inputs))
        for expected, actual in zip(outputs, exported_outputs, strict=True):
            if expected.shape != actual.shape or not np.allclose(
                expected.numpy(), actual, rtol=_TOLERANCE, atol=_TOLERANCE
            ):
                raise ValueError("the graphs disagree with torch on lengths that were not traced")
        return outputs


class _StepModule(nn.Module):
    """One `step` of `network`, whose arguments are the leaf tensors of `example_inputs`."""

    def __init__(self, network: nn.Module, step: Step, example_inputs: list[Any]) -> None:
        super().__init__()
        self.network, self.step, self.example_inputs = network, step, example_inputs

    def forward(self, *leaves: Tensor) -> tuple[Tensor, ...]:
        leaf_iterator = iter(leaves)
        inputs = [_unflatten_input(example, leaf_iterator) for example in self.example_inputs]
        return tuple(Steps(self.network).run(self.step, *inputs))


def _unflatten_input(example: Any, leaves: Iterator[Tensor]) -> Any:
    """Return the nested structure of `example`, filled with the next tensors of `leaves`."""
    if isinstance(example, Mapping):
        return {name: _unflatten_input(value, leaves) for name, value in example.items()}
    return next(leaves)


def _trace_graph(module: _StepModule) -> Graph:
    """Return the graph of `module`, in which every input axis is dynamic."""
    inputs = {name: tensor.clone() for name, tensor in flatten_inputs(module.example_inputs)}
    buffer: Any = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # the caller verifies the graphs on other shapes instead
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            buffer,
            input_names=list(inputs),
            dynamic_axes={
                name: {axis: f"{name}:{axis}" for axis in range(tensor.dim())}
                for name, tensor in inputs.items()
            },
            export_params=False,
            do_constant_folding=False,
            opset_version=_OPSET_VERSION,
            dynamo=False,  # the dynamo exporter needs additional packages
        )
    return _externalize_weights(_simplify_graph(buffer.getvalue()), module.network.state_dict())


def _simplify_graph(graph: bytes) -> onnx.ModelProto:
    """Return `graph` with constants folded, which would otherwise be repeated at every load.

    The runtime's basic level emits only standard operators. The weights are still inputs here.
    """
    options = create_session_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        options.optimized_model_filepath = file.name
        onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        model = onnx.load(file.name)
    # The runtime lists all of its own operator sets, at versions that an older one may lack.
    del model.opset_import[:]
    model.opset_import.add(domain="", version=_OPSET_VERSION)
    for node in model.graph.node:  # it also adds default attributes, which the quantizer rejects
        schemas = onnx.defs.get_schema(node.op_type, _OPSET_VERSION).attributes
        for attribute in list(node.attribute):
            if attribute == schemas[attribute.name].default_value:
                node.attribute.remove(attribute)
    return model


def _externalize_weights(model: onnx.ModelProto, weights: Mapping[str, Tensor]) -> Graph:
    """Return `model` with its inputs for `weights` as external initializers, without data."""
    graph, weight_names = model.graph, []
    for weight_input in [value for value in graph.input if value.name.startswith(_WEIGHT_PREFIX)]:
        graph.input.remove(weight_input)
        weight_names.append(name := weight_input.name.removeprefix(_WEIGHT_PREFIX))
        initializer = graph.initializer.add(
            name=name, data_type=weight_input.type.tensor_type.elem_type, dims=weights[name].shape
        )
        initializer.data_location = onnx.TensorProto.EXTERNAL
        initializer.external_data.add(key="location", value="weights")
    for node in graph.node:
        for names in (node.input, node.output):  # a duplicate of another weight is a node's output
            names[:] = [name.removeprefix(_WEIGHT_PREFIX) for name in names]
        node.doc_string = ""  # it is a stack trace, which contains local paths
    return Graph(model.SerializeToString(), weight_names)


def _to_arrays(inputs: Any) -> Any:
    """Return a tensor, or nested dicts of them, as NumPy arrays."""
    if isinstance(inputs, Mapping):
        return {name: _to_arrays(value) for name, value in inputs.items()}
    return inputs.numpy() if isinstance(inputs, Tensor) else inputs
