"""Turn measures into table cells: failures by kind, marks, the best and the second."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from lra.report import captions, notes
from lra.report.comparisons import Comparison
from lra.report.document import Block, Cell, Heading, Rank, Table
from lra.report.measures import Measure
from lra.report.names import FAILURE_TITLES, NOT_RUN

AT_CHANCE, NOT_COMPARABLE, SEEDS_FAILED = "†", "§", "*"
NO_VALUE = "–"
MARK_MEANINGS = {
    AT_CHANCE: "Cannot be told from the majority-class rate, or is below it (95% interval).",
    NOT_COMPARABLE: "Ran with another micro-batch: speed and memory are not comparable.",
    SEEDS_FAILED: "Some seeds failed. Over the others only, so neither ranked nor averaged.",
}

Format = Callable[[Measure, float], str]  # a measure and its value, which is known to exist


def absence(measure: Measure) -> str:
    """Why there is no value."""
    if measure.failures:
        return ", ".join(FAILURE_TITLES[status] for status in sorted(set(measure.failures)))
    return NO_VALUE if measure.seeds else NOT_RUN


def marks(measure: Measure) -> str:
    return (
        AT_CHANCE * measure.at_chance
        + NOT_COMPARABLE * (not measure.comparable)
        + SEEDS_FAILED * bool(measure.failures)
    )


def cells(measures: Sequence[Measure], show: Format) -> list[Cell]:
    return [
        Cell(absence(m)) if m.value is None else Cell(show(m, m.value), marks(m)) for m in measures
    ]


def ranked(measures: Sequence[Measure], show: Format, *, lowest_wins: bool = False) -> list[Cell]:
    """Values that print alike share a rank: a digit that the reader cannot see decides nothing."""
    printed = {
        row: show(Measure(), measure.fair_value)
        for row, measure in enumerate(measures)
        if measure.fair_value is not None
    }
    order = sorted(printed, key=lambda row: measures[row].value or 0, reverse=not lowest_wins)
    podium = list(dict.fromkeys(printed[row] for row in order))
    places: list[Rank] = ["best", "second"] if len(podium) > 1 else []
    ranks = dict(zip(podium, places, strict=False))
    return [
        replace(cell, rank=ranks.get(printed.get(row, "")))
        for row, cell in enumerate(cells(measures, show))
    ]


def model_table(
    comparison: Comparison,
    name: str,
    title: str,
    description: str,
    columns: Sequence[tuple[Heading, Sequence[Cell]]],
) -> Table:
    """A table with a row for each model, and notes on whichever marks it uses."""
    labels = [Cell(model.name, notes.size_mark(comparison, model)) for model in comparison.models]
    rows = [list(row) for row in zip(labels, *(column for _, column in columns), strict=True)]
    used = "".join(cell.marks for row in rows for cell in row)
    return Table(
        name,
        captions.titled(comparison, title),
        description,
        captions.setting(comparison),
        [Heading("Model"), *(heading for heading, _ in columns)],
        [Block(rows)],
        explain(used) + notes.model_notes(comparison),
    )


def explain(used: str) -> list[str]:
    return [f"{mark} {meaning}" for mark, meaning in MARK_MEANINGS.items() if mark in used]
