"""The source of a suite's plug-ins, as files to keep beside its results. lra never runs them."""

import ast
import contextlib
import hashlib
import inspect
import linecache
import symtable
import textwrap
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lra.common.files import write_atomically
from lra.config.source import lives_in_a_file, own_files

_MAX_NUMBERS = 16  # a longer list is data


def folder_of(results: Path, name: str, version: str) -> Path:
    return results / "plugins" / f"{name}-{version[:8]}"


def keep_source(results: Path, name: str, cls: type, version: str = "") -> None:
    """The class's file, and the user's files that it imports."""
    if lives_in_a_file(cls):
        files = own_files(cls, [cls.__module__])
    else:
        excerpt = _Excerpt(cls)
        files = own_files(cls, excerpt.modules) | {f"{name}-definitions.py": excerpt.text()}
    version = version or hashlib.sha256(b"".join(files.values())).hexdigest()
    for path, content in files.items():
        write_atomically(folder_of(results, name, version) / path, content)


class _Excerpt:
    """Of a script or notebook, the code and the numbers that a class refers to.

    Anything else may well be private: the other cells, and values such as texts and keys.
    """

    def __init__(self, cls: type) -> None:
        self.modules: list[str] = []
        self._statements: dict[str, str] = {}  # by the name that each binds, in running order
        self._add(cls.__name__, cls)

    def text(self) -> bytes:
        return ("\n\n".join(self._statements.values()) + "\n").encode()

    def _add(self, name: str, value: Any) -> None:
        if name in self._statements:
            return
        self._statements[name] = ""  # a definition may refer to itself
        statement = self._statement(name, value)
        del self._statements[name]
        self._statements[name] = statement

    def _statement(self, name: str, value: Any) -> str:
        if isinstance(value, types.ModuleType):
            self.modules.append(value.__name__)
            return f"import {value.__name__}" + f" as {name}" * (name != value.__name__)
        if hasattr(value, "__qualname__") and lives_in_a_file(value):
            self.modules.append(value.__module__)
            own = value.__name__
            return f"from {value.__module__} import {own}" + f" as {name}" * (name != own)
        if found := _definition(getattr(value, "__wrapped__", value)):
            source, scope = found
            for used in _free_names(symtable.symtable(source, "", "exec")):
                if used in scope:
                    self._add(used, scope[used])
            return source
        numbers = value if type(value) in (tuple, list) else [value]
        if len(numbers) <= _MAX_NUMBERS and all(isinstance(x, int | float | None) for x in numbers):
            return f"{name} = {value!r}"
        for base in value.__bases__ if isinstance(value, type) else ():
            self._add(base.__name__, base)
        return f"{name} = ...  # left out: a {'class' if isinstance(value, type) else 'value'}"


def _definition(value: Any) -> tuple[str, dict[str, Any]] | None:
    """The text of a class or function, and the names that it can see."""
    members = vars(value).values() if isinstance(value, type) else [value]
    functions = [each for each in members if isinstance(each, types.FunctionType)]
    enclosed = {
        k: v for each in functions for k, v in inspect.getclosurevars(each).nonlocals.items()
    }
    # `inspect` cannot find a class in a notebook, but each of its methods knows their cell.
    for function in functions:
        code = function.__code__
        lines = linecache.getlines(code.co_filename)
        for node in ast.walk(ast.parse("".join(lines))):
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == value.__name__:
                first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
                if first <= code.co_firstlineno <= (node.end_lineno or first):
                    source = textwrap.dedent("".join(lines[first - 1 : node.end_lineno]))
                    return source, function.__globals__ | enclosed
    if isinstance(value, type):
        with contextlib.suppress(OSError, TypeError):
            return textwrap.dedent(inspect.getsource(value)), vars(inspect.getmodule(value))
    return None


def _free_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced())
    for child in table.get_children():
        yield from _free_names(child)
