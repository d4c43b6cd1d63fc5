"""A fixed piece of arithmetic, whose time says how fast the cores are running just now.

No counter shows that a virtual machine's neighbour is using the same physical core, or that a
laptop has grown hot.
"""

import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from lra.common.machine import allowed_cpus

_PRODUCTS = 100
_FEWEST_TIMES = 5


def yardstick_seconds(cores: int, budget: float) -> float:
    """On the slowest core, as that one holds a step up. It takes about `budget` seconds."""
    cpus = allowed_cpus()[:cores]
    with ThreadPoolExecutor(len(cpus)) as pool:
        return max(pool.map(_on_core, cpus, [budget] * len(cpus)))


def _on_core(cpu: int, budget: float) -> float:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {cpu})  # of this thread alone
    # Each product stays in the cache, and is too small for BLAS to share among threads.
    left, right = np.ones((32, 256), np.float32), np.ones((256, 32), np.float32)
    many, out = np.broadcast_to(left, (_PRODUCTS, 32, 256)), np.empty((_PRODUCTS, 32, 32), "f4")
    times: list[float] = []
    while len(times) < _FEWEST_TIMES or sum(times) < budget:
        start = time.perf_counter()
        np.matmul(many, right, out=out)
        times.append(time.perf_counter() - start)
    return statistics.median(times)
