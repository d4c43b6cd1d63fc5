"""Times again the cells of `lra speed` that the machine disturbed."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

from lra.cell import Cell
from lra.records import Device, Rate, Record, usual_yardstick
from lra.suite.runner import Runner
from lra.workers.jobs import TimeInference, TimeTraining

PASSES = 3
_JOBS = {"train_rate": TimeTraining, "eval_rate": TimeInference}


@dataclasses.dataclass
class Retimer(Runner):
    """A runner for which a cell is finished only once its rates are steady."""

    usual: float | None = None  # the yardstick's time

    @classmethod
    def after(cls, runner: Runner, device: Device | None) -> Self:
        """The whole folder says what is usual, so that a suite run in parts has one pace."""
        records = (record for record in runner.store.readable_records() if record.device == device)
        return cls(**vars(runner), usual=usual_yardstick(records))

    def disturbed(self, cell: Cell) -> dict[str, Rate]:
        record = self.store.record(cell)
        rates = {name: getattr(record, name) for name in _JOBS} if record else {}
        return {name: rate for name, rate in rates.items() if rate and self._doubt(rate)[0]}

    def finished(self, cell: Cell) -> Record | None:
        return None if self.disturbed(cell) else self.store.record(cell)

    def run(self, cell: Cell, on_message: Callable[[Any], None] = lambda _: None) -> Record:
        record = self.store.record(cell)
        assert record is not None
        for name, earlier in self.disturbed(cell).items():
            figures = self.client.run(self.job(_JOBS[name], cell), self.policy.timeout).result
            # By the conditions and not by the rate, or more attempts would mean more luck.
            if figures and self._doubt(later := getattr(figures, name)) < self._doubt(earlier):
                self.store.save(record := record.model_copy(update={name: later}))
        return record

    def _doubt(self, rate: Rate) -> tuple[int, float, float]:
        faults = rate.estimated + rate.wavers + rate.was_slowed(self.usual)
        return faults, rate.yardstick or 0, (rate.spread or 0) / rate.mean
