"""Draw the figures of each comparison."""

import warnings
from collections.abc import Iterator, Mapping, Sequence

import matplotlib.style

from lra.report.comparisons import Comparison, Model
from lra.report.curves_figure import CURVES, curves_sheet
from lra.report.document import Picture
from lra.report.length_figure import memory_sheet, speed_sheet
from lra.report.measures import averaged_columns
from lra.report.palette import Look, assign_looks
from lra.report.sheet import STYLE, Sheet
from lra.report.tradeoff_figure import make_view, tradeoff_sheet


def draw_pictures(comparisons: Sequence[Comparison]) -> list[list[Picture]]:
    looks = assign_looks(model for comparison in comparisons for model in comparison.models)
    # From Matplotlib's defaults, so that a user's own style cannot change the bytes.
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        return [
            [sheet.picture(name) for name, sheet in sheets(comparison, looks)]
            for comparison in comparisons
        ]


def sheets(comparison: Comparison, looks: Mapping[Model, Look]) -> Iterator[tuple[str, Sheet]]:
    if comparison.kind == "speed":
        yield "speed", speed_sheet(comparison, looks)
        yield "memory", memory_sheet(comparison, looks)
        return
    overall = make_view(comparison, averaged_columns(comparison) or comparison.columns[:1])
    yield "tradeoff", tradeoff_sheet(comparison, [overall], looks)
    if len(comparison.columns) > 1:
        views = [make_view(comparison, [column]) for column in comparison.columns]
        yield "tradeoff-tasks", tradeoff_sheet(comparison, views, looks)
    if any(record.curve for record in comparison.records):
        for name in CURVES:
            yield name, curves_sheet(comparison, looks, name)
