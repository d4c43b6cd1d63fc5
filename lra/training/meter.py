"""The undisturbed rate, from timed windows of which other programs may have slowed some."""

import statistics
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pydantic
from scipy.optimize import nnls

from lra.records import Rate

WINDOW_SECONDS = 0.2  # short enough to fit between another program's bursts
_WARM_UP_SECONDS = 1
_LEAST_SECONDS, _MOST_SECONDS = 2, 12
_ENOUGH_WINDOWS, _WANTED_WINDOWS = 3, 5
_MOST_SLOW_WINDOWS = 9  # of steps so slow that few fit in the most seconds
_MAX_WINDOWS = 512
_CROWDED = 0.15  # the share of a window spent waiting that sets it aside
_TICKS = 0.03  # seconds of waiting that may be the counters' rounding
_SLOWED = 1.05  # times what the fastest fifth of the windows took for the same work


class Work(NamedTuple):
    """What a step's time depends on: its examples, and what its busiest lane computes."""

    examples: int
    tokens: float = 1
    pairs: float = 1  # of tokens in one example


class Window(NamedTuple):
    """The `Work` of calls that were timed together, and their times."""

    examples: int
    tokens: float
    pairs: float
    seconds: float
    waited: float = 0  # seconds of all lanes, for cores that other programs had
    worked: float = 0  # processor seconds of all lanes
    lanes: int = 1
    yardstick: float = 0  # its seconds just afterwards, if it was timed

    @property
    def is_crowded(self) -> bool:
        return self.waited > max(_CROWDED * self.seconds, _TICKS)

    @property
    def seconds_alone(self) -> float:
        """About how long it would have taken without other programs."""
        if self.is_crowded:
            return min(max(self.worked / self.lanes, self.seconds - self.waited), self.seconds)
        # The least that the wait can have cost, lest such a window pass for the fastest.
        return self.seconds - (self.waited / self.lanes if self.waited > _TICKS else 0)


class Meter(pydantic.BaseModel):
    timed: list[Window] = []  # spread evenly over the run
    seen: int = 0
    stride: int = 1

    @property
    def keeps_next(self) -> bool:
        return self.seen % self.stride == 0

    def add(self, window: Window) -> None:
        if self.keeps_next:
            self.timed.append(window)
        self.seen += 1
        if len(self.timed) > _MAX_WINDOWS:  # so that a run of days keeps a small checkpoint
            self.timed, self.stride = self.timed[::2], 2 * self.stride

    def rate(self) -> Rate | None:
        """Examples per second over all the windows' work, at the pace of the undisturbed ones."""
        if not self.timed:
            return None
        kept, paces, expected, is_estimate = self._undisturbed()
        mean = sum(window.examples for window in self.timed) / expected
        spread = mean * float(np.std(1 / paces, ddof=1)) if len(paces) > 1 else None
        around = {max(index - back, 0) for index in kept for back in (0, 1)}
        # Windows from an older checkpoint have none.
        times = [seconds for index in around if (seconds := self.timed[index].yardstick)]
        yardstick = statistics.median(times) if times else None
        return Rate(mean=mean, spread=spread, estimated=is_estimate, yardstick=yardstick)

    def agreeing(self) -> int:
        """How many windows had the cores to themselves and ran at the fastest pace."""
        _, paces, _, is_estimate = self._undisturbed()
        return 0 if is_estimate else int((paces <= _SLOWED * paces.min()).sum())

    def _undisturbed(self) -> tuple[np.ndarray, np.ndarray, float, bool]:
        """Those windows, their times over the expected ones, and the seconds expected for all.

        A window of long examples is slow with nothing amiss, so time is fitted to the lengths.
        """
        work = np.array([window[:3] for window in self.timed], float)
        work /= work.mean(axis=0)
        seconds = np.array([window.seconds_alone for window in self.timed])
        crowded = np.array([window.is_crowded for window in self.timed])
        is_estimate = bool((~crowded).sum() < min(_ENOUGH_WINDOWS, len(seconds)))
        usable = kept = np.flatnonzero(~crowded | is_estimate)

        def expected() -> np.ndarray:
            return work @ nnls(work[kept] / seconds[kept, None], np.ones(len(kept)))[0]

        for _ in range(3):
            paces = (seconds / expected())[usable]
            fewest = np.sort(paces)[:_ENOUGH_WINDOWS][-1]
            kept = usable[paces <= max(_SLOWED * np.quantile(paces, 0.2), fewest)]
        return kept, (seconds / expected())[kept], float(expected().sum()), is_estimate


def calls_in(seconds: float, seconds_per_call: float) -> int:
    return max(1, min(1000, round(seconds / seconds_per_call)))


def settled_rate(
    time_calls: Callable[[int], Window], *, patient: bool = True, agreed: Callable[[int], int] = int
) -> Rate | None:
    """After a warm-up. `patient` goes on until windows agree, and `agreed` keeps hosts in step."""
    calls, warmed = 1, 0.0
    # The first few calls are slow, until each thread has touched its own memory.
    while agreed(warmed < _WARM_UP_SECONDS):
        seconds = time_calls(calls).seconds
        calls, warmed = agreed(calls_in(WINDOW_SECONDS, seconds / calls)), warmed + seconds
    meter, spent = Meter(), 0.0

    def is_done() -> bool:
        if meter.seen < _ENOUGH_WINDOWS or spent < _LEAST_SECONDS:
            return False
        if not patient or (agreeing := meter.agreeing()) >= _WANTED_WINDOWS:
            return True
        has_tried = agreeing >= _ENOUGH_WINDOWS or meter.seen >= _MOST_SLOW_WINDOWS
        return spent >= _MOST_SECONDS and has_tried

    while not agreed(is_done()):
        meter.add(window := time_calls(calls))
        spent += window.seconds
    return meter.rate()
