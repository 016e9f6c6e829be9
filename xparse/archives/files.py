"""The member names of a `model.tar.gz`, and its resolution, reading, unpacking and repacking."""

import errno
import gzip
import io
import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, cast

from xparse.builtin import BUILT_IN_FILES
from xparse.errors import InputError, require_training_stack
from xparse.io.reading import PathLike, is_url
from xparse.io.writing import wrap_disk_full_errors, write_atomically

ARCHIVE = "model.tar.gz"
CONFIG = "config.json"
META = "meta.json"
VOCABULARY = "vocabulary"
WEIGHTS = "weights.th"
# A run directory has these weights instead of `WEIGHTS`.
BEST_WEIGHTS = "best.th"
# The tagger archive that a parser's archive may embed.
TAGGER = "tagger.tar.gz"
# The directory of the files that run the model without torch.
EXPORT = "export"
# An empty marker file, in an archive whose weights omit the frozen encoder of builtin-large.
LACKS_ENCODER = "lacks-encoder"

MAX_UNPACKED_BYTES, MAX_MEMBERS = 10 * 2**30, 10_000
_BUFFER_SIZE = 2**16
# The directory against which `tarfile.data_filter` checks member names. Nothing is written there.
_VIRTUAL_ROOT = "/xparse-archive"

# A path in a run directory, an unpacked archive or an archive in memory.
type ArchivePath = Path | MemoryPath


@dataclass(frozen=True)
class MemoryPath:
    """The subset of `Path` that loading needs. `files` maps each relative path to its content."""

    files: dict[PurePosixPath, bytes] = field(repr=False)
    path: PurePosixPath = PurePosixPath()

    def __truediv__(self, name: str) -> MemoryPath:
        return MemoryPath(self.files, self.path / name)

    def exists(self) -> bool:
        """Return whether the path is a file, or a directory that contains one."""
        return any(path.is_relative_to(self.path) for path in self.files)

    def read_bytes(self) -> bytes:
        """Return the file's content, without a copy."""
        if self.path not in self.files:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self.path))
        return self.files[self.path]


def resolve_archive(path: PathLike) -> Path:
    """Return the local archive or run directory for `path`: a path, URL or built-in name."""
    if isinstance(path, str) and path in BUILT_IN_FILES:
        return BUILT_IN_FILES[path]
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"an archive should be a path, got {path!r:.40}")
    if is_url(path):
        require_training_stack("An archive's URL")
        from allennlp.common.file_utils import cached_path

        return Path(cached_path(os.fspath(path)))
    if not (local_path := Path(path).expanduser()).exists():
        raise InputError("no such archive", os.fspath(path))
    return local_path


@contextmanager
def unpack_archive(path: PathLike) -> Iterator[Path]:
    """Yield a directory with the files of the archive or run directory `path`."""
    local_path = resolve_archive(path)
    if local_path.is_dir():
        yield local_path
        return
    with tempfile.TemporaryDirectory() as directory:
        with open(local_path, "rb") as file, _wrap_format_errors(path):
            for name, content in _iterate_files(file):
                _write_file(Path(directory, name), content)
        yield Path(directory)


def read_archive(path: PathLike) -> ArchivePath:
    """Return the root of the archive `path`, read into memory, or of a run directory."""
    local_path = resolve_archive(path)
    if local_path.is_dir():
        return local_path
    with open(local_path, "rb") as file:
        return _read_files(file, path)


def read_tagger_archive(root: ArchivePath, name: PathLike) -> ArchivePath:
    """Return the root of the tagger's archive under `root`. Errors call the parent `name`."""
    if isinstance(root, Path):
        return read_archive(root / TAGGER)
    return _read_files(io.BytesIO((root / TAGGER).read_bytes()), f"{os.fspath(name)}/{TAGGER}")


@contextmanager
def move_to_disk(root: ArchivePath) -> Iterator[Path]:
    """Yield a directory with the files under `root`. A `MemoryPath` is emptied to free memory."""
    if isinstance(root, Path):
        yield root
        return
    with tempfile.TemporaryDirectory() as directory:
        for name in list(root.files):
            _write_file(Path(directory, name), io.BytesIO(root.files.pop(name)))
        yield Path(directory)


@contextmanager
def wrap_archive_errors(archive: PathLike) -> Iterator[None]:
    """Raise any error as an InputError that names `archive`.

    An archive's content is passed to constructors, which may raise any exception type.
    """
    try:
        yield
    except InputError as error:
        raise InputError(str(error), os.fspath(archive)) from None
    except Exception as error:
        message = f"not an archive that this xparse can load: {' '.join(str(error).split()):.200}"
        raise InputError(message, os.fspath(archive)) from error


def get_weights_path[Root: ArchivePath](root: Root) -> Root:
    """Return the weights file under `root`: an archive's, or else a run directory's best."""
    return cast(Root, root / (WEIGHTS if (root / WEIGHTS).exists() else BEST_WEIGHTS))


def repack_archive(source: PathLike, files: Mapping[str, Path | None], target: PathLike) -> None:
    """Write the archive `source` to `target`, with members added or replaced from `files`.

    `files` maps member names to paths. None omits the member.
    """
    with (
        unpack_archive(source) as directory,
        write_atomically(target) as temporary_path,
        open(temporary_path, "wb") as file,
        # Weights hardly compress, and an uncompressed archive opens several times faster.
        tarfile.open("", "w:gz", file, compresslevel=0) as archive,
    ):
        for name, path in {**_find_members(directory), **files}.items():
            if path is not None:
                archive.add(path, name, filter=_clear_owner)


def _find_members(directory: Path) -> dict[str, Path]:
    """Return the model's files in `directory` by member name, without logs and checkpoints."""
    names = (CONFIG, META, VOCABULARY, EXPORT, TAGGER, LACKS_ENCODER)
    members = {name: directory / name for name in names if (directory / name).exists()}
    return members | {WEIGHTS: get_weights_path(directory)}


def _clear_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


@contextmanager
def _wrap_format_errors(name: PathLike) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        message = f"not a model archive, or a truncated or damaged one ({error})"
        raise InputError(message, os.fspath(name)) from None


def _read_files(file: IO[bytes], name: PathLike) -> MemoryPath:
    """Return the root of the archive in `file`, which errors call `name`."""
    files = {}
    with _wrap_format_errors(name):
        for path, content in _iterate_files(file):
            buffer = io.BytesIO()  # `content.read()` would hold the file in memory twice
            shutil.copyfileobj(content, buffer, _BUFFER_SIZE)
            files[path] = buffer.getvalue()
    return MemoryPath(files)


def _write_file(path: Path, content: IO[bytes]) -> None:
    with wrap_disk_full_errors(tempfile.gettempdir()):
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "wb") as file:
            shutil.copyfileobj(content, file, _BUFFER_SIZE)


def _iterate_files(compressed: IO[bytes]) -> Iterator[tuple[PurePosixPath, IO[bytes]]]:
    """Yield the relative path and the content of each regular file in the archive `compressed`.

    AllenNLP's unpacking verifies no checksum or size, and allows path traversal.
    """
    with gzip.open(compressed) as file:
        stream, declared_bytes = cast(IO[bytes], _LimitedReader(file)), 0
        with tarfile.open(fileobj=stream, mode="r|", bufsize=_BUFFER_SIZE) as archive:
            for member_count, member in enumerate(archive, start=1):
                declared_bytes += member.size
                _check_size(declared_bytes)
                if member_count > MAX_MEMBERS:
                    raise tarfile.TarError(f"it has over {MAX_MEMBERS:,} files")
                if member.isfile() and (content := archive.extractfile(member)):
                    name = tarfile.data_filter(member, _VIRTUAL_ROOT).name
                    relative_path = os.path.relpath(f"{_VIRTUAL_ROOT}/{name}", _VIRTUAL_ROOT)
                    yield PurePosixPath(relative_path), content
        while stream.read(_BUFFER_SIZE):  # gzip verifies the checksum at the end of the stream
            pass


class _LimitedReader:
    """Limits the bytes read from `file`, including extended headers and trailing data."""

    def __init__(self, file: gzip.GzipFile) -> None:
        self.file = file

    def read(self, size: int) -> bytes:
        _check_size(self.file.tell())
        return self.file.read(size)


def _check_size(byte_count: int) -> None:
    if byte_count > MAX_UNPACKED_BYTES:
        raise tarfile.TarError(f"it unpacks to over {MAX_UNPACKED_BYTES / 2**30:g} GB")
