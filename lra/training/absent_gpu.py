"""An H100 that this machine lacks. XLA can compile for it, which gives a step's memory.

That covers neither cuDNN nor autotuning, and nothing can be run.
"""

import importlib
import os
import shlex
import sys
from pathlib import Path
from typing import Any

import jax
from jax.experimental import topologies

from lra.common.errors import InputError
from lra.common.files import cache_dir
from lra.models.kernels import device
from lra.training.runtime import GPU_SHARE

NAME = "NVIDIA H100 80GB HBM3"
_BYTES = 85_049_802_752
USABLE_BYTES = int(GPU_SHARE * _BYTES)

_DESCRIPTION = f"""
gpu_device_info {{
  threads_per_block_limit: 1024  threads_per_warp: 32  threads_per_core_limit: 2048
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000  l2_cache_size: 52428800  device_memory_size: {_BYTES}
  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  cuda_compute_capability {{ major: 9 }}
}}
platform_name: "CUDA"  dnn_version_info {{ major: 9 minor: 12 }}  runtime_version {{ major: 13 }}
device_description_str: "{NAME}"
"""


def _compiler() -> Path:
    """Apart from the environment, where JAX would complain at each start that it finds no GPU."""
    return cache_dir() / "gpu-compiler" / jax.__version__


def installation() -> list[str] | None:
    """The command that fetches JAX's CUDA plug-in, ptxas and libdevice, if they are missing."""
    if (_compiler() / "nvidia").exists():
        return None
    plugin = [f"jax-cuda13-{part}=={jax.__version__}" for part in ("pjrt", "plugin")]
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", str(_compiler())]
    return [*pip, *plugin, "nvidia-cuda-nvcc==13.*", "nvidia-nvvm==13.*"]


def require_compiler() -> None:
    if command := installation():
        raise InputError(
            "Compiling for a GPU needs NVIDIA's compiler, which exists for Linux alone. It needs "
            f"no driver. Install it with:\n{shlex.join(command)}"
        )


def devices(count: int = 1) -> list[Any]:
    """Call this before the first JAX computation. Kernels then take their form for a GPU."""
    sys.path.insert(0, str(_compiler()))
    importlib.invalidate_caches()
    toolkit = _compiler() / "nvidia" / "cu13"
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    flags = f" --xla_gpu_autotune_level=0 --xla_gpu_cuda_data_dir={shlex.quote(str(toolkit))}"
    os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + flags
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)  # it could not load what it stored
    jax.devices()  # finds the plug-in
    device.compile_for("gpu")
    return topologies.get_topology_desc(
        "h100", "cuda", target_config=_DESCRIPTION, topology=f"1x1x{count}"
    ).devices
