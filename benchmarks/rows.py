"""A training step of each row against the first row's, taking turns step by step.

    python -m benchmarks.rows linear,linear:convolution=3 [--length 4096] [--set batch_size=8]

Turns this short show a difference of a few percent on a machine whose speed drifts by more.
"""

import argparse
import statistics
from pathlib import Path

from benchmarks.starting import start_as_a_worker
from lra.common.options import parse_assignments
from lra.config.loading import load_files
from lra.config.request import Request
from lra.models.core.encoder import Part
from lra.suite.plan import plan
from lra.training.session import Session
from lra.training.timing import timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models")
    parser.add_argument("--length", type=int, default=4096)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--plugin", action="append", default=[], type=Path)
    arguments = parser.parse_args()
    start_as_a_worker()
    files, overrides = load_files([], arguments.plugin), parse_assignments(arguments.set)
    chosen = {"models": arguments.models.split(","), "lengths": [arguments.length]}
    steps = {
        cell.model: Session(cell, Part.named(cell.parts)).repeatable_step(training=True)[0]
        for cell in plan(Request("speed", files, overrides, **chosen))
    }
    turns = [
        [timed(step, 1)[0].seconds for step in steps.values()] for _ in range(arguments.rounds + 2)
    ][2:]  # two warm up
    print("| Row | Step, ms | Against the first |\n|---|--:|--:|")
    for index, row in enumerate(steps):
        seconds = statistics.median(turn[index] for turn in turns)
        ratio = statistics.median(turn[index] / turn[0] for turn in turns)
        print(f"| `{row}` | {1e3 * seconds:,.0f} | {ratio:.2f}x |")


if __name__ == "__main__":
    main()
