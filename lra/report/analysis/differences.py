"""Each model's lead over one other, with intervals that hold for all of the comparisons at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

import numpy as np

from lra.records import Record, Score
from lra.report.analysis.comparison import Column, Comparison, Model
from lra.report.analysis.intervals import effective_size, student_margin
from lra.report.analysis.measures import averaged_columns, score

BySeed = dict[int, float]


@dataclass(frozen=True)
class Gap:
    """Two models' scores by seed, and what the test set alone leaves open about their gap."""

    ours: BySeed
    theirs: BySeed
    variance: float
    unseen: float = 0  # the variance that one more example of disagreement would add
    is_paired: bool = True

    @property
    def value(self) -> float:
        return fmean(self.ours.values()) - fmean(self.theirs.values())

    @property
    def seeds(self) -> int:
        return min(len(self.ours), len(self.theirs))

    def interval(self, comparisons: int) -> tuple[float, float]:
        """Of which this many hold together 95 times in 100 (Bonferroni)."""
        level = 1 - 0.025 / comparisons
        z = NormalDist().inv_cdf(level)
        # As in Wilson's interval: few disagreements, or none, must not pass for certainty.
        test_set = z * math.sqrt(self.variance + z * z / 2 * self.unseen)
        seeds = [list(self.ours.values()), list(self.theirs.values())]
        if self.ours.keys() == self.theirs.keys():  # a seed fixes the encoder and the batches
            seeds = [[value - self.theirs[seed] for seed, value in self.ours.items()]]
        margin = math.hypot(test_set, *(student_margin(values, level) for values in seeds))
        return self.value - margin, self.value + margin


def gaps(comparison: Comparison, baseline: Model) -> dict[tuple[Model, Column | None], Gap]:
    """For each other model, where both have a full result. None stands for the average."""
    found: dict[tuple[Model, Column | None], Gap] = {}
    averaged = averaged_columns(comparison.columns)
    for model in (model for model in comparison.models if model != baseline):
        for column in comparison.columns:
            if all(score(column, each).fair_value is not None for each in (model, baseline)):
                found[model, column] = gap(column.runs[model], column.runs[baseline])
        if len(averaged) > 1 and all((model, column) in found for column in averaged):
            parts = [found[model, column] for column in averaged]
            if average := _average(parts):
                found[model, None] = average
    return found


def gap(ours: Sequence[Record], theirs: Sequence[Record]) -> Gap:
    """Each is one model's seeds on the same test set."""
    metric = ours[0].metric
    sides = [{r.seed: r.test for r in records if r.test} for records in (ours, theirs)]
    scores = [{seed: s.values[metric.name] for seed, s in side.items()} for side in sides]
    tests = [test for side in sides for test in side.values()]
    unseen = metric.is_share / tests[0].examples ** 2
    kept = [test.per_example.results() for test in tests if test.per_example]
    if len(kept) < len(tests) or any(not np.array_equal(k.indices, kept[0].indices) for k in kept):
        # As if independent, which is too wide for models that find the same examples hard.
        variance = sum(max(_variance(t, metric.name) for t in side.values()) for side in sides)
        return Gap(scores[0], scores[1], variance, unseen, is_paired=False)
    sums, targets = np.array([each.sums for each in kept]), kept[0].targets
    lead = sums[: len(sides[0])].mean(axis=0) - sums[len(sides[0]) :].mean(axis=0)
    # Examples are independent and their targets are not: the variance of a ratio of sums.
    residuals = (lead - targets * lead.sum() / targets.sum()) / targets.sum()
    return Gap(scores[0], scores[1], float(residuals @ residuals), unseen)


def _variance(test: Score, name: str) -> float:
    if name in test.errors:
        return test.errors[name] ** 2
    return test.values[name] * (1 - test.values[name]) / effective_size(test, name)


def _average(parts: Sequence[Gap]) -> Gap | None:
    """A seed may be lucky on all tasks at once, so each model needs the same ones on each."""
    sides = []
    for tasks in ([part.ours for part in parts], [part.theirs for part in parts]):
        if any(task.keys() != tasks[0].keys() for task in tasks):
            return None
        sides.append({seed: fmean(task[seed] for task in tasks) for seed in tasks[0]})
    return Gap(
        sides[0],
        sides[1],
        fmean(part.variance for part in parts) / len(parts),
        max(part.unseen for part in parts) / len(parts) ** 2,
        all(part.is_paired for part in parts),
    )
