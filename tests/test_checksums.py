"""The record of verified files."""

import hashlib
import os
import time

import pytest

from xparse.io import checksums
from xparse.io.checksums import has_sha256

DIGEST = hashlib.sha256(b"weights").hexdigest()


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "file").write_bytes(b"weights")
    return tmp_path / "file"


def test_unchanged_file_is_hashed_once(path, monkeypatch):
    assert has_sha256(path, DIGEST)
    monkeypatch.setattr(checksums, "compute_sha256", lambda _: "not the digest")
    assert has_sha256(path, DIGEST)
    assert not has_sha256(path, "0" * 64)


def test_change_with_the_same_size_and_modification_time_is_detected(path):
    assert has_sha256(path, DIGEST)
    status = path.stat()
    time.sleep(0.05)  # longer than a tick of the file system's clock
    path.write_bytes(b"WEIGHTS")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not has_sha256(path, DIGEST)


def test_unwritable_cache_is_not_needed(path):
    (path.parent / "cache").touch()
    assert has_sha256(path, DIGEST)
    assert not has_sha256(path, "0" * 64)
