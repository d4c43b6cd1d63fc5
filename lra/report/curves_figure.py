"""Learning curves: validation accuracy and training loss against steps."""

from collections.abc import Mapping

from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from lra.report import captions, cells, measures, notes
from lra.report.comparisons import Column, Comparison, Model
from lra.report.palette import Look
from lra.report.sheet import Panel, Sheet, model_line, say_empty
from lra.report.text import by_value

# The field of a curve point, its scale, and the axis label.
CURVES = {
    "curves-accuracy": ("validation_accuracy", 100, "Validation accuracy, %"),
    "curves-loss": ("train_loss", 1, "Training loss"),
}


def curves_sheet(comparison: Comparison, looks: Mapping[Model, Look], name: str) -> Sheet:
    field, scale, axis_label = CURVES[name]
    legend: list[tuple[Artist, str]] = [
        (model_line(looks[model]), model.name + notes.size_mark(comparison, model))
        for model in comparison.models
    ]
    caption = ["One line for each seed.", captions.setting(comparison)]
    sheet = Sheet(
        captions.titled(comparison, f"Learning curves: {axis_label.partition(',')[0].lower()}"),
        " ".join(caption + notes.model_notes(comparison)),
        [Panel(column.full_title, _failures(comparison, column)) for column in comparison.columns],
        legend,
        (6.6, 3.6) if len(comparison.columns) == 1 else (3.2, 2.3),
    )
    for axes, column in zip(sheet.axes, comparison.columns, strict=True):
        lines: list[Line2D] = [
            model_line(
                looks[model],
                [point.step for point in record.curve],
                [scale * getattr(point, field) for point in record.curve],
            )
            for model in comparison.models
            for record in column.runs.get(model, [])
            if record.curve
        ]
        if not lines:
            say_empty(axes)
            continue
        for line in lines:
            line.set_markevery(max(1, len(line.get_path()) // 6))
            axes.add_line(line)
        axes.autoscale_view()
        axes.set_xlim(left=0)
        axes.set(xlabel="Step", ylabel=axis_label)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.ticklabel_format(useOffset=False)
    return sheet


def _failures(comparison: Comparison, column: Column) -> list[str]:
    outcomes = ((model, measures.accuracy(column, model)) for model in comparison.models)
    failed = [
        (model.name + ("" if m.value is None else " (some seeds)"), cells.absence(m))
        for model, m in outcomes
        if m.failures
    ]
    return [f"{why}: {who}" for why, who in by_value(failed).items()]
