"""Mixed precision: products take narrow operands and sum in float32, in both directions."""

import functools

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array

from lra.models.kernels import device
from lra.models.kernels.shapes import flip


def wide(x: Array) -> Array:
    """`x` in at least float32."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 3))
def product(spec: str, a: Array, b: Array, dtype: DTypeLike) -> Array:
    """`einsum` of two operands rounded to `dtype`, with a result in at least float32.

    JAX's own gradient would multiply the wide cotangent as it is, and lose the narrow products'
    speed in two thirds of a step.
    """
    summed_in = jnp.promote_types(dtype, jnp.float32)
    a, b = a.astype(dtype), b.astype(dtype)
    if summed_in != dtype and device.platform() == "cpu":
        # XLA would fold a transposition in, and then find that it has no such narrow kernel.
        a, b = jax.lax.optimization_barrier((a, b))
    a_axes, rest = spec.split(",")
    is_by_columns = a.ndim > 1 and a_axes[-2] not in rest.split("->")[1]
    if is_by_columns and a.size * 2 <= b.size and device.platform() == "cpu":
        # As in a linear map's gradient. XLA's fast product cannot read its first operand so.
        spec, a = f"{a_axes[:-2]}{a_axes[-1]}{a_axes[-2]},{rest}", flip(a)
    return jnp.einsum(spec, a, b, preferred_element_type=summed_in)


def _forward(spec: str, a: Array, b: Array, dtype: DTypeLike) -> tuple[Array, tuple[Array, Array]]:
    return product(spec, a, b, dtype), (a, b)


def _backward(
    spec: str, dtype: DTypeLike, operands: tuple[Array, Array], cotangent: Array
) -> tuple[Array, Array]:
    a, b = operands
    a_axes, b_axes, out_axes = spec.replace("->", ",").split(",")
    return (
        product(f"{out_axes},{b_axes}->{a_axes}", cotangent, b, dtype).astype(a.dtype),
        product(f"{a_axes},{out_axes}->{b_axes}", a, cotangent, dtype).astype(b.dtype),
    )


product.defvjp(_forward, _backward)
