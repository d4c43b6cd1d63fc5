"""What this machine, or the container on it, has to give."""

import contextlib
import os
import platform
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import joblib
import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_CPU_INFO = Path("/proc/cpuinfo")
_DEVICES = Path("/dev")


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
    return joblib.cpu_count()


def has_gpu() -> bool:
    """Whether this process has been given an NVIDIA GPU, whatever JAX makes of it."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    if any(os.access(node, os.R_OK | os.W_OK) for node in _DEVICES.glob("nvidia[0-9]*")):
        return True
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):  # WSL has no such files
        return (
            b"GPU 0" in subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=20).stdout
        )
    return False


def cpu_name() -> str:
    fields = dict(re.findall(r"^(.+?)\t*: (.+)$", _read(_CPU_INFO), re.MULTILINE))
    name = fields.get("model name", platform.machine()).strip()
    if re.search(r"\d{3}", name):
        return name
    # With no model number, as in many virtual machines, one name covers several generations.
    keys = {"cpu family": "family", "model": "model", "CPU part": "part"}
    return " ".join([name, *(f"{keys[key]} {fields[key]}" for key in keys if key in fields)])


def kernel_oom_kills() -> int:
    """How many processes the kernel has killed for memory since it started."""
    found = re.search(r"^oom_kill (\d+)$", _read(Path("/proc/vmstat")), re.MULTILINE)
    return int(found[1]) if found else 0


def seconds_waited() -> float:
    """How long this process's threads have been ready to run, but without a core. 0 off Linux."""
    counts = (_read(path).split() for path in Path("/proc/self/task").glob("*/schedstat"))
    return sum(int(each[1]) for each in counts if each) / 1e9


def seconds_of_others() -> float:
    """A clock that runs while another process has one of this one's cores."""
    allowed = allowed_cpus()
    cores = [each for cpu, each in enumerate(psutil.cpu_times(percpu=True)) if cpu in allowed]
    idle = sum(each.idle + getattr(each, "iowait", 0) for each in cores)
    return len(cores) * time.perf_counter() - idle - time.process_time()
