"""Compiles steps for an H100 on a machine without one, and prints their memory. Nothing is run.

    make compile-for-gpu ARGS="softmax,local --lengths 4001,4096 --dtypes float32"

It covers neither cuDNN nor autotuning.
"""

import argparse
import importlib.util
import itertools
import os
from pathlib import Path
from typing import Any
from unittest import mock

import jax
from jax.experimental import topologies

from lra.common.settings import Settings
from lra.config.rows import parse_row
from lra.models import built_in_names
from lra.models.core.encoder import Part
from lra.models.kernels import device, xla
from lra.training import steps as stepping
from lra.training.batches import arrange, choose_layout
from lra.training.objectives import TEXT_INPUTS, objective_for

_H100 = """
gpu_device_info {
  threads_per_block_limit: 1024  threads_per_warp: 32  threads_per_core_limit: 2048
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000  l2_cache_size: 52428800  device_memory_size: 85049802752
  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  cuda_compute_capability { major: 9 }
}
platform_name: "CUDA"  dnn_version_info { major: 9 minor: 12 }  runtime_version { major: 13 }
device_description_str: "NVIDIA H100 80GB HBM3"
"""


def step_bytes(gpu: Any, row: str, settings: Settings) -> list[int]:
    """Of the training step and of the scoring step."""
    objective, layout = objective_for(TEXT_INPUTS), choose_layout(settings, "gpu", cores=1)
    parts = Part.named(parse_row(row).parts)
    model = objective.model(settings, parts)
    with mock.patch.object(stepping, "_devices", lambda _: [gpu]):
        steps = stepping.Steps(model, objective, settings, layout, (settings.max_length,))
    state = steps.initial_state(0)
    batch = arrange(objective.random_examples(settings.batch_size, settings.max_length), layout)
    on_gpu = jax.sharding.SingleDeviceSharding(gpu)
    state, batch = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=on_gpu), (state, batch)
    )
    with mock.patch.multiple(device, platform=lambda: "gpu", cuda_generation=lambda: 0):
        lowered = steps.train.lower(state, batch), steps.score.lower(state.weights, batch)
    return [xla.compiled_bytes(each.compile()) for each in lowered]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="?", default=",".join(built_in_names()))
    parser.add_argument("--lengths", default="4096")
    parser.add_argument("--dtypes", default="float32,bfloat16")
    arguments = parser.parse_args()
    toolkit = Path(importlib.util.find_spec("nvidia.cu13").submodule_search_locations[0])
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    os.environ["XLA_FLAGS"] = f"--xla_gpu_autotune_level=0 --xla_gpu_cuda_data_dir={toolkit}"
    jax.config.update("jax_platforms", "cpu")
    jax.devices()  # finds the plug-in
    (gpu,) = topologies.get_topology_desc(
        "h100", "cuda", target_config=_H100, topology="1x1x1"
    ).devices
    print("| Model | Length | Precision | Training, MB | Scoring, MB |\n|---|--:|---|--:|--:|")
    choices = (text.split(",") for text in (arguments.models, arguments.lengths, arguments.dtypes))
    for row, length, dtype in itertools.product(*choices):
        sizes = step_bytes(gpu, row, Settings(max_length=length, dtype=dtype))
        cells = " | ".join(f"{size / 1e6:,.0f}" for size in sizes)
        print(f"| `{row}` | {length} | {dtype} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
