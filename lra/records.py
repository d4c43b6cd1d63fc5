"""The result record: one JSON file per cell, and the only thing that a report reads."""

import json
from pathlib import Path
from typing import Any, Literal

import pydantic
from pydantic import Field

from lra.common.errors import InputError

FORMAT_VERSION = 1
MAX_RECORD_BYTES = 16 * 2**20

Kind = Literal["train", "speed"]
Status = Literal["ok", "oom", "diverged", "timeout", "error"]


class _Part(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(allow_inf_nan=False)


class Device(_Part):
    platform: str  # cpu, gpu or tpu
    name: str  # on a CPU this includes the number of cores in use
    count: int = 1  # devices that the batch was split over


class Data(_Part):
    source: str  # "synthetic", "generated", or a short name for where real data came from
    fingerprint: str
    num_classes: int
    truncated: int = 0  # examples cut to `length`
    # Test accuracy without a sequence model: "majority", "bag-of-tokens", "first-operator".
    shortcuts: dict[str, float] = {}


class Rate(_Part):
    """Examples per second in the steady state, and its standard deviation over timed windows."""

    mean: float = Field(gt=0)
    spread: float | None = None  # None after a single window


class CurvePoint(_Part):
    step: int
    train_loss: float  # mean since the previous point
    validation_loss: float
    validation_accuracy: float


class Record(_Part):
    """One cell. Whatever was not measured is None, never zero."""

    format_version: int = FORMAT_VERSION
    id: str  # a hash of the config, the data and the attention's source
    kind: Kind
    preset: str
    task: str
    model: str  # the row's label: any text
    attention: str  # its registered name
    options: dict[str, Any]
    source_hash: str
    seed: int
    length: int
    settings: dict[str, Any]  # the protocol, equal for all models that may be compared
    data: Data | None = None  # None in a speed cell, which runs on random tokens
    device: Device
    memory_limit_bytes: int | None = None
    versions: dict[str, str] = {}

    status: Status
    eval_status: Status | None = None  # a speed cell's inference, which fails separately
    reason: str | None = None  # why it failed

    pooling: str | None = None  # as used: `none` and causal forms replace CLS by the mean
    micro_batch: int | None = None
    fitted: bool = False  # --fit shrank the micro-batch: speed and memory are not comparable
    parameters: int | None = None
    base_parameters: int | None = None  # of the same encoder with softmax attention

    accuracy: float | None = Field(None, ge=0, le=1)
    test_examples: int | None = Field(None, gt=0)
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


def record_paths(folder: Path) -> list[Path]:
    """The current records of a results folder. Those in `records/superseded` are left out."""
    return sorted((folder / "records").glob("*.json"))


def read_record(path: Path) -> Record:
    try:
        if path.stat().st_size > MAX_RECORD_BYTES:
            raise InputError(f"{path}: larger than the 16 MiB that a record may have.")
        fields = json.loads(path.read_bytes())
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if version != FORMAT_VERSION:
            raise InputError(
                f"{path}: record format {version!r}; this lra reads format {FORMAT_VERSION}."
            )
        return Record.model_validate(fields)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise InputError(f"{path}: damaged record ({field}: {first['msg']}).") from None
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: damaged record ({error}).") from None
