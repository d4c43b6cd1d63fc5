"""Accuracy by model and task, as in Table 1 of the LRA paper, and its confidence intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from lra.report import names, published_rows
from lra.report.cells import NO_VALUE, cells, model_table, ranked
from lra.report.comparisons import Column, Comparison
from lra.report.document import Block, Cell, Heading, Table
from lra.report.measures import (
    Measure,
    accuracy,
    average_accuracy,
    averaged_columns,
    best_shortcuts,
)
from lra.report.text import by_value, percent, plural

_AVERAGE = None  # its place among the task names that head the columns


class _Layout:
    """The columns of both tables: the tasks, the average, and then Path-X."""

    def __init__(self, comparison: Comparison, also: Sequence[str] = ()) -> None:
        self.models = comparison.models
        self.columns = {column.task: column for column in comparison.columns}
        self.averaged = averaged_columns(comparison)
        tasks = sorted({*self.columns, *also}, key=names.task_order)
        self.places: list[str | None] = [task for task in tasks if task != names.PATH_X]
        self.places += [_AVERAGE] * (len(self.averaged) > 1)
        self.places += [names.PATH_X] * (names.PATH_X in tasks)

    def heading(self, task: str | None) -> Heading:
        if task is _AVERAGE:
            # Anything but LRA's five tasks is flagged, lest it be quoted as the LRA score.
            is_standard = [column.task for column in self.averaged] == names.STANDARD_TASKS
            return Heading("Average", "" if is_standard else plural(len(self.averaged), "task"))
        column = self.columns.get(task)
        return Heading(names.task_title(task), column.data_warning if column else "")

    def measures(self, task: str | None) -> list[Measure]:
        if task is _AVERAGE:
            return [average_accuracy(self.averaged, model) for model in self.models]
        column = self.columns.get(task)
        return [accuracy(column, model) if column else Measure() for model in self.models]

    def reference_row(self, label: str, shares: Mapping[str, float | str]) -> list[Cell]:
        """A row that is not ranked. Its average is over the same tasks as the models'."""
        parts = [shares.get(column.task) for column in self.averaged]
        numbers = [part for part in parts if isinstance(part, float)]
        average = fmean(numbers) if numbers and numbers == parts else NO_VALUE
        values = [average if t is _AVERAGE else shares.get(t, NO_VALUE) for t in self.places]
        return [Cell(label), *(Cell(v if isinstance(v, str) else percent(v)) for v in values)]


def accuracy_table(comparison: Comparison, published: bool) -> Table:
    expected = [] if comparison.is_smoke_test else names.STANDARD_TASKS
    layout = _Layout(comparison, list(names.TASK_TITLES) if published else expected)
    columns = [(layout.heading(t), _ranked_accuracy(t, layout.measures(t))) for t in layout.places]
    description = (
        f"Test accuracy in percent, {_seeds(comparison)}. The best is bold and the second "
        "underlined, whether or not the gap is significant."
    )
    table = model_table(comparison, "accuracy", "Accuracy", description, columns)
    if _AVERAGE in layout.places:
        tasks = ", ".join(column.full_title for column in layout.averaged)
        table.notes.append(f"The average is of {tasks}, and needs a full result on each.")
    if names.PATH_X in layout.places:
        table.notes.append("Path-X stands outside the average. FAIL: no better than chance.")
    shortcuts = {name for column in comparison.columns for name in column.shortcuts}
    rows = [
        layout.reference_row(
            names.SHORTCUT_TITLES.get(name, name),
            {c.task: c.shortcuts[name] for c in comparison.columns if name in c.shortcuts},
        )
        for name in sorted(shortcuts, key=lambda s: names.known_first(s, [*names.SHORTCUT_TITLES]))
    ]
    if best := best_shortcuts(layout.averaged):
        rows.append(layout.reference_row(names.BEST_SHORTCUT, best))
    if rows:
        table.blocks.append(Block(rows, "Shortcuts"))
        table.notes.append("Shortcuts: what the same data gives away without a sequence model.")
    if unbeaten := ", ".join(filter(None, map(_unbeaten_shortcut, comparison.columns))):
        table.notes.append(f"No model's 95% interval lies above the best shortcut on {unbeaten}.")
    if published:
        scores, sources = published_rows.accuracies()
        rows = [layout.reference_row(label, shares) for label, shares in scores.items()]
        table.blocks.append(Block(rows, "Published"))
        table.notes += [published_rows.comparability(comparison), *sources]
    return table


def interval_table(comparison: Comparison) -> Table:
    layout = _Layout(comparison)
    columns = [(layout.heading(t), cells(layout.measures(t), _interval)) for t in layout.places]
    sizes = by_value((c.title, size) for c in comparison.columns if (size := _test_size(c)))
    description = (
        "95% Wilson intervals of test accuracy, in percent. They cover the chance in drawing the "
        "test set, not the variation between seeds."
    )
    table = model_table(comparison, "intervals", "Confidence intervals", description, columns)
    if sizes:
        listed = "; ".join(f"{size} ({where})" for size, where in sizes.items())
        table.notes.append(f"Test examples: {listed}.")
    return table


def _unbeaten_shortcut(column: Column) -> str:
    """The task and its best shortcut, if no model clearly beats it: bold alone would mislead."""
    lows = [m.interval[0] for model in column.runs if (m := accuracy(column, model)).interval]
    best = max(sorted(column.shortcuts), key=column.shortcuts.__getitem__, default=None)
    if best is None or not lows or max(lows) > column.shortcuts[best]:
        return ""
    return f"{column.title} ({names.SHORTCUT_TITLES.get(best, best).lower()})"


def _ranked_accuracy(task: str | None, measures: list[Measure]) -> list[Cell]:
    failed = [task == names.PATH_X and measure.at_chance for measure in measures]
    rivals = [Measure() if fail else m for fail, m in zip(failed, measures, strict=True)]
    fails = cells([replace(m, at_chance=False) for m in measures], lambda *_: "FAIL")
    column = ranked(rivals, _mean_and_spread)
    return [fails[row] if failed[row] else cell for row, cell in enumerate(column)]


def _mean_and_spread(measure: Measure, value: float) -> str:
    return percent(value) + ("" if measure.spread is None else f" ± {percent(measure.spread)}")


def _interval(measure: Measure, _: float) -> str:
    assert measure.interval
    low, high = measure.interval
    return f"{100 * low:.1f}–{100 * high:.1f}"


def _seeds(comparison: Comparison) -> str:
    counts = {len(runs) for column in comparison.columns for runs in column.runs.values()}
    if counts == {1}:
        return "from one seed"
    fewest = f"{min(counts)} to " if len(counts) > 1 else ""
    return f"mean ± standard deviation over {fewest}{plural(max(counts), 'seed')}"


def _test_size(column: Column) -> str:
    sizes = sorted({r.test_examples for r in column.records if r.test_examples})
    return " or ".join(f"{size:,}" for size in sizes)
