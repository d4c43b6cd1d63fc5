"""Every use of XLA's and JAX's internals. Each has a test that notices when it stops working."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.extend.backend
from jax._src.xla_bridge import backends_are_initialized
from jax.experimental.layout import Layout, with_layout_constraint
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array

from lra.models.kernels import device

# XLA aborts on a flag that it does not know, so a suite first tries these in a spare process.
TUNING_FLAGS = (
    # Products alone go to the kernel library. XLA's own loops fuse the rest better.
    "--xla_cpu_experimental_ynn_fusion_type=individual_dot",
    "--xla_cpu_prefer_vector_width=512",
    # By default XLA aborts when one lane reaches the end of a step 40 s before another.
    "--xla_cpu_collective_call_terminate_timeout_seconds=1800",
)

# Where each core has a lane, splitting an operation over the cores as well only costs time.
ONE_CORE_EACH = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


def quickly_compiled(function: Any) -> Any:
    """`jit` for a program that runs a few times only, with every rounding that it asks for."""
    options = {"xla_backend_optimization_level": 0, "xla_allow_excess_precision": False}
    return jax.jit(function, compiler_options=options)


def unfused(function: Callable[..., Array]) -> Callable[..., Array]:
    """On a CPU, keep a transposition, a gather or the like as an operation of its own.

    XLA would fuse it into its neighbours, which then read all their operands one element at a
    time: up to ten times slower than a plain copy.
    """
    if device.platform() != "cpu":
        return function

    def in_order(*arrays: Array) -> Array:
        # Left free, XLA would only relabel a transposition here, and move the numbers elsewhere.
        result = function(*arrays)
        return with_layout_constraint(result, Layout(tuple(range(result.ndim))))

    def call(*arrays: Array) -> Array:
        with set_xla_metadata(inlineable="false"):
            return jax.jit(in_order)(*arrays)

    return call


def compiled_bytes(compiled: Any) -> int:
    # Not its `peak_memory_in_bytes`, which leaves the temporaries out on a CPU.
    sizes = compiled.memory_analysis()
    return (
        sizes.argument_size_in_bytes
        + sizes.output_size_in_bytes
        + sizes.temp_size_in_bytes
        - sizes.alias_size_in_bytes
    )


@contextlib.contextmanager
def off_the_accelerator() -> Iterator[None]:
    """Whatever is computed inside runs on the CPU, and afterwards JAX has yet to start.

    JAX takes most of a GPU's memory when it starts there, and never gives it back.
    """
    if backends_are_initialized():
        yield
        return
    chosen = jax.config.values["jax_platforms"]
    jax.config.update("jax_platforms", "cpu")
    try:
        yield
    finally:
        jax.config.update("jax_platforms", chosen)
        if backends_are_initialized():
            jax.extend.backend.clear_backends()
