"""AllenNLP's trainer as a resumable stage of a longer job, without console output."""

import gc
import json
import logging
import os
import re
import shutil
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import torch
from allennlp.commands.train import train_model
from allennlp.common import Params

from xparse.archives.files import ARCHIVE, CONFIG, resolve_archive
from xparse.backends.torch_backend import resolve_device
from xparse.errors import InputError
from xparse.io.reading import PathLike
from xparse.io.writing import wrap_disk_full_errors
from xparse.training.run_directory import write_json

# An interrupted run also leaves an archive, so this file marks completion.
_COMPLETION_MARKER = "finished"


def run_stage(
    directory: Path,
    build_config: Callable[[Path], dict[str, Any]],
    *,
    on_start: Callable[[Path], None] = lambda _: None,
) -> Path:
    """Run or resume the training stage in `directory`, and return the path of its archive.

    `build_config(directory)` writes the stage's data and returns its config. The config is saved
    last, so a stage that has one skips that call. `on_start` is then called with the log's path.
    """
    config_path, serialization_directory = directory / CONFIG, directory / "run"
    if not config_path.exists():
        write_json(config_path, build_config(directory))
    on_start(serialization_directory / "out.log")
    return train_or_resume(json.loads(config_path.read_bytes()), serialization_directory)


def train_or_resume(config: dict[str, Any], directory: Path) -> Path:
    """Train `config` from the last checkpoint in `directory`, and return the archive's path.

    `directory` must contain nothing but this run. The log is `out.log` there.
    """
    if not (directory / _COMPLETION_MARKER).exists():
        _delete_truncated_checkpoints(directory)
        has_checkpoint = any(directory.glob("model_state_*.th"))
        recover = has_checkpoint and zipfile.is_zipfile(directory / "best.th")
        if not recover:
            shutil.rmtree(directory, ignore_errors=True)
        with suppress_output():
            _run_trainer(config, directory, recover)
            gc.collect()  # terminates data loader workers, which print as they exit
        (directory / _COMPLETION_MARKER).touch()
        for weights_path in directory.glob("*.th"):
            weights_path.unlink()
    return directory / ARCHIVE


def resolve_archive_file(source: PathLike) -> Path:
    """Return the absolute path of the archive `source`, which must not be a directory."""
    path = resolve_archive(source).resolve()
    if path.is_dir():
        raise InputError(f"is a directory; pass the {ARCHIVE} in it", str(source))
    return path


def resolve_training_device(name: str) -> torch.device:
    """Return the device `name`. Raise InputError if AllenNLP cannot train on it."""
    device = resolve_device(name)
    if device.type not in ("cpu", "cuda"):
        raise InputError(f"the training device must be cpu or cuda; got {name!r}")
    return device


def get_cuda_index(name: str) -> int:
    """Return the trainer's `cuda_device` setting for the device `name`, which is -1 for the CPU."""
    device = resolve_training_device(name)
    return -1 if device.type == "cpu" else device.index


def build_seed_config(seed: int) -> dict[str, int]:
    """Return the config entries that set every random generator's seed to `seed`."""
    return dict.fromkeys(("random_seed", "numpy_seed", "pytorch_seed"), seed)


@contextmanager
def suppress_output() -> Iterator[None]:
    """Discard all output but progress bars on a terminal, then undo AllenNLP's logging setup."""
    root_logger = logging.getLogger()
    handlers, level, excepthook = root_logger.handlers[:], root_logger.level, sys.excepthook
    # Otherwise each log record that cannot be written to a full disk prints a traceback.
    raise_exceptions, logging.raiseExceptions = logging.raiseExceptions, False
    with open(os.devnull, "w", encoding="utf-8") as null_stream:
        try:
            progress_stream = sys.stderr if sys.stderr.isatty() else null_stream
            with redirect_stdout(null_stream), redirect_stderr(progress_stream):
                yield
        finally:
            for handler in set(root_logger.handlers).difference(handlers):
                with suppress(OSError):
                    handler.close()
            logging.raiseExceptions = raise_exceptions
            logging.getLogger("tqdm").handlers.clear()
            root_logger.handlers, sys.excepthook = handlers, excepthook
            root_logger.setLevel(level)


def _run_trainer(config: dict[str, Any], directory: Path, recover: bool) -> None:
    try:
        with wrap_disk_full_errors(directory):
            train_model(Params(config).duplicate(), directory, recover=recover, return_model=False)
    except RuntimeError as error:
        # torch.save reports a failed write as a RuntimeError without an errno.
        if not re.search("unexpected pos|file write failed|iostream error", str(error)):
            raise
        raise InputError("could not save a checkpoint; is the disk full?", str(directory)) from None


def _delete_truncated_checkpoints(directory: Path) -> None:
    """Delete each checkpoint in `directory` that an interruption left incomplete."""
    for model_path in directory.glob("model_state_*.th"):
        trainer_path = model_path.with_name(model_path.name.replace("model_", "training_"))
        if not (zipfile.is_zipfile(model_path) and zipfile.is_zipfile(trainer_path)):
            model_path.unlink()
            trainer_path.unlink(missing_ok=True)
