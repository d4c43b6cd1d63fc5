"""Choose, order and rename the rows of comparisons. The records stay as they are."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from lra.common.errors import InputError, unknown
from lra.report.analysis.comparison import Comparison, Model

Renames = Mapping[str, str] | Sequence[str]  # or each as OLD=NEW


def select(
    comparisons: Sequence[Comparison], models: Sequence[str] | None, rename: Renames
) -> list[Comparison]:
    """A name is a label, which stands for all its rows, or one row as the tables print it."""
    known = [name for each in comparisons for m in each.models for name in (m.label, m.name)]
    new_names = rename if isinstance(rename, Mapping) else _parse(rename, known)
    if models is not None and not models:
        raise InputError("--models names no model.")
    for name in [*(models or ()), *new_names]:
        if name not in known:
            raise unknown("model", name, dict.fromkeys(known))
    for old, new in new_names.items():
        if not new.strip():
            raise InputError(f"--rename gives {old!r} an empty name.")
    chosen = (_with_rows(each, _rows(each, models, new_names)) for each in comparisons)
    return [comparison for comparison in chosen if comparison.columns]


def baseline(comparison: Comparison, name: str) -> Model | None:
    """The row of that original name, if this comparison has it."""
    named = [model for model in comparison.models if replace(model, alias="").name == name]
    rows = named or [model for model in comparison.models if name in (model.label, model.name)]
    if len(rows) > 1:
        raise InputError(f"--against {name!r} could be {' or '.join(repr(m.name) for m in rows)}.")
    return next(iter(rows), None)


def _parse(assignments: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    """Either side may hold an equals sign, as in `linformer:rank=64=Linformer (k=64)`."""
    new_names: dict[str, str] = {}
    for text in assignments:
        if "=" not in text or text in known:
            raise InputError(f"--rename {text!r}: expected OLD=NEW.")
        splits = [(text[: m.start()].strip(), text[m.end() :]) for m in re.finditer("=", text)]
        # If no split gives a known name, the error is about the one that skips `:option=`.
        guess = splits[min(splits[0][0].count(":"), len(splits) - 1)]
        old, new = next((split for split in reversed(splits) if split[0] in known), guess)
        if new_names.setdefault(old, new) != new:
            raise InputError(f"--rename gives {old!r} two names.")
    return new_names


def _rows(
    comparison: Comparison, models: Sequence[str] | None, new_names: Mapping[str, str]
) -> dict[Model, Model]:
    """Each chosen row, in order, and what it becomes."""
    chosen = comparison.models
    if models is not None:
        chosen = [model for name in models for model in chosen if name in (model.label, model.name)]
    rows = {model: _renamed(model, new_names) for model in chosen}
    for name, count in Counter(model.name for model in rows.values()).items():
        if count > 1 and new_names:
            raise InputError(f"--rename would leave {count} rows named {name!r}.")
    return rows


def _renamed(model: Model, new_names: Mapping[str, str]) -> Model:
    own = new_names.get(model.name)
    new = (own or new_names.get(model.label, "")).strip()
    # A new label still needs what tells its rows apart, and no name may hide older code.
    keeps_variant = new and model.variant and (model.is_outdated or not own)
    return replace(model, alias=f"{new} ({model.variant})" if keeps_variant else new)


def _with_rows(comparison: Comparison, rows: Mapping[Model, Model]) -> Comparison:
    columns = [
        replace(column, timed={rows[m]: runs for m, runs in column.timed.items() if m in rows})
        for column in comparison.columns
    ]
    return replace(comparison, columns=[c for c in columns if c.timed], order=list(rows.values()))
