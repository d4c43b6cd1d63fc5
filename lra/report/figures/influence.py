"""What each output of a trained model's mixers depends on."""

import math
import textwrap

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from lra.report.document import printable
from lra.report.figures import styled
from lra.report.figures.chart import Canvas

_DECADES = 4
_COLUMNS = 512  # more would be dropped, and not drawn, at a page's resolution


def influence_figure(title: str, maps: np.ndarray, spans: pd.DataFrame) -> Figure:
    """`maps` is [layers, queries, length]."""
    layers, _, length = maps.shape
    maps = np.maximum.reduceat(maps, range(0, length, math.ceil(length / _COLUMNS)), axis=2)
    top = maps.max() or 1
    across = min(layers, 3)
    down = math.ceil(layers / across)
    with styled(Canvas({})):
        figure = Figure((2.5 * across + 1.2, 2.6 * down + 0.6), layout="constrained")
        figure.suptitle(textwrap.fill(printable(title), 40 * across), size=9)
        for layer, shares in enumerate(maps):
            axes = figure.add_subplot(down, across, layer + 1)
            image = axes.imshow(
                shares,
                cmap="Blues",
                norm=LogNorm(top / 10**_DECADES, top),
                extent=(0, length, length, 0),
                interpolation="nearest",
            )
            axes.set_title(f"Layer {layer}: span {spans['influence'][layer]:,.1f}")
            axes.set(xlabel="Input position", ylabel="Output position")
            axes.grid(False)
        figure.colorbar(image, ax=figure.axes, label="Share of an output's gradient", shrink=0.8)
    return figure
