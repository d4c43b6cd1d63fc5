"""What this machine, or the container on it, has to give."""

import contextlib
import math
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")


def _read(path: Path) -> str:
    """Empty where the system has no such file, as on macOS."""
    with contextlib.suppress(OSError):
        return path.read_text()
    return ""


def _cgroup_values(controller: str, file: str) -> Iterator[str]:
    """A file's content in this process's control group and in each one above it."""
    for line in _read(Path("/proc/self/cgroup")).splitlines():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):  # version 2 has one unnamed hierarchy
            for level in (Path(group), *Path(group).parents):
                if value := _read(_CGROUPS / controller / level.relative_to("/") / file).strip():
                    yield value


def host_memory() -> int:
    limits = [*_cgroup_values("", "memory.max"), *_cgroup_values("memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(int(n) for n in limits if n.isdigit())])


def allowed_cpus() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def usable_cores() -> int:
    quotas = [value.split() for value in _cgroup_values("", "cpu.max")]
    quotas += map(
        list,
        zip(*(_cgroup_values("cpu", f"cpu.cfs_{n}_us") for n in ("quota", "period")), strict=False),
    )
    shares = [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit()]
    return min([len(allowed_cpus()), *shares])


def cpu_name() -> str:
    found = re.search(r"^model name\s*:\s*(.+)$", _read(Path("/proc/cpuinfo")), re.MULTILINE)
    return found[1].strip() if found else platform.machine()


def kernel_oom_kills() -> int:
    """How many processes the kernel has killed for memory since it started."""
    found = re.search(r"^oom_kill (\d+)$", _read(Path("/proc/vmstat")), re.MULTILINE)
    return int(found[1]) if found else 0
