"""int8 parsing on ONNX Runtime."""

import io
import random

import numpy as np
import onnx
import pytest
import torch
from allennlp.modules import InputVariationalDropout

import xparse
from tests.helpers import DEV, FIXTURES, is_valid, load_config, train_archive
from xparse.archives.files import unpack_archive
from xparse.backends.onnx_backend import OnnxBackend, Session
from xparse.backends.onnx_quantization import quantize_graph
from xparse.backends.torch_backend import TorchBackend
from xparse.export import export_archive
from xparse.network.encoders import Convolutions
from xparse.plugin.tracing import write_graphs

pytestmark = pytest.mark.filterwarnings("ignore:::torch", "ignore:You are using the legacy")
ARCHIVES = FIXTURES / "archives" / "format-1"
GOLD = list(xparse.read_conll(DEV["trees"]))
LINES = ["".join(sentence.forms) for sentence in GOLD]


def get_confidences(parses):
    return [word.confidence for parse in parses for word in parse]


class LinearLstmNetwork(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.input_layer, self.lstm = torch.nn.Linear(20, 30), torch.nn.LSTM(30, 16)
        self.output_layer = torch.nn.Linear(16, 5)

    def forward(self, inputs, hidden, cell):
        outputs, (_, cell) = self.lstm(self.input_layer(inputs), (hidden, cell))
        return outputs, cell, self.output_layer(outputs[-1])[None]


@pytest.fixture(scope="module")
def quantized_network():
    """Return a module, its int8 session, and inputs of (step, sequence, feature)."""
    torch.manual_seed(1)
    module, buffer = LinearLstmNetwork(), io.BytesIO()
    inputs = {"inputs": torch.randn(9, 6, 20) * 5, "hidden": torch.rand(1, 6, 16) - 0.5}
    inputs["cell"] = torch.randn(1, 6, 16)
    axes = {name: {1: "sequences"} for name in inputs}
    options = {"dynamic_axes": axes, "opset_version": 20, "do_constant_folding": False}
    torch.onnx.export(
        module, tuple(inputs.values()), buffer, input_names=[*inputs], dynamo=False, **options
    )
    arrays = {name: tensor.numpy() for name, tensor in inputs.items()}
    return module, Session(quantize_graph(buffer.getvalue()), {}), arrays


def test_quantized_linear_and_lstm_approximate_fp32(quantized_network):
    module, session, inputs = quantized_network
    fp32_outputs = module(*map(torch.from_numpy, inputs.values()))
    for actual, expected in zip(session.run(inputs), fp32_outputs, strict=True):
        error = np.abs(actual - expected.detach().numpy()).mean() / expected.abs().mean().item()
        assert 1e-4 < error < 0.08


@pytest.mark.parametrize("scale", [0, 0.01, 1000])
def test_output_is_independent_of_the_scale_of_other_sequences(quantized_network, scale):
    _, session, inputs = quantized_network
    scaled = inputs["inputs"].copy()
    scaled[:, 1:] *= scale
    unbatched = session.run({name: array[:, :1] for name, array in inputs.items()})
    for actual, expected in zip(session.run(inputs | {"inputs": scaled}), unbatched, strict=True):
        np.testing.assert_allclose(actual[:, :1], expected, atol=1e-5)


def test_quantized_convolutions_approximate_fp32_and_ignore_the_other_sentences():
    module, buffer = (
        Convolutions(input_dim=20, hidden_dim=32, dilations=[1, 2]).eval(),
        io.BytesIO(),
    )
    for parameter in module.norms.parameters():  # the exporter merges equal parameters
        torch.nn.init.uniform_(parameter, 0.2, 1)
    inputs, mask = torch.randn(3, 7, 20), torch.arange(7) < torch.tensor([[5], [7], [1]])
    options = {"opset_version": 20, "do_constant_folding": False, "dynamo": False}
    torch.onnx.export(module, (inputs, mask), buffer, input_names=["inputs", "mask"], **options)
    graph = quantize_graph(buffer.getvalue())
    operators = [node.op_type for node in onnx.load_from_string(graph).graph.node]
    assert operators.count("MatMulIntegerToFloat") == 3
    assert operators.count("Neg") == 3 + 1  # the range of 3 weights, and of the projection's rows

    expected, session = module(inputs, mask).detach().numpy(), Session(graph, {})
    [actual] = session.run({"inputs": inputs.numpy(), "mask": mask.numpy()})
    assert 1e-4 < np.abs(actual - expected).mean() / np.abs(expected).mean() < 0.05
    inputs[1:] *= 1000
    [rescaled] = session.run({"inputs": inputs.numpy(), "mask": mask.numpy()})
    np.testing.assert_array_equal(rescaled[0], actual[0])


@pytest.fixture(scope="module")
def int8_parser():
    return xparse.load(precision="int8")


@pytest.mark.slow
def test_builtin_in_int8_approximates_fp32(int8_parser):
    text = "\n".join(LINES)
    parses, fp32_parser = int8_parser.parse_text(text), xparse.load(precision="fp32")
    assert get_confidences(parses) != get_confidences(fp32_parser.parse_text(text))
    assert all(map(is_valid, parses))
    assert fp32_parser.score_from_text(parses)["LAS"] > 95


@pytest.mark.parametrize(
    ("cpu_info", "expected"),
    [
        ("model\t: 1\nflags\t: avx2 avx512f\n", "fp32"),
        ("flags\t: avx2 avx_vnni\n", "int8"),
        ("flags\t: avx512f avx512_vnni\n", "int8"),
        ("Features\t: asimd asimddp\n", "int8"),
    ],
)
def test_default_precision_of_a_small_joint_model_depends_on_vnni(
    cpu_info, expected, monkeypatch, tmp_path
):
    (tmp_path / "cpuinfo").write_text(cpu_info, encoding="utf-8")
    monkeypatch.setattr("xparse.backends.cpu_flags._CPU_INFO", tmp_path / "cpuinfo")
    path = ARCHIVES.with_name("export-1") / "joint.tar.gz"
    default, explicit = (
        get_confidences(xparse.load(path, precision=precision).parse(GOLD))
        for precision in (None, expected)
    )
    assert default == explicit


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"k_best": 2}])
def test_parse_is_independent_of_the_batch(int8_parser, options):
    generator, characters = random.Random(1), "".join(LINES)
    lines = LINES + ["".join(generator.choices(characters, k=length)) for length in range(1, 60, 3)]
    batched = int8_parser.parse_text("\n".join(lines), **options)
    unbatched = [parse for line in lines for parse in int8_parser.parse_text(line, **options)]
    assert [parse.words for parse in batched] == [parse.words for parse in unbatched]
    assert get_confidences(batched) == pytest.approx(get_confidences(unbatched), abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["trees", "graphs", "encoder"])
def test_other_models_use_int8_on_request_whether_exported_or_not(name, tmp_path):
    unexported_path, exported_path = ARCHIVES / f"{name}.tar.gz", tmp_path / "model.tar.gz"
    export_archive(unexported_path, exported_path)
    default, fp32, int8 = (
        get_confidences(xparse.load(exported_path, precision=precision).parse(GOLD))
        for precision in (None, "fp32", "int8")
    )
    assert default == fp32 != int8
    assert np.median(np.abs(np.subtract(fp32, int8))) < 0.02

    exported_on_load = xparse.load(unexported_path, precision="int8")
    assert isinstance(exported_on_load.backend, OnnxBackend)
    assert get_confidences(exported_on_load.parse(GOLD)) == int8


@pytest.mark.slow
def test_unexportable_model_runs_in_fp32_on_torch_when_int8_is_requested(tmp_path):
    encoder = {"type": "gru", "input_size": 32, "hidden_size": 7, "bidirectional": True}
    config = load_config("trees", {"model.encoder": encoder, "trainer.num_epochs": 1})
    archive = train_archive(config, tmp_path)
    parser = xparse.load(archive, precision="int8")
    assert isinstance(parser.backend, TorchBackend)
    expected = get_confidences(xparse.load(archive, precision="fp32").parse(GOLD))
    assert get_confidences(parser.parse(GOLD)) == expected


@pytest.mark.slow
def test_variational_dropout_adds_no_operators_to_exported_graphs(kind, tmp_path, monkeypatch):
    def list_quantized_operators(output_directory):
        output_directory.mkdir()
        with unpack_archive(ARCHIVES / f"{kind}.tar.gz") as archive_directory:
            write_graphs(archive_directory, output_directory, kind)
        paths = sorted(output_directory.glob("export/*.onnx"))
        models = [onnx.load_from_string(quantize_graph(path.read_bytes())) for path in paths]
        return [node.op_type for model in models for node in model.graph.node]

    operators = list_quantized_operators(tmp_path / "with_dropout")
    assert {"MatMulIntegerToFloat", "DynamicQuantizeLSTM"} <= set(operators)
    assert "LSTM" not in operators
    monkeypatch.setattr(InputVariationalDropout, "forward", lambda self, inputs: inputs)
    assert operators == list_quantized_operators(tmp_path / "without_dropout")
