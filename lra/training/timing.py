"""Examples per second, from windows of work that each end when the device has finished."""

import math
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pydantic
from jax.experimental import multihost_utils

from lra.records import Rate

_WINDOW_SECONDS = 0.4
_SLOW_CALL_SECONDS = 3  # one such call is warm-up enough
# With 32 calls queued, XLA's CPU runtime parks its threads, and lanes then wait for ever to sum.
_MAX_IN_FLIGHT = 16


class Meter(pydantic.BaseModel):
    """Running sums, so that a run of days keeps four numbers."""

    windows: int = 0
    examples: int = 0
    seconds: float = 0
    squares: float = 0  # of each window's rate, weighted by its seconds

    def add(self, examples: int, seconds: float) -> None:
        self.windows += 1
        self.examples += examples
        self.seconds += seconds
        self.squares += examples**2 / seconds

    def rate(self) -> Rate | None:
        if not self.windows:
            return None
        mean = self.examples / self.seconds
        if self.windows == 1:
            return Rate(mean=mean)
        variance = max(self.squares / self.seconds - mean**2, 0) * self.windows / (self.windows - 1)
        return Rate(mean=mean, spread=math.sqrt(variance))


def timed(call: Callable[[], Any], times: int) -> tuple[float, Any]:
    """Seconds until the last of several calls has finished on the device, and its result."""
    start = time.perf_counter()
    for done in range(1, times + 1):
        result = call()
        if done == times or done % _MAX_IN_FLIGHT == 0:
            jax.block_until_ready(result)
    return time.perf_counter() - start, result


def calls_per_window(seconds_per_call: float, window_seconds: float) -> int:
    return agreed(max(1, min(1000, round(window_seconds / seconds_per_call))))


def agreed(count: int) -> int:
    """The first host's count: every host has to run the same number of steps."""
    if jax.process_count() == 1:
        return count
    return int(multihost_utils.broadcast_one_to_all(np.int32(count)))


def steady_rate(call: Callable[[], Any], examples: int) -> tuple[Rate | None, Any]:
    """The rate over five windows of about 0.4 s, or over three slow calls, and the last result."""
    per_call, _ = timed(call, 1)
    # The next few calls are slow too, until each of XLA's threads has touched its own memory.
    warmed = per_call if per_call > _SLOW_CALL_SECONDS else 0.0
    while agreed(warmed < 1):
        calls = calls_per_window(per_call, _WINDOW_SECONDS)
        seconds, _ = timed(call, calls)
        per_call, warmed = seconds / calls, warmed + seconds
    meter, calls = Meter(), calls_per_window(per_call, _WINDOW_SECONDS)
    for _ in range(agreed(3 if per_call > 1 else 5)):
        seconds, result = timed(call, calls)
        meter.add(calls * examples, seconds)
    return meter.rate(), result
