"""Tells the user, on standard error, what a long preparation is doing."""

import contextlib
import sys
from collections.abc import Callable, Iterator


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def size_text(size: float) -> str:
    from rich.filesize import decimal

    return decimal(int(size))


@contextlib.contextmanager
def progress(description: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
    """A bar that shows on a terminal only. Yields the function that advances it."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        bar = bars.add_task(escape(description), total=total, completed=done)
        yield lambda amount: bars.advance(bar, amount)
