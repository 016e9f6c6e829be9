"""Building the model and reader of an untrusted archive, and converting weights for torch."""

import io
import json
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from allennlp.common import Params
from allennlp.common.checks import ConfigurationError
from allennlp.common.params import remove_keys_from_params
from allennlp.data import DatasetReader, Vocabulary
from allennlp.models import Model
from torch import Tensor

from xparse.archives.files import CONFIG, VOCABULARY, unpack_archive, wrap_archive_errors
from xparse.archives.weights import Weights, read_weights
from xparse.errors import InputError
from xparse.io.reading import PathLike

# With this environment variable set to 1, `check_config` accepts every config.
TRUST_VARIABLE = "XPARSE_TRUST_CONFIG"

_READER, _VALIDATION_READER = "dataset_reader", "validation_dataset_reader"
# The options by which AllenNLP's components read a file or download a model.
_RESOURCE_OPTION = re.compile(
    r"(.*_)?(files?|filename|path|dir|directory|url)(_.*)?|model_name|pretrained_model|language"
)
# The options whose values are literal text, and so may contain a dot.
_LITERAL_OPTION = re.compile(r".*namespace|(start|end)_tokens|default_value|encoding|.*combination")


class Archive(NamedTuple):
    """A loaded model, and the reader of its validation data."""

    model: Model
    reader: DatasetReader


def open_archive(path: PathLike) -> Archive:
    """Return the archive or run directory `path`, loaded on the CPU. `path` may be a URL."""
    with unpack_archive(path) as directory:
        return load_unpacked_archive(directory, os.fspath(path))


def load_unpacked_archive(directory: Path, name: str) -> Archive:
    """Return the archive that is unpacked in `directory`. Errors call it `name`.

    Unlike AllenNLP's `load_archive`, this trusts neither the config nor the weights file.
    """
    with wrap_archive_errors(name):
        config = _read_config(directory)
        weights = read_weights(directory)  # first, since a newer format may use unregistered names
        _prepare_config(config)
        reader = _build_reader(config)
        model = Model.from_params(config["model"], vocab=_read_vocabulary(directory, config))
        model.load_state_dict(to_state_dict(weights))
        return Archive(model.eval(), reader)


def load_reader(path: PathLike) -> DatasetReader:
    """Return the reader of the archive `path`, without building its model."""
    with unpack_archive(path) as directory, wrap_archive_errors(path):
        config = _read_config(directory)
        _prepare_config(config)
        return _build_reader(config)


def check_config(sections: dict[str, Any]) -> None:
    """Raise an InputError if building the config's `sections` could import code or read a file.

    AllenNLP imports and calls any dotted name that is a `type`, or a string instead of a section.
    """
    if os.environ.get(TRUST_VARIABLE) == "1":
        return
    for message in _find_unsafe_values(sections, ""):
        raise InputError(f"{message}; if you trust the archive, set {TRUST_VARIABLE}=1")


def to_state_dict(weights: Weights) -> dict[str, Tensor]:
    """Return tensors that share memory with the read-only `weights`. Only copy or save them."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns about read-only arrays
        return {name: torch.from_numpy(array) for name, array in weights.items()}


def write_weights(weights: Mapping[str, Tensor], path: Path) -> None:
    """Save the state dict `weights` to `path`."""
    content = io.BytesIO()  # `torch.save` to a path hides the OSError of a failed write
    torch.save(weights, content)
    path.write_bytes(content.getbuffer())


def _read_config(directory: Path) -> Params:
    """Return the config in `directory`, parsed as JSON: jsonnet could import files."""
    try:
        config = json.loads((directory / CONFIG).read_bytes())
        config["model"]["type"]
    except OSError, ValueError, LookupError, TypeError:
        raise InputError(f"not a model archive: no model in a {CONFIG}") from None
    return Params(config)


def _prepare_config(config: Params) -> None:
    """Remove initializers and pretrained files from `config`, and check its model and readers."""
    remove_keys_from_params(config["model"])
    keys = ("model", _READER, _VALIDATION_READER)
    sections = {key: config.params[key] for key in keys if key in config}
    check_config(sections)
    for key, section in sections.items():
        _require_plugin_class(Model if key == "model" else DatasetReader, section)


def _build_reader(config: Params) -> DatasetReader:
    return DatasetReader.from_params(config.get(_VALIDATION_READER, None) or config[_READER])


def _read_vocabulary(directory: Path, config: Params) -> Vocabulary:
    if not (directory / VOCABULARY).is_dir():  # AllenNLP would unpack a file of that name
        raise InputError("not a model archive: it has no vocabulary")
    options = config.params.get("vocabulary") or {}
    return Vocabulary.from_files(
        directory / VOCABULARY, options.get("padding_token"), options.get("oov_token")
    )


def _require_plugin_class(base: type[Model] | type[DatasetReader], section: Any) -> None:
    """Reject a `section` that names one of AllenNLP's subclasses of `base`.

    They cannot parse, and some of them download resources.
    """
    name = section if isinstance(section, str) else section["type"]
    if base.resolve_class_name(name)[0].__module__.startswith("allennlp"):
        raise ConfigurationError(f"{name!r} is an AllenNLP {base.__name__}, not one of xparse's")


def _find_unsafe_values(value: Any, option: str) -> Iterator[str]:
    """Yield a message for each external resource or import path in the `value` of `option`."""
    if option == "_pretrained" or (isinstance(value, str) and _RESOURCE_OPTION.fullmatch(option)):
        yield f"its config's {option} refers to a resource outside the archive: {value!r:.60}"
    elif isinstance(value, dict):
        for child_option, child in value.items():
            yield from _find_unsafe_values(child, child_option)
    elif isinstance(value, list):
        for item in value:
            if option == "regexes" and isinstance(item, list):  # it starts with a pattern
                yield from _find_unsafe_values(item[1:], "")
            else:
                yield from _find_unsafe_values(item, option)
    elif isinstance(value, str) and "." in value and not _LITERAL_OPTION.fullmatch(option):
        yield f"its config names {value!r:.60}, which is not a registered name"
