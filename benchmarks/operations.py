"""Where a step's time goes on a CPU, by kind of operation.

python -m benchmarks.operations softmax,reformer [--length 4096] [--inference]
"""

import argparse
import collections
import re
import tempfile
from pathlib import Path

import jax

from benchmarks.starting import start_as_a_worker
from lra.cell import Cell
from lra.config.request import Request
from lra.models.core.encoder import Part
from lra.suite.plan import plan
from lra.training import timing
from lra.training.session import Session

# Matched against XLA's name for an operation, in this order. The rest is element-wise.
KINDS = {
    "Products": "ynn|dot",
    "FFT": "fft",
    "Sort": "sort",
    "Gather, scatter, copy": "gather|scatter|copy|transpose|slice|concatenate|pad",
    "Reductions": "reduce",
}
_NOT_WORK = re.compile(
    r"while|call|cond|\w*jit_|all-reduce|psum"
)  # containers, and waiting for other lanes


def shares(cell: Cell, inference: bool) -> list[float]:
    session = Session(cell, Part.named(cell.parts))
    call, compiled = session.repeatable_step(training=not inference)
    operations = set(re.findall(r"%([\w.-]+) = ", compiled.as_text()))
    timing.steady_rate(call, patient=False)  # as a warm-up
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            timing.timed(call, 3)
        trace = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    spent = collections.Counter()
    for event in (e for plane in trace.planes for line in plane.lines for e in line.events):
        if event.name in operations and not _NOT_WORK.match(event.name):
            kind = next((k for k, names in KINDS.items() if re.search(names, event.name)), None)
            spent[kind] += event.duration_ns
    return [spent[kind] / spent.total() for kind in (*KINDS, None)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models")
    parser.add_argument("--length", type=int, default=4096)
    parser.add_argument("--inference", action="store_true")
    arguments = parser.parse_args()
    start_as_a_worker()
    chosen = {"models": arguments.models.split(","), "lengths": [arguments.length]}
    print(f"| Model | {' | '.join(KINDS)} | Element-wise |\n|---|{'--:|' * (len(KINDS) + 1)}")
    for cell in plan(Request("speed", overrides={"batch_size": 4}, **chosen)):
        row = " | ".join(f"{share:.0%}" for share in shares(cell, arguments.inference))
        print(f"| `{cell.model}` | {row} |", flush=True)


if __name__ == "__main__":
    main()
