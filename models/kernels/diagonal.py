"""Diagonal linear recurrences. A complex state is its real parts, then its imaginary ones."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Inexact

from lra.models.kernels import device
from lra.models.kernels.shapes import pad_to_multiple

States = Float[Array, "width steps parts_of_modes"]  # of all examples, one after another
Fade = Float[Array, "width parts modes"]

_SQUARINGS = 5
_RUN = 2**_SQUARINGS  # steps that a CPU takes in turn, for all such runs side by side


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def carry(added: States, fade: Fade, batch: int, reverse: bool) -> States:
    """What each step inherits: hₜ₊₁ = fade·hₜ + addedₜ, from a state of zeros."""
    width, parts, modes = fade.shape
    each, fade = added.reshape(width, batch, -1, parts, modes), fade[:, None, None]
    if device.platform() != "cpu":
        inherited = _at_once(each, fade, reverse)
    elif each[:, :, 0].size < 1024 and each.shape[2] > 2 * _RUN:  # a turn would do too little
        inherited = _in_runs(each, fade, reverse)
    else:
        inherited = _in_turn(each, fade, reverse)[1]
    return inherited.reshape(added.shape)


def carry_gradients(
    batch: int, reverse: bool, saved: tuple[States, Fade], cotangent: States
) -> tuple[States, Fade]:
    """JAX's own would store and transpose the states several times over."""
    inherited, fade = saved
    d_added = carry(cotangent, fade.at[:, 1:].multiply(-1), batch, not reverse)
    return d_added, _against_conjugate(d_added, inherited, fade.shape[1])


carry.defvjp(lambda x, fade, *rest: ((h := carry(x, fade, *rest)), (h, fade)), carry_gradients)


def _against_conjugate(a: States, b: States, parts: int) -> Fade:
    """Σ a·conj(b) over the steps."""
    if parts == 1:
        return (a * b).sum(axis=1, keepdims=True)
    (a_re, a_im), (b_re, b_im) = jnp.split(a, 2, axis=2), jnp.split(b, 2, axis=2)
    # XLA's CPU sums a middle axis faster as a product.
    ones = jnp.ones((a.shape[0], 1, a.shape[1]), a.dtype)
    real, imaginary = a_re * b_re + a_im * b_im, a_im * b_re - a_re * b_im
    return jnp.concatenate([ones @ real, ones @ imaginary], axis=1)


def _times(fade: Array) -> Callable[[Array], Array]:
    """Multiplies a state by it in real arithmetic, which vectorises."""
    if fade.shape[-2] == 1:
        return lambda state: fade * state
    turned = fade[..., ::-1, :] * np.array([[-1], [1]], fade.dtype)  # i·fade
    return lambda state: fade * state[..., :1, :] + turned * state[..., 1:, :]


def _in_turn(
    added: Array, fade: Array, reverse: bool, start: Array | None = None
) -> tuple[Array, Array]:
    """The last state, and the inherited ones. No transpose has to bring the steps first."""
    count, faded = added.shape[2], _times(fade)

    def step(index: Array, states: tuple[Array, Array]) -> tuple[Array, Array]:
        state, inherited = states
        at = count - 1 - index if reverse else index
        where: dict[str, Any] = {"axis": 2, "allow_negative_indices": False}
        after = jax.lax.dynamic_slice_in_dim(added, at, 1, **where) + faded(state)
        return after, jax.lax.dynamic_update_slice_in_dim(inherited, state, at, **where)

    start = jnp.zeros_like(added[:, :, :1]) if start is None else start
    return jax.lax.fori_loop(0, count, step, (start, added))


def _in_runs(added: Array, fade: Array, reverse: bool) -> Array:
    """Each run twice: to learn what it adds, and again from the state that it inherits."""
    width, batch, count, *rest = added.shape
    runs, over_run = pad_to_multiple(added, _RUN, 2).reshape(width, -1, _RUN, *rest), fade
    for _ in range(_SQUARINGS):
        over_run = jax.lax.optimization_barrier(_times(over_run)(over_run))
    ends = _in_turn(runs, fade, reverse)[0]
    starts = _in_turn(ends.reshape(width, batch, -1, *rest), over_run, reverse)[1]
    inherited = _in_turn(runs, fade, reverse, starts.reshape(ends.shape))[1]
    return inherited.reshape(width, batch, -1, *rest)[:, :, :count]


def _at_once(added: Array, fade: Array, reverse: bool) -> Array:
    def steps_first(x: Array) -> Array:
        x = jnp.moveaxis(x.reshape(*x.shape[:3], -1), 2, 0)
        return from_parts(x) if fade.shape[3] == 2 else x

    decays, inputs = jnp.broadcast_arrays(steps_first(fade), steps_first(added))
    after = in_parts(_in_parallel(decays, inputs, reverse))
    inherited = jnp.roll(after.at[0 if reverse else -1].set(0), -1 if reverse else 1, axis=0)
    return jnp.moveaxis(inherited, 0, 2)


def varying_states(
    decays: Inexact[Array, "steps *#modes"], inputs: Inexact[Array, "steps *modes"]
) -> Inexact[Array, "steps *modes"]:
    """hₜ = decaysₜ·hₜ₋₁ + inputsₜ, from a state of zeros."""
    if device.platform() != "cpu":
        return _in_parallel(decays, inputs, False)
    start = jnp.zeros_like(inputs[0])
    return jax.lax.scan(lambda h, x: (x[0] * h + x[1],) * 2, start, (decays, inputs))[1]


def _in_parallel(decays: Array, inputs: Array, reverse: bool) -> Array:
    """For an accelerator, where each turn of a loop would be a launch."""
    return jax.lax.associative_scan(
        lambda a, b: (a[0] * b[0], b[0] * a[1] + b[1]), (decays, inputs), reverse=reverse
    )[1]


def in_parts(z: Inexact[Array, "*rest modes"]) -> Float[Array, "*rest parts"]:
    """The real parts, then any imaginary ones, for a real matrix product."""
    return jnp.concatenate([z.real, z.imag], axis=-1) if jnp.iscomplexobj(z) else z


def from_parts(x: Float[Array, "*rest parts"]) -> Inexact[Array, "*rest modes"]:
    return jax.lax.complex(*jnp.split(x, 2, axis=-1))
