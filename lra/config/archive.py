"""The source of a suite's plug-ins, as files to keep beside its results. lra never runs them."""

import ast
import linecache
import symtable
import textwrap
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lra.common.files import write_atomically
from lra.config.source import lives_in_a_file, own_files, source_hash


def folder_of(results: Path, name: str, version: str) -> Path:
    return results / "plugins" / f"{name}-{version[:8]}"


def keep_source(results: Path, name: str, cls: type) -> None:
    """The class's file, and the user's files that it imports. A built-in has none."""
    files = own_files(cls)
    if not lives_in_a_file(cls):
        files[f"{name}-definitions.py"] = _Excerpt(cls).text().encode()
    for path, content in files.items():
        write_atomically(folder_of(results, name, source_hash(cls)) / path, content)


class _Excerpt:
    """Of a script or notebook, only what the class refers to: the rest may well be private."""

    def __init__(self, cls: type) -> None:
        self._statements: dict[str, str] = {}  # by the name that each binds, in running order
        self._add(cls.__name__, cls)

    def text(self) -> str:
        return "\n\n".join(self._statements.values()) + "\n"

    def _add(self, name: str, value: Any) -> None:
        if name in self._statements:
            return
        self._statements[name] = ""  # a definition may refer to itself
        statement = self._statement(name, value)
        del self._statements[name]
        self._statements[name] = statement

    def _statement(self, name: str, value: Any) -> str:
        if isinstance(value, types.ModuleType):
            return f"import {value.__name__}" + f" as {name}" * (name != value.__name__)
        if hasattr(value, "__qualname__") and lives_in_a_file(value):
            own = value.__name__
            return f"from {value.__module__} import {own}" + f" as {name}" * (name != own)
        if found := _definition(getattr(value, "__wrapped__", value)):
            source, scope = found
            for used in _free_names(symtable.symtable(source, "", "exec")):
                if used in scope:
                    self._add(used, scope[used])
            return source
        try:
            ast.literal_eval(repr(value))
        except (ValueError, SyntaxError):
            return f"# {name}: a {type(value).__name__} whose source was not at hand"
        return f"{name} = {value!r}"


def _definition(value: Any) -> tuple[str, dict[str, Any]] | None:
    """The text of a class or function, and the names that it can see."""
    # `inspect` cannot find a class in a notebook, but each of its methods knows their cell.
    members = vars(value).values() if isinstance(value, type) else [value]
    for function in (each for each in members if isinstance(each, types.FunctionType)):
        code = function.__code__
        lines = linecache.getlines(code.co_filename)
        for node in ast.walk(ast.parse("".join(lines))):
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == value.__name__:
                first = min(each.lineno for each in (node, *node.decorator_list))
                if first <= code.co_firstlineno <= (node.end_lineno or first):
                    source = textwrap.dedent("".join(lines[first - 1 : node.end_lineno]))
                    return source, function.__globals__
    return None


def _free_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced())
    for child in table.get_children():
        yield from _free_names(child)
