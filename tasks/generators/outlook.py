"""How likely a growing path is to reach its full length without running into the border.

Pathfinder's definition throws an image away when a path gets stuck, which at 128 pixels is the
fate of nearly every attempt. Weighting each turn by its chance of success yields the paths that
would have survived, without drawing the others first. That is exact for the border. Other dashes
are not foreseen, so for those it is an approximation.
"""

import numpy as np

from lra.tasks.generators.strokes import Strokes

_TINY = np.float32(1e-30)


class Outlook:
    def __init__(self, strokes: Strokes, dashes: int) -> None:
        self.strokes, self.dashes = strokes, dashes
        free = strokes.frame(1 + strokes.gap).ravel() == 0
        pivots = np.arange(free.size)[:, None]
        self._free = free.take(pivots + strokes.ring, mode="clip").astype(np.float32)
        weights = strokes.turn_weights[: strokes.turns].T
        next_pivots = np.clip(pivots + strokes.advance[: strokes.turns], 0, free.size - 1)
        totals = self._free @ weights + _TINY
        # For each dash: the chance of completing the path after each turn, from each pivot.
        self._chances = {dashes - 1: self._free}
        for dash in range(dashes - 2, 0, -1):
            arriving = self._chances[dash + 1] @ weights / totals
            self._chances[dash] = self._free * np.take_along_axis(arriving, next_pivots, axis=0)

    def of_start(self, starts: np.ndarray, openings: np.ndarray) -> np.ndarray:
        pivots = starts + self.strokes.first_pivot[openings] + self.strokes.advance[openings]
        return self._unobstructed(1, pivots, openings)

    def steer(
        self,
        rng: np.random.Generator,
        odds: np.ndarray,
        dash: int,
        pivots: np.ndarray,
        previous: np.ndarray,
    ) -> np.ndarray:
        """Reweight the odds of each turn. A path whose way on is blocked is dropped as often."""
        steered = odds * self._chances[dash][pivots]
        chance = steered.sum(axis=1) / (odds.sum(axis=1) + _TINY)
        steered[chance < rng.random(len(odds)) * self._unobstructed(dash, pivots, previous)] = 0
        return steered

    def _unobstructed(self, dash: int, pivots: np.ndarray, previous: np.ndarray) -> np.ndarray:
        weights = self.strokes.turn_weights[previous]
        successes = np.vecdot(weights, self._chances[dash][pivots])
        return successes / (np.vecdot(weights, self._free[pivots]) + _TINY)
