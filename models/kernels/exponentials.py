"""A long depthwise convolution whose kernel is a sum of exponentials, without an FFT.

Within a chunk it is a product with a Toeplitz matrix. Other chunks enter through one carried state
for each exponential. A complex state is held as its real parts, then its imaginary ones.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Inexact

from lra.models.kernels import device
from lra.models.kernels.diagonal import from_parts, in_parts, states
from lra.models.kernels.precision import wide
from lra.models.kernels.shapes import flip, pad_to_multiple

Chunks = Float[Array, "width chunks size"]  # of all examples
States = Float[Array, "width chunks parts_of_modes"]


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
        carried.append(_carry(x @ write, fade, batch, reverse=index == 1))
        y += carried[-1] @ read.mT
    return y, (x, kernel, carried)


def _backward(batch: int, saved: tuple, d_y: Chunks) -> tuple[Chunks, Kernel]:
    """JAX's own gradient would store and transpose the states several times over."""
    x, kernel, carried = saved
    d_x, d_directions = d_y @ kernel.near.mT, []
    x_flipped, d_y_flipped = flip(x), flip(d_y)
    for index, (write, read, fade) in enumerate(kernel.directions):
        d_added = _carry(d_y @ read, fade.at[:, 1:].multiply(-1), batch, reverse=index == 0)
        d_x += d_added @ write.mT
        d_read = d_y_flipped @ carried[index]
        d_fade = _against_conjugate(d_added, carried[index], fade.shape[1])
        d_directions.append(Direction(x_flipped @ d_added, d_read, d_fade))
    return d_x, Kernel(x_flipped @ d_y, d_directions)


_convolve.defvjp(_forward, _backward)


def _against_conjugate(a: States, b: States, parts: int) -> Float[Array, "width parts modes"]:
    """Σ a·conj(b) over the chunks."""
    if parts == 1:
        return (a * b).sum(axis=1, keepdims=True)
    (a_re, a_im), (b_re, b_im) = jnp.split(a, 2, axis=2), jnp.split(b, 2, axis=2)
    # XLA's CPU sums a middle axis faster as a product.
    ones = jnp.ones((a.shape[0], 1, a.shape[1]), a.dtype)
    real, imaginary = a_re * b_re + a_im * b_im, a_im * b_re - a_re * b_im
    return jnp.concatenate([ones @ real, ones @ imaginary], axis=1)


def _carry(added: States, fade: Array, batch: int, *, reverse: bool) -> States:
    """What each chunk inherits from those before it."""
    width, parts, modes = fade.shape
    each = added.reshape(width, batch, -1, parts, modes)
    carry = _in_turn if device.platform() == "cpu" else _at_once
    return carry(each, fade[:, None, None], reverse).reshape(added.shape)


def _in_turn(added: Array, fade: Array, reverse: bool) -> Array:
    """In real arithmetic, which vectorises, and with no transpose to bring the chunks first."""
    count, parts = added.shape[2:4]
    turned = fade[..., ::-1, :] * np.array([[-1], [1]], fade.dtype)  # i·fade

    def step(index: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        state, inherited = carry
        at = count - 1 - index if reverse else index
        where: dict[str, Any] = {"axis": 2, "allow_negative_indices": False}
        after = jax.lax.dynamic_slice_in_dim(added, at, 1, **where) + fade * state[..., :1, :]
        after = after + turned * state[..., 1:, :] if parts == 2 else after
        return after, jax.lax.dynamic_update_slice_in_dim(inherited, state, at, **where)

    return jax.lax.fori_loop(0, count, step, (jnp.zeros_like(added[:, :, :1]), added))[1]


def _at_once(added: Array, fade: Array, reverse: bool) -> Array:
    def chunks_first(x: Array) -> Array:
        x = jnp.moveaxis(x.reshape(*x.shape[:3], -1), 2, 0)
        return from_parts(x) if fade.shape[3] == 2 else x

    after = in_parts(states(chunks_first(fade), 1, chunks_first(added), reverse))
    inherited = jnp.roll(after.at[0 if reverse else -1].set(0), -1 if reverse else 1, axis=0)
    return jnp.moveaxis(inherited, 0, 2)
