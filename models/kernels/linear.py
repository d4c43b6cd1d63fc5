"""Attention whose weights are products of features, φ(q)·φ(k), in time linear in the length."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lra.models.kernels.precision import product, wide
from lra.models.kernels.shapes import Heads, Mask, pad_to_multiple, real_only

Features = Float[Array, "batch heads features length"]
Sums = tuple[Float[Array, "batch heads head_dim length"], Float[Array, "batch heads 1 length"]]

_CHUNK = 64


def elu_plus_one(x: Array) -> Array:
    return jnp.exp(jnp.minimum(x, 0)) + jnp.maximum(x, 0)


def weighted_sums(q: Features, k: Features, v: Heads, mask: Mask, *, causal: bool) -> Sums:
    """Σⱼ wᵢⱼ vⱼ and Σⱼ wᵢⱼ for wᵢⱼ = qᵢ·kⱼ over real tokens j, and j ≤ i if causal.

    On padding `k` may hold any finite values.
    """
    if causal:
        return causal_sums(q, k, v, mask, jnp.zeros_like(wide(k[:, :, 0])))
    state = product("bhdn,bhfn->bhdf", _with_ones(v, mask), k, v.dtype)
    return _split(product("bhdf,bhfn->bhdn", state, q, v.dtype))


def _with_ones(v: Heads, mask: Mask) -> Array:
    """The values above a row of ones, whose weighted sum is the sum of the weights."""
    return real_only(jnp.concatenate([v.mT, jnp.ones_like(v.mT[:, :, :1])], axis=2), mask)


def _split(sums: Array) -> Sums:
    values, totals = jnp.split(sums, [sums.shape[2] - 1], axis=2)
    return values, totals


def causal_sums(
    q: Features, k: Features, v: Heads, mask: Mask, log_scale: Float[Array, "batch heads length"]
) -> Sums:
    """The causal sums for wᵢⱼ = qᵢ·kⱼ·exp(log_scaleⱼ - the largest log_scale up to i).

    Weights are formed within a chunk; earlier chunks enter through their running sum.
    """
    length, dtype = v.shape[2], v.dtype

    def chunks(x: Array) -> Array:
        x = pad_to_multiple(x, _CHUNK, -1)
        return jnp.moveaxis(x.reshape(*x.shape[:-1], -1, _CHUNK), -2, 0)

    def step(carry: tuple[Array, Array], chunk: tuple[Array, ...]) -> tuple[tuple, Array]:
        state, earlier_peak = carry
        q, k, v, scale = chunk
        peak = jax.lax.cummax(jax.lax.stop_gradient(scale), axis=2)
        peak = jnp.maximum(peak, earlier_peak)[:, :, None]
        decay = jnp.where(jnp.tri(_CHUNK, dtype=bool).T, scale[..., None] - peak, -jnp.inf)
        weights = product("bhfk,bhfq->bhkq", k, q, dtype) * jnp.exp(decay)
        inherited = jnp.exp(earlier_peak[..., None] - peak)
        sums = product("bhdk,bhkq->bhdq", v, weights, dtype)
        sums += product("bhdf,bhfq->bhdq", state, q, dtype) * inherited
        added = product(
            "bhdk,bhfk->bhdf", v * jnp.exp(scale[:, :, None] - peak[..., -1:]), k, dtype
        )
        return (state * inherited[..., -1:] + added, peak[..., -1]), sums

    values = _with_ones(v, mask)
    log_scale = jnp.where(mask[:, None], log_scale, 0)
    start = jnp.zeros((*values.shape[:3], k.shape[2]), log_scale.dtype)
    _, sums = jax.lax.scan(
        step,
        (start, jax.lax.stop_gradient(log_scale[..., :1])),
        tuple(chunks(x) for x in (q, k, values, log_scale)),
    )
    return _split(jnp.moveaxis(sums, 0, -2).reshape(*values.shape[:3], -1)[..., :length])
