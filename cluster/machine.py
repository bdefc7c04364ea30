"""The cores and memory that this process may use."""

from contextlib import suppress
from pathlib import Path

import psutil


def usable_cores() -> int:
    """Count the cores left by CPU affinity and by a cgroup's quota."""
    from dask.system import cpu_count

    return cpu_count()


def usable_memory() -> int:
    """Return the machine's bytes of memory, or the tightest limit of an enclosing cgroup."""
    limits = [psutil.virtual_memory().total]
    for file in _memory_limit_files():
        with suppress(OSError, ValueError):
            limits.append(int(file.read_text()))
    return min(limits)


def _memory_limit_files() -> list[Path]:
    membership = Path("/proc/self/cgroup")
    if not membership.exists():
        return []
    files = []
    for line in membership.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            inner = Path(group.lstrip("/"))
            files += [Path("/sys/fs/cgroup", controllers, p, name) for p in (inner, *inner.parents)]
    return files
