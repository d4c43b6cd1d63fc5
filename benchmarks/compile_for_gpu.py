"""Compiles steps for an H100 on a machine without one, and prints their memory. Nothing is run.

    make compile-for-gpu ARGS="softmax,local --lengths 4001,4096 --dtypes float32"

It covers neither cuDNN nor autotuning.
"""

import argparse
import subprocess

from lra.config.request import Request
from lra.models import built_in_names
from lra.models.core.encoder import Part
from lra.suite.plan import plan
from lra.training import absent_gpu
from lra.training.session import Session


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="?", default=",".join(built_in_names()))
    parser.add_argument("--lengths", default="4096")
    parser.add_argument("--dtypes", default="float32,bfloat16")
    arguments = parser.parse_args()
    if command := absent_gpu.installation():
        subprocess.run([*command, "--quiet"], check=True)
    gpus = absent_gpu.devices()
    print("| Model | Length | Precision | Training, MB | Scoring, MB |\n|---|--:|---|--:|--:|")
    chosen = {"models": arguments.models.split(","), "lengths": arguments.lengths.split(",")}
    for dtype in arguments.dtypes.split(","):
        for cell in plan(Request("speed", overrides={"dtype": dtype}, **chosen)):
            session = Session(cell, Part.named(cell.parts), devices=gpus)
            sizes = (session.predicted_memory(training=training) for training in (True, False))
            cells = " | ".join(f"{size / 1e6:,.0f}" for size in sizes)
            print(f"| `{cell.model}` | {cell.length} | {dtype} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
