"""Every patch of AllenNLP 2.10.1. All but `override_progress_bars` apply on import."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from allennlp.commands import evaluate, predict
from allennlp.common import Tqdm, cached_transformers
from allennlp.models.archival import Archive, load_archive
from allennlp.predictors import Predictor

from xparse.archives.files import (
    ARCHIVE,
    BEST_WEIGHTS,
    CONFIG,
    LACKS_ENCODER,
    META,
    VOCABULARY,
    WEIGHTS,
    unpack_archive,
)
from xparse.archives.weights import read_weights
from xparse.builtin import BUILT_IN_FILES
from xparse.errors import InputError
from xparse.io.writing import reject_input_overwrite
from xparse.plugin.archives import to_state_dict, write_weights

_MODEL_FILES = (ARCHIVE, CONFIG, META, VOCABULARY, WEIGHTS, BEST_WEIGHTS)

_original_get_tokenizer = cached_transformers.get_tokenizer
_original_get_predictor = predict._get_predictor


@contextmanager
def override_progress_bars(**options: Any) -> Iterator[None]:
    """Pass the tqdm `options` to AllenNLP's progress bars, for which it has no setting."""
    original = vars(Tqdm)["tqdm"]
    Tqdm.tqdm = partial(Tqdm.tqdm, **options)  # type: ignore[method-assign]
    try:
        yield
    finally:
        Tqdm.tqdm = original  # type: ignore[method-assign]


def _get_tokenizer(model_name: str, **options: Any) -> Any:
    """Return the tokenizer of `model_name`, without `options` that transformers 4.49 rejects."""
    options.pop("add_special_tokens", None)
    return _original_get_tokenizer(model_name, **options)


def _load_archive(archive_file: str, weights_file: str | None = None, **options: Any) -> Archive:
    """Return AllenNLP's `load_archive` of the arguments. `archive_file` may be a built-in name."""
    if archive_file not in BUILT_IN_FILES:
        return load_archive(archive_file, weights_file=weights_file, **options)  # type: ignore[arg-type]
    with (
        unpack_archive(archive_file) as directory,
        tempfile.TemporaryDirectory() as temporary_directory,
    ):
        if not weights_file and (directory / LACKS_ENCODER).exists():
            weights_file = os.path.join(temporary_directory, WEIGHTS)
            with _exit_on_input_error():
                write_weights(to_state_dict(read_weights(directory)), Path(weights_file))
        return load_archive(directory, weights_file=weights_file, **options)  # type: ignore[arg-type]


def _get_predictor(args: argparse.Namespace) -> Predictor:
    """Return the predictor for the `args` of `allennlp predict`, which then opens its output.

    The command's own function cannot be patched: argparse holds it before plugins are imported.
    """
    if args.output_file is not None:
        with _exit_on_input_error():
            reject_input_overwrite(os.path.abspath(args.output_file), _list_input_paths(args))
    # The command opens its output in the locale's encoding, and has no option for another.
    vars(predict)["open"] = partial(open, encoding="utf-8", newline="\n")
    return _original_get_predictor(args)


def _list_input_paths(args: argparse.Namespace) -> list[str]:
    """Return the paths that `allennlp predict` reads with `args`."""
    archive = os.path.expanduser(BUILT_IN_FILES.get(args.archive_file, args.archive_file))
    # A run directory may also hold earlier predictions, which may be overwritten.
    is_directory = os.path.isdir(archive)
    paths = [os.path.join(archive, name) for name in _MODEL_FILES] if is_directory else [archive]
    paths += [args.input_file, args.weights_file]
    if args.use_dataset_reader:
        paths += map(str.strip, args.input_file.split(","))
    return [os.path.expanduser(path) for path in paths if path]


@contextmanager
def _exit_on_input_error() -> Iterator[None]:
    """Exit with an InputError's message, for which the `allennlp` command prints a traceback."""
    try:
        yield
    except InputError as error:
        raise SystemExit(f"xparse: {error}") from None


cached_transformers.get_tokenizer = _get_tokenizer
predict._get_predictor = _get_predictor
vars(predict)["load_archive"] = vars(evaluate)["load_archive"] = _load_archive
