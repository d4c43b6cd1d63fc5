"""Layer normalisation of each column, with its sums written as products.

XLA fuses a short sum with all that feeds it, and then computes one element at a time: at a width of
32 or less that tripled a step's time on a CPU.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lra.models.kernels import device

Columns = Float[Array, "width *tokens"]
Features = Float[Array, " width"]


def row_sums(x: Array) -> Array:
    rows = x.reshape(len(x), -1)
    return jnp.matmul(rows, jnp.ones(rows.shape[1], x.dtype), precision=device.full_precision())


def _by_row(values: Features, like: Columns) -> Columns:
    return jax.lax.broadcast_in_dim(values, like.shape, (0,))


def _weighted_mean(weights: Features, x: Columns) -> Float[Array, "*tokens"]:
    return jnp.tensordot(weights / len(x), x, 1, precision=device.full_precision())


@jax.custom_vjp
def layer_norm(x: Columns, scale: Features, bias: Features) -> Columns:
    return _forward(x, scale, bias)[0]


def _forward(x: Columns, scale: Features, bias: Features) -> tuple[Columns, tuple]:
    ones = jnp.ones(len(x), x.dtype)
    centred = x - _weighted_mean(ones, x)
    gain = jax.lax.rsqrt(_weighted_mean(ones, centred * centred) + 1e-6)
    unit = centred * gain
    return unit * _by_row(scale, x) + _by_row(bias, x), (unit, gain, scale)


def _backward(saved: tuple, cotangent: Columns) -> tuple[Columns, Features, Features]:
    unit, gain, scale = saved
    along = cotangent * unit
    removed = _weighted_mean(scale, cotangent) + unit * _weighted_mean(scale, along)
    of_x = gain * (cotangent * _by_row(scale, unit) - removed)
    return of_x, row_sums(along), row_sums(cotangent)


layer_norm.defvjp(_forward, _backward)
