"""Attention whose weights are products of features, φ(q)·φ(k), in time linear in the length."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from lra.models.kernels.precision import product, wide
from lra.models.kernels.shapes import Heads, Mask, pad_to_multiple, real_only

Features = Float[Array, "batch heads features length"]
Sums = tuple[Float[Array, "batch heads head_dim length"], Float[Array, "batch heads 1 length"]]

_CHUNK = 64


@jax.custom_jvp
def elu_plus_one(x: Array) -> Array:
    return jax.lax.optimization_barrier(jnp.exp(jnp.minimum(x, 0)) + jnp.maximum(x, 0))


# From the result, so that the exponential need not be stored beside it.
elu_plus_one.defjvps(lambda tangent, result, _: tangent * jnp.minimum(result, 1))


def weighted_sums(q: Features, k: Features, v: Heads, mask: Mask, *, causal: bool) -> Sums:
    """Σⱼ wᵢⱼ vⱼ and Σⱼ wᵢⱼ for wᵢⱼ = qᵢ·kⱼ over real tokens j, and j ≤ i if causal.

    On padding `k` may hold any finite values.
    """
    if causal:
        return causal_sums(q, k, v, mask)
    state = product("bhdn,bhfn->bhdf", _with_ones(v, mask), k, v.dtype)
    return _split(product("bhdf,bhfn->bhdn", state, q, v.dtype))


def _with_ones(v: Heads, mask: Mask) -> Array:
    """The values above a row of ones, whose weighted sum is the sum of the weights."""
    return real_only(jnp.concatenate([v.mT, jnp.ones_like(v.mT[:, :, :1])], axis=2), mask)


def _split(sums: Array) -> Sums:
    values, totals = jnp.split(sums, [sums.shape[2] - 1], axis=2)
    return values, totals


def causal_sums(
    q: Features,
    k: Features,
    v: Heads,
    mask: Mask,
    log_scale: Float[Array, "batch heads length"] | None = None,
) -> Sums:
    """The causal sums for wᵢⱼ = qᵢ·kⱼ, times exp(log_scaleⱼ - the largest log_scale up to i).

    Weights are formed within a chunk; earlier chunks enter through their running sum.
    """
    length, dtype, is_seen = v.shape[2], v.dtype, np.tri(_CHUNK, dtype=bool).T

    def chunks(x: Array) -> Array:
        x = pad_to_multiple(x, _CHUNK, -1)
        return jnp.moveaxis(x.reshape(*x.shape[:-1], -1, _CHUNK), -2, 0)

    @functools.partial(jax.checkpoint, prevent_cse=False)  # faster than storing a chunk's weights
    def step(carry: tuple, chunk: tuple) -> tuple[tuple, Array]:
        (state, peak), (q, k, v, scale) = carry, chunk
        weights = jnp.where(is_seen, product("bhfk,bhfq->bhkq", k, q, dtype), 0)
        far, lasting = product("bhdf,bhfq->bhdq", state, q, dtype), v
        if scale is not None:
            peaks = jnp.maximum(jax.lax.cummax(jax.lax.stop_gradient(scale), axis=3), peak)
            inherited, peak = jnp.exp(peak - peaks), peaks[..., -1:]
            weights *= jnp.exp(jnp.where(is_seen, scale.mT - peaks, -jnp.inf))
            far, state = far * inherited, state * inherited[..., -1:]
            lasting = v * jnp.exp(scale - peak)
        state += product("bhdk,bhfk->bhdf", lasting, k, dtype)
        return (state, peak), product("bhdk,bhkq->bhdq", v, weights, dtype) + far

    values, first = _with_ones(v, mask), None
    if log_scale is not None:
        log_scale = real_only(log_scale[:, :, None], mask)
        first = jax.lax.stop_gradient(log_scale[..., :1])
    start = wide(jnp.zeros((*values.shape[:3], k.shape[2]), k.dtype))
    _, sums = jax.lax.scan(step, (start, first), jax.tree.map(chunks, (q, k, values, log_scale)))
    return _split(jnp.moveaxis(sums, 0, -2).reshape(*values.shape[:3], -1)[..., :length])
