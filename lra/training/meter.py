"""The undisturbed rate, from timed windows of which other programs may have slowed some."""

from typing import NamedTuple

import numpy as np
import pydantic
from scipy.optimize import nnls

from lra.records import Rate

ENOUGH_WINDOWS = 3
_MAX_WINDOWS = 512
_CROWDED = 0.15  # the share of a window spent waiting that sets it aside
_TICKS = 0.03  # seconds of waiting that may be the counters' rounding
_SLOWED = 1.05  # times what the fastest fifth of the windows took for the same work


class Window(NamedTuple):
    """Calls that were timed together."""

    examples: int
    tokens: float
    pairs: float  # of tokens in one example
    seconds: float
    waited: float = 0  # seconds, for cores that other programs had
    worked: float = 0  # processor seconds for each lane

    @property
    def is_crowded(self) -> bool:
        return self.waited > _CROWDED * self.seconds

    @property
    def seconds_alone(self) -> float:
        """Without other programs, it would have taken at least this long."""
        least = min(max(self.worked, self.seconds - self.waited), self.seconds)
        return least if self.waited > _TICKS else self.seconds


class Meter(pydantic.BaseModel):
    timed: list[Window] = []

    def add(self, window: Window) -> None:
        if len(self.timed) == _MAX_WINDOWS:  # so that a run of days keeps a small checkpoint
            del self.timed[::2]
        self.timed.append(window)

    def rate(self) -> Rate | None:
        """Examples per second over all the windows' work, at the pace of the undisturbed ones."""
        if not self.timed:
            return None
        paces, expected, is_estimate = self._undisturbed()
        mean = sum(window.examples for window in self.timed) / expected
        spread = mean * float(np.std(1 / paces, ddof=1)) if len(paces) > 1 else None
        return Rate(mean=mean, spread=spread, estimated=is_estimate)

    def agreeing(self) -> int:
        """How many windows had the cores to themselves and ran at the fastest pace."""
        paces, _, is_estimate = self._undisturbed()
        return 0 if is_estimate else int((paces <= _SLOWED * paces.min()).sum())

    def _undisturbed(self) -> tuple[np.ndarray, float, bool]:
        """Those windows' times over the expected ones, and the seconds expected for all windows.

        A window of long examples is slow with nothing amiss, so time is fitted to the lengths.
        """
        work = np.array([window[:3] for window in self.timed], float)
        work /= work.mean(axis=0)
        seconds = np.array([window.seconds_alone for window in self.timed])
        crowded = np.array([window.is_crowded for window in self.timed])
        is_estimate = bool((~crowded).sum() < min(ENOUGH_WINDOWS, len(seconds)))
        usable = kept = np.flatnonzero(~crowded | is_estimate)

        def expected() -> np.ndarray:
            return work @ nnls(work[kept] / seconds[kept, None], np.ones(len(kept)))[0]

        for _ in range(3):
            paces = (seconds / expected())[usable]
            fewest = np.sort(paces)[:ENOUGH_WINDOWS][-1]
            kept = usable[paces <= max(_SLOWED * np.quantile(paces, 0.2), fewest)]
        return (seconds / expected())[kept], float(expected().sum()), is_estimate
