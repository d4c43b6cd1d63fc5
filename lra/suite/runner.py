"""Decides for each cell whether it is done, and if not takes it to its record."""

import dataclasses
import datetime
import errno
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from lra.cell import Cell
from lra.common.machine import host_memory
from lra.common.settings import Execution
from lra.records import Device, Experiment, Figures, Record
from lra.suite.policy import Policy
from lra.suite.store import Store
from lra.workers.client import Client
from lra.workers.jobs import (
    CellJob,
    Code,
    Hosts,
    Outcome,
    Place,
    TimeInference,
    TimeTraining,
    Train,
)

_RUNTIME_BYTES = 3 * 10**9  # what Python, JAX and the compiler may take beside a step's arrays
# These can change while the cell stays the same: a stronger shortcut, a wider grid, a new name.
_DESCRIPTIONS = ("data", "tuning", "sizing", "protocol")


@dataclasses.dataclass
class Runner:
    store: Store
    client: Client
    code: Code
    policy: Policy
    hosts: Hosts | None = None
    announce: Callable[[CellJob], None] = lambda _: None  # to the other hosts

    @property
    def is_on_the_device(self) -> bool:
        """Not so where cells are only submitted."""
        return self.policy.executor == "local"

    @property
    def memory_limit(self) -> int:
        hardware = self.client.hardware
        share = self.policy.jobs if hardware.device.platform == "cpu" else 1
        return int(min(self.policy.memory_limit or hardware.memory // share, hardware.memory))

    def device(self, cell: Cell) -> Device | None:
        found = self.client.hardware.device.model_copy(update={"count": cell.settings["devices"]})
        return found if self.is_on_the_device else None

    def finished(self, cell: Cell) -> Record | None:
        """The cell's record, if running it here and now would only repeat that.

        A twin's will do, and so will one that a later attempt displaced, say under a tighter limit.
        """
        record = self.store.record(cell)
        if record and self._holds(cell, record):
            is_current = all(getattr(record, key) == getattr(cell, key) for key in _DESCRIPTIONS)
            return record if is_current else self._adopt(cell, record)
        for other in self.store.other_records(cell):
            # With no record of its own, the user has deleted it to have the cell measured again.
            is_wanted = record is not None or other.id != cell.id
            usable = other.status == "ok" and (self.policy.fit or not other.fitted)
            if not (is_wanted and usable):
                continue
            self.store.copy_weights(cell, self.store.work_folder(other))
            # Beside another base model, the weights serve and the record does not.
            if other.recipe == cell.recipe and self._holds(cell, other):
                return self._adopt(cell, other)
        return None

    def _adopt(self, cell: Cell, record: Record) -> Record:
        self.store.save(adopted := record.model_copy(update=_names(cell)))
        return adopted

    def _holds(self, cell: Cell, record: Record) -> bool:
        statuses = {record.status, record.eval_status}
        same_device = record.device is not None and record.device == self.device(cell)
        if statuses & {"error", "timeout"} or (cell.kind == "speed" and not same_device):
            return False
        if any(record.settings[key] != cell.settings[key] for key in Execution.model_fields):
            return False  # its checkpoint is then only timed again
        if "oom" in statuses or record.fitted:
            same_room = same_device and record.memory_limit_bytes == self.memory_limit
            if record.status == "oom" and self.policy.fit and not record.fitted:
                return False
            return same_room or (record.status == "ok" and self.policy.fit)
        # A score from elsewhere stands, unless the user has since set a limit that it breaks.
        limit = self.policy.memory_limit
        return (
            limit in (None, record.memory_limit_bytes) or (record.peak_memory_bytes or 0) <= limit
        )

    def job[SomeJob: CellJob](
        self,
        kind: type[SomeJob],
        cell: Cell,
        micro_batch: int | None = None,
        log: Path | None = None,
    ) -> SomeJob:
        hardware, devices = self.client.hardware, cell.settings["devices"]
        rss_limit = int(0.95 * host_memory())
        if hardware.device.platform == "cpu":
            rss_limit = min(rss_limit, self.memory_limit * devices + _RUNTIME_BYTES)
        hosts = self.hosts if issubclass(kind, Train | TimeTraining | TimeInference) else None
        own_devices = devices // (hosts.total if hosts else 1) if devices > 1 else None
        log = log or self.store.log(cell)
        place = Place(log, hardware.tuned, self.memory_limit, rss_limit, own_devices, hosts)
        return kind(place, self.code, cell, micro_batch, self.policy.checkpoint_every)

    def attempt(
        self,
        kind: type[CellJob],
        micro_batch: int | None = None,
        *,
        cell: Cell,
        on_message: Callable[[Any], None],
    ) -> Outcome[Figures]:
        self.announce(job := self.job(kind, cell, micro_batch))
        outcome = self.client.run(job, self.policy.timeout, on_message)
        if outcome.status == "error" and os.strerror(errno.ENOSPC) in (outcome.reason or ""):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))  # as every later cell would
        return outcome

    def run(self, cell: Cell, on_message: Callable[[Any], None] = lambda _: None) -> Record:
        attempt = partial(self.attempt, cell=cell, on_message=on_message)
        if cell.kind == "speed":
            return self.save(cell, attempt(TimeTraining), attempt(TimeInference))
        outcome, fitted = attempt(Train), False
        while self.policy.fit and outcome.lacked_memory:
            size, fitted = outcome.facts.micro_batch or 1, True
            if size == 1:
                break
            outcome = attempt(Train, size // 2)
        return self.save(cell, outcome, fitted=fitted)

    def save(
        self,
        cell: Cell,
        outcome: Outcome[Figures],
        inference: Outcome[Figures] | None = None,
        *,
        fitted: bool = False,
        ran: bool = True,
    ) -> Record:
        fields, earlier = _names(cell), self.store.record(cell)
        if earlier and outcome.result and outcome.result.curve == earlier.curve:
            fields["at_lengths"] = earlier.at_lengths  # the same weights, only timed again
        for part in filter(None, (inference, outcome)):
            for known in filter(None, (part.facts, part.result)):
                fields |= known.model_dump(exclude_defaults=True)
        if self.is_on_the_device:
            fields |= {"memory_limit_bytes": self.memory_limit}
            fields |= {"versions": self.client.hardware.versions}
        record = Record(
            **fields,
            status=outcome.status,
            eval_status=inference.status if inference else None,
            reason=outcome.reason or (inference.reason if inference else None),
            fitted=fitted,
            peak_rss_bytes=outcome.peak_rss if outcome.result else None,
            device=self.device(cell) if ran else None,
            finished_at=datetime.datetime.now(datetime.UTC).isoformat(),
        )
        self.store.save(record)
        return record


def _names(cell: Cell) -> dict[str, Any]:
    return {name: getattr(cell, name) for name in Experiment.model_fields}
