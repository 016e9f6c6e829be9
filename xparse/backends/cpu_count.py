"""The number of CPUs that the process may use, given its affinity and its cgroup quota."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_PROCESS_CGROUPS, _CGROUP_MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def get_cpu_count() -> int:
    """Return the number of CPUs in the affinity mask, or the quota rounded up if that is lower."""
    return min([os.process_cpu_count() or 1, *_read_quotas()])


def get_thread_count() -> int:
    """Return `OMP_NUM_THREADS` if it is a positive integer, and otherwise the CPU count."""
    requested = os.environ.get("OMP_NUM_THREADS", "")
    return int(requested) if requested.isdecimal() and int(requested) else get_cpu_count()


def _read_quotas() -> Iterator[int]:
    """Yield the quota, in CPUs, of each of the process's cgroups and their ancestors."""
    try:
        lines = os.fsdecode(_PROCESS_CGROUPS.read_bytes()).splitlines()
    except OSError:  # macOS has no cgroups
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers:  # cgroup v2
            mount, names = _CGROUP_MOUNT, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, names = _CGROUP_MOUNT / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # In a container, the mount's root may be the cgroup that `path` names on the host.
        cgroup = PurePosixPath(path.lstrip("/"))
        for ancestor in (cgroup, *cgroup.parents):
            with suppress(OSError, ValueError):  # no such cgroup, or the quota "max"
                values = b" ".join((mount / ancestor / name).read_bytes() for name in names)
                quota, period = map(int, values.split())
                if quota > 0:
                    yield math.ceil(quota / period)
