"""The encoder's sizes and choices: what a protocol fixes, and what a model is built from."""

from typing import Literal

import pydantic
from pydantic import Field, PositiveInt

MAX_LENGTH = 2**20


class EncoderDesign(pydantic.BaseModel):
    """The defaults are the compact model."""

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
    embedding_std: float = Field(default=0.02, gt=0)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    attention_dropout: float = Field(default=0.1, ge=0, lt=1)
    dtype: Literal["float32", "bfloat16"] = "float32"
