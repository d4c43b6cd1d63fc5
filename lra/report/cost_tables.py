"""Speed and memory, by task for training runs and by length for speed runs."""

from dataclasses import replace

from lra.report import captions, notes
from lra.report.cells import Format, model_table, ranked
from lra.report.comparisons import Column, Comparison, Model
from lra.report.document import Heading, Table
from lra.report.measures import PHASES, Cost, Measure, Phase, memory, rate
from lra.report.text import decimals_for, significant

BASELINES = ("softmax-dense", "softmax")


def cost_tables(comparison: Comparison) -> list[Table]:
    if comparison.kind == "train":
        return [_examples_table(comparison, "task-speed"), _memory_table(comparison, "task-memory")]
    return [
        _examples_table(comparison, "speed"),
        _steps_table(comparison),
        *(_speedup_table(comparison, baseline) for baseline in _baselines(comparison)),
        _memory_table(comparison, "memory"),
    ]


def baseline_notes(comparison: Comparison) -> list[str]:
    found = {model.label for model in _baselines(comparison)}
    missing = [name for name in BASELINES if name not in found and comparison.kind == "speed"]
    return [f"No speed-up over {' or '.join(missing)}: not among these runs."] if missing else []


def _examples_table(comparison: Comparison, name: str) -> Table:
    description = "Steady-state mean ± standard deviation over timed windows."
    if comparison.kind == "train":
        description += " On each task's own batches, where padding is skipped."
    table = _table(comparison, name, "Examples per second", description, rate, _with_spread)
    table.notes.extend(notes.timing_notes(comparison))
    return table


def _steps_table(comparison: Comparison) -> Table:
    def steps(column: Column, model: Model, phase: Phase) -> Measure:
        return rate(column, model, phase).scaled(1 / column.sample.settings["batch_size"])

    description = "In the steady state. A step is one whole batch."
    return _table(comparison, "steps", "Steps per second", description, steps, _plain)


def _speedup_table(comparison: Comparison, baseline: Model) -> Table:
    def speedup(column: Column, model: Model, phase: Phase) -> Measure:
        own, base = rate(column, model, phase), rate(column, baseline, phase).fair_value
        if own.value is not None and (base is None or own.fair_value is None):
            return replace(own, value=None, failures=())
        return own.scaled(1 / (base or 1))

    description = (
        f"Examples per second as a multiple of {baseline.name}'s at the same length. "
        "A dash: one of the two has no comparable speed."
    )
    name, title = f"speedup-{baseline.label}", f"Speed-up over {baseline.name}"
    return _table(comparison, name, title, description, speedup, lambda _, v: f"{significant(v)}×")


def _memory_table(comparison: Comparison, name: str) -> Table:
    peaks = [record.peak_memory_bytes for record in comparison.records if record.peak_memory_bytes]
    unit, size = ("GB", 1e9) if min(peaks, default=0) >= 1e8 else ("MB", 1e6)

    def peak(column: Column, model: Model, phase: Phase) -> Measure:
        return memory(column, model, phase).scaled(1 / size)

    description = f"Per device, from {captions.memory_method(comparison)}."
    title = f"Peak memory, {unit}"
    return _table(comparison, name, title, description, peak, _plain, lowest_wins=True)


def _table(
    comparison: Comparison,
    name: str,
    title: str,
    description: str,
    cost: Cost,
    show: Format,
    lowest_wins: bool = False,
) -> Table:
    columns = []
    for phase in PHASES:
        measured = [[cost(c, m, phase) for m in comparison.models] for c in comparison.columns]
        anything = any(measure.value is not None for column in measured for measure in column)
        if phase == "Inference" and comparison.kind == "train" and not anything:
            continue
        columns += [
            (Heading(c.title, c.data_warning, phase), ranked(found, show, lowest_wins=lowest_wins))
            for c, found in zip(comparison.columns, measured, strict=True)
        ]
    return model_table(comparison, name, title, description, columns)


def _baselines(comparison: Comparison) -> list[Model]:
    return [
        model
        for name in BASELINES
        for model in comparison.models
        if model.label == name
        and all(runs[0].attention == name for _, runs in comparison.runs_of(model))
    ]


def _plain(_: Measure, value: float) -> str:
    return significant(value)


def _with_spread(measure: Measure, value: float) -> str:
    spread = "" if measure.spread is None else f" ± {measure.spread:,.{decimals_for(value)}f}"
    return significant(value) + spread
