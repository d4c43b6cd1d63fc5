"""`--match-parameters`: each row gets the MLP that brings it nearest to another row's size."""

import json

import numpy as np

from lra.cell import Cell
from lra.common.errors import InputError, describe
from lra.common.options import validate
from lra.common.settings import MAX_WIDTH, Architecture, Settings
from lra.models.core.encoder import Part
from lra.models.core.heads import Model
from lra.models.kernels.xla import off_the_accelerator
from lra.records import SIZE_TOLERANCE, Sizing
from lra.training.objectives import objective_for

_PROBED = (2, 4, 6)  # the count is at most quadratic in the MLP's width, so three of them fix it


def sized(cells: list[Cell], like: Cell) -> list[Cell]:
    """The cells of one column. One that no MLP brings near enough keeps its own."""
    found: dict[str, int] = {}
    with off_the_accelerator():
        like = like.model_copy(update={"inputs": cells[0].inputs})
        sizing = Sizing(row=like.model, parameters=_model(like, like.own.mlp_width).size)

        def resized(cell: Cell) -> Cell:
            shape = [cell.own_settings[key] for key in (*Architecture.model_fields, "pretraining")]
            key = json.dumps([cell.attention, cell.options, shape])
            if key not in found:
                found[key] = _mlp_width(cell, sizing.parameters)
            recipe = cell.recipe | {"mlp_width": found[key]}
            validate(Settings, cell.settings | recipe)
            recipe = {key: value for key, value in recipe.items() if value != cell.settings[key]}
            return cell.model_copy(update={"recipe": recipe, "sizing": sizing})

        return [resized(cell) for cell in cells]


def _mlp_width(cell: Cell, wanted: int) -> int:
    models = [_model(cell, width) for width in _PROBED]
    widths = np.arange(1, 4 * MAX_WIDTH + 1)
    sizes = np.polyval(np.polyfit(_PROBED, [model.size for model in models], 2), widths)
    nearest = abs(sizes - wanted).argmin()
    # Without an MLP in the blocks only the head would grow, which makes no model the equal of one.
    has_mlp = any(block.has_mlp for block in models[0].encoder.blocks)
    is_near = abs(sizes[nearest] - wanted) <= SIZE_TOLERANCE * wanted
    return int(widths[nearest]) if has_mlp and is_near else cell.own.mlp_width


def _model(cell: Cell, mlp_width: int) -> Model:
    settings = cell.own.model_copy(update={"mlp_width": mlp_width})
    try:
        return objective_for(cell.inputs).model(settings, Part.named(cell.parts))
    except Exception as error:  # from a plug-in's `setup`
        raise InputError(f"{cell.model} cannot be built: {describe(error)}") from error
