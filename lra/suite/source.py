"""A hash of the code that an attention runs, so that an edit is never answered from a record."""

import ast
import dis
import functools
import hashlib
import importlib.util
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from lra.common.errors import is_library

_ENCODER = "lra.models.core.encoder"
# Raise it with any change to `lra.training` that moves a figure, so that no old record answers.
_HARNESS_VERSION = 1


def lives_in_a_file(cls: type) -> bool:
    """Whether another process can find the class by name, unlike one in a script or notebook."""
    module = sys.modules.get(cls.__module__)
    has_file = cls.__module__ != "__main__" and getattr(module, "__file__", None) is not None
    return has_file and "<locals>" not in cls.__qualname__


def source_hash(cls: type) -> str:
    """Covers the class's file, the encoder, and the zoo's and the user's own files that those
    import. Comments, docstrings and layout do not count."""
    walker = _Walker(cls.__module__.partition(".")[0])
    walker.add_module(_ENCODER)
    walker.add((_HARNESS_VERSION, cls))
    return hashlib.sha256("\n".join([*walker.parts, *sorted(walker.files)]).encode()).hexdigest()[
        :16
    ]


class _Walker:
    def __init__(self, own_package: str) -> None:
        self.parts: list[str] = []
        self.files: list[str] = []
        self._own_package = own_package
        self._seen: set[Any] = set()

    def add_module(self, name: str) -> None:
        if name not in self._seen and (path := self._own_file(name)):
            self._seen.add(name)
            package = name if path.stem == "__init__" else name.rpartition(".")[0]
            code, imports = _parse(path.read_bytes(), package)
            self.files.append(code)
            for imported in imports:
                self.add_module(imported)

    def _own_file(self, name: str) -> Path | None:
        top = name.partition(".")[0]
        if top == "__main__" or (top == "lra" and not name.startswith("lra.models.")):
            return None
        if top not in ("lra", self._own_package) and is_library(_origin(top) or ""):
            return None
        file = _origin(name)
        return Path(file) if file and file.endswith(".py") else None

    def add(self, value: Any) -> None:
        """Code without a file of its own is taken from memory, with whatever it refers to."""
        if isinstance(value, str | bytes | int | float | complex | None):
            self.parts.append(repr(value))
        elif isinstance(value, set | frozenset):
            self.add(sorted(value, key=repr))
        elif isinstance(value, tuple | list | dict):
            self.parts.append(f"[{len(value)}")
            for item in value.items() if isinstance(value, dict) else value:
                self.add(item)
        elif isinstance(value, types.CodeType):
            self.add((value.co_code, value.co_names, value.co_consts))
        elif isinstance(value, types.ModuleType):
            self.parts.append(value.__name__)
            self.add_module(value.__name__)
        elif isinstance(value, type | types.FunctionType):
            self._add_definition(value)
        elif isinstance(value, property | staticmethod | classmethod) or hasattr(
            value, "__wrapped__"
        ):
            self.add(value.fget if isinstance(value, property) else value.__wrapped__)
            self.add([getattr(value, rule, None) for rule in ("fwd", "bwd", "jvp")])  # of JAX
        elif hasattr(value, "__array__"):
            self.parts.append(hashlib.sha256(np.asarray(value).tobytes()).hexdigest())
        else:
            self.parts.append(hashlib.sha256(cloudpickle.dumps(value)).hexdigest())

    def _add_definition(self, value: Any) -> None:
        self.parts.append(value.__name__)
        if value in self._seen:
            return
        self._seen.add(value)
        if lives_in_a_file(value) or value.__module__ in sys.builtin_module_names:
            self.add_module(value.__module__)
        elif isinstance(value, type):
            self.add(value.__bases__)
            options = value.option_fields() if hasattr(value, "option_fields") else ()
            for name, member in sorted(vars(value).items()):
                is_own = callable(member) or not name.startswith(("__", "_pytree", "_abc"))
                if is_own and name not in options:  # their values are in a cell's identity anyway
                    self.add((name, member))
        else:
            names = sorted(set(_global_names(value.__code__)) & value.__globals__.keys())
            self.add((value.__code__, value.__defaults__, value.__kwdefaults__))
            self.add([cell.cell_contents for cell in value.__closure__ or ()])
            self.add([value.__globals__[name] for name in names])


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)


def _origin(module: str) -> str | None:
    if module in sys.modules:
        return getattr(sys.modules[module], "__file__", None)
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):  # `from a import b` where b is no module
        return None
    return spec.origin if spec else None


@functools.cache
def _parse(source: bytes, package: str) -> tuple[str, list[str]]:
    """A file's code in a normal form, and the modules that it may import."""
    tree = ast.parse(source)
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            imports += [base, *(f"{base}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value = ast.Constant("")
    return ast.unparse(tree), imports
