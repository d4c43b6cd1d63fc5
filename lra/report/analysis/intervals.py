"""95% intervals of a score: for the chance in drawing the test set, and in drawing the seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, stdev

from scipy.special import stdtrit

from lra.records import Metric, Score

_LEVEL = 0.975
_Z = NormalDist().inv_cdf(_LEVEL)


@dataclass(frozen=True)
class Margins:
    below: float  # from the test set
    above: float
    seeds: float

    def around(self, mean: float, metric: Metric) -> tuple[float, float]:
        """Each source keeps its own quantile, which errs on the wide side where both matter."""
        low = mean - math.hypot(self.below, self.seeds)
        high = mean + math.hypot(self.above, self.seeds)
        if metric.is_share:
            return max(0.0, low), min(1.0, high)
        return (max(0.0, low) if metric.name == "bits_per_byte" else low), high


def wilson_interval(share: float, examples: float) -> tuple[float, float]:
    """The 95% Wilson score interval of a proportion."""
    weight = _Z**2 / examples
    centre = (share + weight / 2) / (1 + weight)
    half = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return max(0.0, centre - half), min(1.0, centre + half)


def effective_size(result: Score, name: str) -> float:
    """How many independent targets would give a share this standard error."""
    share, error = result.values[name], result.errors.get(name)
    if error is None or not 0 < share < 1:  # all right or all wrong: the error says nothing
        return result.examples
    variance = share * (1 - share)
    return max(result.examples, variance / max(error * error, variance / result.targets))


def margins_of_seeds(results: Sequence[Score], metric: Metric) -> Margins | None:
    """Of the mean over these seeds. They share one test set, so more do not make it larger."""
    name = metric.name
    values = [result.values[name] for result in results]
    mean = fmean(values)
    if metric.is_share:
        low, high = wilson_interval(mean, min(effective_size(result, name) for result in results))
        return Margins(mean - low, high - mean, student_margin(values))
    if not all(name in result.errors for result in results):
        return None
    margin = _Z * max(abs(result.errors[name]) for result in results)
    return Margins(margin, margin, student_margin(values))


def margins_of_average(tasks: Sequence[Margins], seed_averages: Sequence[float]) -> Margins:
    """Test sets are independent, but a seed may be lucky on all tasks at once.

    So where the tasks have the same seeds, `seed_averages` gives the margin for those.
    """
    below = math.hypot(*(task.below for task in tasks)) / len(tasks)
    above = math.hypot(*(task.above for task in tasks)) / len(tasks)
    unpaired = math.hypot(*(task.seeds for task in tasks)) / len(tasks)
    return Margins(below, above, student_margin(seed_averages) if seed_averages else unpaired)


def student_margin(values: Sequence[float], level: float = _LEVEL) -> float:
    count = len(values)
    return float(stdtrit(count - 1, level)) * stdev(values) / math.sqrt(count) if count > 1 else 0
