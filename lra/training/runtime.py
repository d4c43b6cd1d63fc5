"""Starting JAX in a fresh process, and saying what it runs on."""

import hashlib
import os
import platform
from collections.abc import Mapping
from importlib.metadata import version

import jax

from lra.common.files import cache_dir
from lra.common.machine import cpu_name, host_memory, usable_cores
from lra.models.kernels.xla import TUNING_FLAGS
from lra.records import Device

# Raise a platform's number with any change that moves its speed or memory but no score.
_KERNELS = {"cpu": 4, "gpu": 4, "tpu": 4}
GPU_SHARE = 0.92  # of its memory. JAX's default of 75% would report OOM with a quarter free
_MEMORY_FRACTIONS = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")


def environment(given: Mapping[str, str]) -> dict[str, str]:
    """What has to be set before a worker's process starts. The user's own values win."""
    # XLA allocates a step's scratch memory anew each time, and glibc would have every page faulted
    # in again. These keep freed memory, and ask for huge pages.
    tunables = ["hugetlb=1", "mmap_max=0", f"trim_threshold={2**40}", f"top_pad={2**27}"]
    # Small blocks would stay in glibc's caches unmerged, and keep each freed tile of softmax from
    # being used again: gigabytes at 16K tokens.
    tunables += ["tcache_count=0", "mxfast=0"]
    ours = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{value}" for value in tunables)}
    # JAX refuses to be given both names.
    if not any(given.get(name) for name in _MEMORY_FRACTIONS):
        given = {name: value for name, value in given.items() if name not in _MEMORY_FRACTIONS}
        ours[_MEMORY_FRACTIONS[0]] = str(GPU_SHARE)
    return {**ours, **given}


def start(*, tuned: bool = True, cpu_devices: int | None = None) -> None:
    """Call this before the first JAX computation. Flags in the user's XLA_FLAGS win."""
    flags = [*(TUNING_FLAGS if tuned else ()), os.environ.get("XLA_FLAGS", "")]
    os.environ["XLA_FLAGS"] = " ".join(flags).strip()
    jax.config.update("jax_num_cpu_devices", cpu_devices or usable_cores())
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        # Compiled CPU code is particular to the processor, and clusters share home folders.
        processor = hashlib.sha256(cpu_name().encode()).hexdigest()[:8]
        jax.config.update("jax_compilation_cache_dir", str(cache_dir() / "compiled" / processor))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def join_hosts(coordinator: str, count: int, index: int) -> None:
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    # Where one host loads a step that another compiled, their CPUs wait for ever to exchange.
    jax.config.update("jax_enable_compilation_cache", False)
    # Under srun, JAX would take each process for one of several on its host, and give it one GPU.
    jax.distributed.initialize(coordinator, count, index, cluster_detection_method="deactivate")


def describe_device(count: int = 1) -> Device:
    device, cores = jax.local_devices()[0], usable_cores()
    name = device.device_kind
    if device.platform == "cpu":
        name = f"{cpu_name()} ({cores} core{'s' * (cores > 1)})"
    used = os.environ.get("XLA_FLAGS", "").split()
    flags = [flag for flag in used if flag not in TUNING_FLAGS]
    flags += ["untuned"] * (device.platform == "cpu" and not set(TUNING_FLAGS) <= set(used))
    return Device(
        platform=device.platform,
        name=name,
        count=count,
        flags=" ".join(flags),
        kernels=_KERNELS.get(device.platform, 1),
    )


def device_memory() -> int:
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or host_memory()


def library_versions() -> dict[str, str]:
    libraries = ("lra", "jax", "jaxlib", "flax", "optax", "numpy")
    return {"python": platform.python_version()} | {name: version(name) for name in libraries}
