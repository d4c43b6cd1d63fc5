"""What a model's seeds amount to in one column: its score, speed and memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, pvariance, stdev
from typing import Literal

from lra.records import Record, Score, Status
from lra.report.analysis.comparison import Column, Model, device_name, is_averaged
from lra.report.analysis.intervals import Margins, margins_of_average, margins_of_seeds

Phase = Literal["Training", "Inference"]
PHASES: tuple[Phase, ...] = ("Training", "Inference")


@dataclass(frozen=True)
class Measure:
    value: float | None = None  # over the seeds that finished
    spread: float | None = None
    seeds: int = 0  # tried: none means that the cell was not run
    failures: tuple[Status, ...] = ()
    is_partial: bool = False  # some seeds have no value
    is_outdated: bool = False
    comparable: bool = True
    interval: tuple[float, float] | None = None
    margins: Margins | None = None  # what the interval is made of
    at_chance: bool = False
    each_seed_at_chance: bool = False

    @property
    def fair_value(self) -> float | None:
        """The value, if it may be ranked. Leaving out failed seeds would flatter a model."""
        return self.value if self.comparable and not (self.is_partial or self.is_outdated) else None

    def scaled(self, factor: float) -> "Measure":
        if self.value is None:
            return self
        return replace(self, value=self.value * factor, spread=self.spread and self.spread * factor)


def inference_status(record: Record) -> Status:
    return record.eval_status or record.status


def score(column: Column, model: Model, length: int | None = None) -> Measure:
    """The main metric on test or, given a length, that of the same weights on longer data."""
    name = column.metric.name
    finished, outcome = _outcome(column.runs.get(model, []), model, "Training")
    results = [s for r in finished if (s := r.at_lengths.get(length) if length else r.test)]
    if not results:
        return outcome
    values = [result.values[name] for result in results]
    mean, margins = fmean(values), margins_of_seeds(results, column.metric)
    return replace(
        outcome,
        value=mean,
        spread=stdev(values) if len(values) > 1 else None,
        is_partial=len(results) < outcome.seeds,
        interval=margins.around(mean, column.metric) if margins else None,
        margins=margins,
        at_chance=_reaches_chance(column, results),
        each_seed_at_chance=all(_reaches_chance(column, [result]) for result in results),
    )


def averaged_columns(columns: Sequence[Column]) -> list[Column]:
    """What makes up the average, the same for every model: of each task, one column."""
    chosen: dict[str, Column] = {}
    for column in sorted(columns, key=lambda column: not column.is_plain):
        ranked = any(score(column, model).fair_value is not None for model in column.runs)
        if is_averaged(column.facts) and ranked:
            chosen.setdefault(column.task, column)
    return [column for column in columns if column in chosen.values()]


def average_score(columns: Sequence[Column], model: Model) -> Measure:
    """The mean over all these tasks, or nothing if the model lacks a full result on any."""
    parts = [score(column, model) for column in columns]
    values = [part.fair_value for part in parts if part.fair_value is not None]
    if not values or len(values) < len(parts):
        return Measure(seeds=1)
    by_seed = [
        {r.seed: r.test.values[column.metric.name] for r in column.runs[model] if r.test}
        for column in columns
    ]
    paired = len(by_seed[0]) > 1 and all(seeds.keys() == by_seed[0].keys() for seeds in by_seed)
    averages = [fmean(task[seed] for task in by_seed) for seed in by_seed[0]] if paired else []
    mean, interval = fmean(values), None
    if len(known := [part.margins for part in parts if part.margins]) == len(parts):
        interval = margins_of_average(known, averages).around(mean, columns[0].metric)
    return Measure(
        value=mean,
        spread=stdev(averages) if paired else None,
        seeds=min(map(len, by_seed)),
        interval=interval,
    )


def shortcut_rows(
    columns: Sequence[Column], averaged: Sequence[Column]
) -> dict[str, dict[Column, float]]:
    """Each shortcut's scores by its title, and then each task's best, unless one is that.

    No single shortcut's average says how much of a model's average needs no sequence model.
    """
    titles = dict.fromkeys(title for column in columns for title in column.shortcuts)
    rows = {t: {c: c.shortcuts[t] for c in columns if t in c.shortcuts} for t in titles}
    best = {c: c.shortcuts[title] for c in columns if (title := c.best_shortcut)}
    repeated = any(all(row.get(c) == best.get(c) for c in averaged) for row in rows.values())
    if averaged and all(column in best for column in averaged) and not repeated:
        rows["Best shortcut"] = best
    return rows


def mean_over(columns: Sequence[Column], row: dict[Column, float]) -> float | None:
    return fmean(row[c] for c in columns) if columns and row.keys() >= set(columns) else None


def rate(column: Column, model: Model, phase: Phase, device: str | None = None) -> Measure:
    """Examples per second, with the standard deviation over the timed windows of all seeds."""
    finished, outcome = _cost_outcome(column, model, phase, device)
    found = (r.train_rate if phase == "Training" else r.eval_rate for r in finished)
    rates = [each for each in found if each]
    if not rates:
        return outcome
    means = [each.mean for each in rates]
    within = [each.spread**2 for each in rates if each.spread is not None]
    spread = math.sqrt(fmean(within) + pvariance(means)) if within else None
    return replace(outcome, value=fmean(means), spread=spread)


def memory(column: Column, model: Model, phase: Phase, device: str | None = None) -> Measure:
    """Peak bytes on one device: the most that any seed needed."""
    finished, outcome = _cost_outcome(column, model, phase, device)
    peaks = (
        r.peak_memory_bytes if phase == "Training" else r.eval_peak_memory_bytes for r in finished
    )
    return replace(outcome, value=max(filter(None, peaks), default=None))


Cost = Callable[[Column, Model, Phase, str | None], Measure]


def runs_on(column: Column, model: Model, device: str) -> list[Record]:
    """A seed that never reached a device counts against its row wherever that was timed."""
    records = column.timed.get(model, [])
    there = [record for record in records if device_name(record) == device and record.device]
    is_home = there or (device == column.device and not any(r.device for r in records))
    return there + [r for r in column.runs.get(model, []) if is_home and not r.device]


def _reaches_chance(column: Column, results: Sequence[Score]) -> bool:
    if column.chance is None or not (margins := margins_of_seeds(results, column.metric)):
        return False
    mean = fmean(result.values[column.metric.name] for result in results)
    return margins.around(mean, column.metric)[0] <= column.chance


def _outcome(runs: Sequence[Record], model: Model, phase: Phase) -> tuple[list[Record], Measure]:
    statuses = [r.status if phase == "Training" else inference_status(r) for r in runs]
    finished = [run for run, status in zip(runs, statuses, strict=True) if status == "ok"]
    return finished, Measure(
        seeds=len(runs),
        failures=tuple(status for status in statuses if status != "ok"),
        is_partial=len(finished) < len(runs),
        is_outdated=model.is_outdated,
    )


def _cost_outcome(
    column: Column, model: Model, phase: Phase, device: str | None
) -> tuple[list[Record], Measure]:
    """On that device, or else the column's own, and over seeds of one micro-batch only."""
    device = column.device if device is None else device
    finished, outcome = _outcome(runs_on(column, model, device), model, phase)
    alike = [r for r in finished if not r.fitted and r.micro_batch in (None, column.micro_batch)]
    used = alike or [r for r in finished if r.micro_batch == finished[0].micro_batch]
    comparable = not finished or (device == column.device and bool(alike))
    return used, replace(outcome, comparable=comparable, seeds=len(column.runs.get(model, [])))
