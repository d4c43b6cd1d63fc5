"""What a model's seeds amount to in one column: accuracy, speed and memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean, pvariance, stdev
from typing import Literal

from lra.records import Record, Status
from lra.report.comparisons import Column, Comparison, Model
from lra.report.names import PATH_X

Phase = Literal["Training", "Inference"]
PHASES: tuple[Phase, ...] = ("Training", "Inference")
_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Measure:
    value: float | None = None  # over the seeds that finished
    spread: float | None = None
    seeds: int = 0  # tried: none means that the cell was not run
    failures: tuple[Status, ...] = ()
    comparable: bool = True
    interval: tuple[float, float] | None = None
    at_chance: bool = False

    @property
    def fair_value(self) -> float | None:
        """The value, if it may be ranked. Leaving out failed seeds would flatter a model."""
        return self.value if self.comparable and not self.failures else None

    def scaled(self, factor: float) -> "Measure":
        if self.value is None:
            return self
        return replace(self, value=self.value * factor, spread=self.spread and self.spread * factor)


def inference_status(record: Record) -> Status:
    return record.eval_status or record.status


def wilson_interval(share: float, examples: int) -> tuple[float, float]:
    """The 95% Wilson score interval of a proportion."""
    weight = _Z**2 / examples
    centre = (share + weight / 2) / (1 + weight)
    half = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return max(0.0, centre - half), min(1.0, centre + half)


def majority_rate(column: Column) -> float:
    """Where it was not recorded, the least that it can be."""
    assert column.sample.data
    return column.shortcuts.get("majority", 1 / column.sample.data.num_classes)


def best_shortcuts(columns: Sequence[Column]) -> dict[str, float]:
    """Each task's best shortcut, unless one kind is best on all and so already shows the level.

    No single shortcut's average says how much of a model's average needs no sequence model.
    """
    if not all(column.shortcuts for column in columns):
        return {}
    best = {column.task: max(column.shortcuts.values()) for column in columns}
    kinds = [{k for k, share in c.shortcuts.items() if share == best[c.task]} for c in columns]
    return {} if not kinds or set.intersection(*kinds) else best


def accuracy(column: Column, model: Model) -> Measure:
    finished, outcome = _outcome(column, model, "Training")
    values = [r.accuracy for r in finished if r.accuracy is not None]
    if not values:
        return outcome
    # Seeds share one test set, so more seeds do not make it any larger.
    low, high = wilson_interval(fmean(values), min(r.test_examples or 1 for r in finished))
    return replace(
        outcome,
        value=fmean(values),
        spread=stdev(values) if len(values) > 1 else None,
        interval=(low, high),
        at_chance=low <= majority_rate(column),
    )


def averaged_columns(comparison: Comparison) -> list[Column]:
    """The tasks that make up the average, which are the same for every model."""
    return [
        column
        for column in comparison.columns
        if column.task != PATH_X
        and any(accuracy(column, model).fair_value is not None for model in column.runs)
    ]


def average_accuracy(columns: Sequence[Column], model: Model) -> Measure:
    """The mean over all these tasks, or nothing if the model lacks a full result on any."""
    parts = [accuracy(column, model) for column in columns]
    known = [(p.value, *p.interval) for p in parts if p.value is not None and p.interval]
    if not known or any(part.fair_value is None for part in parts):
        return Measure(seeds=1)
    mean = fmean(value for value, _, _ in known)
    # Test sets are independent of each other, so their margins add in quadrature.
    below = math.hypot(*(value - low for value, low, _ in known)) / len(known)
    above = math.hypot(*(high - value for value, _, high in known)) / len(known)
    by_seed = [{r.seed: r.accuracy or 0.0 for r in column.runs[model]} for column in columns]
    paired = len(by_seed[0]) > 1 and all(seeds.keys() == by_seed[0].keys() for seeds in by_seed)
    return Measure(
        value=mean,
        spread=stdev(fmean(task[s] for task in by_seed) for s in by_seed[0]) if paired else None,
        seeds=min(map(len, by_seed)),
        interval=(mean - below, mean + above),
    )


def rate(column: Column, model: Model, phase: Phase) -> Measure:
    """Examples per second, with the standard deviation over the timed windows of all seeds."""
    finished, outcome = _cost_outcome(column, model, phase)
    found = (r.train_rate if phase == "Training" else r.eval_rate for r in finished)
    rates = [each for each in found if each]
    if not rates:
        return outcome
    means = [each.mean for each in rates]
    within = [each.spread**2 for each in rates if each.spread is not None]
    spread = math.sqrt(fmean(within) + pvariance(means)) if within else None
    return replace(outcome, value=fmean(means), spread=spread)


def memory(column: Column, model: Model, phase: Phase) -> Measure:
    """Peak bytes on one device: the most that any seed needed."""
    finished, outcome = _cost_outcome(column, model, phase)
    peaks = (
        r.peak_memory_bytes if phase == "Training" else r.eval_peak_memory_bytes for r in finished
    )
    return replace(outcome, value=max(filter(None, peaks), default=None))


Cost = Callable[[Column, Model, Phase], Measure]


def _outcome(column: Column, model: Model, phase: Phase) -> tuple[list[Record], Measure]:
    runs = column.runs.get(model, [])
    statuses = [r.status if phase == "Training" else inference_status(r) for r in runs]
    finished = [run for run, status in zip(runs, statuses, strict=True) if status == "ok"]
    return finished, Measure(seeds=len(runs), failures=tuple(s for s in statuses if s != "ok"))


def _cost_outcome(column: Column, model: Model, phase: Phase) -> tuple[list[Record], Measure]:
    finished, outcome = _outcome(column, model, phase)
    differs = any(r.fitted or r.micro_batch not in (None, column.micro_batch) for r in finished)
    return finished, replace(outcome, comparable=not differs)
