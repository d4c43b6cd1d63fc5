"""A long depthwise convolution whose kernel is a sum of exponentials, without an FFT.

Within a chunk it is a product with a Toeplitz matrix. Other chunks enter through one carried state
for each exponential.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Inexact

from lra.models.kernels import device
from lra.models.kernels.diagonal import carry, carry_gradients, in_parts
from lra.models.kernels.precision import wide
from lra.models.kernels.shapes import flip, pad_to_multiple

Chunks = Float[Array, "width chunks size"]  # of all examples


class Direction(NamedTuple):
    write: Float[Array, "width size parts_of_modes"]
    read: Float[Array, "width size parts_of_modes"]
    fade: Float[Array, "width parts modes"]  # over one chunk


class Kernel(NamedTuple):
    near: Float[Array, "width size size"]  # the weight of token j at token i, as [j, i]
    directions: list[Direction]


def exponential_kernel(
    rates: Inexact[Array, "width #directions modes"],
    weights: Inexact[Array, "width directions modes"],
    max_length: int,
) -> Kernel:
    """For yᵢ = Σₗ K₀(l)·xᵢ₋ₗ + K₁(l)·xᵢ₊₁₊ₗ over l ≥ 0, where K(l) = Re Σₙ weightsₙ·exp(ratesₙ·l).

    With one direction there is no K₁.
    """
    width, directions, modes = weights.shape
    # A larger chunk means fewer states to carry, and more arithmetic for each token.
    size = 128 if device.platform() != "cpu" else 32 if max_length <= 1024 else 64
    powers = jnp.exp(rates[:, :, None] * np.arange(size + 1, dtype=np.float32)[:, None])
    powers = jnp.broadcast_to(powers, (width, directions, size + 1, modes))
    weighted = in_parts((weights[:, :, None] * powers).conj())
    powers = in_parts(powers)
    fades = powers[:, :, -1].reshape(width, directions, -1, modes)
    each = [Direction(powers[:, 0, -2::-1], weighted[:, 0, 1:], fades[:, 0])]
    by_lag = weighted[:, :, :-1, :modes].sum(axis=3)
    later = jnp.zeros((width, size), by_lag.dtype)
    if directions == 2:
        each.append(Direction(powers[:, 1, :-1], weighted[:, 1, -2::-1], fades[:, 1]))
        later = by_lag[:, 1, ::-1]
    j, i = np.indices((size, size))
    rows = jnp.concatenate([later, by_lag[:, 0]], axis=1).T[(size + i - j).ravel()]
    return Kernel(flip(rows).reshape(width, size, size), each)


def convolve_exponentials(
    x: Float[Array, "width batch length"], kernel: Kernel
) -> Float[Array, "width batch length"]:
    """The result is in at least float32."""
    width, batch, length = x.shape
    size = kernel.near.shape[1]
    chunks = pad_to_multiple(wide(x), size, -1).reshape(width, -1, size)
    return _convolve(chunks, kernel, batch).reshape(width, batch, -1)[..., :length]


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _convolve(x: Chunks, kernel: Kernel, batch: int) -> Chunks:
    return _forward(x, kernel, batch)[0]


def _forward(x: Chunks, kernel: Kernel, batch: int) -> tuple[Chunks, tuple]:
    y, carried = x @ kernel.near, []
    for index, (write, read, fade) in enumerate(kernel.directions):
        carried.append(carry(x @ write, fade, batch, index == 1))
        y += carried[-1] @ read.mT
    return y, (x, kernel, carried)


def _backward(batch: int, saved: tuple, d_y: Chunks) -> tuple[Chunks, Kernel]:
    """JAX's own gradient would store and transpose the states several times over."""
    x, kernel, carried = saved
    d_x, d_directions = d_y @ kernel.near.mT, []
    x_flipped, d_y_flipped = flip(x), flip(d_y)
    for index, (write, read, fade) in enumerate(kernel.directions):
        d_added, d_fade = carry_gradients(batch, index == 1, (carried[index], fade), d_y @ read)
        d_x += d_added @ write.mT
        d_read = d_y_flipped @ carried[index]
        d_directions.append(Direction(x_flipped @ d_added, d_read, d_fade))
    return d_x, Kernel(x_flipped @ d_y, d_directions)


_convolve.defvjp(_forward, _backward)
