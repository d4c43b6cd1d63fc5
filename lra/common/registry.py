"""Names for classes: the mechanism behind `register_attention` and `register_task`."""

import inspect
import pkgutil
import re
import sys
import typing
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from lra.common.errors import InputError, describe, unknown
from lra.common.options import Configurable

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


class Registry[Base: Configurable]:
    """Classes by name. Built-in ones and entry points are imported at the first look-up."""

    def __init__(self, kind: str, base: type[Base], entry_point: str, package: str) -> None:
        self.kind = kind
        self._base = base
        self._entry_point = entry_point
        self._package = package
        self._classes: dict[str, type[Base]] = {}
        self._discovered = False

    def register[Registered: type[Any]](self, name: str) -> Callable[[Registered], Registered]:
        """A class decorator. Defining the same class again, as notebooks do, replaces it."""
        if not isinstance(name, str) or not NAME.fullmatch(name) or name == "all":
            raise InputError(
                f"{name!r} cannot name this {self.kind}: use up to 64 letters, digits, '-' and "
                f"'_', as in @lra.register_{self.kind}(\"mine\")."
            )

        def decorate(cls: Registered) -> Registered:
            if self._base not in getattr(cls, "__mro__", ()):
                bases = {f"lra.{self._base.__name__}", f"lra.{self.kind.capitalize()}"}
                raise InputError(f"{cls.__name__} must subclass {' or '.join(sorted(bases))}.")
            if not cls.__module__.startswith("lra."):
                self._import_builtins()  # first, so that a clash is laid at the plug-in's door
            holder = self._classes.get(name)
            if holder is not None and self._is_alias(cls, holder):
                return typing.cast(Registered, holder)
            if holder is not None and not _redefines(cls, holder):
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

    def _is_alias(self, cls: type, holder: type) -> bool:
        """In a clone, `import models.softmax` runs the file of `lra.models.softmax` once more."""
        in_package = holder.__module__.startswith(f"{self._package}.")
        return (
            in_package and f"lra.{_origin(cls)}" == _origin(holder) and _file(cls) == _file(holder)
        )

    def _import_builtins(self) -> None:
        """Every file in the package's folder, so that a user can drop one in."""
        found = pkgutil.iter_modules(import_module(self._package).__path__)
        for name in (module.name for module in found if not module.ispkg):
            try:
                import_module(f"{self._package}.{name}")
            except Exception as error:
                raise InputError(describe(error)) from error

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


def _redefines(cls: type, holder: type) -> bool:
    """Whether `cls` comes from running the code that defined `holder` again."""
    is_gone = getattr(sys.modules.get(cls.__module__), holder.__name__, None) is not holder
    return _origin(cls) == _origin(holder) or (cls.__module__ == holder.__module__ and is_gone)


def _file(cls: type) -> Path:
    return Path(inspect.getfile(cls)).resolve()


def _origin(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
