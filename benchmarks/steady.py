"""How far the recorded rates move while another program takes a core for a third of the time.

python -m benchmarks.steady [--repeats 5]
"""

import argparse
import contextlib
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd

import lra


def _take_a_core() -> None:
    while True:
        end = time.monotonic() + 1
        while time.monotonic() < end:
            pass
        time.sleep(2)


@contextlib.contextmanager
def disturbed() -> Iterator[None]:
    neighbour = multiprocessing.Process(target=_take_a_core, daemon=True)
    neighbour.start()
    try:
        yield
    finally:
        neighbour.kill()


def rates(suite: Callable[..., pd.DataFrame]) -> pd.Series:
    with tempfile.TemporaryDirectory() as out:
        return suite(out=out, quiet=True).set_index("model")["train_examples_per_sec"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=5)
    repeats = range(parser.parse_args().repeats)
    speed = partial(lra.speed, ["softmax", "local", "linear"], [1024], overrides={"batch_size": 4})
    with disturbed():
        table = pd.DataFrame([rates(speed) for _ in repeats], index=repeats)
    ratios = table.div(table["softmax"], axis=0).drop(columns="softmax")
    print(f"lra speed, examples/sec:\n{table.round(1)}\nAgainst softmax:\n{ratios.round(2)}")
    print(f"Furthest from the median:\n{(ratios / ratios.median() - 1).abs().max().round(3)}")

    run, pairs = partial(lra.run, "linear", "text", overrides={"steps": 300}), []
    for _ in repeats:
        alone = rates(run)["linear"]
        with disturbed():
            pairs.append({"alone": alone, "disturbed": rates(run)["linear"]})
    print(f"lra run, examples/sec:\n{pd.DataFrame(pairs).round(1)}")


if __name__ == "__main__":
    main()
