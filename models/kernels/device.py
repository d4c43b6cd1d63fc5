"""What the kernels need to know about the device they are compiled for."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

_other_platform: str | None = None


def platform() -> str:
    return _other_platform or jax.default_backend()


def compile_for(other: str) -> None:
    """From now on, though JAX runs on another."""
    global _other_platform
    _other_platform = other


def full_precision() -> str:
    """For float32 products that a GPU is not to round to 10 bits.

    A CPU never does, and XLA would answer "highest" there with a loop that is 15 times slower.
    """
    return "default" if platform() == "cpu" else "highest"


def tile_scores(*, gathered: bool = False) -> int:
    """Scores computed at a time: what stays in one CPU core's cache, or what fills a GPU.

    A tile whose keys are gathered also holds copies of them, their values and both gradients.
    """
    return 2**17 if platform() == "cpu" else 2**23 if gathered else 2**26


def alignment() -> int:
    """A GPU's products copy their operands into padded ones, unless sizes are multiples of this."""
    return 1 if platform() == "cpu" else 16


def tile_side() -> int:
    """The fewest queries or keys in a tile of full attention. Narrower products run slowly."""
    return 256 if platform() == "cpu" else 1024


def cudnn_applies(q: Array, has_dropout: bool) -> bool:
    """cuDNN's fused attention needs Ampere or later, half precision, and has no dropout in JAX."""
    head_dim = q.shape[-1]
    fits = q.dtype == jnp.bfloat16 and head_dim % 8 == 0 and head_dim <= 128
    return platform() == "gpu" and fits and not has_dropout and cuda_generation() >= 8


def cuda_generation() -> int:
    """The major compute capability, or 0 on other makers' GPUs."""
    device = jax.local_devices()[0]
    is_cuda = "cuda" in device.client.platform_version.lower()
    return int(device.compute_capability.partition(".")[0]) if is_cuda else 0
