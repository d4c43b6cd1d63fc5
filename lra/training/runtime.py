"""Starting JAX in a fresh process, and saying what it runs on."""

import hashlib
import os
import platform
from importlib.metadata import version

import jax

from lra.common.files import cache_dir
from lra.records import Device
from lra.suite.host import cpu_name, host_memory, usable_cores

# XLA aborts on a flag that it does not know, so a suite first tries these in a spare process.
TUNING_FLAGS = (
    # Products alone go to the kernel library. XLA's own loops fuse the rest better.
    "--xla_cpu_experimental_ynn_fusion_type=individual_dot",
    "--xla_cpu_prefer_vector_width=512",
    # By default XLA aborts when one lane reaches the end of a step 40 s before another.
    "--xla_cpu_collective_call_terminate_timeout_seconds=1800",
)


# What has to be set before a worker's process starts. The user's own values win.
ENVIRONMENT = {
    # XLA allocates a step's scratch memory anew each time, and glibc would have every page faulted
    # in again. These keep freed memory, and ask for huge pages.
    "GLIBC_TUNABLES": ":".join(
        f"glibc.malloc.{value}"
        for value in ("hugetlb=1", "mmap_max=0", f"trim_threshold={2**40}", f"top_pad={2**27}")
    ),
    # JAX's default of 75% would report OOM with a quarter of a GPU free.
    "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.92",
}


def start(flags: tuple[str, ...] = TUNING_FLAGS, cpu_devices: int | None = None) -> None:
    """Call this before the first JAX computation. Flags in the user's XLA_FLAGS win."""
    os.environ["XLA_FLAGS"] = " ".join([*flags, os.environ.get("XLA_FLAGS", "")]).strip()
    jax.config.update("jax_num_cpu_devices", cpu_devices or usable_cores())
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        # Compiled CPU code is particular to the processor, and clusters share home folders.
        processor = hashlib.sha256(cpu_name().encode()).hexdigest()[:8]
        jax.config.update("jax_compilation_cache_dir", str(cache_dir() / "compiled" / processor))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def describe_device(count: int = 1) -> Device:
    device, cores = jax.local_devices()[0], usable_cores()
    name = device.device_kind
    if device.platform == "cpu":
        name = f"{cpu_name()} ({cores} core{'s' * (cores > 1)})"
    return Device(platform=device.platform, name=name, count=count)


def device_memory() -> int:
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or host_memory()


def library_versions() -> dict[str, str]:
    libraries = ("lra", "jax", "jaxlib", "flax", "optax", "numpy")
    return {"python": platform.python_version()} | {name: version(name) for name in libraries}
