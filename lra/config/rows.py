"""A table's rows and columns as users write them: `local+softmax:window=32`, `recall:pairs=8`."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, Self

from lra.common.errors import InputError, unknown
from lra.common.options import parse_assignments, validate
from lra.common.settings import Recipe, Settings
from lra.models import ATTENTIONS
from lra.tasks import TASKS


@dataclasses.dataclass(frozen=True)
class Row:
    """A label, and the mixers, options and recipe that it stands for."""

    label: str
    parts: list[tuple[str, dict[str, Any]]]
    recipe: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def attention(self) -> str:
        return "+".join(name for name, _ in self.parts)

    def with_values(self, values: Mapping[str, Any], owner: str = "") -> Self:
        """Each key goes to every mixer that has such an option, or else to the recipe."""
        prefix = f"{owner or self.label}."
        parts, recipe = [(name, dict(options)) for name, options in self.parts], dict(self.recipe)
        for key, value in values.items():
            chosen, _, option = key.rpartition(".")
            takers = [
                (name, options)
                for name, options in parts
                if chosen in ("", name) and option in ATTENTIONS[name].option_fields()
            ]
            for name, options in takers:
                ATTENTIONS[name].resolve_options({option: value}, prefix[:-1])
                options[option] = value
            if takers:
                continue
            if key in Recipe.model_fields:
                recipe[key] = recipe_value(key, value, prefix)
            elif key in Settings.model_fields:
                raise InputError(
                    f"{prefix}{key}: a row cannot have its own {key}, or the table would be "
                    f"unfair. Set it for all rows: --set {key}={value}"
                )
            else:
                raise unknown("key", prefix + key, [prefix + known for known in self.known_keys()])
        return dataclasses.replace(self, parts=parts, recipe=recipe)

    def known_keys(self) -> list[str]:
        options = [key for name, _ in self.parts for key in ATTENTIONS[name].option_fields()]
        return [*options, *Recipe.model_fields]


def recipe_value(key: str, value: Any, prefix: str) -> Any:
    return getattr(validate(Recipe, {key: None if value == "auto" else value}, prefix), key)


def parse_row(text: str) -> Row:
    """What follows the last name is for all the mixers; what follows another, for that one."""
    pieces = [piece.split(":") for piece in re.split(r"(?<![0-9.][eE])\+|\+(?![0-9])", text)]
    names = [name.strip() for name, *_ in pieces]
    for name in names:
        if name not in ATTENTIONS:
            raise unknown("attention", name, ATTENTIONS)
    row = Row(text, [(name, {}) for name in names])
    row = row.with_values(parse_assignments(pieces[-1][1:]), row.attention)
    for index, (name, (_, *assignments)) in enumerate(zip(names, pieces[:-1], strict=False)):
        own = Row(name, [row.parts[index]], row.recipe).with_values(parse_assignments(assignments))
        row.parts[index] = own.parts[0]
        row.recipe.update(own.recipe)
    return row


def variant(label: str, table: Mapping[str, Any]) -> Row:
    values = dict(table)
    if label in ATTENTIONS or label in TASKS or label == "all":
        raise InputError(f"[variants.{label}]: that name is taken. Choose another label.")
    if not isinstance(text := values.pop("attention", None), str):
        raise InputError(f'[variants.{label}] needs a line such as attention = "linformer".')
    for name, inner in list(values.items()):  # TOML reads `local.window = 8` as a table
        if isinstance(inner, Mapping) and name in ATTENTIONS:
            values |= {f"{name}.{key}": value for key, value in values.pop(name).items()}
    return dataclasses.replace(parse_row(text), label=label).with_values(values)


@dataclasses.dataclass(frozen=True)
class Column:
    task: str
    options: dict[str, Any] = dataclasses.field(default_factory=dict)


def curriculum_of(column: Column, settings: Settings) -> list[Column]:
    """The data of each stage: the column's, under the stage's options."""
    stages = [
        parse_column(f"{column.task}:{each.partition(':')[2]}") for each in settings.curriculum
    ]
    return [Column(column.task, column.options | stage.options) for stage in stages]


def parse_column(text: str) -> Column:
    task, *assignments = text.split(":")
    options = parse_assignments(assignments)
    TASKS[task].resolve_options(options, task)
    return Column(task, options)
