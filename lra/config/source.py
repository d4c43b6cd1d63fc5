"""A hash of a plug-in's code, so that an edit is never answered from a record."""

import ast
import dis
import functools
import hashlib
import importlib.util
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from lra.common.errors import is_library
from lra.config.loading import MODULE_PREFIX
from lra.migration import format1
from lra.models import ATTENTIONS, Mixer, built_in_names

Source = tuple[bytes, str]  # a module's text, and the package that its imports start from

_GENERATED_VALUES = ("__", "_pytree", "_abc", "built_in")  # how their names in a class begin


def lives_in_a_file(cls: type) -> bool:
    """Whether another process can find the class by name, unlike one in a script or notebook."""
    module = sys.modules.get(cls.__module__)
    has_file = cls.__module__ != "__main__" and getattr(module, "__file__", None) is not None
    return has_file and "<locals>" not in cls.__qualname__


def own_files(cls: type, modules: Iterable[str]) -> dict[str, bytes]:
    """The user's among these modules and all that they import, by the path that an import needs."""
    walker, files = _walker(cls, set()), {}
    for name in modules:
        walker.add_module(name)
    for module, (text, package) in walker.sources.items():
        path = module.replace(".", "/") + ("/__init__.py" if package == module else ".py")
        is_loose = module.startswith((MODULE_PREFIX, "lra."))
        files[Path(_origin(module) or path).name if is_loose else path] = text
    return files


def source_hash(mixer: type[Mixer]) -> str:
    """Covers the class's file, the user's files that it imports, and the versions of the built-in
    mixers that it uses. Comments, docstrings and layout do not count."""
    text, used = _text_and_built_ins(mixer)
    return _digest(f"{text}{used}")


def format1_hash(mixer: type[Mixer]) -> str | None:
    """What records of format 1 called this very plug-in, if it still computes what it then did."""
    if set(_text_and_built_ins(mixer)[1].values()) - {"1"}:
        return None
    walker = _Walker(mixer, lambda name: format1.zoo_source(name) or _source(name))
    walker.add_module("lra.models.core.encoder")
    walker.add((1, mixer))
    return _digest(walker.text())


def _walker(cls: type, imported: set[str]) -> "_Walker":
    """It leaves lra's own modules out, and notes in `imported` those of the zoo that it meets."""
    homes = {ATTENTIONS[name].__module__ for name in built_in_names()}

    def dropped_in(module: str) -> Source | None:
        imported.add(module)
        is_shared = module.startswith(("lra.models.core", "lra.models.kernels"))
        return None if is_shared or module in homes else _source(module)

    return _Walker(cls, dropped_in)


def _text_and_built_ins(mixer: type[Mixer]) -> tuple[str, dict[str, str]]:
    """A plug-in's code, and the version of each built-in that it imports or asks for by name."""
    imported: set[str] = set()
    homes = {name: ATTENTIONS[name].__module__ for name in built_in_names()}
    walker = _walker(mixer, imported)
    walker.add(mixer)
    text = walker.text()
    looks_up = "make_attention" in text or "ATTENTIONS" in text
    used = [n for n, home in homes.items() if home in imported or (looks_up and repr(n) in text)]
    return text, {n: str(facts.version) for n in used if (facts := ATTENTIONS[n].built_in)}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _source(module: str) -> Source | None:
    file = _origin(module)
    if not file or not file.endswith(".py"):
        return None
    is_package = Path(file).stem == "__init__"
    return Path(file).read_bytes(), module if is_package else module.rpartition(".")[0]


class _Walker:
    def __init__(self, mixer: type, zoo_source: Callable[[str], Source | None]) -> None:
        self.sources: dict[str, Source] = {}
        self._parts: list[str] = []
        self._files: list[str] = []
        self._own_package = mixer.__module__.partition(".")[0]
        self._zoo_source = zoo_source
        self._seen: set[Any] = set()

    def text(self) -> str:
        return "\n".join([*self._parts, *sorted(self._files)])

    def add_module(self, name: str) -> None:
        if name not in self._seen and (source := self._own_source(name)):
            self._seen.add(name)
            self.sources[name] = source
            code, imports = _parse(*source)
            self._files.append(code)
            for imported in imports:
                self.add_module(imported)

    def _own_source(self, name: str) -> Source | None:
        top = name.partition(".")[0]
        if top == "lra":
            return self._zoo_source(name) if name.startswith("lra.models.") else None
        if top == "__main__" or (top != self._own_package and is_library(_origin(top) or "")):
            return None
        return _source(name)

    def add(self, value: Any) -> None:
        """Code without a file of its own is taken from memory, with whatever it refers to."""
        if isinstance(value, str | bytes | int | float | complex | None):
            self._parts.append(repr(value))
        elif isinstance(value, set | frozenset):
            self.add(sorted(value, key=repr))
        elif isinstance(value, tuple | list | dict):
            self._parts.append(f"[{len(value)}")
            for item in value.items() if isinstance(value, dict) else value:
                self.add(item)
        elif isinstance(value, types.CodeType):
            self.add((value.co_code, value.co_names, value.co_consts))
        elif isinstance(value, types.ModuleType):
            self._parts.append(value.__name__)
            self.add_module(value.__name__)
        elif isinstance(value, type | types.FunctionType):
            self._add_definition(value)
        elif isinstance(value, property | staticmethod | classmethod) or hasattr(
            value, "__wrapped__"
        ):
            self.add(value.fget if isinstance(value, property) else value.__wrapped__)
            self.add([getattr(value, rule, None) for rule in ("fwd", "bwd", "jvp")])  # of JAX
        elif hasattr(value, "__array__"):
            self._parts.append(hashlib.sha256(np.asarray(value).tobytes()).hexdigest())
        else:
            self._parts.append(hashlib.sha256(cloudpickle.dumps(value)).hexdigest())

    def _add_definition(self, value: Any) -> None:
        self._parts.append(value.__name__)
        if value in self._seen:
            return
        self._seen.add(value)
        if lives_in_a_file(value) or value.__module__ in sys.builtin_module_names:
            self.add_module(value.__module__)
        elif isinstance(value, type):
            self.add(value.__bases__)
            options = value.option_fields() if hasattr(value, "option_fields") else ()
            for name, member in sorted(vars(value).items()):
                generated = ("__annotate",) if callable(member) else _GENERATED_VALUES
                # The options' values are in a cell's identity anyway.
                if not name.startswith(generated) and name not in options:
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
