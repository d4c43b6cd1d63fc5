"""Times a peer in a fresh process, with none of this project's flags."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from typing import Any

from benchmarks.peers.spec import BATCH, Spec

MODULES = {"plain JAX": "plain_jax", "PyTorch": "eager_torch", "torch.compile": "compiled_torch"}
_SECONDS = 1.5


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def rates(name: str, spec: Spec, trials: list[tuple[str, int]]) -> dict[tuple[str, int], float]:
    """Examples per second for each ("training" or "inference", micro-batch)."""
    return {trial: _rate(_peer(name, spec, trial[1]), *trial) for trial in trials}


def step_bytes(spec: Spec, batch: int) -> int:
    return _peer("plain JAX", spec, batch).step_bytes()


def _peer(name: str, spec: Spec, micro_batch: int) -> Any:
    return import_module(f"benchmarks.peers.{MODULES[name]}").Peer(spec, micro_batch)


def _rate(peer: Any, mode: str, micro_batch: int) -> float:
    training = mode == "training"
    call = peer.accumulate if training else peer.infer
    call()
    if training:
        peer.update()
    peer.wait()
    examples, calls, start = 0, 1, time.perf_counter()
    while (seconds := time.perf_counter() - start) < _SECONDS:
        for _ in range(calls):
            call()
            examples += micro_batch
            if training and examples % BATCH == 0:
                peer.update()
        peer.wait()
        calls = max(1, int(0.2 * examples / micro_batch / (time.perf_counter() - start)))
    return examples / seconds
