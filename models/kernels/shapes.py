"""Array types, and small reshapings that the kernels share."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

Heads = Float[Array, "batch heads length head_dim"]
Mask = Bool[Array, "batch length"]


def pad_to_multiple(x: Array, multiple: int, axis: int, fill: int = 0) -> Array:
    widths = [(0, 0)] * x.ndim
    widths[axis] = (0, -x.shape[axis] % multiple)
    return jnp.pad(x, widths, constant_values=fill) if widths[axis][1] else x


def real_only(x: Array, mask: Array) -> Array:
    """Zero the padding of a [batch, heads, features, length] array, whatever it holds."""
    return jnp.where(mask[:, None, None, :], x, 0)


def positions(mask: Mask) -> Int[Array, "batch 1 length"]:
    """Each token's position, and -1 on padding."""
    return jnp.where(mask, jnp.arange(mask.shape[1], dtype=jnp.int32), -1)[:, None]


def flip(x: Array) -> Array:
    """Swap the last two axes in memory.

    XLA would fuse the transposition into its neighbours, which then read all their operands with
    a large stride: on a CPU that is over ten times slower than a copy of its own.
    """
    return jax.lax.optimization_barrier(jax.lax.optimization_barrier(x).mT)


@jax.custom_vjp
def permute(x: Array, order: Array, inverse: Array) -> Array:
    """Reorder axis 2 of `x` by `order` [batch, heads, length]. The gradient is a gather too."""
    rows = jax.vmap(jax.vmap(lambda row, index: row.at[index].get(mode="promise_in_bounds")))
    return rows(x, jnp.broadcast_to(order, x.shape[:3]))


permute.defvjp(
    lambda x, order, inverse: (permute(x, order, inverse), (order, inverse)),
    lambda saved, cotangent: (permute(cotangent, saved[1], saved[0]), None, None),
)
