"""Times a peer in a fresh process, with none of this project's flags."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from typing import Any

from benchmarks.peers.spec import BATCH, Spec
from lra.training.meter import Window, settled_rate

MODULES = {"plain JAX": "plain_jax", "PyTorch": "eager_torch", "torch.compile": "compiled_torch"}


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def rates(name: str, spec: Spec, trials: list[tuple[str, int]]) -> dict[tuple[str, int], float]:
    """Examples per second for each ("training" or "inference", micro-batch)."""
    is_choosing = len(trials) > len({mode for mode, _ in trials})
    return {t: _rate(_peer(name, spec, t[1]), *t, patient=not is_choosing) for t in trials}


def step_bytes(spec: Spec, batch: int) -> int:
    return _peer("plain JAX", spec, batch).step_bytes()


def _peer(name: str, spec: Spec, micro_batch: int) -> Any:
    return import_module(f"benchmarks.peers.{MODULES[name]}").Peer(spec, micro_batch)


def _rate(peer: Any, mode: str, micro_batch: int, patient: bool) -> float:
    """By the rule that our own figures follow."""
    training, done = mode == "training", 0

    def time_calls(calls: int) -> Window:
        nonlocal done
        start = time.perf_counter()
        for _ in range(calls):
            peer.accumulate() if training else peer.infer()
            if training and done % BATCH == 0:
                peer.update()
            done += micro_batch
        peer.wait()
        return Window(calls * micro_batch, calls, calls, time.perf_counter() - start)

    time_calls(1)  # compiles
    return settled_rate(time_calls, patient=patient).mean
