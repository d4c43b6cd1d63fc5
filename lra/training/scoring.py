"""Accuracy and loss on a split, with every example counted once."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from lra.records import Rate
from lra.tasks import Split
from lra.training.batches import prefetch
from lra.training.session import Session
from lra.training.timing import Meter, timed


class Score(NamedTuple):
    loss: float
    accuracy: float
    examples: int
    rate: Rate | None


def score(session: Session, step: Any, weights: Any, split: Split) -> Score:
    """`step` is the compiled scoring step, and `weights` are on the devices."""
    size = session.cell.settings.batch_size
    # Shuffled: sources are sorted, and each timed window should hold typical lengths.
    indices = np.random.default_rng(0).permutation(
        split.sample(session.cell.settings.eval_examples)
    )
    starts = range(0, len(indices), size)
    batches = prefetch(lambda start: session.load(split, indices[start : start + size]), starts)
    meter, totals, results = Meter(), np.zeros(3), []

    def advance() -> Any:
        results.append(step(weights, next(batches)))
        return results[-1]

    # The first batch is the warm-up, unless it is the only one.
    windows = [1, *(len(w) for w in np.array_split(starts[1:], 5) if len(w))]
    for index, count in enumerate(windows):
        seconds, _ = timed(advance, count)
        sums = np.array(jax.device_get(results), np.float64).sum(axis=0)
        results.clear()
        if index or len(windows) == 1:
            meter.add(int(sums[2]), seconds)
        totals += sums
    loss, correct, examples = totals.tolist()
    if not math.isfinite(loss):
        raise FloatingPointError("the evaluation loss is not finite")
    return Score(loss / examples, correct / examples, int(examples), meter.rate())
