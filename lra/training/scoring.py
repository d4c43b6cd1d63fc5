"""Accuracy and loss on a split, with every example counted once."""

import math
import time
from typing import Any, NamedTuple

import jax
import numpy as np

from lra.records import Rate
from lra.tasks import Split
from lra.training.batches import prefetch
from lra.training.session import Session
from lra.training.timing import Meter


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
    meter, totals = Meter(), np.zeros(3)
    # The first batch is the warm-up, unless it is the only one.
    windows = [1, *(len(w) for w in np.array_split(starts[1:], 5) if len(w))]
    for index, count in enumerate(windows):
        began = time.perf_counter()
        results = jax.device_get([step(weights, next(batches)) for _ in range(count)])
        sums = np.sum(results, axis=0, dtype=np.float64)
        if index or len(windows) == 1:
            meter.add(int(sums[2]), time.perf_counter() - began)
        totals += sums
    loss, correct, examples = totals.tolist()
    if not math.isfinite(loss):
        raise FloatingPointError("the evaluation loss is not finite")
    return Score(loss / examples, correct / examples, int(examples), meter.rate())
