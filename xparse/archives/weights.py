"""Reading a torch state dict as NumPy arrays, without unpickling any other kind of object."""

import io
import math
import pickle
import struct
import zipfile
import zlib
from collections import OrderedDict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xparse.archives.files import LACKS_ENCODER, MAX_UNPACKED_BYTES, ArchivePath, get_weights_path
from xparse.archives.large_encoder import read_encoder_weights
from xparse.errors import InputError

Weights = dict[str, NDArray[Any]]

# Saved with the weights. Increment it when an older xparse could not read new archives.
FORMAT_VERSION = 1

# A zip entry's local header, which ends with the lengths of the two fields that follow it.
_LOCAL_HEADER = struct.Struct("<26xHH")

_STORAGE_DTYPES = {
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}


def read_weights(root: ArchivePath) -> Weights:
    """Return the weights under `root`, with builtin-large's encoder if the archive omits it."""
    content = get_weights_path(root).read_bytes()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as file:
            if sum(entry.file_size for entry in file.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError("they exceed the size limit")
            weights = dict(_Unpickler(file, content).load())
        if not all(isinstance(value, np.ndarray) for value in weights.values()):
            raise ValueError("they are not all tensors")
    except Exception as error:  # a damaged pickle can raise almost any exception type
        raise InputError(f"its weights are damaged or unsafe: {error!s:.100}") from None
    check_format(weights)
    return read_encoder_weights() | weights if (root / LACKS_ENCODER).exists() else weights


def check_format(weights: dict[str, Any], prefix: str = "") -> None:
    """Reject `weights` whose format version, under the key `prefix`, exceeds `FORMAT_VERSION`."""
    version = int(weights.get(f"{prefix}format_version", FORMAT_VERSION))
    if version > FORMAT_VERSION:
        raise InputError(
            f"the archive has format {version}, but this xparse reads up to format "
            f"{FORMAT_VERSION}: upgrade xparse"
        )


class _Unpickler(pickle.Unpickler):
    """Loads `data.pkl` and the storages under `data/` from the zip `file` of bytes `content`."""

    def __init__(self, file: zipfile.ZipFile, content: bytes) -> None:
        self.content = memoryview(content)
        self.file, self.root = file, file.namelist()[0].partition("/")[0]
        self.storages: Weights = {}
        super().__init__(io.BytesIO(file.read(f"{self.root}/data.pkl")))

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _STORAGE_DTYPES:
            return _STORAGE_DTYPES[name]
        allowed_globals = {
            "collections.OrderedDict": OrderedDict,
            "torch._utils._rebuild_tensor_v2": _rebuild_array,
        }
        if f"{module}.{name}" not in allowed_globals:
            raise pickle.UnpicklingError(f"the global {module}.{name} is not allowed")
        return allowed_globals[f"{module}.{name}"]

    def persistent_load(self, pid: Any) -> NDArray[Any]:
        _, dtype, key, *_ = pid
        if dtype not in _STORAGE_DTYPES.values():
            raise pickle.UnpicklingError("a storage has no valid dtype")
        if key not in self.storages:
            self.storages[key] = np.frombuffer(self._read_entry(f"{self.root}/data/{key}"), dtype)
        return self.storages[key]

    def _read_entry(self, name: str) -> bytes | memoryview:
        """Return the zip entry `name`: without a copy if it is uncompressed, as torch writes it."""
        entry = self.file.getinfo(name)
        if entry.compress_type != zipfile.ZIP_STORED:
            return self.file.read(entry)
        field_lengths = _LOCAL_HEADER.unpack_from(self.content, entry.header_offset)
        start = entry.header_offset + _LOCAL_HEADER.size + sum(field_lengths)
        data = self.content[start : start + entry.file_size]
        if zlib.crc32(data) != entry.CRC:
            raise zipfile.BadZipFile(f"bad CRC-32 for {name}")
        return data


def _rebuild_array(
    storage: NDArray[Any], offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any
) -> NDArray[Any]:
    """Return a view of `storage`, whose bounds NumPy checks. `offset` and `strides` count items."""
    if math.prod(shape) > storage.size or offset < 0:
        raise ValueError("a tensor is larger than its storage")
    byte_strides = [stride * storage.itemsize for stride in strides]
    return np.ndarray(shape, storage.dtype, storage, offset * storage.itemsize, byte_strides)
