"""Writing and verifying the `export/` directory of a model, for an archive or a training run."""

import json
import logging
import shutil
import tempfile
from dataclasses import replace
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Any

from allennlp.modules.seq2seq_encoders import PytorchSeq2SeqWrapper
from allennlp.training import GradientDescentTrainer
from allennlp.training.callbacks import TrainerCallback
from torch.onnx.errors import UnsupportedOperatorError

from xparse.archives.export_format import (
    EXPORT_METADATA,
    GRAPH_NAMES,
    GRAPH_WEIGHTS,
    ExportedModel,
    serialize_components,
)
from xparse.archives.files import EXPORT, VOCABULARY
from xparse.archives.weights import read_weights
from xparse.backends.onnx_backend import OnnxBackend
from xparse.backends.onnx_export import RecordingBackend, VerifyingBackend
from xparse.errors import InputError
from xparse.features.units import to_raw_sentence
from xparse.formats.sentence import Sentence, Word
from xparse.pipeline.backend import Backend
from xparse.pipeline.components import ModelComponents
from xparse.pipeline.trees import TreeDecoder
from xparse.plugin.archives import load_unpacked_archive
from xparse.plugin.components import build_components

# The sentence lengths of the batch that is traced, and of the batch that verifies the graphs.
_TRACING_LENGTHS, _VERIFICATION_LENGTHS = (6, 4), (11, 9, 3)
_SAMPLE_FORMS = ("他们", "在", "图书馆", "reading", "了", "2024", "小说", "。")

_logger = logging.getLogger(__name__)


class ExportError(InputError):
    """Tracing the model failed, or the traced graphs are incorrect."""


class NotExportableError(ExportError):
    """The model has a component that is known to run only on torch."""


@TrainerCallback.register("export")
class ExportBestModel(TrainerCallback):
    """Exports the best weights of a completed run. `include_in_archive` must list `export`."""

    def on_start(self, trainer: GradientDescentTrainer, *args: Any, **kwargs: Any) -> None:
        shutil.rmtree(Path(self.serialization_dir, EXPORT), ignore_errors=True)  # after --recover

    def on_end(
        self,
        trainer: GradientDescentTrainer,
        metrics: dict[str, Any] | None = None,
        epoch: int | None = None,
        is_primary: bool = True,
        **kwargs: Any,
    ) -> None:
        if metrics is None or not is_primary:  # an interrupted run has no metrics
            return
        run_directory = Path(self.serialization_dir)
        with tempfile.TemporaryDirectory(dir=run_directory) as directory:
            try:
                write_graphs(run_directory, Path(directory), "the model")
            except InputError as error:
                _logger.warning("%s; it runs on torch only", error)
            else:
                Path(directory, EXPORT).rename(run_directory / EXPORT)


def write_graphs(archive_directory: Path, output_directory: Path, name: str) -> None:
    """Export the model in `archive_directory`, and verify the result. Errors call it `name`.

    `output_directory` receives the `EXPORT` directory and a copy of the vocabulary.
    """
    model, reader = load_unpacked_archive(archive_directory, name)
    components, recorder = build_components(model, reader), RecordingBackend(model)
    shutil.copytree(archive_directory / VOCABULARY, output_directory / VOCABULARY)
    (output_directory / EXPORT).mkdir()
    try:
        if any(isinstance(module, PytorchSeq2SeqWrapper) for module in model.modules()):
            raise InputError("AllenNLP's RNN encoders cannot be traced; deep_bilstm can")
        metadata = serialize_components(components)
    except InputError as error:
        raise NotExportableError(f"cannot be exported: {error}", name) from None
    try:
        (output_directory / EXPORT_METADATA).write_text(metadata, encoding="utf-8")
        _write_traced_graphs(components, recorder, output_directory)
        backend = OnnxBackend(output_directory, read_weights(archive_directory))
        vocabulary = ExportedModel(output_directory).build_components(backend).runner.vocabulary
        if vocabulary.namespaces != components.runner.vocabulary.namespaces:
            raise ValueError("the vocabulary differs when it is read without AllenNLP")
        # Tracing can silently turn the batch size or a sentence length into a constant.
        _run_all_steps(components, VerifyingBackend(model, backend), _VERIFICATION_LENGTHS)
    except OSError:
        raise
    except Exception as error:  # a component from another plugin may raise any exception type
        message = f"{type(error).__name__}: {' '.join(str(error).split()):.200}"
        if isinstance(error, UnsupportedOperatorError):
            raise NotExportableError(f"cannot be exported: {message}", name) from error
        raise ExportError(f"export failed: {message}", name) from error


def _write_traced_graphs(
    components: ModelComponents, recorder: RecordingBackend, output_directory: Path
) -> None:
    """Run `components` on `recorder`, and write each step's graph under `output_directory`."""
    _run_all_steps(components, recorder, _TRACING_LENGTHS)
    graphs = {GRAPH_NAMES[step]: graph for step, graph in recorder.trace_graphs().items()}
    for name, graph in graphs.items():
        (output_directory / EXPORT / f"{name}.onnx").write_bytes(graph.content)
    weight_names = {name: graph.weight_names for name, graph in graphs.items()}
    (output_directory / GRAPH_WEIGHTS).write_text(json.dumps(weight_names), encoding="utf-8")


def _run_all_steps(components: ModelComponents, backend: Backend, lengths: tuple[int, ...]) -> None:
    """Run every step of `components` on `backend`, for sample sentences of these `lengths`."""
    components = components._replace(runner=replace(components.runner, backend=backend))
    sentences = [
        Sentence([Word(form) for form in islice(cycle(_SAMPLE_FORMS), length)])
        for length in lengths
    ]
    if components.unit_label_namespace is not None:
        components.build_tagger().segment(list(map(to_raw_sentence, sentences)))
    if components.decoder is None:
        return
    parser = components.build_parser()
    for column, namespace in components.runner.features.tag_namespaces.items():
        *_, tag = components.runner.vocabulary[namespace]
        for word in chain.from_iterable(sentences):
            setattr(word, column, tag)
    for k_best in (1, 2) if isinstance(components.decoder, TreeDecoder) else (1,):
        parser.parse(sentences, k_best=k_best)
