"""Accuracy and loss on a split, with every example counted once."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from lra.records import Rate
from lra.tasks import Split
from lra.training.batches import prefetch
from lra.training.session import Session
from lra.training.timing import Meter, steady_rate, timed


class Score(NamedTuple):
    loss: float
    accuracy: float
    examples: int
    rate: Rate | None  # None if there was no batch left after the warm-up


def score(session: Session, step: Any, weights: Any, split: Split) -> Score:
    """`step` is the compiled scoring step, and `weights` are on the devices."""
    size, indices = session.cell.settings.batch_size, _sample(session, split)
    # A partial batch costs as much as a full one, so it goes first, as the untimed warm-up.
    parts = np.split(indices, range(len(indices) % size or size, len(indices), size))
    batches = prefetch(lambda part: session.load(split, part), parts)
    meter, totals, results = Meter(), np.zeros(3), []

    def advance() -> Any:
        results.append(step(weights, next(batches)))
        return results[-1]

    windows = [1, *(len(w) for w in np.array_split(range(1, len(parts)), 5) if len(w))]
    for index, count in enumerate(windows):
        seconds, _ = timed(advance, count)
        sums = np.array(jax.device_get(results), np.float64).sum(axis=0)
        results.clear()
        if index:
            meter.add(int(sums[2]), seconds)
        totals += sums
    loss, correct, examples = totals.tolist()
    if not math.isfinite(loss):
        raise FloatingPointError("the evaluation loss is not finite")
    return Score(loss / examples, correct / examples, int(examples), meter.rate())


def rate_of_one_batch(session: Session, step: Any, weights: Any, split: Split) -> Rate | None:
    """For a split too small to time in passing: its examples, repeated to fill a batch."""
    size = session.cell.settings.batch_size
    batch = session.load(split, np.resize(_sample(session, split), size))
    return steady_rate(lambda: step(weights, batch), size)[0]


def _sample(session: Session, split: Split) -> np.ndarray:
    """Shuffled, so that each timed window holds typical lengths."""
    return np.random.default_rng(0).permutation(split.sample(session.cell.settings.eval_examples))
