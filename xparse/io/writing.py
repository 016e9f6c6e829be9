"""Atomic output that never overwrites an input and has no wider permissions than its inputs."""

import errno
import os
import shutil
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from xparse.errors import InputError
from xparse.io.reading import STANDARD_STREAM, PathLike, get_source_name

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MAX_SYMLINK_DEPTH = 40


@contextmanager
def open_output(path: PathLike, *, inputs: Iterable[PathLike | None] = ()) -> Iterator[TextIO]:
    """Yield a UTF-8 stream that replaces `path` only if the block succeeds.

    The path "-" is standard output. A new file gets no wider permissions than any of `inputs`.
    """
    descriptor = sys.stdout.fileno() if path == STANDARD_STREAM else _find_descriptor(path)
    if descriptor is None:
        with (
            write_atomically(path, inputs=inputs) as temporary_path,
            open(temporary_path, "w", encoding="utf-8", newline="\n") as output,
        ):
            yield output
        return
    # The descriptor is reopened because an unbuffered `sys.stdout` ignores short writes.
    with (
        wrap_disk_full_errors("<stdout>" if path == STANDARD_STREAM else path),
        open(descriptor, "w", encoding="utf-8", newline="\n", closefd=False) as output,
    ):
        yield output


@contextmanager
def write_atomically(path: PathLike, *, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Yield a temporary file whose content replaces that of `path` if the block succeeds.

    An existing file keeps its permissions, its owner and its hard links. A new file gets no wider
    permissions than any of `inputs`.
    """
    with wrap_disk_full_errors(path):
        if os.path.exists(path) and not os.path.isfile(path):
            yield Path(path)  # a pipe or device must be written to, not replaced
            return
        target = Path(path).resolve()
        directory = target.parent
        if not directory.is_dir():
            raise InputError("no such directory to write in", os.fspath(path))
        if not all(os.access(entry, os.W_OK) for entry in (directory, target) if entry.exists()):
            raise InputError("no write permission for the file or its directory", os.fspath(path))
        temporary_path = target.with_name(f".{uuid.uuid4().hex}{target.suffix[:8]}")
        try:
            temporary_path.touch(0o600 if target.exists() else get_creation_mode(inputs, directory))
            can_rename = not target.exists() or _copy_metadata(temporary_path, target)
            yield temporary_path
            with open(temporary_path, "rb+") as file:
                os.fsync(file.fileno())
            if can_rename:
                temporary_path.replace(target)
            else:
                _overwrite_content(temporary_path, target)
        finally:
            temporary_path.unlink(missing_ok=True)


@contextmanager
def wrap_disk_full_errors(path: PathLike) -> Iterator[None]:
    """Set `path` as the file name of the block's disk-full errors, which the OS leaves unset."""
    try:
        yield
    except OSError as error:
        if error.errno in _DISK_FULL_ERRNOS and not error.filename:
            error.filename = os.fspath(path)
        raise


def reject_input_overwrite(output: PathLike, inputs: Iterable[PathLike | None]) -> None:
    """Raise InputError if `output` is one of `inputs`, or a file in an input directory.

    Files are compared by inode, so links and shell redirections are detected.
    """
    output_status = _stat_regular_file(output, sys.stdout)
    if output_status is None:
        return
    for input_path in filter(None, inputs):
        for path in Path(input_path).rglob("*") if os.path.isdir(input_path) else [input_path]:
            input_status = _stat_regular_file(path, sys.stdin)
            if input_status and os.path.samestat(input_status, output_status):
                message = "the output would overwrite this input; specify another output path"
                raise InputError(message, get_source_name(path))


def is_stream(output: PathLike) -> bool:
    """Return whether `output` names an open stream, so that writing to it replaces no file."""
    return output == STANDARD_STREAM or _find_descriptor(output) is not None


def get_creation_mode(inputs: Iterable[PathLike | None], parent: Path, mode: int = 0o666) -> int:
    """Return `mode` without the permissions that `inputs` deny, for a new entry in `parent`."""
    status = parent.stat()
    inherits_group = status.st_mode & stat.S_ISGID or sys.platform == "darwin"
    return mode & _get_permission_mask(inputs, status.st_gid if inherits_group else os.getegid())


def restrict_permissions(output: Path, inputs: Iterable[PathLike | None]) -> None:
    """Remove from the existing `output` the permissions that `inputs` deny."""
    status = output.stat()
    mode = stat.S_IMODE(status.st_mode)
    if (restricted := mode & _get_permission_mask(inputs, status.st_gid)) != mode:
        output.chmod(restricted)


def _get_permission_mask(inputs: Iterable[PathLike | None], group_id: int) -> int:
    """Return the mode bits that `inputs` allow an output whose group is `group_id`.

    The owner's bits are always allowed, so that the output of a read-only input is writable.
    """
    mask = 0o7777
    for path in filter(None, inputs):
        with suppress(OSError):  # reading the input reports the error
            status = os.stat(sys.stdin.fileno() if path == STANDARD_STREAM else path)
            if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
                continue  # a pipe's mode is unrelated to the permissions of its data
            group, others = status.st_mode >> 3 & 0o7, status.st_mode & 0o7
            if status.st_gid != group_id:  # any user may be in one of the groups only
                group = others = group & others
            mask &= 0o7700 | group << 3 | others
    return mask


def _stat_regular_file(path: PathLike, standard_stream: TextIO) -> os.stat_result | None:
    """Return the status of `path`, or of `standard_stream` for "-", if it is a regular file."""
    with suppress(OSError, ValueError):  # no such file, or a stream without a descriptor
        status = os.stat(standard_stream.fileno() if path == STANDARD_STREAM else path)
        return status if stat.S_ISREG(status.st_mode) else None
    return None


def _find_descriptor(path: PathLike) -> int | None:
    """Return the file descriptor that a `path` such as `/dev/stdout` refers to, or else None."""
    current_path, descriptor_directory = Path(path), Path("/dev/fd").resolve()
    for _ in range(_MAX_SYMLINK_DEPTH):
        if current_path.name.isdecimal() and current_path.parent.resolve() == descriptor_directory:
            return int(current_path.name)
        if not current_path.is_symlink():
            return None
        current_path = current_path.parent / current_path.readlink()
    raise InputError("too many levels of symbolic links", os.fspath(path))


def _copy_metadata(temporary_path: Path, target: Path) -> bool:
    """Copy the owner and permissions of `target` to `temporary_path`.

    Return whether a rename loses nothing: the owner was set, and `target` has no other hard link.
    """
    status = target.stat()
    shutil.copystat(target, temporary_path)
    temporary_path.touch()
    try:
        os.chown(temporary_path, status.st_uid, status.st_gid)
    except OSError:
        return False
    return status.st_nlink == 1


def _overwrite_content(temporary_path: Path, target: Path) -> None:
    """Copy `temporary_path` into `target`. If the copy fails, keep the content in a `.new` file."""
    backup_path = temporary_path.with_name(f"{target.name[:100]}.{temporary_path.name[1:9]}.new")
    temporary_path.replace(backup_path)
    try:
        shutil.copyfile(backup_path, target)
    except (OSError, KeyboardInterrupt) as error:
        message = f"was partially written ({error!r}); its complete new content is in {backup_path}"
        raise InputError(message, str(target)) from None
    backup_path.unlink()
