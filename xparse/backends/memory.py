"""Allocator and garbage collector settings for a process that trains or parses."""

import atexit
import ctypes
import gc
import os
import platform
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4  # from glibc's malloc.h
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def configure_allocator() -> None:
    """Tune memory management for a process that from now on only trains or parses."""
    # The garbage collector would otherwise traverse AllenNLP's million objects repeatedly.
    gc.freeze()
    if "torch" in sys.modules:  # its extension modules report frozen objects as leaks
        atexit.register(gc.unfreeze)
    # oneDNN caches a kernel for each of its last 1,024 shapes, and batches rarely repeat a shape.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
    # glibc would return each batch's memory to the system, causing page faults in the next batch.
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 2**26)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2**30)


def retain_freed_memory() -> None:
    """Keep all freed memory in the heap. Training reallocates its largest tensors at every step."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_MAX, 0)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, -1)


def release_free_memory() -> None:
    """Return free heap pages to the system. Otherwise fragmentation grows with the input."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
