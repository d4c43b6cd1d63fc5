"""The result record: one JSON file per cell, and the only thing that a report reads."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import pydantic
from pydantic import Field

from lra.common.errors import InputError
from lra.common.per_example import PerExample
from lra.common.settings import DEFAULTS
from lra.migration import format1

FORMAT_VERSION = 2
MAX_RECORD_BYTES = 16 * 2**20
SIZE_TOLERANCE = 0.02  # parameter counts that differ by no more than this share are matched
STEADY_SPREAD = 0.1  # of a rate's mean
STEADY_PACE = 0.08  # how much longer than usual the yardstick may take

Kind = Literal["train", "speed"]
# `unsupported`: the task needs a causal form, and the mixer has none.
Status = Literal["ok", "oom", "diverged", "timeout", "error", "unsupported"]
Fault = Literal["wavers", "estimated", "slowed"]  # the ways in which a rate can be disturbed


class _Part(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(allow_inf_nan=False, extra="forbid")


class Device(_Part):
    """With the micro-batch, all that has to be equal for speed and memory to be ranked."""

    model_config = pydantic.ConfigDict(frozen=True)

    platform: str  # cpu, gpu or tpu
    name: str  # on a CPU this includes the number of cores in use
    count: int = 1  # devices that the batch was split over
    flags: str = ""  # how the run departed from the usual XLA flags
    kernels: int = 1  # raised by a release that makes the same computation faster on this platform


class Data(_Part):
    source: str  # "synthetic", "generated", or a short name for where real data came from
    fingerprint: str
    num_classes: int
    truncated: int = 0  # examples cut to `length`
    options: dict[str, Any] | None = None  # those that are not the task's default; None: unknown
    heading: list[str] = []  # the options that name the column: all but the preset's split sizes
    curriculum: list[str] = []  # the fingerprint of each stage's data
    shortcuts: dict[str, float] = {}  # the main metric on test, without a sequence model


class Metric(_Part):
    name: str
    title: str
    higher_is_better: bool
    is_share: bool = False  # lies between 0 and 1, and is shown in percent

    def merit(self, values: dict[str, float]) -> tuple[float, float]:
        """Greatest for the best of several validations. A tie goes to the lower loss."""
        return values[self.name] * (1 if self.higher_is_better else -1), -values["loss"]


class TaskFacts(_Part):
    """What the task's class says of itself."""

    title: str
    group: Literal["lra", "probe", "language", "own"] = "own"
    place: int | None = None  # of a built-in task among the columns
    in_average: bool = True
    ability: str = ""  # what a probe tests
    shortcuts: dict[str, str] = {}  # each one's title, in the order of the table's rows


class MixerFacts(_Part):
    """What the mixer's class says of itself."""

    place: int | None = None  # of a built-in mixer among the rows; it also fixes the colour
    sparse_pattern: bool = False


class Trial(_Part):
    values: dict[str, Any]  # of the tuned settings
    status: Status
    validation: dict[str, float] = {}  # at its best step


class Tuning(_Part):
    chosen: dict[str, Any]
    trials: list[Trial] = []  # in the order of the grid, all with seed 0

    def tried(self, key: str) -> list[Any]:
        return list(dict.fromkeys(trial.values[key] for trial in self.trials))


class Sizing(_Part):
    """The row whose parameter count this one's MLP was to be sized to."""

    row: str
    parameters: int = Field(gt=0)


class Experiment(_Part):
    """What a cell computes, and what tables call it. A plan and its record share this."""

    format_version: int = FORMAT_VERSION
    id: str  # the name of its record and of its folder
    kind: Kind
    preset: str
    protocol: str = ""  # the name that a config file gave to its departures from the preset
    smoke_test: bool = False  # too short to rank models
    task: str
    model: str  # the row's label: any text
    attention: str  # a registered name, or several joined by +
    options: dict[str, Any]
    # The version of `lra.encoder`, `lra.trainer` and each built-in mixer; a plug-in's source hash.
    code: dict[str, str]
    seed: int
    settings: dict[str, Any]  # those that the rows of a table share
    recipe: dict[str, Any] = {}  # where this row departs from them
    tuning: Tuning | None = None  # how some of the recipe was chosen
    is_trial: bool = False  # one of those that it is chosen from, which are never tested
    sizing: Sizing | None = None
    data: Data | None = None  # None in a speed cell, which runs on random tokens
    metric: Metric  # picks the best weights, and fills the main table
    task_facts: TaskFacts
    mixer_facts: MixerFacts = MixerFacts()

    @pydantic.field_validator("settings")
    @classmethod
    def _with_later_settings(cls, stored: dict[str, Any]) -> dict[str, Any]:
        return DEFAULTS | stored

    @property
    def own_settings(self) -> dict[str, Any]:
        return self.settings | self.recipe

    @property
    def length(self) -> int:
        return self.settings["max_length"]

    @property
    def column(self) -> str:
        """As `--tasks` would name it."""
        named = self.data.heading if self.data else ()
        options = (self.data and self.data.options) or {}
        return ":".join([self.task, *(f"{key}={options[key]}" for key in named)])

    def is_of(self, column: str) -> bool:
        """Whether it has that task, and any options that follow as in `recall:pairs=8`."""
        task, *wanted = column.split(":")
        options = (self.data and self.data.options) or {}
        return task == self.task and set(wanted) <= {f"{k}={v}" for k, v in options.items()}

    @property
    def title(self) -> str:
        place = self.column if self.kind == "train" else f"{self.length:,} tokens"
        return f"{place} / {self.model}" + (f" / seed {self.seed}" if self.seed else "")


class Rate(_Part):
    """Examples per second in the steady state, and its standard deviation over timed windows."""

    mean: float = Field(gt=0)
    spread: float | None = None  # None after a single window
    estimated: bool = False  # from processor time, as other programs never left the cores free
    yardstick: float | None = None  # seconds of a fixed task between the windows, on a CPU

    def faults(self, usual_yardstick: float | None = None) -> set[Fault]:
        holds: dict[Fault, object] = {
            "wavers": (self.spread or 0) > STEADY_SPREAD * self.mean,
            "estimated": self.estimated,
            "slowed": (self.yardstick or 0) > (1 + STEADY_PACE) * (usual_yardstick or math.inf),
        }
        return {fault for fault in holds if holds[fault]}


class Band(_Part):
    """The main metric over the targets whose clue lies `low` to `high` tokens away."""

    low: int
    high: int
    targets: int = Field(gt=0)
    value: float


class Score(_Part):
    """Each metric is a mean over targets, of which an example has one or many."""

    examples: int = Field(gt=0)
    targets: int = Field(gt=0)
    values: dict[str, float]
    errors: dict[str, float] = {}  # standard errors, with an example's targets taken as dependent
    by_distance: list[Band] = []
    per_example: PerExample | None = None


class CurvePoint(_Part):
    step: int
    train_loss: float  # mean since the previous point
    validation: dict[str, float]


class ModelFacts(_Part):
    """What holds whether or not the cell then fits in memory."""

    pooling: str | None = None  # as used: `none` and causal forms replace CLS by the mean
    micro_batch: int | None = None
    parameters: int | None = None
    base_parameters: int | None = None  # of the shared encoder with softmax attention


class Figures(_Part):
    """Whatever was not measured is None, never zero."""

    test: Score | None = None
    final_loss: float | None = None
    best_step: int | None = None
    resumed_from_step: int | None = None
    curve: list[CurvePoint] = []

    train_rate: Rate | None = None
    eval_rate: Rate | None = None
    peak_memory_bytes: int | None = None  # of training, per device
    eval_peak_memory_bytes: int | None = None
    memory_method: Literal["compiled", "allocator"] | None = None
    peak_rss_bytes: int | None = None
    compile_seconds: float | None = None

    @property
    def rates(self) -> dict[str, Rate]:
        """Those that were measured, by the name of their field."""
        return {name: rate for name in ("train_rate", "eval_rate") if (rate := getattr(self, name))}


class Record(Figures, ModelFacts, Experiment):
    status: Status
    eval_status: Status | None = None  # a speed cell's inference, which fails separately
    reason: str | None = None  # why it failed
    fitted: bool = False  # --fit shrank the micro-batch: speed and memory are not comparable
    device: Device | None  # None if the cell never reached one
    memory_limit_bytes: int | None = None
    versions: dict[str, str] = {}
    finished_at: str = ""  # in ISO 8601 and UTC; empty in format 1
    at_lengths: dict[int, Score] = {}  # the same weights on longer probes, from `lra eval`

    @property
    def best_validation(self) -> dict[str, float]:
        return next((point.validation for point in self.curve if point.step == self.best_step), {})


def usual_yardsticks(records: Iterable[Record]) -> dict[Device | None, float]:
    """The lower quartile on each device, since a machine can be slow most of the time."""
    times: dict[Device | None, list[float]] = defaultdict(list)
    for record in records:
        times[record.device] += [rate.yardstick for rate in record.rates.values() if rate.yardstick]
    return {device: sorted(own)[len(own) // 4] for device, own in times.items() if own}


def record_paths(folder: Path) -> list[Path]:
    """The current records of a results folder. Those in `records/superseded` are left out."""
    return sorted((folder / "records").glob("*.json"))


def read_record(path: Path) -> Record:
    return read_stored(path, Record)


def read_stored[Stored: Experiment](path: Path, schema: type[Stored]) -> Stored:
    """A record or a plan of any format. The file itself is never changed."""
    what = schema.__name__.lower()
    try:
        if path.stat().st_size > MAX_RECORD_BYTES:
            raise InputError(f"{path}: larger than the 16 MiB that a {what} may have.")
        fields = json.loads(path.read_bytes())
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if version not in (1, FORMAT_VERSION):
            raise InputError(
                f"{path}: {what} format {version!r}; this lra reads formats 1 to {FORMAT_VERSION}."
            )
        return schema.model_validate(format1.upgrade(fields, path) if version == 1 else fields)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise InputError(f"{path}: damaged {what} ({field}: {first['msg']}).") from None
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: damaged {what} ({error}).") from None
