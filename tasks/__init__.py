"""The tasks: data is read or generated once, then served from a memory-mapped cache. No JAX."""

from importlib import import_module

from lra.tasks.core.dataset import Dataset, Split, open_dataset
from lra.tasks.core.own import register_datasets
from lra.tasks.core.prepare import ensure_prepared, missing_data, prepare
from lra.tasks.core.shortcuts import shortcut_accuracies
from lra.tasks.core.task import BUILT_IN, TASKS, Task, register_task

__all__ = [
    "BUILT_IN",
    "TASKS",
    "Dataset",
    "Split",
    "Task",
    "ensure_prepared",
    "missing_data",
    "open_dataset",
    "prepare",
    "register_datasets",
    "register_task",
    "shortcut_accuracies",
]

# Before any plug-in, so that these come first and in the order of the LRA paper's table.
for _name in BUILT_IN:
    import_module(f"{__name__}.{_name}")
