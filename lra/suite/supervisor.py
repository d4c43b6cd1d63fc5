"""Takes one cell from its workers to its record."""

import dataclasses
import errno
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import pydantic

from lra.records import Device, Record
from lra.suite.cell import Cell
from lra.suite.host import host_memory
from lra.suite.job import Action, Code, Job, Outcome
from lra.suite.station import Station
from lra.suite.store import Store

_RUNTIME_BYTES = 3 * 10**9  # what Python, JAX and the compiler may take beside a step's arrays
_KNOWN_BEFORE_RUNNING = ("micro_batch", "pooling", "parameters", "base_parameters")


class Policy(pydantic.BaseModel):
    """How cells are run. None of it is part of a cell's identity."""

    memory_limit: pydantic.ByteSize | None = None
    timeout: pydantic.PositiveFloat | None = None
    checkpoint_every: pydantic.NonNegativeFloat = 300
    fit: bool = False
    skip_check: bool = False
    jobs: pydantic.PositiveInt = 1
    executor: Literal["local", "slurm"] = "local"
    slurm: dict[str, str] = {}
    coordinator: str | None = pydantic.Field(None, pattern=r"^.+:\d{1,5}$")
    hosts: pydantic.PositiveInt = 1
    host_index: pydantic.NonNegativeInt = 0

    @pydantic.field_validator("memory_limit")
    @classmethod
    def _has_a_unit(cls, limit: int | None) -> int | None:
        if limit is not None and limit < 10**6:
            raise ValueError("that is under 1MB; give a unit, as in 2GB")
        return limit


@dataclasses.dataclass
class Supervisor:
    store: Store
    station: Station
    code: Code
    policy: Policy
    on_step: Callable[[int], None] = lambda _: None
    announce: Callable[[Job], Job] = lambda job: job  # to other hosts, if there are any

    @property
    def memory_limit(self) -> int:
        hardware = self.station.hardware
        share = self.policy.jobs if hardware.device.platform == "cpu" else 1
        return int(self.policy.memory_limit or hardware.memory // share)

    def device(self, cell: Cell) -> Device:
        return self.station.hardware.device.model_copy(update={"count": cell.settings.devices})

    def still_holds(self, cell: Cell, record: Record) -> bool:
        """Whether running the cell here and now would only repeat the record."""
        statuses = {record.status, record.eval_status}
        same_device = record.device == self.device(cell)
        if statuses & {"error", "timeout"} or (cell.kind == "speed" and not same_device):
            return False
        if "oom" in statuses or record.fitted:
            same_room = same_device and record.memory_limit_bytes == self.memory_limit
            if record.status == "oom" and self.policy.fit and not record.fitted:
                return False
            return same_room or (record.status == "ok" and self.policy.fit)
        # An accuracy from elsewhere stands, unless the user has since set a limit that it breaks.
        limit = self.policy.memory_limit
        return (
            limit in (None, record.memory_limit_bytes) or (record.peak_memory_bytes or 0) <= limit
        )

    def reinstate(self, cell: Cell) -> bool:
        """Bring back a result that a later attempt, say under a tighter limit, displaced."""
        for record in self.store.earlier_attempts(cell):
            wanted = record.status == "ok" and (self.policy.fit or not record.fitted)
            if wanted and self.still_holds(cell, record):
                self.store.save(cell, record)
                return True
        return False

    def job(self, action: Action, cell: Cell, log: Path | None = None, **changes: Any) -> Job:
        hardware = self.station.hardware
        rss_limit = int(0.95 * host_memory())
        if hardware.device.platform == "cpu":
            rss_limit = min(rss_limit, self.memory_limit * cell.settings.devices + _RUNTIME_BYTES)
        return Job(
            action,
            log or self.store.log(cell),
            cell,
            self.code,
            hardware.xla_flags,
            self.memory_limit,
            rss_limit,
            checkpoint_seconds=self.policy.checkpoint_every,
            **changes,
        )

    def run(self, cell: Cell) -> Record:
        outcome = self._attempt("train" if cell.kind == "train" else "time_training", cell)
        while self.policy.fit and cell.kind == "train" and outcome.status == "oom":
            size = outcome.fields.get("micro_batch", 1)
            outcome.fields["fitted"] = True
            if size == 1:
                break
            outcome = self._attempt("train", cell, micro_batch=size // 2)
            outcome.fields["fitted"] = True
        inference = self._attempt("time_inference", cell) if cell.kind == "speed" else None
        return self.save(cell, outcome, inference)

    def _attempt(self, action: Action, cell: Cell, micro_batch: int | None = None) -> Outcome:
        job = self.announce(self.job(action, cell, micro_batch=micro_batch))
        outcome = self.station.run(job, self.policy.timeout, self.on_step)
        if outcome.status == "error" and os.strerror(errno.ENOSPC) in (outcome.reason or ""):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))  # every later cell would fail
        return outcome

    def save(self, cell: Cell, outcome: Outcome, inference: Outcome | None = None) -> Record:
        fields: dict[str, Any] = {"status": outcome.status, "reason": outcome.reason}
        if inference is not None:
            fields |= {
                "eval_status": inference.status,
                "reason": outcome.reason or inference.reason,
            }
        for part in filter(None, (inference, outcome)):
            kept = list(part.fields if part.status == "ok" else (*_KNOWN_BEFORE_RUNNING, "fitted"))
            if part is inference:  # the record's process figures are those of training
                kept = [key for key in kept if key not in ("peak_rss_bytes", "compile_seconds")]
            fields |= {key: part.fields[key] for key in kept if key in part.fields}
        record = Record(
            **cell.model_dump(mode="json", include=set(Record.model_fields) - {"format_version"}),
            **fields,
            id=cell.id,
            length=cell.settings.max_length,
            device=self.device(cell),
            memory_limit_bytes=self.memory_limit,
            versions=self.station.hardware.versions,
        )
        self.store.save(cell, record)
        return record
