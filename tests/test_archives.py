"""Archives: compatibility with every format version, and safe loading of untrusted ones."""

import io
import json
import os
import pickle
import shutil
import tarfile
import tracemalloc
import zipfile

import pytest
import torch
from allennlp.models.archival import load_archive
from allennlp.predictors import Predictor

import xparse
from tests.helpers import DEV, FIXTURES, build_untrained_parser, get_model, load_config, run_module
from xparse import InputError
from xparse.archives.files import CONFIG, META, WEIGHTS, read_archive, unpack_archive
from xparse.archives.weights import FORMAT_VERSION, read_weights

FORMAT_1 = FIXTURES / "archives" / "format-1"


@pytest.fixture(autouse=True)
def forbid_network_access(monkeypatch):
    for name in ("socket.socket.connect", "socket.getaddrinfo"):
        monkeypatch.setattr(name, lambda *_, **__: pytest.fail("accessed the network"))


@pytest.fixture
def modify_member(archives, tmp_path):
    """Copy the tree parser's archive, with the content of the member `name` from `transform`."""

    def repack_archive(name, transform):
        path = tmp_path / "modified.tar.gz"
        with tarfile.open(archives["trees"]) as source, tarfile.open(path, "w:gz") as target:
            for member in source:
                data = source.extractfile(member).read() if member.isfile() else b""
                if member.name == name:
                    data = transform(member, data)
                    member.size = len(data)
                target.addfile(member, io.BytesIO(data))
        return path

    return repack_archive


@pytest.fixture
def modify_config(modify_member):
    """Copy the tree parser's archive, with the dotted `key` of its config set to `value`."""

    def repack_archive(key, value):
        def set_value(member, data):
            section = config = json.loads(data)
            *parent_keys, last_key = key.split(".")
            for parent_key in parent_keys:
                section = section[parent_key]
            section[last_key] = value
            return json.dumps(config).encode()

        return modify_member(CONFIG, set_value)

    return repack_archive


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_version_loads_and_reproduces_its_parses(kind, version, tmp_path, monkeypatch):
    directory = FIXTURES / "archives" / f"format-{version}"
    shutil.copy(directory / f"{kind}.tar.gz", tmp_path / "moved.tar.gz")
    monkeypatch.chdir(tmp_path)
    parser = xparse.load("moved.tar.gz")
    parses = parser.parse(xparse.read_conll(DEV[kind], parser.layout))
    assert "".join(map(str, parses)).encode() == (directory / f"{kind}.conll").read_bytes()


def test_format_1_archive_with_an_embedded_tagger_loads():
    path = FORMAT_1 / "text.tar.gz"
    text = "\n".join("".join(sentence.forms) for sentence in xparse.read_conll(DEV["trees"]))
    parses = xparse.load(path).parse_text(text)
    assert "".join(map(str, parses)).encode() == (FORMAT_1 / "text.conll").read_bytes()
    with_same_tagger = xparse.load(FORMAT_1 / "trees.tar.gz", tagger=path).parse_text(text)
    assert [parse.forms for parse in with_same_tagger] == [parse.forms for parse in parses]
    inputs = {key: parses[0].to_json()[key] for key in ("tokens", "tags")}
    predicted = Predictor.from_archive(load_archive(path)).predict_json(inputs)
    assert predicted["heads"] == [word.head for word in parses[0]]


def test_format_1_archive_with_a_pretrained_encoder_loads():
    parser = xparse.load(FORMAT_1 / "encoder.tar.gz")
    parses = parser.parse(xparse.read_conll(DEV["graphs"], parser.layout))
    assert "".join(map(str, parses)).encode() == (FORMAT_1 / "encoder.conll").read_bytes()
    weights = load_archive(FORMAT_1 / "encoder.tar.gz").model.state_dict()
    torch.testing.assert_close(weights, get_model(parser).state_dict())


def test_newer_format_version_is_rejected(modify_member):
    def increment_version(member, data):
        weights, file = torch.load(io.BytesIO(data)), io.BytesIO()
        assert weights["format_version"] == FORMAT_VERSION
        torch.save(weights | {"format_version": torch.tensor(FORMAT_VERSION + 1)}, file)
        return file.getvalue()

    with pytest.raises(InputError, match="modified.tar.gz: .*upgrade xparse"):
        xparse.load(modify_member(WEIGHTS, increment_version))


def test_path_traversal_is_rejected(modify_member, tmp_path):
    def prepend_parent_directories(member, data):
        member.name = f"../../../../..{tmp_path}/escaped"
        return data

    path = modify_member(META, prepend_parent_directories)
    with pytest.raises(InputError, match="not a model archive"):
        xparse.load(path)
    with pytest.raises(InputError, match="not a model archive"), unpack_archive(path):
        pass
    assert not (tmp_path / "escaped").exists()


def test_absolute_member_name_stays_inside_the_directory(modify_member, tmp_path):
    def make_name_absolute(member, data):
        member.name = str(tmp_path / "escaped")
        return data

    with unpack_archive(modify_member(META, make_name_absolute)) as directory:
        assert (directory / tmp_path.relative_to("/") / "escaped").exists()
    assert not (tmp_path / "escaped").exists()


def test_weights_are_held_in_memory_once(modify_member):
    file = io.BytesIO()
    torch.save({"large": torch.ones(2**22)}, file)
    path = modify_member(WEIGHTS, lambda member, data: file.getvalue())
    tracemalloc.start()
    try:
        weights = read_weights(read_archive(path))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert weights["large"].sum() == 2**22
    assert peak_bytes < 1.3 * weights["large"].nbytes


def test_corrupted_tensor_is_rejected(modify_member):
    file = io.BytesIO()
    torch.save({"zeros": torch.zeros(1000)}, file)
    content = file.getvalue().replace(bytes(4000), bytes(3999) + b"\1")
    with pytest.raises(InputError, match="weights are damaged.*CRC-32"):
        xparse.load(modify_member(WEIGHTS, lambda member, data: content))


def test_corrupted_archive_is_rejected(archives, tmp_path):
    content = bytearray(archives["trees"].read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "bad.tar.gz").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        xparse.load(tmp_path / "bad.tar.gz")


@pytest.mark.parametrize("end_offset", [0, 100, -100])
def test_truncated_weights_produce_a_one_line_error(end_offset, modify_member, cli):
    path = modify_member(WEIGHTS, lambda member, data: data[:end_offset])
    status, _, errors = cli("parse", DEV["trees"], "-m", path)
    assert (status, errors.count("\n")) == (1, 1)
    assert "weights are damaged" in errors


@pytest.mark.parametrize("model_type", ["some_tagger", "simple_tagger"])
def test_foreign_model_type_is_rejected(model_type, modify_config):
    with pytest.raises(InputError, match="modified.tar.gz: not an archive that this xparse can"):
        xparse.load(modify_config("model.type", model_type))


@pytest.mark.parametrize("key", ["model", "model.encoder", "validation_dataset_reader"])
def test_import_path_in_config_is_rejected(key, modify_config, cli, tmp_path):
    section = {"type": "logging.FileHandler", "filename": str(tmp_path / "created")}
    path = modify_config(key, section)
    with pytest.raises(InputError, match="set XPARSE_TRUST_CONFIG=1"):
        xparse.load(path)
    with pytest.raises(InputError, match="set XPARSE_TRUST_CONFIG=1"):
        xparse.load(tagger=path)
    with pytest.raises(InputError, match="set XPARSE_TRUST_CONFIG=1"):
        build_untrained_parser(load_config("recipes", SOURCE_ARCHIVE=str(path)))
    assert "TRUST" in cli("adapt", path, "--dev", DEV["trees"], "-s", tmp_path / "out")[2]
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("model.scorer.activation", "torch.nn.ELU"),
        ("model.regularizer", {"regexes": [["a.b", "logging.NullHandler"]]}),
        ("model.encoder", {"_pretrained": {"archive_file": "other", "module_path": "encoder"}}),
        ("model", {"type": "from_archive", "archive_file": "other"}),
        ("model.attention", {"type": "compose", "encoders": [{"pretrained_file": "vectors"}]}),
        ("dataset_reader.token_indexers.x", {"type": "pretrained_transformer", "model_name": "x"}),
    ],
)
def test_external_reference_in_config_is_rejected(key, value, modify_config):
    with pytest.raises(InputError, match="not a registered name|outside the archive"):
        xparse.load(modify_config(key, value))


def test_regex_with_a_dot_is_not_treated_as_an_import_path(modify_config):
    regularizer = {"regexes": [["scorer.*weight", {"type": "l2", "alpha": 0.1}]]}
    assert get_model(xparse.load(modify_config("model.regularizer", regularizer)))._regularizer


def test_trust_variable_allows_import_paths(modify_config, monkeypatch):
    monkeypatch.setenv("XPARSE_TRUST_CONFIG", "1")
    path = modify_config("model.encoder.type", "xparse.network.encoders.DeepBiLstm")
    assert xparse.load(path).score(xparse.read_conll(DEV["trees"]))["LAS"] > 75


@pytest.mark.parametrize("is_zipped", [True, False])
def test_unpickling_weights_executes_no_code(is_zipped, modify_member, tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    file = io.BytesIO()
    torch.save({"root": DirectoryCreator()}, file)
    content = file.getvalue() if is_zipped else pickle.dumps(DirectoryCreator())
    with pytest.raises(InputError, match="damaged or unsafe"):
        xparse.load(modify_member(WEIGHTS, lambda member, data: content))
    assert not (tmp_path / "created").exists()


def test_weights_are_never_loaded_as_torchscript(modify_member):
    def add_constants(member, data):
        file = io.BytesIO(data)
        with zipfile.ZipFile(file, "a") as weights:
            weights.writestr(weights.namelist()[0].split("/")[0] + "/constants.pkl", b"")
        return file.getvalue()

    # `torch.load` treats a file with `constants.pkl` as TorchScript.
    parser = xparse.load(modify_member(WEIGHTS, add_constants))
    assert parser.score(xparse.read_conll(DEV["trees"]))["LAS"] > 75


def test_beam_size_is_limited(modify_config):
    with pytest.raises(InputError, match="beam.size .* from 1 to 200"):
        xparse.load(modify_config("model.beam_size", 10**9))


def test_unpacked_size_is_limited(modify_member, monkeypatch):
    monkeypatch.setattr("xparse.archives.files.MAX_UNPACKED_BYTES", 2**20)
    with pytest.raises(InputError, match="unpacks to over"):
        xparse.load(modify_member(META, lambda member, data: bytes(2**20)))


@pytest.mark.slow
def test_built_in_model_needs_no_home_directory_and_prints_no_warning(tmp_path):
    (tmp_path / "file").touch()
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("HF_", "XDG_"))
    }
    environment["HOME"] = str(tmp_path / "file" / "home")  # no user can create this directory
    result = run_module("xparse", "parse", "--text", input="好。".encode(), env=environment)
    assert (result.returncode, result.stderr) == (0, b"")
    assert b"\troot\t" in result.stdout
