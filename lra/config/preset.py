"""The protocols that ship with the package."""

import dataclasses
from pathlib import Path
from typing import Any

from lra.common.errors import unknown
from lra.config.layers import read_toml

_FOLDER = Path(__file__).parent / "presets"


@dataclasses.dataclass(frozen=True)
class Preset:
    name: str
    description: str
    tasks: list[str]
    values: dict[str, Any]  # the same keys as `--set`
    offline: bool = False  # never download; stand in for data that is not prepared
    speed: dict[str, Any] = dataclasses.field(default_factory=dict)  # for `lra speed` alone
    # Options, as MODEL.OPTION, that shrink in proportion below 1,024 tokens.
    scaled_options: list[str] = dataclasses.field(default_factory=list)


def preset_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def load_preset(name: str) -> Preset:
    if name not in preset_names():
        raise unknown("preset", name, preset_names())
    values = read_toml(_FOLDER / f"{name}.toml")
    return Preset(name=name, **values.pop("about"), values=values)
