"""Decide which figures a comparison gets, and draw them."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import matplotlib.style

from lra.report.analysis.comparison import Comparison, is_benchmark
from lra.report.analysis.measures import averaged_columns
from lra.report.document import Picture, PrintFigure, slug
from lra.report.figures import lines
from lra.report.figures.abilities import abilities_chart
from lra.report.figures.chart import PRINT_STYLE, STYLE, Canvas, Chart
from lra.report.figures.lengths import memory_chart, speed_chart
from lra.report.figures.palette import assign_looks
from lra.report.figures.tradeoff import tradeoff_chart

PRINT_WIDTHS = {"1col": 3.25, "2col": 6.75}  # inches, in a two-column paper


def draw_pictures(comparisons: Sequence[Comparison]) -> list[list[Picture]]:
    canvas = Canvas(assign_looks(comparisons))
    with styled(canvas):
        return [
            [chart.picture(name + each.suffix) for name, chart in charts(each, canvas)]
            for each in comparisons
        ]


def draw_for_print(comparisons: Sequence[Comparison]) -> list[PrintFigure]:
    figures: dict[str, PrintFigure] = {}
    for size, width in PRINT_WIDTHS.items():
        canvas = Canvas(assign_looks(comparisons), width)
        with styled(canvas):
            for each in comparisons:
                for stem, chart in charts(each, canvas):
                    name = stem + each.suffix
                    figure = figures.setdefault(name, PrintFigure(name, chart.title, chart.caption))
                    figure.pdfs[size] = chart.pdf()
    return list(figures.values())


@contextmanager
def styled(canvas: Canvas) -> Iterator[None]:
    """From Matplotlib's defaults, so that a user's own style cannot change the bytes."""
    style = STYLE | PRINT_STYLE if canvas.width else STYLE
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def charts(comparison: Comparison, canvas: Canvas) -> Iterator[tuple[str, Chart]]:
    if comparison.kind == "speed":
        yield "speed", speed_chart(comparison, canvas)
        yield "memory", memory_chart(comparison, canvas)
        return
    if probes := [
        c for c in comparison.columns if c.facts.group == "probe" and c.chance is not None
    ]:
        yield "abilities", abilities_chart(comparison.only(probes), canvas)
    for part in comparison.by_metric():
        yield from _score_charts(part, canvas)
    if any(record.curve for record in comparison.records):
        yield "curves-loss", lines.loss_chart(comparison, canvas)


def _score_charts(comparison: Comparison, canvas: Canvas) -> Iterator[tuple[str, Chart]]:
    columns, metric = comparison.columns, slug(comparison.sample.metric.name)
    ending = "" if metric == "accuracy" else f"-{metric}"
    if benchmarks := [column for column in columns if is_benchmark(column.facts)]:
        averaged = averaged_columns(benchmarks) or benchmarks[:1]
        yield f"tradeoff{ending}", tradeoff_chart(comparison, [averaged], canvas)
    if len(benchmarks) > 1:
        yield (
            f"tradeoff-tasks{ending}",
            tradeoff_chart(comparison, [[c] for c in benchmarks], canvas),
        )
    if language := [[column] for column in columns if column.facts.group == "language"]:
        yield f"{metric}-by-speed", tradeoff_chart(comparison, language, canvas)
    if banded := [c for c in columns if any(r.test and r.test.by_distance for r in c.records)]:
        yield f"distance{ending}", lines.distance_chart(comparison.only(banded), canvas)
    for option, series in lines.sweeps(columns).items():
        yield f"{metric}-by-{slug(option)}", lines.sweep_chart(comparison, option, series, canvas)
    for key in sorted({key for r in comparison.records if r.tuning for key in r.tuning.chosen}):
        yield f"sensitivity-{slug(key)}{ending}", lines.sensitivity_chart(comparison, key, canvas)
    if any(record.curve for record in comparison.records):
        yield f"curves-{metric}", lines.validation_chart(comparison, canvas)
