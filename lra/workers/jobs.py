"""What a worker can be asked to do, and what it answers: a job type for each action."""

import dataclasses
import signal
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

import cloudpickle
import jax

from lra.cell import Cell
from lra.check.contract import Verdict, screen
from lra.check.show import check_and_show
from lra.check.stack import Stack
from lra.config.loading import load_plugin
from lra.config.source import lives_in_a_file, source_hash
from lra.models import ATTENTIONS
from lra.models.core.encoder import Part
from lra.records import Device, Figures, ModelFacts, Score, Status
from lra.training import absent_gpu, runtime
from lra.training.loop import Training
from lra.training.objectives import objective_for
from lra.training.session import Session, layout_of

SHORT_OF_MEMORY = "memory ran short below the limit, so something else may have held it"


class Hosts(NamedTuple):
    """This process's place among those that share a cell through `jax.distributed`."""

    coordinator: str  # HOST:PORT of the first
    total: int
    own: int


@dataclasses.dataclass(frozen=True)
class Place:
    """Where and within which limits a job runs."""

    log: Path
    tuned: bool = True  # whether XLA accepts our flags
    memory_limit: int | None = None  # for a compiled step
    rss_limit: int | None = None  # for the whole process
    cpu_devices: int | None = None
    hosts: Hosts | None = None


@dataclasses.dataclass(frozen=True)
class Code:
    """How another process gets hold of a suite's mixers."""

    search_path: list[str]
    plugins: list[Path]
    classes: dict[str, bytes]  # by name, or whole if a script or notebook defines them

    @classmethod
    def of(cls, mixers: Iterable[str], plugins: list[Path]) -> Self:
        classes = {name: cloudpickle.dumps(ATTENTIONS[name]) for name in mixers}
        return cls([str(Path(entry).resolve()) for entry in sys.path], plugins, classes)

    def load(self, parts: Iterable[tuple[str, dict[str, Any]]]) -> list[Part]:
        sys.path += [entry for entry in self.search_path if entry not in sys.path]
        for plugin in self.plugins:
            load_plugin(plugin)
        # From our own parent process.
        return [Part(cloudpickle.loads(self.classes[name]), options) for name, options in parts]


@dataclasses.dataclass
class Channel:
    """A worker's line to its suite."""

    send: Callable[[Any], None]
    on_stop: list[Callable[[], None]] = dataclasses.field(default_factory=list)


class Progress(NamedTuple):
    step: int


@dataclasses.dataclass
class Outcome[Result]:
    status: Status
    reason: str | None = None
    result: Result | None = None
    facts: ModelFacts = dataclasses.field(default_factory=ModelFacts)
    peak_rss: int | None = None

    @property
    def lacked_memory(self) -> bool:
        return self.status == "oom" or (self.reason or "").startswith(SHORT_OF_MEMORY)


@dataclasses.dataclass(frozen=True)
class Exit:
    """How a worker's process ended."""

    code: int  # negative for a signal
    peak_rss: int
    over_limit: int | None = None  # the limit for which the launcher killed it
    killed_by_kernel: bool = False

    def outcome(self) -> Outcome[Any]:
        if self.over_limit:
            return Outcome("oom", f"the worker took more than {self.over_limit / 1e9:.1f} GB")
        if self.killed_by_kernel:
            return Outcome("error", f"{SHORT_OF_MEMORY} (the kernel killed the worker)")
        if self.code < 0:
            return Outcome("error", f"the worker was killed by {signal.Signals(-self.code).name}")
        return Outcome("error", f"the worker exited with status {self.code} and no result")


@dataclasses.dataclass(frozen=True)
class Job[Result]:
    place: Place

    def perform(self, channel: Channel) -> Result:
        """Called in the worker, once JAX has its flags."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class Hardware:
    device: Device
    memory: int
    accelerators: int
    versions: dict[str, str]
    tuned: bool


class FindHardware(Job[Hardware]):
    def perform(self, channel: Channel) -> Hardware:
        accelerators = 0 if jax.default_backend() == "cpu" else jax.local_device_count()
        device, memory = runtime.describe_device(), runtime.device_memory()
        return Hardware(device, memory, accelerators, runtime.library_versions(), self.place.tuned)


@dataclasses.dataclass(frozen=True)
class Check(Job[list[Verdict]]):
    """`lra check`. It sends each piece of text as it comes."""

    code: Code
    parts: list[tuple[str, dict[str, Any]]]
    settings: dict[str, Any]

    def perform(self, channel: Channel) -> list[Verdict]:
        return check_and_show(self.code.load(self.parts), self.settings, channel.send)


@dataclasses.dataclass(frozen=True)
class CellJob[Result](Job[Result]):
    code: Code
    cell: Cell
    micro_batch: int | None = None
    checkpoint_seconds: float = 300

    def _parts(self) -> list[Part]:
        parts = self.code.load(self.cell.parts)
        for (name, _), (mixer, _) in zip(self.cell.parts, parts, strict=True):
            can_change = not mixer.built_in and lives_in_a_file(mixer)
            if can_change and source_hash(mixer) != self.cell.code[name]:
                raise RuntimeError(f"{name} has changed since this suite started; run it again")
        return parts

    def _session(
        self, channel: Channel, *, limited: bool = True, devices: list[Any] | None = None
    ) -> Session:
        limit = self.place.memory_limit if limited else None
        session = Session(self.cell, self._parts(), limit, self.micro_batch, devices)
        channel.send(session.facts())
        return session


class Screen(CellJob[list[str]]):
    """The contract's essential checks, at the cell's own shapes and settings."""

    def perform(self, channel: Channel) -> list[str]:
        parts, cell = self._parts(), self.cell
        objective = objective_for(cell.inputs)
        settings = objective.encoder_settings(cell.own, parts)
        layout = layout_of(cell, settings, self.micro_batch)
        batch = layout.per_lane * cell.inputs.segments
        return screen(Stack(parts, settings.model_dump(), batch, causal=objective.needs_causal))


class Predict(CellJob[int]):
    """The training step's bytes, from compiling alone."""

    def perform(self, channel: Channel) -> int:
        return self._session(channel, limited=False).predicted_memory()


class PredictOnGpu(CellJob[int]):
    def perform(self, channel: Channel) -> int:
        gpus = absent_gpu.devices(self.cell.own.devices)
        return self._session(channel, limited=False, devices=gpus).predicted_memory()


class Train(CellJob[Figures]):
    def perform(self, channel: Channel) -> Figures:
        training = Training(self._session(channel), self.place.log.parent)
        channel.on_stop.append(training.checkpoints.save)
        return training.run(self.checkpoint_seconds, lambda step: channel.send(Progress(step)))


class TimeTraining(CellJob[Figures]):
    def perform(self, channel: Channel) -> Figures:
        return self._session(channel).time_step(training=True)


class TimeInference(CellJob[Figures]):
    def perform(self, channel: Channel) -> Figures:
        return self._session(channel).time_step(training=False)


@dataclasses.dataclass(frozen=True)
class Rescore(CellJob[Score]):
    longer: Cell | None = None  # the same cell on longer data

    def perform(self, channel: Channel) -> Score:
        # Whatever the code now is: that it has changed is for the caller to say.
        given = self.code.load(self.cell.parts), self.place.memory_limit, self.micro_batch
        trained = Session(self.cell, *given)
        scored = Session(self.longer, *given) if self.longer else trained
        return Training(trained, self.place.log.parent).rescore(scored)
