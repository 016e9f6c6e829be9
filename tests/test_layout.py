"""Imports point one way, and loading a model leaves its host process as it was."""

import ast
import subprocess
import sys

import pytest

from tests.helpers import ROOT

LAYERS = ["errors", "builtin", "io", "formats", "text", "analysis", "scoring", "display"]
LAYERS += ["features", "decoding", "pipeline", "archives"]
WITHOUT_TORCH = len(LAYERS)
LAYERS += ["network", "backends", "plugin", "export", "loading", "processing", "selection"]
LAYERS += ["distributed", "spacy_component", "server", "training", "commands"]
# `Sentence` is the public API of a parse, so its methods may import these inside their bodies.
SENTENCE_METHOD_IMPORTS = ["xparse.analysis.events", "xparse.display.page"]


def list_imports(layer):
    package = ROOT / "xparse" / layer
    for path in package.rglob("*.py") if package.is_dir() else [package.with_suffix(".py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def test_every_package_is_a_layer():
    names = {path.stem for path in (ROOT / "xparse").iterdir() if not path.name.startswith("_")}
    assert names - {"py"} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_earlier_ones(layer):
    index, names = LAYERS.index(layer), [name.split(".") for name in list_imports(layer)]
    if layer == "archives":  # it asks AllenNLP to download an archive that is given by URL
        names.remove(["allennlp", "common", "file_utils"])
    if layer == "formats":  # at module level, these imports would be circular and fail
        for module in SENTENCE_METHOD_IMPORTS:
            names.remove(module.split("."))
    assert {name[1] for name in names if name[0] == "xparse" and name[1:]} <= {*LAYERS[: index + 1]}
    if index < WITHOUT_TORCH:
        assert not {name[0] for name in names} & {"torch", "allennlp", "transformers"}


@pytest.mark.slow
def test_loading_on_torch_leaves_no_setting_changed():
    script = """
import gc, os, allennlp.commands.predict, torch, xparse, xparse.plugin

def read_settings():
    precision = torch.backends.mkldnn.matmul.fp32_precision
    patched = "open" in vars(allennlp.commands.predict)
    return precision, patched, torch.get_num_threads(), gc.get_freeze_count(), dict(os.environ)

torch.set_num_threads(2)
before = read_settings()
parser = xparse.load("fixtures/archives/format-1/text.tar.gz")
assert len(parser.parse_text("小猫在院子里喝牛奶。" * 1100)) == 1100
assert read_settings() == before
assert not before[1]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_the_built_in_model_needs_no_torch_and_has_no_side_effects(precision, tmp_path):
    script = f"""
import gc, logging, os, sys, threading, warnings, numpy, xparse

def read_settings():
    log = logging.root.handlers[:], logging.root.level, logging.root.manager.disable
    return log, gc.get_freeze_count(), gc.get_threshold(), dict(os.environ), threading.enumerate()

sys.modules.update(dict.fromkeys(["torch", "allennlp", "transformers", "spacy"]))
before = read_settings()
parser = xparse.load(precision="{precision}")
assert len(parser.parse_text("小猫在院子里喝牛奶。" * 1100)) == 1100
assert read_settings() == before
"""
    # ONNX Runtime's telemetry would leave a device ID in the home directory.
    environment = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path), "PYTHONUTF8": "1"}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_allennlp_imports_every_module_with_only_the_train_extra():
    script = """
import sys

# The packages of the other extras.
blocked = ["matplotlib", "ray", "allennlp_models", "conllu", "datasets", "ftfy", "word2number"]
sys.modules.update(dict.fromkeys([*blocked, "rouge", "hypothesis", "mypy", "udtools"]))
from allennlp.common.util import import_module_and_submodules

import_module_and_submodules("xparse")
assert "xparse.display.plot" in sys.modules
import xparse.__main__  # AllenNLP skips it, and other tools that walk a package do not
"""
    subprocess.run([sys.executable, "-c", script], check=True)
