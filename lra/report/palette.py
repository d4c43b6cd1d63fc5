"""One colour and one marker for each model, the same in every figure."""

from collections.abc import Iterable
from dataclasses import dataclass

from matplotlib.typing import LineStyleType

from lra.common.built_in import BUILT_IN_MODELS
from lra.report.comparisons import Model

# Okabe and Ito's colours for the core models, then Paul Tol's: both sets were made for
# colour-blind readers. Sixteen hues are still too many, so a marker or a label always goes along.
_COLOURS = [
    *("#000000", "#999999", "#E69F00", "#56B4E9", "#009E73", "#CC79A7", "#0072B2", "#D55E00"),
    *("#332288", "#999933", "#882255", "#44AA99", "#DDCC77", "#AA4499", "#117733", "#663333"),
]
_MARKERS = "osv^D<>ph*Pd8"  # no crosses, which mean failure; their number is coprime to 16
_LINES: tuple[LineStyleType, ...] = ("solid", "dashed", "dashdot")


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str
    line: LineStyleType


def assign_looks(models: Iterable[Model]) -> dict[Model, Look]:
    """A built-in model looks the same in every report. Others take the looks that are left."""
    ordered = list(dict.fromkeys(models))
    slots = {m: BUILT_IN_MODELS.index(m.name) for m in ordered if m.name in BUILT_IN_MODELS}
    others = [model for model in ordered if model not in slots]
    # The later colours go first, so that a user's model is not taken for a core one.
    candidates = [*range(8, 16), *range(8), *range(16, 16 + len(others))]
    free = [slot for slot in candidates if slot not in slots.values()]
    slots |= dict(zip(others, free, strict=False))
    return {
        model: Look(
            _COLOURS[slot % len(_COLOURS)],
            _MARKERS[slot % len(_MARKERS)],
            _LINES[slot // 8 % len(_LINES)],
        )
        for model, slot in slots.items()
    }
