"""A line for each model, with its seeds as a band: against steps, distance or a setting."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from lra.records import Record
from lra.report.analysis import captions, measures
from lra.report.analysis.comparison import Column, Comparison, Model, heading_options
from lra.report.analysis.tuning import is_numeric
from lra.report.document import Heading, assignments, by_value, printable, shown_setting
from lra.report.figures.chart import (
    GREY,
    Canvas,
    Chart,
    Panel,
    axis_label,
    model_legend,
    model_line,
    say_empty,
    scale,
)
from lra.report.figures.palette import Look

Sweep = dict[Column, float]  # columns of one task, with their values of one option
Seeds = Mapping[float, Sequence[float]]  # at each x, every seed's y

_BAND = "A line is the mean over seeds, and its band their range."
_TICK_ROOM = 0.45  # inches


def loss_chart(comparison: Comparison, canvas: Canvas) -> Chart:
    return _curves(
        comparison, canvas, "Training loss", lambda r: {p.step: p.train_loss for p in r.curve}
    )


def validation_chart(comparison: Comparison, canvas: Canvas) -> Chart:
    metric = comparison.sample.metric

    def read(record: Record) -> dict[float, float]:
        known = [point for point in record.curve if metric.name in point.validation]
        return {point.step: scale(metric) * point.validation[metric.name] for point in known}

    return _curves(comparison, canvas, axis_label("Validation", metric), read)


def distance_chart(comparison: Comparison, canvas: Canvas) -> Chart:
    metric = comparison.sample.metric
    caption = "By how far a target lies from its clue. A point covers the distances up to the next."
    panels = [_panel(comparison, column.heading, [column]) for column in comparison.columns]
    chart = _chart(comparison, canvas, f"{metric.title} against distance", caption, panels, True)
    for axes, column in zip(chart.axes, comparison.columns, strict=True):
        lows = sorted({b.low for r in column.records if r.test for b in r.test.by_distance})
        for model in comparison.models:
            seeds = defaultdict(list)
            for record in _finished(column, model):
                for band in record.test.by_distance if record.test else ():
                    seeds[float(lows.index(band.low))].append(scale(metric) * band.value)
            _draw(axes, canvas.looks[model], seeds)
        every = math.ceil(len(lows) / max(3, int(chart.panel_size[0] / _TICK_ROOM)))
        axes.set_xticks(range(len(lows))[::every], [f"{low:,}" for low in lows[::every]])
        _finish(axes, "Distance, tokens", [(0, column), (len(lows) - 1, column)])
    return chart


def sweeps(columns: Sequence[Column]) -> dict[str, list[Sweep]]:
    """For each numeric option, the sets of columns that differ in it alone."""
    found: dict[tuple[str, ...], Sweep] = defaultdict(dict)
    for column in columns:
        options = heading_options(column.sample) or {}
        for key, value in options.items():
            if type(value) in (int, float):
                found[key, column.task, *_other_options(column, key)][column] = value
    by_option = defaultdict(list)
    for (key, *_), sweep in found.items():
        if len(sweep) > 1:
            by_option[key].append(dict(sorted(sweep.items(), key=lambda pair: pair[1])))
    return dict(by_option)


def sweep_chart(
    everything: Comparison, option: str, series: Sequence[Sweep], canvas: Canvas
) -> Chart:
    comparison = everything.only(column for sweep in series for column in sweep)
    metric, panels = comparison.sample.metric, []
    for sweep in series:
        heading = next(iter(sweep)).heading
        details = tuple(each for each in heading.details if not each.startswith(f"{option}="))
        panels.append(_panel(comparison, Heading(heading.title, details), list(sweep)))
    caption = "Each point is a training run of its own."
    chart = _chart(comparison, canvas, f"{metric.title} against {option}", caption, panels, True)
    for axes, sweep in zip(chart.axes, series, strict=True):
        for model in comparison.models:
            seeds = {
                value: [
                    scale(metric) * r.test.values[metric.name]
                    for r in _finished(column, model)
                    if r.test
                ]
                for column, value in sweep.items()
            }
            _draw(axes, canvas.looks[model], seeds)
        _tick_at(axes, list(sweep.values()))
        _finish(axes, option, [(value, column) for column, value in sweep.items()])
    return chart


def sensitivity_chart(everything: Comparison, key: str, canvas: Canvas) -> Chart:
    """Each row's validation score against one tuned setting."""
    tunings = {
        column: {
            m: t for m, runs in column.runs.items() if (t := runs[0].tuning) and key in t.chosen
        }
        for column in everything.columns
    }
    comparison = everything.only(column for column in tunings if tunings[column])
    metric = comparison.sample.metric
    caption = [
        "Each point is a trial with seed 0, the best over any other tuned settings. A ring marks "
        "the choice, and a gap a trial that failed."
    ]
    panels = [_panel(comparison, column.heading, [column]) for column in comparison.columns]
    legend, size = model_legend(comparison, canvas), _panel_size(panels)
    chart = Chart(comparison, canvas, f"Sensitivity to {key}", caption, panels, legend, size)
    for axes, column in zip(chart.axes, comparison.columns, strict=True):
        values = list(dict.fromkeys(v for t in tunings[column].values() for v in t.tried(key)))
        places = {value: value if is_numeric(values) else n for n, value in enumerate(values)}
        best = max if metric.higher_is_better else min
        for model, tuning in tunings[column].items():
            scores: dict[float, list[float]] = {places[value]: [] for value in tuning.tried(key)}
            for trial in (trial for trial in tuning.trials if trial.validation):
                scores[places[trial.values[key]]].append(
                    scale(metric) * trial.validation[metric.name]
                )
            scores = {x: [best(ys)] if ys else [] for x, ys in scores.items()}
            _draw(axes, canvas.looks[model], scores)
            for y in scores[x := places[tuning.chosen[key]]]:
                axes.plot(x, y, "o", ms=9, mfc="none", mec=canvas.looks[model].colour)
        if is_numeric(values):
            _tick_at(axes, sorted(values))
        else:
            axes.set_xticks(range(len(values)), [printable(shown_setting(v)) for v in values])
        axes.set(xlabel=printable(key), ylabel=axis_label("Validation", metric))
        axes.margins(0.08)
    return chart


def _tick_at(axes: Axes, values: Sequence[float]) -> None:
    if values[0] > 0 and values[-1] >= 4 * values[0]:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xticks(values, [f"{value:,}" for value in values])


def _curves(
    comparison: Comparison,
    canvas: Canvas,
    label: str,
    read: Callable[[Record], Mapping[float, float]],
) -> Chart:
    title = f"Learning curves: {label.partition(',')[0].lower()}"
    panels = [_panel(comparison, column.heading, [column]) for column in comparison.columns]
    chart = _chart(comparison, canvas, title, "A seed that failed is drawn alone.", panels)
    for axes, column in zip(chart.axes, comparison.columns, strict=True):
        for model in comparison.models:
            failed = [[record] for record in column.runs.get(model, []) if record.status != "ok"]
            for records in [_finished(column, model), *failed]:
                seeds = defaultdict(list)
                for step, value in (point for record in records for point in read(record).items()):
                    seeds[step].append(value)
                _draw(axes, canvas.looks[model], seeds)
        if not axes.lines:
            say_empty(axes)
            continue
        for line in axes.lines:
            line.set_markevery(max(1, len(line.get_path()) // 6))
        axes.set_xlim(left=0)
        axes.set(xlabel="Step", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.ticklabel_format(useOffset=False)
    return chart


def _chart(
    comparison: Comparison,
    canvas: Canvas,
    title: str,
    caption: str,
    panels: Sequence[Panel],
    shows_chance: bool = False,
) -> Chart:
    legend = model_legend(comparison, canvas)
    if shows_chance and comparison.columns[0].chance is not None:
        legend.append((_chance_line([], []), "chance"))
    return Chart(comparison, canvas, title, [caption, _BAND], panels, legend, _panel_size(panels))


def _panel_size(panels: Sequence[Panel]) -> tuple[float, float]:
    return (6.6, 3.6) if len(panels) == 1 else (3.2, 2.3)


def _panel(comparison: Comparison, heading: Heading, columns: Sequence[Column]) -> Panel:
    failed = [
        (
            model.name + f" ({column.title})" * (len(columns) > 1),
            captions.absence(score) + " (some seeds)" * (score.value is not None),
        )
        for model in comparison.models
        for column in columns
        if (score := measures.score(column, model)).failures
    ]
    return Panel(heading.one_line, [f"{why}: {who}" for why, who in by_value(failed).items()])


def _finished(column: Column, model: Model) -> list[Record]:
    return [record for record in column.runs.get(model, []) if record.status == "ok"]


def _other_options(column: Column, key: str) -> list[str]:
    options = heading_options(column.sample) or {}
    return assignments({other: value for other, value in options.items() if other != key})


def _draw(axes: Axes, look: Look, seeds: Seeds) -> None:
    """Where no seed has a value, the line has a gap."""
    if not any(seeds.values()):
        return
    xs = sorted(seeds)
    ys = [seeds[x] or [math.nan] for x in xs]
    axes.add_line(model_line(look, xs, [fmean(values) for values in ys]))
    if any(len(values) > 1 for values in ys):
        low, high = ([end(values) for values in ys] for end in (min, max))
        axes.fill_between(xs, low, high, color=look.colour, alpha=0.18, linewidth=0)
    axes.autoscale_view()


def _finish(axes: Axes, label: str, places: Sequence[tuple[float, Column]]) -> None:
    metric = places[0][1].metric
    axes.set(xlabel=label, ylabel=axis_label("Test", metric))
    if chance := [(x, 100 * column.chance) for x, column in places if column.chance is not None]:
        axes.add_line(_chance_line(*zip(*chance, strict=True)))
        axes.set_ylim(-3, 103)
    axes.autoscale_view()


def _chance_line(xs: Sequence[float], ys: Sequence[float]) -> Line2D:
    return Line2D(xs, ys, color=GREY, linewidth=1, linestyle="dotted", zorder=5)
