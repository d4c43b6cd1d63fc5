"""Timing calls, in windows that each end when the device has finished."""

import operator
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from lra.common.machine import seconds_of_others, seconds_waited, usable_cores
from lra.common.yardstick import yardstick_seconds
from lra.records import Rate
from lra.training.meter import WINDOW_SECONDS, Meter, Window, Work, calls_in, settled_rate

Call = Callable[[], tuple[Any, Work]]  # starts a step

# With 32 calls queued, XLA's CPU runtime parks its threads, and lanes then wait for ever to sum.
_MAX_IN_FLIGHT = 16
_YARDSTICK_SHARE = 0.05  # of a window's time


def timed(call: Call, times: int, lanes: int = 1) -> tuple[Window, Any]:
    """Until the last of several calls has finished on the device, and its result."""
    total, clocks = Work(0, 0, 0), [time.perf_counter, time.process_time]
    if jax.default_backend() == "cpu":  # an accelerator works on while our threads wait
        clocks += [seconds_waited, seconds_of_others]
    started = [clock() for clock in reversed(clocks)][::-1]  # reading the last two takes time
    for done in range(1, times + 1):
        result, work = call()
        total = Work(*map(operator.add, total, work))
        if done == times or done % _MAX_IN_FLIGHT == 0:
            jax.block_until_ready(result)
    seconds, worked, *waits = np.subtract([clock() for clock in clocks], started).tolist()
    waited = min(waits, default=0)  # our threads also wait for each other
    return Window(*total, seconds, waited, worked, min(lanes, usable_cores())), result


def _with_yardstick(window: Window, budget: float) -> Window:
    if jax.default_backend() != "cpu":
        return window
    return window._replace(yardstick=yardstick_seconds(window.lanes, budget))


def add_in_passing(meter: Meter, window: Window) -> None:
    """For a window of real work, which the yardstick should hold up as little as it can."""
    meter.add(_with_yardstick(window, budget=0) if meter.keeps_next else window)


def calls_per_window(seconds_per_call: float, window_seconds: float = WINDOW_SECONDS) -> int:
    return agreed(calls_in(window_seconds, seconds_per_call))


def agreed(count: int) -> int:
    """The first host's count: every host has to run the same number of steps."""
    if jax.process_count() == 1:
        return count
    return int(multihost_utils.broadcast_one_to_all(np.int32(count)))


def steady_rate(call: Call, lanes: int = 1, *, patient: bool = True) -> tuple[Rate | None, Any]:
    """The rate after a warm-up, and the last result."""
    last = None

    def window(calls: int) -> Window:
        nonlocal last
        timing, last = timed(call, calls, lanes)
        return _with_yardstick(timing, _YARDSTICK_SHARE * timing.seconds)

    rate = settled_rate(window, patient=patient, agreed=agreed)
    return rate, last
