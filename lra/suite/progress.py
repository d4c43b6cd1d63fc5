"""What a running suite shows: a line for each finished cell, and bars with the time remaining."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.text import Text

from lra.cell import Cell
from lra.records import Metric, Record

STYLES = {"ok": "green", "oom": "yellow", "unsupported": "yellow"}


def show_score(metric: Metric, values: dict[str, float]) -> str:
    return f"{metric.title.lower()} {values[metric.name]:{'.2%' if metric.is_share else '.3f'}}"


def summarise(record: Record) -> str:
    figures = []
    if record.test:
        synthetic = record.data is not None and record.data.source == "synthetic"
        figures.append(show_score(record.metric, record.test.values) + " (synthetic)" * synthetic)
    elif record.is_trial and record.best_validation:
        figures.append(f"validation {show_score(record.metric, record.best_validation)}")
    if record.train_rate:
        figures.append(f"training {record.train_rate.mean:,.1f} ex/s")
    if record.eval_rate and record.kind == "speed":
        figures.append(f"inference {record.eval_rate.mean:,.1f} ex/s")
    elif record.eval_status not in (None, record.status):
        figures.append(f"inference {record.eval_status}")
    if record.fitted and record.status == "ok":
        figures.append(f"fitted to micro-batch {record.micro_batch}")
    return ", ".join(filter(None, [record.reason, *figures]))


class Display:
    def __init__(self, console: Console, total: int) -> None:
        self.console = console
        self.bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TextColumn("left:"),
            TimeRemainingColumn(),
            console=console,
            transient=True,
            refresh_per_second=1,  # drawing takes time from the cell that is being timed
            speed_estimate_period=86_400,
        )
        self._total, self._done, self._skipped = total, 0, 0
        self._suite = self.bars.add_task("suite", total=total)

    def say(self, message: str) -> None:
        self.console.print(message, markup=False, highlight=False, soft_wrap=True)

    @contextlib.contextmanager
    def running(self, cell: Cell) -> Iterator[Callable[[Any], None]]:
        """Shows the cell's bar, and gives the function that takes its worker's progress."""
        steps, share = cell.settings["steps"], 0.0
        bar = self.bars.add_task(cell.title, total=steps if cell.kind == "train" else None)

        def move(progress: Any) -> None:
            nonlocal share
            self.bars.update(bar, completed=progress.step)
            self.bars.advance(self._suite, 0.9 * progress.step / steps - share)
            share = 0.9 * progress.step / steps

        yield move
        self.bars.advance(self._suite, -share)
        self.bars.remove_task(bar)

    def skip(self) -> None:
        self._skipped += 1
        self.bars.update(self._suite, total=self._total - self._skipped)

    def finish(self, record: Record, log: Path) -> None:
        self._done += 1
        self.bars.advance(self._suite)
        line = Text(f"[{self._done + self._skipped}/{self._total}] {record.title}: ")
        line.append(record.status, STYLES.get(record.status, "red"))
        line.append(f"  {summarise(record)}")
        if {record.status, record.eval_status} & {"error", "timeout"}:
            line.append(f"\n    log: {log}")
        left = self.bars.tasks[0].time_remaining
        if left and not self.console.is_terminal:  # a log file shows no bars
            line.append(f"  (about {max(1, round(left / 60))} min left)")
        self.console.print(line, soft_wrap=True)

    def close(self) -> None:
        if self._skipped:
            self.say(f"{self._skipped} of {self._total} cells were already done.")
