"""The protocol of one task: everything that compared models have in common."""

from typing import Literal, Self

import pydantic
from pydantic import Field, NonNegativeInt, PositiveInt

MAX_LENGTH = 2**20


class Settings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False)

    max_length: int = Field(gt=0, le=MAX_LENGTH)
    layers: PositiveInt = 2
    heads: PositiveInt = 2
    width: PositiveInt = 64
    qkv_width: PositiveInt = 64
    mlp_width: PositiveInt = 128
    norm: Literal["pre", "post"] = "pre"
    positions: Literal["sinusoidal", "learned", "rotary"] = "learned"
    pooling: Literal["cls", "first", "mean"] = "mean"
    pair_features: Literal["concat", "match"] = "match"
    embedding_std: float = Field(0.02, gt=0)
    dropout: float = Field(0.1, ge=0, lt=1)
    attention_dropout: float = Field(0.1, ge=0, lt=1)
    dtype: Literal["float32", "bfloat16"] = "float32"

    steps: PositiveInt = 5000
    batch_size: PositiveInt = 32  # always global
    micro_batch: PositiveInt | Literal["batch"] | None = None  # per device; None: what suits it
    devices: PositiveInt = 1
    learning_rate: float = Field(1e-4, gt=0)
    schedule: Literal["linear", "cosine", "rsqrt", "constant"] = "linear"
    warmup: NonNegativeInt = 1000
    weight_decay: float = Field(0.0, ge=0)
    beta1: float = Field(0.9, ge=0, lt=1)
    beta2: float = Field(0.999, ge=0, lt=1)
    epsilon: float = Field(1e-6, gt=0)
    clip_norm: float | None = Field(None, gt=0)
    evaluations: PositiveInt = 10  # on the validation split, evenly spread over the steps
    eval_examples: PositiveInt | None = None

    @pydantic.model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.qkv_width % self.heads:
            raise ValueError(f"qkv_width={self.qkv_width} is no multiple of heads={self.heads}")
        if self.batch_size % self.devices:
            raise ValueError(
                f"batch_size={self.batch_size} is no multiple of devices={self.devices}"
            )
        return self
