"""Whether this CPU multiplies int8 matrices faster than fp32 ones."""

from contextlib import suppress
from pathlib import Path

_CPU_INFO = Path("/proc/cpuinfo")
_VNNI_FLAGS = {"avx512_vnni", "avx_vnni"}


def has_fast_int8() -> bool:
    """Return False on an x86 CPU without VNNI, where quantizing costs as much time as it saves."""
    # Only Linux has the file, and only x86 has a `flags` line in it.
    with suppress(OSError), _CPU_INFO.open(encoding="utf-8") as lines:
        for line in lines:
            if line.startswith("flags"):
                return not _VNNI_FLAGS.isdisjoint(line.split())
    return True
