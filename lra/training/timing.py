"""Timing calls, in windows that each end when the device has finished."""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from lra.common.machine import seconds_of_others, seconds_waited, usable_cores
from lra.records import Rate
from lra.training.meter import ENOUGH_WINDOWS, Meter, Window

# Starts a step. Gives its result, and the lengths of its examples as [examples, segments].
Call = Callable[[], tuple[Any, np.ndarray]]

WINDOW_SECONDS = 0.2  # short enough to fit between another program's bursts
_WARM_UP_SECONDS = 1
_WANTED_WINDOWS = 5
_LEAST_SECONDS, _MOST_SECONDS = 2, 12
# With 32 calls queued, XLA's CPU runtime parks its threads, and lanes then wait for ever to sum.
_MAX_IN_FLIGHT = 16


def timed(call: Call, times: int, lanes: int = 1) -> tuple[Window, Any]:
    """Until the last of several calls has finished on the device, and its result."""
    batches = []
    clocks = time.perf_counter, time.process_time, seconds_waited, seconds_of_others
    started = [clock() for clock in reversed(clocks)][::-1]  # reading the last two takes time
    for done in range(1, times + 1):
        result, batch = call()
        batches.append(batch)
        if done == times or done % _MAX_IN_FLIGHT == 0:
            jax.block_until_ready(result)
    seconds, worked, waited, of_others = np.subtract(
        [clock() for clock in clocks], started
    ).tolist()
    # Our threads also wait for each other, and an accelerator works on while they do.
    waited = min(waited, of_others) if jax.default_backend() == "cpu" else 0
    lengths = np.concatenate(batches).astype(float)
    work = len(lengths), float(lengths.sum()), float(np.square(lengths).sum())
    return Window(*work, seconds, waited, worked / min(lanes, usable_cores())), result


def calls_per_window(seconds_per_call: float, window_seconds: float = WINDOW_SECONDS) -> int:
    return agreed(max(1, min(1000, round(window_seconds / seconds_per_call))))


def agreed(count: int) -> int:
    """The first host's count: every host has to run the same number of steps."""
    if jax.process_count() == 1:
        return count
    return int(multihost_utils.broadcast_one_to_all(np.int32(count)))


def steady_rate(call: Call, lanes: int = 1, *, patient: bool = True) -> tuple[Rate | None, Any]:
    """The rate after a warm-up, and the last result. `patient` goes on until windows agree."""
    calls, warmed = 1, 0.0
    # The first few calls are slow, until each of XLA's threads has touched its own memory.
    while agreed(warmed < _WARM_UP_SECONDS):
        window, _ = timed(call, calls)
        calls, warmed = calls_per_window(window.seconds / calls), warmed + window.seconds
    meter, spent = Meter(), 0.0

    def is_done() -> bool:
        if len(meter.timed) < ENOUGH_WINDOWS or spent < _LEAST_SECONDS:
            return False
        return not patient or spent >= _MOST_SECONDS or meter.agreeing() >= _WANTED_WINDOWS

    while not agreed(is_done()):
        window, result = timed(call, calls, lanes)
        meter.add(window)
        spent += window.seconds
    return meter.rate(), result
