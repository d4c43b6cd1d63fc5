"""Suites and checks from a script or a notebook."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

import pandas as pd
from rich.console import Console

from lra.commands import check_rows, run_suite
from lra.common.errors import InputError
from lra.common.options import validate
from lra.config.loading import load_files
from lra.config.request import Request
from lra.models import ATTENTIONS, Mixer
from lra.records import Kind
from lra.report import results_frame
from lra.suite.policy import Policy

Model = str | type[Mixer]
PathLike = str | Path


class Running(TypedDict, total=False):
    """The flags of the panels "Running" and "More hardware" in `lra run --help`."""

    memory_limit: str | int
    timeout: float
    checkpoint_every: float
    fit: bool
    rerun: bool
    skip_check: bool
    jobs: int
    executor: Literal["local", "slurm"]
    slurm: dict[str, str]
    coordinator: str
    hosts: int
    host_index: int


def run(
    models: Iterable[Model] | Model | None = None,
    tasks: Iterable[str] | str | None = None,
    *,
    seeds: Iterable[int] | None = None,
    tune: Mapping[str, Iterable[Any]] | None = None,
    match_parameters: Model | None = None,
    preset: str | None = None,
    out: PathLike | None = None,
    data_dir: PathLike | None = None,
    config: Iterable[PathLike] | PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Iterable[PathLike] | PathLike = (),
    quiet: bool = False,
    **running: Unpack[Running],
) -> pd.DataFrame:
    """Do what `lra run` does, and return its cells as the rows of `results.csv`.

    A model is a registered class, or a row as on the command line (`"linformer:rank=64"`).
    `overrides` holds `--set` keys, and `tune` the values to try for each of its keys.
    """
    return _suite("train", locals())


def speed(
    models: Iterable[Model] | Model | None = None,
    lengths: Iterable[int] | None = None,
    *,
    match_parameters: Model | None = None,
    preset: str | None = None,
    out: PathLike | None = None,
    data_dir: PathLike | None = None,
    config: Iterable[PathLike] | PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Iterable[PathLike] | PathLike = (),
    quiet: bool = False,
    **running: Unpack[Running],
) -> pd.DataFrame:
    """Do what `lra speed` does, and return its cells as `run` does."""
    return _suite("speed", locals())


def check_attention(model: Model, *, quiet: bool = False, **options: Any) -> dict[str, str]:
    """Do what `lra check` does. Returns the problem of each failed check, so empty is good."""
    request = Request(files=load_files(), models=[_name(model)])
    request.rows = [row.with_values(options) for row in request.rows]
    checked = check_rows(request, Console(quiet=quiet)).values()
    return {each.check: each.problem or "" for failures in checked for each in failures}


def _suite(kind: Kind, given: dict[str, Any]) -> pd.DataFrame:
    files = load_files(*([*map(_path, _listed(given[key]) or ())] for key in ("config", "plugins")))
    lists = {key: _listed(given.get(key)) for key in ("models", "tasks", "seeds", "lengths")}
    lists["models"] = lists["models"] and [_name(model) for model in lists["models"]]
    chosen = {"preset": given["preset"], "tune": given.get("tune"), **lists}
    chosen["match_parameters"] = given["match_parameters"] and _name(given["match_parameters"])
    request = Request(kind, files, given["overrides"], **chosen)
    out, data_dir = (given[key] and _path(given[key]) for key in ("out", "data_dir"))
    policy, console = validate(Policy, given["running"]), Console(quiet=given["quiet"])
    return results_frame(run_suite(request, policy, out, data_dir, console))


def _name(model: Model) -> str:
    if isinstance(model, str):
        return model
    for name in ATTENTIONS:
        if ATTENTIONS[name] is model:
            return name
    raise InputError(f'{model!r} is not registered: put @lra.register_attention("name") above it.')


def _listed(items: Any) -> list[Any] | None:
    if items is None:
        return None
    return [items] if isinstance(items, str | int | type | Path) else list(items)


def _path(path: PathLike) -> Path:
    return Path(path).expanduser()
