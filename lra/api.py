"""Suites and checks from a script or a notebook."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console

from lra.check.show import check_and_show
from lra.common.errors import InputError
from lra.common.options import validate
from lra.config.request import Request, parse_row
from lra.models import ATTENTIONS, Attention
from lra.records import Kind
from lra.report import results_frame
from lra.suite.run import run_suite
from lra.suite.supervisor import Policy

Model = str | type[Attention]
PathLike = str | Path


def run(
    models: Iterable[Model] | Model | None = None,
    tasks: Iterable[str] | str | None = None,
    *,
    seeds: Iterable[int] | None = None,
    **common: Any,
) -> pd.DataFrame:
    """Do what `lra run` does, and return its cells as the rows of `results.csv`.

    A model is a name, a name with options (`"linformer:rank=64"`) or a registered class. The
    other keywords are `preset`, `out`, `data_dir`, `config`, `overrides` (a dict of `--set`
    keys), `plugins`, `quiet`, and the flags `memory_limit`, `timeout`, `fit`, `jobs` and so on.
    """
    return _suite("train", models, {"tasks": _listed(tasks), "seeds": _listed(seeds)}, **common)


def speed(
    models: Iterable[Model] | Model | None = None,
    lengths: Iterable[int] | None = None,
    **common: Any,
) -> pd.DataFrame:
    """Do what `lra speed` does. It takes the keywords of `run`."""
    return _suite("speed", models, {"lengths": _listed(lengths)}, **common)


def check_attention(model: Model, *, quiet: bool = False, **options: Any) -> dict[str, str]:
    """Do what `lra check` does. Returns the problem of each failed check, so empty is good."""
    row = parse_row(_name(model))
    attention = ATTENTIONS[row.attention]
    options = attention.resolve_options(row.options | options, row.attention)
    failures = check_and_show(row.label, attention, options, Console(quiet=quiet))
    return {failure.check: failure.problem or "" for failure in failures}


def _suite(
    kind: Kind,
    models: Iterable[Model] | Model | None,
    selection: dict[str, Any],
    /,
    *,
    preset: str | None = None,
    out: PathLike | None = None,
    data_dir: PathLike | None = None,
    config: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Iterable[PathLike] = (),
    quiet: bool = False,
    **policy: Any,
) -> pd.DataFrame:
    listed = _listed(models)
    request = Request(
        kind,
        preset=preset,
        models=listed and [_name(model) for model in listed],
        config=_path(config),
        overrides=overrides,
        plugins=[Path(plugin) for plugin in _listed(plugins) or ()],
        **selection,
    )
    console = Console(quiet=quiet)
    return results_frame(
        run_suite(request, validate(Policy, policy), _path(out), _path(data_dir), console)
    )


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


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path).expanduser()
