"""One layer of each recurrent mixer against its usual JAX forms, forwards and backwards.

    taskset -c 0 python -m benchmarks.layers [s5,gla] [--length 4096] [--width 64] [--rounds 3]

It takes one example at a time, as each core does in a suite, so give it one core. Each form has a
process of its own, with this project's XLA flags for ours alone, and they take turns.
"""

import argparse
import contextlib
import functools
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

import lra
from benchmarks.peers.usual_layers import FORMS, HEADS
from lra.training import runtime

_OURS = "lra"
_SECONDS = 1


def forward(name: str, form: str, length: int, width: int) -> tuple[Callable, Any]:
    """A function of parameters and one example, and the parameters that every form starts with."""
    layer = lra.make_attention(name, num_heads=HEADS, head_dim=width // HEADS, max_length=length)
    graph, params = nnx.split(layer)
    if form != _OURS:
        return FORMS[name][form], nnx.to_pure_dict(params)
    return lambda p, x: nnx.merge(graph, p)(x[None], jnp.ones((1, length), bool))[0], params


@functools.cache
def _step(name: str, form: str, length: int, width: int) -> Callable[[], Any]:
    if form == _OURS:
        runtime.start()
    function, params = forward(name, form, length, width)
    x, cotangent = np.random.default_rng(0).standard_normal((2, length, width), np.float32)
    # In the layout that each one's own encoder would hand it.
    turn = (lambda x: x.T) if form == _OURS else (lambda x: x)

    @jax.jit
    def both_ways(params: Any, x: jax.Array, cotangent: jax.Array) -> Any:
        y, pull_back = jax.vjp(lambda p, x: turn(function(p, turn(x))), params, x)
        return y, pull_back(cotangent)

    return functools.partial(both_ways, params, jnp.array(turn(x)), jnp.array(turn(cotangent)))


def _seconds(*case: Any) -> float:
    step, times = _step(*case), []
    while len(times) < 3 or sum(times) < _SECONDS:
        start = time.perf_counter()
        jax.block_until_ready(step())
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def compare(name: str, length: int, width: int, rounds: int) -> None:
    with contextlib.ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = {
            f: stack.enter_context(ProcessPoolExecutor(1, spawn)) for f in (_OURS, *FORMS[name])
        }
        turns = [
            {f: pool.submit(_seconds, name, f, length, width).result() for f, pool in pools.items()}
            for _ in range(rounds + 1)
        ][1:]  # the first compiles
    median = {form: statistics.median(turn[form] for turn in turns) for form in pools}
    best = min(FORMS[name], key=median.get)
    figures = f"{1e3 * median[_OURS]:.1f} | {best} | {1e3 * median[best]:.1f}"
    print(f"| `{name}` | {figures} | {median[best] / median[_OURS]:.1f}x |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="?", default=",".join(FORMS))
    parser.add_argument("--length", type=int, default=4096, help="a multiple of 64")
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    # The peers gain from our allocator's settings too.
    os.environ |= runtime.environment(os.environ)
    print("| Layer | lra, ms | The faster usual form | Its ms | Ratio |\n|---|--:|---|--:|--:|")
    for name in arguments.models.split(","):
        compare(name, arguments.length, arguments.width, arguments.rounds)


if __name__ == "__main__":
    main()
