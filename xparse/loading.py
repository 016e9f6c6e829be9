"""Loading an archive: on ONNX Runtime where that can run it, and otherwise on torch."""

import os
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from xparse.archives.export_format import EXPORT_METADATA, ExportedModel
from xparse.archives.files import (
    TAGGER,
    ArchivePath,
    move_to_disk,
    read_archive,
    read_tagger_archive,
    wrap_archive_errors,
)
from xparse.archives.weights import read_weights
from xparse.backends.cpu_flags import has_fast_int8
from xparse.errors import InputError, require_training_stack
from xparse.features.tokens import Tokens
from xparse.features.wordpieces import Wordpieces
from xparse.io.reading import PathLike
from xparse.pipeline.components import ModelComponents
from xparse.pipeline.parser import Parser
from xparse.pipeline.tagger import Tagger
from xparse.pipeline.trees import TreeDecoder

PRECISIONS = ("fp32", "bf16", "int8")


def load_parser(
    path: PathLike,
    *,
    device: str = "cpu",
    tagger: PathLike | None = None,
    beam_size: int | None = None,
    precision: str | None = None,
) -> Parser:
    """Return the Parser of the archive `path`. `xparse.load` describes the other arguments."""
    if precision not in (None, *PRECISIONS):
        raise InputError(f"precision should be fp32, bf16 or int8, not {precision!r}")
    root = read_archive(path)
    separate_tagger = None
    if tagger is None and (root / TAGGER).exists():
        separate_tagger = _build_tagger(read_tagger_archive(root, path), path, device, precision)
    components = _load_components(root, path, device, precision)
    if tagger is not None:
        separate_tagger = load_tagger(tagger, device, precision)
    with wrap_archive_errors(path):
        parser = components.build_parser(separate_tagger)
    if beam_size is not None:
        if not isinstance(parser.decoder, TreeDecoder):
            raise InputError("a beam size is for tree models; this one parses graphs")
        parser.decoder = replace(parser.decoder, beam_size=beam_size)
    return parser


def load_tagger(path: PathLike, device: str = "cpu", precision: str | None = None) -> Tagger:
    """Return the Tagger of `path` on `device`, in `precision`.

    `path` is a tagger's archive, a joint model's, or a parser's with an embedded tagger.
    """
    return _build_tagger(read_archive(path), path, device, precision)


def _build_tagger(root: ArchivePath, name: PathLike, device: str, precision: str | None) -> Tagger:
    """Return the tagger of the archive at `root`, which errors call `name`."""
    if (root / TAGGER).exists():
        root = read_tagger_archive(root, name)
    components = _load_components(root, name, device, precision)
    with wrap_archive_errors(name):
        return components.build_tagger()


def _load_components(
    root: ArchivePath, name: PathLike, device: str, precision: str | None
) -> ModelComponents:
    """Return the model of the archive at `root` on `device`, in `precision`. Errors use `name`."""
    if precision == "int8" and str(device) != "cpu":
        raise InputError("int8 runs on the CPU only; on a GPU, use bf16")
    if not (root / EXPORT_METADATA).exists():
        require_training_stack(f"{os.fspath(name)}, until `xparse export` has been run on it,")
    elif str(device) != "cpu" or precision == "bf16":
        require_training_stack("bf16" if str(device) == "cpu" else f"The device {device}")
    else:
        return _load_on_onnx_runtime(root, root, name, precision)
    with move_to_disk(root) as directory:  # AllenNLP reads a vocabulary only from files
        if precision == "int8" and (components := _export_and_load(directory, name)):
            return components
        return _load_on_torch(directory, name, device, bf16=precision == "bf16")


def _load_on_onnx_runtime(
    export_root: ArchivePath, weights_root: ArchivePath, name: PathLike, precision: str | None
) -> ModelComponents:
    """Return the model exported under `export_root`, with the weights under `weights_root`."""
    from xparse.backends.onnx_backend import OnnxBackend

    with wrap_archive_errors(name):
        exported = ExportedModel(export_root)
        defaults_to_int8 = exported.is_small_joint_model and has_fast_int8()
        int8 = precision == "int8" if precision else defaults_to_int8
        backend = OnnxBackend(export_root, read_weights(weights_root), int8=int8)
        return _preload_tokenizers(exported.build_components(backend))


def _export_and_load(directory: Path, name: PathLike) -> ModelComponents | None:
    """Return the model in `directory` in int8, or None if it runs only on torch, and so in fp32."""
    from xparse.plugin.tracing import NotExportableError, write_graphs

    with tempfile.TemporaryDirectory() as export_directory, suppress(NotExportableError):
        write_graphs(directory, Path(export_directory), os.fspath(name))
        return _load_on_onnx_runtime(Path(export_directory), directory, name, "int8")
    return None


def _load_on_torch(directory: Path, name: PathLike, device: str, *, bf16: bool) -> ModelComponents:
    """Return the model in `directory` on torch and `device`, in fp32 unless `bf16` is set."""
    from xparse.backends.torch_backend import resolve_device
    from xparse.backends.torch_precision import convert_to_bf16
    from xparse.network.pretrained_encoder import merge_adapters
    from xparse.plugin.archives import load_unpacked_archive
    from xparse.plugin.components import build_components

    torch_device = resolve_device(device)
    model, reader = load_unpacked_archive(directory, os.fspath(name))
    merge_adapters(model.to(torch_device))
    if bf16:
        convert_to_bf16(model, torch_device)
    with wrap_archive_errors(name):
        return _preload_tokenizers(build_components(model, reader))


def _preload_tokenizers(components: ModelComponents) -> ModelComponents:
    """Load any tokenizer of `components`, and return `components`.

    That imports a module. A fork during another thread's import leaves the module locked in the
    child, so no import is left for the first parse.
    """
    for feature in components.runner.features.features.values():
        if isinstance(feature, Wordpieces):
            feature.count_positions(Tokens([]), components.runner.vocabulary)
    return components
