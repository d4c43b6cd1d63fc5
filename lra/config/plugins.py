"""Running a user's Python file, so that the classes in it register themselves."""

import hashlib
import sys
import types
from pathlib import Path

from lra.common.errors import InputError, describe

MODULE_PREFIX = "lra_plugin_"


def load_plugin(file: Path) -> types.ModuleType:
    """Run the file afresh, under a module name of its own: it may well be called `models.py`."""
    path = file.resolve()
    if not path.is_file():
        raise InputError(f"{file}: no such plug-in file.")
    module = types.ModuleType(MODULE_PREFIX + hashlib.sha256(bytes(path)).hexdigest()[:12])
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for its neighbours; last, so that it shadows nothing
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(describe(error)) from error
    return module
