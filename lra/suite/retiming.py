"""Times again the cells of `lra speed` that the machine disturbed."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

from lra.cell import Cell
from lra.records import Device, Rate, Record, usual_yardsticks
from lra.suite.runner import Runner
from lra.workers.jobs import TimeInference, TimeTraining

PASSES = 3
_JOBS = {"train_rate": TimeTraining, "eval_rate": TimeInference}


@dataclasses.dataclass
class Retimer(Runner):
    """A runner for which a cell is finished only once its rates are steady."""

    usual: dict[Device | None, float] = dataclasses.field(default_factory=dict)  # yardstick times

    @classmethod
    def after(cls, runner: Runner) -> Self:
        """The whole folder says what is usual, so that a suite run in parts has one pace."""
        return cls(**vars(runner), usual=usual_yardsticks(runner.store.readable_records()))

    def disturbed(self, cell: Cell) -> dict[str, Rate]:
        if not (record := self.store.record(cell)):
            return {}
        usual = self.usual.get(record.device)
        return {name: rate for name, rate in record.rates.items() if rate.faults(usual)}

    def finished(self, cell: Cell) -> Record | None:
        return None if self.disturbed(cell) else self.store.record(cell)

    def run(self, cell: Cell, on_message: Callable[[Any], None] = lambda _: None) -> Record:
        record = self.store.record(cell)
        assert record is not None
        usual = self.usual.get(record.device)
        for name, earlier in self.disturbed(cell).items():
            figures = self.attempt(_JOBS[name], cell=cell, on_message=on_message).result
            later = figures.rates.get(name) if figures else None
            if later and _doubt(later, usual) < _doubt(earlier, usual):
                self.store.save(record := record.model_copy(update={name: later}))
        return record


def _doubt(rate: Rate, usual: float | None) -> tuple[int, float, float]:
    """By the conditions and not by the rate, or more attempts would mean more luck."""
    return len(rate.faults(usual)), rate.yardstick or 0, (rate.spread or 0) / rate.mean
