"""The export format, pinned by committed archives of every export version."""

import json
import tarfile

import onnx
import pytest

import xparse
from tests.helpers import DEV, FIXTURES, is_valid
from xparse.archives.export_format import EXPORT_VERSION
from xparse.backends.onnx_backend import OnnxBackend
from xparse.export import export_archive

MODEL_KINDS = {"trees": "trees", "graphs": "graphs", "joint": "trees", "encoder": "graphs"}


@pytest.fixture(params=range(1, EXPORT_VERSION + 1))
def directory(request):
    return FIXTURES / "archives" / f"export-{request.param}"


def parse_dev_file(directory, name, precision, **options):
    """Return the parses of the model `name` on ONNX Runtime. `joint` starts from raw text."""
    parser = xparse.load(directory / f"{name}.tar.gz", precision=precision)
    assert isinstance(parser.backend, OnnxBackend)
    gold = list(xparse.read_conll(DEV[MODEL_KINDS[name]], parser.layout))
    if name == "joint":
        return parser.parse_text("\n".join("".join(sentence.forms) for sentence in gold), **options)
    return parser.parse(gold, **options)


def read_export_interface(path):
    """Return the `model.json` of the archive `path`, and the input names of each graph file."""
    with tarfile.open(path) as archive:
        graphs = {
            member.name: onnx.load_from_string(archive.extractfile(member).read()).graph
            for member in archive
            if member.name.endswith(".onnx")
        }
        metadata = json.load(archive.extractfile("export/model.json"))
    return metadata, {name: [value.name for value in graph.input] for name, graph in graphs.items()}


@pytest.mark.parametrize("name", MODEL_KINDS)
def test_every_export_version_reproduces_its_parses(directory, name):
    parses = parse_dev_file(directory, name, "fp32")
    assert "".join(map(str, parses)).encode() == (directory / f"{name}.conll").read_bytes()


@pytest.mark.parametrize("name", ["trees", "joint"])
def test_every_export_version_reproduces_its_second_best_trees(directory, name):
    parses = parse_dev_file(directory, name, "fp32", k_best=2)
    actual = "".join(str(parse.alternatives[0]) for parse in parses)
    assert actual.encode() == (directory / f"{name}.second-best.conll").read_bytes()


def test_joint_model_of_every_export_version_parses_in_int8(directory):
    int8, fp32 = (parse_dev_file(directory, "joint", precision) for precision in ("int8", "fp32"))
    assert all(map(is_valid, int8))
    assert [parse.confidence for parse in int8] != [parse.confidence for parse in fp32]
    # Rounding depends on the CPU's instructions, and may change one close decision.
    assert sum(actual != expected for actual, expected in zip(int8, fp32, strict=True)) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("name", MODEL_KINDS)
def test_new_export_has_the_committed_metadata_graph_names_and_input_names(name, tmp_path):
    committed = FIXTURES / "archives" / f"export-{EXPORT_VERSION}" / f"{name}.tar.gz"
    export_archive(committed, tmp_path / "exported.tar.gz")
    expected_metadata, expected_inputs = read_export_interface(committed)
    actual_metadata, actual_inputs = read_export_interface(tmp_path / "exported.tar.gz")
    assert actual_metadata == expected_metadata
    assert actual_inputs == expected_inputs
