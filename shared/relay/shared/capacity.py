"""How much this process may use of its machine, which in a container is less than the machine has."""

import os
from contextlib import suppress
from pathlib import Path

_MEMORY_FOR_AN_ENCODE = 2 << 30
_CGROUPS = Path("/sys/fs/cgroup")


def encodes_at_once(cores: float, memory_bytes: float) -> int:
    """ffmpeg spreads an encode over several cores. A second one fills the gaps that the first leaves."""
    return int(max(1, min(max(cores // 2, min(cores, 2)), memory_bytes // _MEMORY_FOR_AN_ENCODE)))


def usable() -> tuple[float, float]:
    """The cores, and the bytes of memory."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [(cores, memory), *map(cgroup_limits, _own_cgroups())]
    return min(cores for cores, _ in limits), min(memory for _, memory in limits)


def cgroup_limits(folder: Path) -> tuple[float, float]:
    """Of one version 2 control group. A limit that is not set reads `max`, or has no file."""
    cores = memory = float("inf")
    with suppress(OSError, ValueError):
        quota, period = (folder / "cpu.max").read_text().split()
        cores = int(quota) / int(period)
    with suppress(OSError, ValueError):
        memory = int((folder / "memory.max").read_text())
    return cores, memory


def _own_cgroups() -> list[Path]:
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip())
        return [_CGROUPS / each for each in (own, *own.parents)]
    return []
