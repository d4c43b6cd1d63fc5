"""Typed options, declared as annotated class attributes with a default."""

import functools
import tomllib
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

import pydantic
from pydantic.fields import FieldInfo

from lra.common.errors import InputError, unknown


def option(default: Any, help: str = "", **limits: Any) -> Any:
    """An option with a help text and limits (`ge`, `gt`, `le`, `lt`, `multiple_of`)."""
    return pydantic.Field(default, description=help, **limits)


class Configurable:
    """A class whose annotated public attributes with defaults are its options."""

    @classmethod
    def option_fields(cls) -> dict[str, FieldInfo]:
        return _schema(cls).model_fields

    @classmethod
    def resolve_options(cls, given: Mapping[str, Any], owner: str = "") -> dict[str, Any]:
        """Every option's value, checked and converted (`"128"` becomes 128)."""
        return validate(_schema(cls), given, f"{owner or cls.__name__}.").model_dump(mode="json")

    def set_options(self, given: Mapping[str, Any]) -> None:
        for name, value in validate(_schema(type(self)), given, f"{type(self).__name__}."):
            setattr(self, name, value)


def validate[Model: pydantic.BaseModel](
    schema: type[Model], given: Mapping[str, Any], prefix: str = ""
) -> Model:
    """Validate with pydantic, and word its first complaint for the user."""
    for key in given:
        if key not in schema.model_fields:
            raise unknown("key", prefix + key, [prefix + name for name in schema.model_fields])
    try:
        return schema.model_validate(dict(given))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ")
        if not first["loc"]:
            raise InputError(f"{reason}.") from None
        if first["type"] == "missing":
            raise InputError(f"{prefix}{first['loc'][0]} is required.") from None
        raise InputError(f"{prefix}{first['loc'][0]}={first['input']!r}: {reason}.") from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` flags. Values stay text for pydantic to convert, but for lists."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not key:
            raise InputError(f"{assignment!r} is not KEY=VALUE.")
        try:
            values[key] = tomllib.loads(f"list = {text}")["list"] if text[:1] == "[" else text
        except (tomllib.TOMLDecodeError, RecursionError):
            raise InputError(f"{key}: {text[:60]!r} is not a list such as [1, 2].") from None
    return values


def _build_schema(cls: type) -> type[pydantic.BaseModel]:
    fields: dict[str, Any] = {}
    constants = set()
    for owner in reversed(cls.__mro__):
        if not issubclass(owner, Configurable):
            continue
        # Only this class's own annotations: those of nnx.Module do not all resolve.
        own = type("Own", (), {"__annotations__": owner.__annotations__})
        own.__module__ = owner.__module__
        for name, hint in typing.get_type_hints(own, include_extras=True).items():
            if typing.get_origin(hint) is ClassVar:
                constants.add(name)
            elif name not in constants and not name.startswith("_") and hasattr(cls, name):
                fields[name] = (hint, getattr(cls, name))
    config = pydantic.ConfigDict(allow_inf_nan=False, validate_default=True)
    return pydantic.create_model(f"{cls.__name__}Options", __config__=config, **fields)


_schema: Callable[[type], type[pydantic.BaseModel]] = functools.cache(_build_schema)
