"""Accuracy against training speed, with memory as bubble size and the Pareto front."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.typing import LineStyleType

from lra.report import captions, cells, measures, notes
from lra.report.comparisons import Column, Comparison, Model
from lra.report.names import BEST_SHORTCUT, SHORTCUT_TITLES
from lra.report.palette import Look
from lra.report.point_labels import label_points
from lra.report.sheet import GREY, Panel, Sheet, keep_y_ticks, say_empty, tick_logarithmically
from lra.report.text import by_value, byte_size

_LARGEST_RADIUS, _SMALLEST_RADIUS = 13.0, 1.5  # points
_SHORTCUT_LINES: dict[str, LineStyleType] = {
    "majority": "dotted",
    "bag-of-tokens": "dashed",
    "first-operator": "dashdot",
    BEST_SHORTCUT: (0, (10, 3)),
}


@dataclass(frozen=True)
class Point:
    model: Model
    label: str
    speed: float
    accuracy: float
    interval: tuple[float, float]
    memory: float | None


@dataclass(frozen=True)
class View:
    """One panel: a single task, or the average of several."""

    panel: Panel
    points: list[Point]
    shortcuts: dict[str, float]
    is_average: bool


def pareto_front(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """The points that no other point beats in one coordinate while matching it in the other."""
    return sorted(
        {p for p in points if not any(q != p and q[0] >= p[0] and q[1] >= p[1] for q in points)}
    )


def make_view(comparison: Comparison, columns: Sequence[Column]) -> View:
    points, absent = [], []
    for model in comparison.models:
        reasons = [(column.title, why) for column in columns if (why := _obstacle(column, model))]
        if not reasons:
            points.append(_point(comparison, columns, model))
        for why, where in by_value(reasons).items():
            absent.append((f"{model.name} ({where})" if len(columns) > 1 else model.name, why))
    remarks = [f"{why}: {who}" for why, who in by_value(absent).items()]
    title = columns[0].full_title
    if len(columns) > 1:
        title = f"Average of {len(columns)} tasks"
        remarks.insert(0, f"Tasks: {', '.join(column.full_title for column in columns)}")
    shortcuts = {
        name: sum(column.shortcuts[name] for column in columns) / len(columns)
        for name in _SHORTCUT_LINES
        if all(name in column.shortcuts for column in columns)
    }
    if best := measures.best_shortcuts(columns):
        shortcuts[BEST_SHORTCUT] = fmean(best.values())
    return View(Panel(title, remarks), points, shortcuts, len(columns) > 1)


def tradeoff_sheet(
    comparison: Comparison, views: Sequence[View], looks: Mapping[Model, Look]
) -> Sheet:
    points = [point for view in views for point in view.points]
    largest = max((point.memory or 0 for point in points), default=0)
    up_to = f", up to {byte_size(largest)}" if largest else ""
    caption = f"Bubble area: peak training memory{up_to}."
    caption += " Bars: 95% intervals from the test set's size."
    if views[0].is_average:
        caption += " Speed is the geometric mean over the tasks, and memory the largest."
    used = "".join(point.label.removeprefix(point.model.name) for point in points)
    caption = " ".join(
        [
            caption,
            captions.setting(comparison),
            *cells.explain(used),
            *notes.model_notes(comparison),
            *notes.timing_notes(comparison),
        ]
    )
    legend: list[tuple[Artist, str]] = [(_front_line([]), "Pareto front")]
    for name in _SHORTCUT_LINES:
        if any(name in view.shortcuts for view in views):
            legend.append((_shortcut_line(name, 0), SHORTCUT_TITLES.get(name, name)))
    for size in (largest / 16, largest / 4) if largest else ():
        rounded = float(f"{size:.1g}")
        diameter = 2 * _radius(rounded, largest)
        bubble = Line2D([], [], linestyle="", marker="o", markersize=diameter, color="#bbbbbb")
        legend.append((bubble, byte_size(rounded)))
    crowd = math.sqrt(max(1, len(comparison.models) / 10))
    size_alone = (6.6, 3.9 * crowd)
    sheet = Sheet(
        captions.titled(comparison, "Accuracy against speed"),
        caption,
        [view.panel for view in views],
        legend,
        size_alone if len(views) == 1 else (3.4 * crowd, 2.8 * crowd),
    )
    for axes, view in zip(sheet.axes, views, strict=True):
        if view.points:
            _draw(axes, view, looks, largest)
        else:
            say_empty(axes)
    return sheet


def _obstacle(column: Column, model: Model) -> str:
    """Why a model has no point here, if it has none."""
    accuracy, speed = measures.accuracy(column, model), measures.rate(column, model, "Training")
    if accuracy.value is None:
        return cells.absence(accuracy)
    if accuracy.failures:
        return "some seeds failed"
    if speed.value is None:
        return "speed not measured"
    return "" if speed.comparable else "another micro-batch, speed not comparable"


def _point(comparison: Comparison, columns: Sequence[Column], model: Model) -> Point:
    accuracy = measures.average_accuracy(columns, model)
    assert accuracy.value is not None and accuracy.interval
    speeds = [measures.rate(column, model, "Training").value for column in columns]
    peaks = [measures.memory(column, model, "Training").value for column in columns]
    marks = notes.size_mark(comparison, model)
    if all(measures.accuracy(column, model).at_chance for column in columns):
        marks += cells.AT_CHANCE
    low, high = accuracy.interval
    return Point(
        model,
        model.name + marks,
        geometric_mean(filter(None, speeds)),
        100 * accuracy.value,
        (100 * low, 100 * high),
        max(filter(None, peaks)) if all(peaks) else None,
    )


def _draw(axes: Axes, view: View, looks: Mapping[Model, Look], largest: float) -> None:
    points = sorted(view.points, key=lambda point: -(point.memory or 0))  # small ones on top
    positions = [(point.speed, point.accuracy) for point in points]
    speeds, accuracies = zip(*positions, strict=True)
    lows, highs = zip(*(point.interval for point in points), strict=True)
    colours = [looks[point.model].colour for point in points]
    radii = [_radius(point.memory, largest) for point in points]
    levels = [*lows, *highs, *(100 * share for share in view.shortcuts.values())]
    stretch = max(1.3, (max(speeds) / min(speeds)) ** 0.2)
    margin = 0.14 * (max(levels) - min(levels))
    axes.set(
        xscale="log",
        xlim=(min(speeds) / stretch, max(speeds) * stretch),
        ylim=(min(levels) - margin, max(levels) + margin),
        xlabel="Training examples per second (log scale)",
        ylabel="Test accuracy, %",
    )
    tick_logarithmically(axes.xaxis)
    keep_y_ticks(axes, 0, 100)
    for name, share in view.shortcuts.items():
        line = _shortcut_line(name, 100 * share)
        line.set_transform(axes.get_yaxis_transform())
        axes.add_artist(line)
    front = pareto_front(positions)
    (left, _), (bottom, _) = axes.get_xlim(), axes.get_ylim()
    axes.add_line(_front_line([(left, front[0][1]), *front, (front[-1][0], bottom)]))
    # Over the bubbles, which are often wider than the interval.
    margins = [[abs(p.interval[end] - p.accuracy) for p in points] for end in (0, 1)]
    axes.errorbar(
        speeds, accuracies, margins, fmt="none", ecolor="black", linewidth=0.6, capsize=2, zorder=5
    )
    areas = [(2 * radius) ** 2 for radius in radii]
    axes.scatter(speeds, accuracies, areas, colours, alpha=0.75, edgecolors="white", zorder=4)
    label_points(axes, positions, radii, [point.label for point in points])


def _radius(memory: float | None, largest: float) -> float:
    return max(_SMALLEST_RADIUS, _LARGEST_RADIUS * math.sqrt(memory / largest) if memory else 0)


def _front_line(corners: Sequence[tuple[float, float]]) -> Line2D:
    # Steps, not slopes: no model lies on the straight line between two others.
    xs, ys = [x for x, _ in corners], [y for _, y in corners]
    return Line2D(xs, ys, color="#c4c4c4", linewidth=1.8, drawstyle="steps-pre")


def _shortcut_line(name: str, level: float) -> Line2D:
    return Line2D([0, 1], [level] * 2, color=GREY, linewidth=0.8, linestyle=_SHORTCUT_LINES[name])
