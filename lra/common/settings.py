"""A cell's settings, of three kinds that differ in what may vary within one table.

A default is the value that a setting had before it existed, and is how a stored record that lacks
it is read. So a default never changes: presets do.
"""

import itertools
from typing import Annotated, Literal, Self

import pydantic
from pydantic import Field, NonNegativeInt, PositiveInt

MAX_LENGTH = 2**20
MAX_STEPS = 10**8
MAX_BATCH = 2**16
MAX_WIDTH = 2**14
MAX_LAYERS = 256
MAX_BLOCK_PARAMETERS = 2 * 10**9

Initializer = Literal["fan-in", "xavier", "pytorch"]


class _Kind(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False)


class Protocol(_Kind):
    """Equal for all rows of a table."""

    max_length: int = Field(gt=0, le=MAX_LENGTH)
    steps: int = Field(5000, gt=0, le=MAX_STEPS)
    batch_size: int = Field(32, gt=0, le=MAX_BATCH)  # always global
    evaluations: int = Field(10, gt=0, le=10_000)  # on validation, evenly spread over the steps
    eval_examples: PositiveInt | None = None
    dtype: Literal["float32", "bfloat16"] = "float32"
    # Stages on easier data, each a share of the steps and task options: "0.3:difficulty=easy".
    curriculum: list[Annotated[str, Field(pattern=r"^0?\.\d+(:[^:]+)+$")]] = Field(
        [], max_length=16
    )


class Architecture(_Kind):
    """What a mixer is placed in. The defaults are the compact model."""

    layers: int = Field(2, gt=0, le=MAX_LAYERS)
    heads: int = Field(2, gt=0, le=MAX_WIDTH)
    width: int = Field(64, gt=0, le=MAX_WIDTH)
    qkv_width: int = Field(64, gt=0, le=MAX_WIDTH)
    mlp_width: int = Field(128, gt=0, le=4 * MAX_WIDTH)
    mlp: Literal["gelu", "gated", "none"] = "gelu"
    convolution: int = Field(0, ge=0, le=64)  # taps of a depthwise one that opens each block
    norm: Literal["pre", "post"] = "pre"
    pixels: Literal["embedded", "linear"] = "embedded"
    positions: Literal["sinusoidal", "learned", "rotary", "none"] = "learned"
    pooling: Literal["cls", "first", "mean", "max", "last"] = "mean"
    global_cls: bool = True  # under a sparse pattern, the token that is read still sees all
    pair_features: Literal["concat", "match"] = "match"
    attention_bias: bool = False
    initializer: Initializer = "fan-in"
    embedding_std: float = Field(0.02, gt=0)
    dropout: float = Field(0.1, ge=0, lt=1)
    attention_dropout: float = Field(0.1, ge=0, lt=1)


class Optimization(_Kind):
    optimizer: Literal["adamw", "muon"] = "adamw"
    learning_rate: float = Field(1e-4, gt=0)
    schedule: Literal["linear", "cosine", "rsqrt", "constant"] = "linear"
    warmup: NonNegativeInt = Field(1000, le=MAX_STEPS)
    warmup_from: float = Field(0.0, ge=0, le=1)  # the share of the peak at which the rate starts
    weight_decay: float = Field(0.0, ge=0)
    decayed: Literal["all", "matrices"] = "all"
    beta1: float = Field(0.9, ge=0, lt=1)
    beta2: float = Field(0.999, ge=0, lt=1)
    epsilon: float = Field(1e-6, gt=0)
    clip_norm: float | None = Field(None, gt=0)
    # The share of the steps that fills in hidden tokens.
    pretraining: float = Field(0.0, ge=0, lt=1)
    pretraining_hides: float = Field(0.15, gt=0, lt=1)
    # "FOLDER" or "FOLDER@TASK". A cell holds what was found there, and not the path.
    start_from: str | None = Field(None, min_length=1)


class Recipe(Optimization, Architecture):
    """The preset's, unless a row has its own."""


class Execution(_Kind):
    """These change speed and memory, and a score only by rounding."""

    micro_batch: PositiveInt | Literal["batch"] | None = None  # per device; None: what suits it
    devices: int = Field(1, gt=0, le=1024)


class Settings(Execution, Recipe, Protocol):
    @property
    def stage_ends(self) -> list[int]:
        """The steps at which pretraining, each part of the curriculum, and the task itself end."""
        ends = (round(self.steps * done) for done in itertools.accumulate(self._stage_shares))
        return [*(min(end, self.steps - 1) for end in ends), self.steps]

    @property
    def _stage_shares(self) -> list[float]:
        return [self.pretraining, *(float(each.partition(":")[0]) for each in self.curriculum)]

    @pydantic.model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.qkv_width % self.heads:
            raise ValueError(f"qkv_width={self.qkv_width} is no multiple of heads={self.heads}")
        if self.batch_size % self.devices:
            raise ValueError(
                f"batch_size={self.batch_size} is no multiple of devices={self.devices}"
            )
        if round(sum(self._stage_shares), 9) >= 1:
            raise ValueError("pretraining and curriculum leave no step for the task itself")
        size = self.layers * self.width * (4 * self.qkv_width + 2 * self.mlp_width)
        if size > MAX_BLOCK_PARAMETERS:
            raise ValueError(
                f"These sizes make {size:,} parameters; the limit is {MAX_BLOCK_PARAMETERS:,}"
            )
        return self


class Inputs(pydantic.BaseModel, frozen=True):
    """What a task's data asks of a model."""

    vocab_size: int
    num_classes: int
    segments: int = 1  # 2 for a pair of documents, which share the encoder
    kind: str = "tokens"
    fields: tuple[int, ...] = ()  # if given, a token is a mixed-radix number of these sizes
    objective: str = "classification"
    max_targets: int = 0
    # For a trained model to take inputs and name its answers without the data.
    class_names: tuple[str, ...] = ()
    image_side: int = 0
    whole: bool = False

    @property
    def tokens(self) -> tuple[object, ...]:
        """Equal for tasks that can share an embedding."""
        return self.kind, self.vocab_size, self.fields


DEFAULTS = {name: f.default for name, f in Settings.model_fields.items() if not f.is_required()}
