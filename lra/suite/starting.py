"""`start_from`: which saved weights a cell begins with."""

import hashlib
from pathlib import Path

from lra.cell import Cell, Start, computation
from lra.common.errors import InputError
from lra.common.settings import DEFAULTS
from lra.suite.store import Store

_SHAPE_OF_BLOCKS = (
    *("layers", "heads", "width", "qkv_width", "mlp_width", "mlp", "convolution", "norm"),
    "attention_bias",
)


class Sources:
    """Reads each folder once."""

    def __init__(self) -> None:
        self._folders: dict[str, tuple[list[Cell], list[Cell]]] = {}  # all, and the trained

    def attach(self, cell: Cell) -> Cell:
        if not (given := cell.recipe.get("start_from")):
            return cell
        folder, _, task = given.rpartition("@")
        if not folder or Path(given).expanduser().is_dir():
            folder, task = given, ""
        store = Store(Path(folder).expanduser().resolve())
        if folder not in self._folders:
            self._folders[folder] = store.cells(), [found for found, _ in store.trained()]
        source = _choose(cell, *self._folders[folder], task, f"start_from={given}")
        for key in _SHAPE_OF_BLOCKS:
            if (saved := source.own_settings[key]) != cell.own_settings[key]:
                raise InputError(
                    f"{cell.title} has {key}={cell.own_settings[key]}, but its weights in {folder} "
                    f"have {key}={saved}."
                )
        same_tokens = source.inputs.tokens == cell.inputs.tokens
        same_answers = (source.task, source.inputs.num_classes) == (
            cell.task,
            cell.inputs.num_classes,
        )
        start = Start(store.work_folder(source), same_tokens, same_tokens and same_answers)
        recipe = cell.recipe | {"start_from": f"{source.task}-{_digest(source)}"}
        return cell.model_copy(update={"start": start, "recipe": recipe})


def _choose(cell: Cell, planned: list[Cell], trained: list[Cell], task: str, where: str) -> Cell:
    """Of the same mixer, the likest. It is chosen among all that were planned, so that a source
    that failed is an error, and never silently replaced by another."""
    found = [c for c in planned if c.attention == cell.attention and (not task or c.is_of(task))]
    for key in ("task", "column", "model", "options"):
        found = [other for other in found if getattr(other, key) == getattr(cell, key)] or found
    titles = {computation(c): c.model_copy(update={"seed": 0}).title for c in found}
    if len(titles) > 1:
        raise InputError(
            f"{where}: {cell.title} could start from {' or '.join(titles.values())}. Name "
            "a task, as in FOLDER@TASK, or keep the weights in a folder of their own."
        )
    for source in trained:
        if source.seed == cell.seed and computation(source) in titles:
            return source
    wanted = next(iter(titles.values()), cell.attention)
    raise InputError(f"{where}: no trained {wanted} with seed {cell.seed} is there.")


def _digest(source: Cell) -> str:
    """It follows what was computed: neither where that lies, nor which settings exist by now."""
    stated = {k: v for k, v in source.own_settings.items() if k not in DEFAULTS or DEFAULTS[k] != v}
    bare = source.model_copy(update={"settings": stated, "recipe": {}})
    return hashlib.sha256(computation(bare).encode()).hexdigest()[:8]
