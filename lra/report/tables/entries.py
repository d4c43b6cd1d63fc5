"""Turn measures into a table's entries: failures by kind, marks, the best and the second."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from lra.report.analysis import captions
from lra.report.analysis.comparison import Comparison, Model
from lra.report.analysis.measures import Measure
from lra.report.document import Block, Entry, Heading, Rank, Table

OWN_SETTINGS = "Own settings"
Format = Callable[[Measure, float], str]  # a measure and its value, which is known to exist


def entries(measures: Sequence[Measure], show: Format) -> list[Entry]:
    return [
        Entry(captions.absence(m))
        if m.value is None
        else Entry(show(m, m.value), captions.marks(m))
        for m in measures
    ]


def ranked(measures: Sequence[Measure], show: Format, *, lowest_wins: bool = False) -> list[Entry]:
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
        replace(entry, rank=ranks.get(printed.get(row, "")))
        for row, entry in enumerate(entries(measures, show))
    ]


def model_block(
    comparison: Comparison,
    models: Sequence[Model],
    columns: Iterable[Sequence[Entry]],
    title: str = "",
) -> Block:
    labels = [Entry(model.name, captions.size_mark(comparison, model)) for model in models]
    return Block([list(row) for row in zip(labels, *columns, strict=True)], title)


def model_table(
    comparison: Comparison,
    name: str,
    title: str,
    description: str,
    headings: Iterable[Heading],
    blocks: list[Block],
) -> Table:
    """A table whose rows are models, with notes on whichever marks it uses."""
    used = "".join(entry.marks for block in blocks for row in block.rows for entry in row)
    headings = [Heading("Model"), *headings]
    notes = captions.model_notes(comparison, with_recipes=Heading(OWN_SETTINGS) not in headings)
    return Table(
        name,
        captions.titled(comparison.columns, title),
        description,
        captions.setting(comparison),
        headings,
        blocks,
        captions.explain(used) + notes,
    )
