"""The frozen encoder of `builtin-large`, which is downloaded from Hugging Face."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xparse.errors import InputError
from xparse.io.checksums import has_sha256

REPOSITORY, FILE_NAME = "google-bert/bert-base-chinese", "model.safetensors"
REVISION = "8f23c25b06e129b6c986331a13d8d025a92cf0ea"
SHA256 = "3404a1ffd8da507042e8161013ba2a4fc49858b4e3f8fbf5ce5724f94883aec3"
# The environment variable for a directory that contains `FILE_NAME`. It disables the download.
DIRECTORY_VARIABLE = "XPARSE_ENCODER_FOLDER"
_STATE_DICT_PREFIX = "tagger.text_field_embedder.token_embedder_tokens.transformer."
# A safetensors file starts with the byte count of its JSON header.
_HEADER_START = 8
_URL = f"https://huggingface.co/{REPOSITORY}/resolve/{REVISION}/{FILE_NAME}"


def read_encoder_weights() -> dict[str, NDArray[Any]]:
    """Return the encoder's weights, by their keys in the state dict of `builtin-large`."""
    path = _resolve_encoder_file()
    if not has_sha256(path, SHA256):
        message = f"is damaged, or not the encoder of builtin-large; replace it with {_URL}"
        raise InputError(message, str(path))
    return {
        _to_state_dict_key(name): array
        for name, array in _map_tensors(path).items()
        if name.startswith(("bert.embeddings.", "bert.encoder."))
    }


def _map_tensors(path: Path) -> dict[str, NDArray[Any]]:
    """Return the fp32 tensors of the verified safetensors file `path`, mapped copy-on-write.

    The safetensors library would copy all of them.
    """
    content = np.asarray(np.memmap(path, mode="c"))
    data_start = _HEADER_START + int.from_bytes(content[:_HEADER_START].tobytes(), "little")
    header, data = json.loads(content[_HEADER_START:data_start].tobytes()), content[data_start:]
    return {
        name: data[slice(*entry["data_offsets"])].view("<f4").reshape(entry["shape"])
        for name, entry in header.items()
        if entry.get("dtype") == "F32"
    }


def _to_state_dict_key(name: str) -> str:
    name = name.replace("LayerNorm.gamma", "LayerNorm.weight").replace(".beta", ".bias")
    return _STATE_DICT_PREFIX + name.removeprefix("bert.")


def _resolve_encoder_file() -> Path:
    """Return the path of the weights file: under `DIRECTORY_VARIABLE`, or in the hub's cache."""
    if directory := os.environ.get(DIRECTORY_VARIABLE):
        if not (path := Path(directory, FILE_NAME).expanduser()).is_file():
            message = f"{DIRECTORY_VARIABLE} has no {FILE_NAME}; save {_URL} there"
            raise InputError(message, directory)
        return path
    from huggingface_hub import hf_hub_download

    try:
        # The file is public, and `HF_ENDPOINT` may name a third party's mirror.
        return Path(hf_hub_download(REPOSITORY, FILE_NAME, revision=REVISION, token=False))
    except Exception as error:  # the errors of its HTTP clients share no base class
        raise InputError(
            f"could not download the encoder ({_describe_download_error(error)}); try again, set "
            f"HF_ENDPOINT to the URL of a Hugging Face mirror, or save {_URL} in a directory "
            f"and set {DIRECTORY_VARIABLE} to that directory"
        ) from None


def _describe_download_error(error: BaseException) -> str:
    """Return the HTTP status or the root cause of `error`, on one line."""
    while True:
        status_code = getattr(getattr(error, "response", None), "status_code", 0)
        if status_code >= 400:
            return f"HTTP {status_code}"
        if error.__cause__ is None:
            return f"{type(error).__name__}: {' '.join(str(error).split()):.200}"
        error = error.__cause__
