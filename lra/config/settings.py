"""The protocol of one task: everything that compared models have in common."""

from typing import Literal, Self

import pydantic
from pydantic import Field, NonNegativeInt, PositiveInt

from lra.common.design import EncoderDesign


class Settings(EncoderDesign):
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
