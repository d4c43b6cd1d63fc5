"""A cell: one model on one task with one seed, or at one length. It is all that a worker needs."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any, NamedTuple, Self

from lra.common.settings import Execution, Inputs, Settings
from lra.records import Experiment


class Start(NamedTuple):
    """Saved weights that training begins with."""

    folder: Path  # of the cell that has them
    takes_embedding: bool
    takes_head: bool


class Cell(Experiment):
    inputs: Inputs
    data_path: Path | None = None
    curriculum_paths: tuple[Path, ...] = ()
    start: Start | None = None
    twins: tuple[str, ...] = ()  # the ids of cells that compute the same under another name

    @property
    def own(self) -> Settings:
        return Settings(**self.own_settings)

    @property
    def parts(self) -> list[tuple[str, dict[str, Any]]]:
        """Each mixer's name and options, in the order of the layers."""
        names = self.attention.split("+")
        return [
            (name, {k.removeprefix(at): v for k, v in self.options.items() if k.startswith(at)})
            for name, at in zip(names, _prefixes(names), strict=True)
        ]

    def named(self, attempt: int = 0) -> Self:
        """With the id that it gets in a folder that does not know it yet."""
        label = re.sub(r"[^A-Za-z0-9_]+", "-", self.model)[:40].strip("-")
        place = self.task if self.kind == "train" else f"speed-{self.length}"
        digest = hashlib.sha256(f"{slot(self)}{computation(self)}{attempt}".encode()).hexdigest()
        return self.model_copy(update={"id": f"{place}-{label}-{digest[:12]}.seed{self.seed}"})


def computation(cell: Experiment) -> str:
    """Equal for cells that, given a seed, compute the same. Labels are no part of it."""
    return _key(cell, cell.own_settings, cell.attention, cell.options, cell.code)


def slot(cell: Experiment) -> str:
    """Equal for cells that a table would show in the same place."""
    return _key(cell, cell.settings, cell.model)


def _key(cell: Experiment, settings: dict[str, Any], *more: Any) -> str:
    if cell.kind == "train":
        settings = {k: v for k, v in settings.items() if k not in Execution.model_fields}
    fingerprint = cell.data and [cell.data.fingerprint, *cell.data.curriculum]
    return json.dumps(
        [cell.kind, cell.preset, cell.task, fingerprint, settings, *more], sort_keys=True
    )


def joined_options(parts: list[tuple[str, dict[str, Any]]]) -> dict[str, Any]:
    """As a record holds them: `window` for one mixer, and `local.window` in a hybrid."""
    prefixes = _prefixes([name for name, _ in parts])
    return {
        prefix + key: value
        for prefix, (_, options) in zip(prefixes, parts, strict=True)
        for key, value in options.items()
    }


def _prefixes(names: list[str]) -> list[str]:
    if len(names) == 1:
        return [""]
    return [f"{n}#{i}." if names.count(n) > 1 else f"{n}." for i, n in enumerate(names, 1)]
