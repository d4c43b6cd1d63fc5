"""Long Range Arena: how attention mechanisms trade accuracy against speed and memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lra.api import check_attention as check_attention
    from lra.api import run as run
    from lra.api import speed as speed
    from lra.common.errors import InputError as InputError
    from lra.common.options import option as option
    from lra.models import Attention as Attention
    from lra.models import Mixer as Mixer
    from lra.models import PatternAttention as PatternAttention
    from lra.models import make_attention as make_attention
    from lra.models import register_attention as register_attention
    from lra.tasks import Task as Task
    from lra.tasks import register_task as register_task
    from lra.trained import load as load

# Imported on first use, so that `lra --help` and `lra report` never load JAX.
_HOMES = {
    "Attention": "lra.models",
    "InputError": "lra.common.errors",
    "Mixer": "lra.models",
    "PatternAttention": "lra.models",
    "Task": "lra.tasks",
    "check_attention": "lra.api",
    "load": "lra.trained",
    "make_attention": "lra.models",
    "option": "lra.common.options",
    "register_attention": "lra.models",
    "register_task": "lra.tasks",
    "run": "lra.api",
    "speed": "lra.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lra' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
