"""The messages between a suite and its workers."""

import dataclasses
import signal
import sys
from pathlib import Path
from typing import Any, Literal, Self

import cloudpickle

from lra.config.plugins import load_plugin
from lra.models import ATTENTIONS, Attention
from lra.records import Status
from lra.suite.cell import Cell
from lra.suite.source import lives_in_a_file, source_hash

# `train` is a whole training cell; `time_training` and `time_inference` are a speed cell's halves.
Action = Literal["probe", "check", "predict", "train", "time_training", "time_inference", "rescore"]


@dataclasses.dataclass(frozen=True)
class Code:
    """How another process gets hold of a suite's attentions."""

    search_path: list[str]
    plugins: list[Path]
    classes: dict[str, bytes]  # by name, or whole if a script or notebook defines them

    @classmethod
    def of(cls, attentions: list[str], plugins: list[Path]) -> Self:
        classes = {name: cloudpickle.dumps(ATTENTIONS[name]) for name in attentions}
        return cls([str(Path(entry).resolve()) for entry in sys.path], plugins, classes)

    def load(self, cell: Cell, *, verify: bool = True) -> type[Attention]:
        sys.path += [entry for entry in self.search_path if entry not in sys.path]
        for plugin in self.plugins:
            load_plugin(plugin)
        attention = cloudpickle.loads(self.classes[cell.attention])  # from our own parent process
        if verify and lives_in_a_file(attention) and source_hash(attention) != cell.source_hash:
            raise RuntimeError(
                f"the source of {cell.attention} changed after this suite started; run it again"
            )
        return attention


@dataclasses.dataclass(frozen=True)
class Hosts:
    """This process's place among those that share a cell through `jax.distributed`."""

    coordinator: str  # HOST:PORT of the first
    count: int
    index: int


@dataclasses.dataclass(frozen=True)
class Job:
    action: Action
    log: Path
    cell: Cell | None = None
    code: Code | None = None
    xla_flags: tuple[str, ...] = ()
    memory_limit: int | None = None  # for the compiled step
    rss_limit: int | None = None  # for the whole process
    micro_batch: int | None = None
    checkpoint_seconds: float = 300
    hosts: Hosts | None = None


@dataclasses.dataclass
class Outcome:
    status: Status
    reason: str | None = None
    fields: dict[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Exit:
    """How a worker's process ended."""

    code: int  # negative for a signal
    peak_rss: int
    memory_kill: str | None = None  # who killed it for its memory, if anyone

    def outcome(self) -> Outcome:
        if self.memory_kill:
            return Outcome("oom", self.memory_kill)
        if self.code < 0:
            return Outcome("error", f"the worker was killed by {signal.Signals(-self.code).name}")
        return Outcome("error", f"the worker exited with status {self.code} and no result")
