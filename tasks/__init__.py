"""The tasks: data is read or generated once, then served from a memory-mapped cache. No JAX."""

from lra.tasks.core.about import About
from lra.tasks.core.dataset import Dataset, Split, open_dataset
from lra.tasks.core.encoding import split_of
from lra.tasks.core.manifest import Contents
from lra.tasks.core.own import register_datasets
from lra.tasks.core.prepare import ensure_prepared, missing_data, prepare
from lra.tasks.core.task import TASKS, Task, register_task
from lra.tasks.shortcuts.scores import shortcut_scores

__all__ = [
    "TASKS",
    "About",
    "Contents",
    "Dataset",
    "Split",
    "Task",
    "ensure_prepared",
    "missing_data",
    "open_dataset",
    "prepare",
    "register_datasets",
    "register_task",
    "shortcut_scores",
    "split_of",
]
