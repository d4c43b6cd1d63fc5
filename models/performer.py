"""Performer (Choromanski et al. 2021)."""

import math
from typing import Literal

import jax
import jax.numpy as jnp
from flax import nnx
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from lra.common.options import option
from lra.models import Attention, BuiltIn, register_attention
from lra.models.kernels.linear import causal_sums, weighted_sums
from lra.models.kernels.precision import product, wide
from lra.models.kernels.shapes import Heads, Mask, pad_to_multiple, real_only
from lra.models.kernels.tiles import HIDDEN


@register_attention("performer")
class Performer(Attention):
    """FAVOR+: softmax estimated from positive orthogonal random features."""

    built_in = BuiltIn(version=1, place=4, core=True)

    features: int = option(128, "random features", ge=1)
    kernel: Literal["softmax", "relu"] = option("softmax", "exp features, or relu(w·x) + 0.001")
    redraw_every: int = option(1000, "training steps between draws; 0 for never", ge=0)
    causal: bool = option(False, "no token sees a later one")

    def setup(self, rngs: nnx.Rngs) -> None:
        self.draw_seed = nnx.Variable(jax.random.key_data(rngs.params()))
        self.directions = nnx.Variable(self._draw(jnp.int32(0)))

    def begin_step(self, step: Array) -> None:
        # Evaluation keeps the latest draw, the one that the weights have adapted to.
        if self.redraw_every:
            kept = self.directions[...]
            due = (step > 0) & (step % self.redraw_every == 0)
            self.directions[...] = jax.lax.cond(due, self._draw, lambda _: kept, step)

    def _draw(self, step: Array) -> Float[Array, "features head_dim"]:
        """Gaussian rows, orthogonal within each block of `head_dim`."""
        key = jax.random.fold_in(jax.random.wrap_key_data(self.draw_seed[...]), step)
        return _orthogonal_gaussian(key, self.features, self.head_dim)

    def attend(self, q: Heads, k: Heads, v: Heads, mask: Mask) -> Heads:
        directions = jnp.broadcast_to(
            self.directions[...] * self.head_dim**-0.25,
            (*v.shape[:2], self.features, self.head_dim),
        )
        keys = real_only(k.mT, mask)
        q_dots, k_dots = (product("bhfd,bhdn->bhfn", directions, x, v.dtype) for x in (q.mT, keys))
        if self.kernel == "relu":
            q_features, k_features = jax.nn.relu(q_dots) + 1e-3, jax.nn.relu(k_dots) + 1e-3
            sums, totals = weighted_sums(q_features, k_features, v, mask, causal=self.causal)
        else:
            half_square = (wide(keys) ** 2).sum(axis=2, keepdims=True) * (self.head_dim**-0.5 / 2)
            sums, totals = self._softmax_sums(q_dots, k_dots - half_square, v, mask)
        return (sums * (1 / jnp.maximum(totals, 1e-15))).astype(v.dtype).mT

    def _softmax_sums(self, q_logs: Array, k_logs: Array, v: Heads, mask: Mask) -> tuple:
        """Each shift below cancels in the ratio, so stabilising changes no result."""
        if self.causal:
            peak = stop_gradient(k_logs).max(axis=2, keepdims=True)
            return causal_sums(_exp_to_peak(q_logs), jnp.exp(k_logs - peak), v, mask, peak[:, :, 0])
        k_logs += jnp.where(mask, 0, HIDDEN)[:, None, None]
        peak = _largest_over_tokens(stop_gradient(k_logs))
        return weighted_sums(
            _exp_to_peak(q_logs + peak), jnp.exp(k_logs - peak), v, mask, causal=False
        )


def _largest_over_tokens(logs: Array) -> Array:
    """In two stages: a maximum straight along the last axis does not vectorise on a CPU."""
    spans = pad_to_multiple(logs, 64, 3, HIDDEN).reshape(*logs.shape[:3], -1, 64)
    return jax.lax.optimization_barrier(spans.max(axis=3)).max(axis=3, keepdims=True)


def _exp_to_peak(logs: Array) -> Array:
    return jnp.exp(logs - stop_gradient(logs).max(axis=2, keepdims=True))


@jax.jit(static_argnums=(1, 2))
def _orthogonal_gaussian(key: Array, rows: int, dim: int) -> Array:
    blocks, others = jax.random.normal(key, (2, math.ceil(rows / dim), dim, dim), jnp.float32)
    unit = jax.vmap(_orthonormal)(blocks.mT)
    return (unit * jnp.linalg.norm(others, axis=2, keepdims=True)).reshape(-1, dim)[:rows]


def _orthonormal(rows: Float[Array, "dim dim"]) -> Float[Array, "dim dim"]:
    """Gram-Schmidt. A QR would need cuSOLVER, and so could not be compiled without a GPU."""

    def add(index: Array, done: Array) -> Array:
        row = rows[index]
        for _ in range(2):  # the second time for what rounding has left
            row -= ((done * row).sum(axis=1, keepdims=True) * done).sum(axis=0)
        return done.at[index].set(row / jnp.linalg.norm(row))

    return jax.lax.fori_loop(0, len(rows), add, jnp.zeros_like(rows))
