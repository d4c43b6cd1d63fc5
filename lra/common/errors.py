"""The error a user can fix, and helpers that word it."""

import difflib
import site
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
_PLUG_IN_METHODS = ("attend", "mix", "sees", "bias", "setup", "examples")


class InputError(Exception):
    """Bad arguments, config or data. The command line prints it and exits with status 2."""


class CheckFailed(Exception):
    """A plug-in breaks the attention contract. The command line exits with status 1."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Refuse a name, and offer the nearest known one."""
    choices = list(known)
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.lower(), by_lower, n=1)
    if nearest:
        return InputError(f"Unknown {kind} {name!r}. Did you mean {by_lower[nearest[0]]!r}?")
    return InputError(f"Unknown {kind} {name!r}. Known: {', '.join(choices) or 'none'}.")


def is_library(file: str) -> bool:
    """Whether a source file is installed code: the standard library or a site package."""
    return file.startswith("<frozen") or any(Path(file).is_relative_to(p) for p in _LIBRARIES)


def _is_users(frame: traceback.FrameSummary) -> bool:
    path = Path(frame.filename).resolve()
    drop_in_folders = [(_PACKAGE / name).resolve() for name in ("models", "tasks")]
    if any(path.is_relative_to(folder) for folder in (_PACKAGE.resolve(), *drop_in_folders)):
        return path.parent in drop_in_folders
    # A plug-in from an entry point lies among the libraries.
    return not is_library(frame.filename) or frame.name in _PLUG_IN_METHODS


def describe(error: BaseException) -> str:
    """An exception in brief, led by the last line of the user's own code that it passed."""
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno}: SyntaxError: {error.msg}"
    summary = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:600]}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if _is_users(frame):
            return f"{frame.filename}:{frame.lineno}: {summary}\n    {frame.line}".rstrip()
    return summary
