"""Names for classes: the mechanism behind `register_attention` and `register_task`."""

import re
from collections.abc import Callable, Iterator
from importlib.metadata import entry_points
from typing import Generic, TypeVar

from lra.common.errors import InputError, describe, unknown
from lra.common.options import Configurable

Base = TypeVar("Base", bound=Configurable)
Registered = TypeVar("Registered", bound=type)

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


class Registry(Generic[Base]):
    """Classes by name. Built-in ones and entry points are imported at the first look-up."""

    def __init__(
        self, kind: str, base: type[Base], entry_point: str, import_builtins: Callable[[], None]
    ) -> None:
        self.kind = kind
        self._base = base
        self._entry_point = entry_point
        self._import_builtins = import_builtins
        self._classes: dict[str, type[Base]] = {}
        self._discovered = False

    def register(self, name: str) -> Callable[[Registered], Registered]:
        """A class decorator. Defining the same class again, as notebooks do, replaces it."""
        if not isinstance(name, str) or not NAME.fullmatch(name) or name == "all":
            raise InputError(
                f"{name!r} cannot name this {self.kind}: use up to 64 letters, digits, '-' and "
                f"'_', as in @lra.register_{self.kind}(\"mine\")."
            )

        def decorate(cls: Registered) -> Registered:
            if not issubclass(cls, self._base):
                raise InputError(f"{cls.__name__} must subclass lra.{self._base.__name__}.")
            holder = self._classes.get(name)
            if holder is not None and _origin(holder) != _origin(cls):
                raise InputError(
                    f"The {self.kind} name {name!r} is claimed by both {_origin(holder)} and "
                    f"{_origin(cls)}. Choose another name."
                )
            self._classes[name] = cls
            return cls

        return decorate

    def __getitem__(self, name: str) -> type[Base]:
        if name not in self:
            raise unknown(self.kind, name, self)
        return self._classes[name]

    def __contains__(self, name: object) -> bool:
        self._discover()
        return name in self._classes

    def __iter__(self) -> Iterator[str]:
        self._discover()
        return iter(list(self._classes))

    def _discover(self) -> None:
        if self._discovered:
            return
        self._import_builtins()
        for entry in entry_points(group=self._entry_point):
            try:
                loaded = entry.load()
            except Exception as error:
                raise InputError(f"Entry point {entry.value}: {describe(error)}") from error
            if isinstance(loaded, type) and loaded not in self._classes.values():
                self.register(entry.name)(loaded)
        self._discovered = True


def _origin(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
