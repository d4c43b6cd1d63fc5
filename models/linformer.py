"""Linformer (Wang et al. 2020)."""

from typing import Literal

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from lra.common.options import option
from lra.models import Attention, BuiltIn, register_attention
from lra.models.kernels.precision import product
from lra.models.kernels.shapes import Heads, Mask, real_only
from lra.models.kernels.softmax import attend_all


@register_attention("linformer")
class Linformer(Attention):
    """Softmax over keys and values that learned matrices project along the length."""

    built_in = BuiltIn(version=1, place=3, core=True)
    scales_with_length = ("rank",)

    rank: int = option(128, "rows that keys and values are projected to", ge=1)
    share: Literal["none", "heads", "kv", "layers"] = option(
        "kv", "one matrix serves: nothing else, all heads, K and V too, or all layers too"
    )
    # Adam moves every position's weight alike, so a step grows with the length that is summed over.
    rate_scale: float = option(1.0, "the projections' share of the learning rate", ge=0)

    def setup(self, rngs: nnx.Rngs) -> None:
        shape = (self.num_heads if self.share == "none" else 1, self.max_length, self.rank)
        self.matrices = [
            nnx.Param(
                jax.random.normal(rngs.params(), shape, jnp.float32) * self.max_length**-0.5,
                rate_scale=self.rate_scale,
            )
            for _ in range(2 if self.share in ("none", "heads") else 1)
        ]

    def tie_to(self, first: "Linformer") -> None:
        if self.share == "layers":
            self.matrices = list(first.matrices)

    def attend(self, q: Heads, k: Heads, v: Heads, mask: Mask) -> Heads:
        batch, heads, length, dim = v.shape

        def shorten(x: Array, matrix: nnx.Param) -> Array:
            x = real_only(x.mT, mask)
            if self.share == "none":
                rows = product("bhdn,hnr->bhdr", x, matrix[:, :length], v.dtype)
            else:
                rows = product("dn,nr->dr", x.reshape(-1, length), matrix[0, :length], v.dtype)
            return rows.reshape(batch, heads, dim, self.rank).astype(v.dtype).mT

        k, v = shorten(k, self.matrices[0]), shorten(v, self.matrices[-1])
        every_row = jnp.ones((1, self.rank), bool)
        return attend_all(q, k, v, every_row, dropout=self.weight_dropout).values
