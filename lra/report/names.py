"""What the built-in tasks and models are called, and the order in which they are shown."""

from collections.abc import Sequence

from lra.records import Status

TASK_TITLES = {
    "listops": "ListOps",
    "text": "Text",
    "retrieval": "Retrieval",
    "image": "Image",
    "pathfinder": "Pathfinder",
    "pathx": "Path-X",
}
PATH_X = "pathx"
STANDARD_TASKS = [task for task in TASK_TITLES if task != PATH_X]
SHORTCUT_TITLES = {
    "majority": "Majority class",
    "bag-of-tokens": "Bag of tokens",
    "first-operator": "First operator",
}
BEST_SHORTCUT = "Best shortcut"
FAILURE_TITLES: dict[Status, str] = {
    "oom": "✗ OOM",
    "diverged": "diverged",
    "timeout": "timeout",
    "error": "error",
}
NOT_RUN = "not run"


def known_first(name: str, known: Sequence[str]) -> tuple[int, str]:
    """A sort key: known names in their own order, then the others alphabetically."""
    return (known.index(name) if name in known else len(known), name)


def task_order(task: str) -> tuple[bool, int, str]:
    # Path-X goes last, after users' tasks, because it stands outside the average.
    return (task == PATH_X, *known_first(task, STANDARD_TASKS))


def task_title(task: str) -> str:
    return TASK_TITLES.get(task, task)


def length_title(length: int) -> str:
    return f"{length // 1024}K" if length % 1024 == 0 else f"{length:,}"
