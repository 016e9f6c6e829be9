"""Checksums of files, and a record of the large files that have been verified."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from xparse.io.reading import PathLike


def compute_sha256(path: PathLike) -> str:
    """Return the hexadecimal SHA-256 digest of the file `path`."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def has_sha256(path: Path, expected_digest: str) -> bool:
    """Return whether the file `path` has `expected_digest`, without hashing it again if unchanged.

    A match is recorded as an empty file in the user's cache directory, if that is writable.
    """
    status = path.stat()
    # Any write changes `st_ctime_ns`, which a program cannot set.
    identity = (expected_digest, status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
    cache_directory = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    marker = Path(cache_directory, "xparse", "verified", "-".join(map(str, identity)))
    if os.path.exists(marker):
        return True
    if compute_sha256(path) != expected_digest:
        return False
    if marker.is_absolute():  # it is relative if the user has no home directory
        with suppress(OSError):
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
    return True
