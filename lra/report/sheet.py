"""The frame of every figure: a title, a grid of panels, a legend and a caption.

Sizes are worked out in inches from the text. That is faster than a layout engine, and it leaves
the panels where they are, so that labels can be placed before anything is drawn.
"""

import io
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from lra.report.document import Picture
from lra.report.palette import Look
from lra.report.text import printable

STYLE = {
    "font.size": 8.5,
    "text.parse_math": False,  # a label with dollar signs is still plain text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ebebeb",
    "figure.dpi": 150,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}
GREY = "#555555"
_SMALL = 7.5  # points
_LINE, _CHARACTER = 0.135, 0.058  # inches of small text
_LEFT, _RIGHT, _ABOVE, _BELOW, _TITLE = 0.75, 0.2, 0.35, 0.5, 0.35
_LABEL_WIDTH = 26


@dataclass
class Panel:
    title: str
    remarks: list[str] = field(default_factory=list)  # printed below it


Legend = Sequence[tuple[Artist, str]]


class Sheet:
    def __init__(
        self,
        title: str,
        caption: str,
        panels: Sequence[Panel],
        legend: Legend,
        panel_size: tuple[float, float],
    ) -> None:
        self._title, self._caption = title, caption
        across = 2 if len(panels) == 4 else min(3, len(panels))
        panel_width, panel_height = panel_size
        pitch = _LEFT + panel_width + _RIGHT
        self._width = across * pitch
        rows = [panels[start : start + across] for start in range(0, len(panels), across)]
        remarks = [[_wrap(panel.remarks, panel_width) for panel in row] for row in rows]
        heights = [_ABOVE + panel_height + _BELOW + max(map(_height, row)) for row in remarks]
        labels = [folded(label) for _, label in legend]
        longest = max((len(line) for text in labels for line in text.splitlines()), default=0)
        columns = max(1, int((self._width - 0.4) / (0.65 + 1.1 * _CHARACTER * longest)))
        tallest = max(map(_height, labels), default=0)
        legend_height = math.ceil(len(labels) / columns) * (tallest + 0.03) + 0.2
        footer = _wrap([caption], self._width - 0.4)
        self._height = _TITLE + sum(heights) + legend_height + _height(footer) + 0.2

        self.figure = Figure((self._width, self._height))
        FigureCanvasAgg(self.figure)
        self.figure.text(*self._at(0.2, 0.1), title, size=12, weight="bold", va="top")
        self.axes: list[Axes] = []
        top = _TITLE
        for row, texts, height in zip(rows, remarks, heights, strict=True):
            for position, (panel, text) in enumerate(zip(row, texts, strict=True)):
                left, bottom = position * pitch + _LEFT, top + _ABOVE + panel_height
                size = (panel_width / self._width, panel_height / self._height)
                self.axes.append(self.figure.add_axes((*self._at(left, bottom), *size)))
                self.axes[-1].set_title(panel.title, size=10, y=1.0)
                self._small(left, bottom + _BELOW, text)
            top += height
        if legend:
            self.figure.legend(
                [handle for handle, _ in legend],
                labels,
                loc="upper center",
                bbox_to_anchor=self._at(self._width / 2, top + 0.1),
                ncols=columns,
                frameon=False,
                fontsize=_SMALL,
                handlelength=3,
                borderaxespad=0,
            )
        self._small(0.2, top + legend_height + 0.05, footer)

    def picture(self, name: str) -> Picture:
        """Without dates or version strings, so that the same records give the same bytes."""
        png, pdf = io.BytesIO(), io.BytesIO()
        self.figure.savefig(png, format="png", metadata={"Software": None})
        unstamped = dict.fromkeys(["CreationDate", "Creator", "Producer"])
        self.figure.savefig(pdf, format="pdf", metadata=unstamped)
        return Picture(name, self._title, self._caption, png.getvalue(), pdf.getvalue())

    def _at(self, from_left: float, from_top: float) -> tuple[float, float]:
        return from_left / self._width, 1 - from_top / self._height

    def _small(self, from_left: float, from_top: float, text: str) -> None:
        self.figure.text(*self._at(from_left, from_top), text, size=_SMALL, color=GREY, va="top")


def folded(label: str) -> str:
    return textwrap.fill(label, _LABEL_WIDTH, max_lines=3, placeholder="…")


def model_line(look: Look, x: Sequence[float] = (), y: Sequence[float] = ()) -> Line2D:
    return Line2D(
        x,
        y,
        color=look.colour,
        linestyle=look.line,
        linewidth=1.2,
        marker=look.marker,
        markersize=4,
    )


def tick_logarithmically(axis: Axis) -> None:
    """Plain numbers, as dense as the range allows. Call it after the limits are set."""
    low, high = axis.get_view_interval()
    decades = math.log10(high / low)
    if decades < 0.8:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 2.5 else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_locator(NullLocator())


def keep_y_ticks(axes: Axes, low: float, high: float) -> None:
    """Drop the ticks of a margin in which no value can lie."""
    bottom, top = axes.get_ylim()
    axes.set_yticks([y for y in axes.get_yticks() if max(low, bottom) <= y <= min(high, top)])


def say_empty(axes: Axes) -> None:
    axes.set(xticks=[], yticks=[])
    axes.text(0.5, 0.5, "nothing to plot", color=GREY, ha="center", transform=axes.transAxes)


def _wrap(paragraphs: Sequence[str], inches: float) -> str:
    width = int(inches / _CHARACTER)
    return "\n".join(textwrap.fill(printable(paragraph), width) for paragraph in paragraphs)


def _height(text: str) -> float:
    return _LINE * len(text.splitlines())
