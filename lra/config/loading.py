"""Reads presets and config files, and runs plug-ins. Resolving a request then changes nothing."""

import dataclasses
import hashlib
import sys
import tomllib
import types
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import pydantic

from lra.common.errors import InputError, describe, unknown
from lra.common.options import validate
from lra.models import ATTENTIONS
from lra.models.kernels.xla import off_the_accelerator
from lra.tasks import TASKS, register_datasets

MODULE_PREFIX = "lra_plugin_"
MAX_CONFIG_BYTES = 2**20
_PRESETS = Path(__file__).parent / "presets"


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise InputError(f"{path}: larger than the 1 MiB that a config file may have.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}.") from None


@dataclasses.dataclass(frozen=True)
class Preset:
    name: str
    description: str
    tasks: list[str]
    values: dict[str, Any]  # the same keys as `--set`
    more_models: list[str] = dataclasses.field(default_factory=list)  # beside the core seven
    offline: bool = False  # never download; stand in for data that is not prepared
    smoke_test: bool = False  # too short to rank models, except on probes
    speed: dict[str, Any] = dataclasses.field(default_factory=dict)  # for `lra speed` alone
    scales_options: bool = False  # windows and the like shrink in proportion below 1,024 tokens


def preset_names() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.toml"))


def load_preset(name: str) -> Preset:
    if name not in preset_names():
        raise unknown("preset", name, preset_names())
    values = read_toml(_PRESETS / f"{name}.toml")
    return Preset(name=name, **values.pop("about"), values=values)


class Selection(pydantic.BaseModel):
    """A config file's keys that are no settings or options. Flags replace those before `name`."""

    preset: str | None = None
    tasks: list[str] | None = None
    models: list[str] | None = None
    seeds: list[Annotated[int, pydantic.Field(ge=0, lt=2**31)]] = [0]
    lengths: list[pydantic.PositiveInt] = [1024, 2048, 3072, 4096]
    tune: dict[str, list[Any]] = {}
    match_parameters: str | None = None
    name: str | None = pydantic.Field(None, pattern=r"^\w[\w.+ -]{0,63}$")  # of the protocol
    plugins: list[Path] = []
    variants: dict[str, dict[str, Any]] = {}
    datasets: dict[str, dict[str, Any]] = {}


@dataclasses.dataclass
class UserFiles:
    """What the user's files say. Of several config files, the later one wins."""

    selection: dict[str, Any] = dataclasses.field(default_factory=dict)
    values: list[tuple[Path, dict[str, Any]]] = dataclasses.field(default_factory=list)
    named: tuple[int, Selection] | None = None  # which of those names a protocol, and its choices
    plugins: list[Path] = dataclasses.field(default_factory=list)
    mixers: list[str] = dataclasses.field(default_factory=list)  # those that the files define
    tasks: list[str] = dataclasses.field(default_factory=list)


def load_files(configs: Sequence[Path] = (), plugins: Sequence[Path] = ()) -> UserFiles:
    files, paths, datasets = UserFiles(), list(plugins), []
    for config in configs:
        values = _with_folders_beside(read_toml(config), config.parent)
        given = {key: values.pop(key) for key in Selection.model_fields if key in values}
        chosen = validate(Selection, given, f"{config}: ")
        paths += [config.parent / path for path in chosen.plugins]
        datasets.append((chosen.datasets, config))
        variants = files.selection.get("variants", {})
        for label, table in chosen.variants.items():
            variants[label] = table if "attention" in table else variants.get(label, {}) | table
        files.selection |= given | {"variants": variants}
        files.values.append((config, values))
        if chosen.name:
            _check_name(chosen.name, files.selection.get("preset"), config)
            chosen.preset = files.selection["preset"]
            files.named = len(files.values) - 1, chosen
    files.plugins = list(dict.fromkeys(path.resolve() for path in paths))
    with off_the_accelerator():  # a plug-in may compute as it is imported
        modules = {load_plugin(path).__name__ for path in files.plugins}
        files.mixers = [name for name in ATTENTIONS if ATTENTIONS[name].__module__ in modules]
        files.tasks = [name for name in TASKS if TASKS[name].__module__ in modules]
    for tables, config in datasets:
        register_datasets(tables, config.parent, config)
        files.tasks += tables
    return files


def _with_folders_beside(table: dict[str, Any], folder: Path, depth: int = 3) -> dict[str, Any]:
    """Like every path in a config file, `start_from` is relative to that file."""
    for key, value in table.items():
        if isinstance(value, dict) and depth:
            _with_folders_beside(value, folder, depth - 1)
        elif key.rpartition(".")[2] == "start_from" and isinstance(value, str) and value != "auto":
            table[key] = str(folder / Path(value).expanduser())
    return table


def _check_name(name: str, preset: str | None, config: Path) -> None:
    if name.lower() in preset_names():
        raise InputError(f"{config}: {name} is a preset. Give the protocol another name.")
    if preset is None:
        raise InputError(
            f'{config}: a protocol says what it starts from, in a line such as preset = "laptop".'
        )


def load_plugin(file: Path) -> types.ModuleType:
    """Run the file afresh, under a module name of its own: it may well be called `models.py`."""
    path = file.resolve()
    if not path.is_file():
        raise InputError(f"{file}: no such plug-in file.")
    module = types.ModuleType(MODULE_PREFIX + hashlib.sha256(bytes(path)).hexdigest()[:12])
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for its neighbours; last, so that it shadows nothing
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(describe(error)) from error
    return module
