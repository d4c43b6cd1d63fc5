"""What the recurrent and convolutional mixers share."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Complex, Float, Inexact

from lra.common.options import option
from lra.models.core.encoder import Activations
from lra.models.core.layers import Dense, parameter
from lra.models.core.mixer import Mixer, Tokens
from lra.models.kernels import device
from lra.models.kernels.diagonal import carry, from_parts, in_parts
from lra.models.kernels.gates import unit_length
from lra.models.kernels.precision import product
from lra.models.kernels.shapes import Mask, flip


def features_first(
    mix: Callable[[Any, Activations, Mask], Activations],
) -> Callable[[Any, Tokens, Mask], Tokens]:
    """For a `mix` that works in the encoder's own layout, and wants zeros on padding."""

    def in_tokens(self: Mixer, x: Tokens, mask: Mask) -> Tokens:
        return mix(self, jnp.where(mask, x.transpose(2, 0, 1), 0), mask).transpose(1, 2, 0)

    return in_tokens


def log_uniform(random: np.random.Generator, ends: tuple[float, float], count: int) -> np.ndarray:
    """The logarithms of draws that are log-uniform between the ends."""
    return random.uniform(np.log(min(ends)), np.log(max(ends)), count)


class Recurrent(Mixer):
    """A mixer that runs over the tokens in each direction, or forwards only."""

    causal: bool = option(False, "no token sees a later one")

    @property
    def directions(self) -> int:
        return 1 if self.causal else 2

    def _new_generator(self) -> np.random.Generator:
        """For the initial values that are no linear map's. Each `jax.random` call would compile."""
        return np.random.default_rng((self._dense_style[0], 2**16))


class DiagonalSystem(Recurrent):
    """One complex diagonal recurrence for all channels. The directions differ in C alone."""

    rate_scale: float = option(0.2, "the dynamics' share of the learning rate", ge=0)

    @property
    def followed_by_mlp(self) -> bool:
        return False

    def _set_up_system(self, modes: int, random: np.random.Generator) -> None:
        self.to_state = self._new_dense(self.width, 2 * modes, 1, False)
        self.from_state = self._new_dense(self.directions * 2 * modes, self.width, 2, False)
        self.skip = parameter(random.standard_normal(self.width))

    def _new_dynamics(self, value: np.ndarray) -> nnx.Param:
        # Weight decay would pull these towards other time scales, not towards a simpler model.
        return parameter(value, weight_decay=False, rate_scale=self.rate_scale)

    def _discretised(self) -> tuple[Complex[Array, " modes"], Inexact[Array, " modes"]]:
        """The decay and the gain of hₜ = decay·hₜ₋₁ + gain·Buₜ."""
        raise NotImplementedError

    def _derive(self) -> tuple[Array, Array, Array, tuple[Array, ...]]:
        decay, gain = self._discretised()
        write = in_parts(gain * from_parts(self.to_state.kernel[...].T))
        reads = self.from_state.kernel[...].reshape(self.width, self.directions, -1)
        # Ch is what a token itself adds, and what it inherits after one more step's decay.
        own = jnp.matmul(write, reads.sum(axis=1).T, precision=device.full_precision())
        inherited = jnp.unstack(in_parts(from_parts(reads) * decay.conj()), axis=1)
        return write, in_parts(decay).reshape(1, 2, -1), own, inherited

    def _respond(self, u: Activations) -> Activations:
        """gelu(Re(Ch) + Du)."""
        (width, batch, _), (write, fade, own, inherited) = u.shape, self._derived
        # In rows, so that each turn of the recurrence finds its numbers together in memory.
        rows = flip(u.reshape(width, -1))
        added = product("nw,wm->nm", rows, write, u.dtype)
        y = product("nw,wv->nv", rows, own, u.dtype)
        for way, read in enumerate(inherited):
            # The reverse state stays at zero until it meets the last real token.
            y += product("nm,vm->nv", carry(added[None], fade, batch, way == 1)[0], read, u.dtype)
        y = flip(y).reshape(u.shape) + self.skip[...][:, None, None] * u
        return jax.nn.gelu(y).astype(u.dtype)


class ScalarGate(nnx.Module):
    """Mamba-2's: log α = -a·softplus(Wx + b), with one α for each output of `dense`."""

    def __init__(self, dense: Dense, random: np.random.Generator) -> None:
        self.dense, count = dense, len(dense.kernel[...])
        steps = np.exp(log_uniform(random, (1e-3, 1e-1), count))
        self.log_rate = parameter(np.log(random.uniform(1, 16, count)), weight_decay=False)
        self.offset = parameter(np.log(np.expm1(steps)), weight_decay=False)

    def __call__(self, x: Activations) -> Float[Array, "gates batch length"]:
        steps = jax.nn.softplus(self.dense(x) + self.offset[...][:, None, None])
        return -jnp.exp(self.log_rate[...])[:, None, None] * steps


class GatedOutput(nnx.Module):
    """An RMS norm of each head, a swish gate computed from `x`, and the output projection."""

    def __init__(self, mixer: Mixer) -> None:
        inner = mixer.num_heads * mixer.head_dim
        self.gate = mixer._new_dense(mixer.width, inner, ord("g"))
        self.dense = mixer._new_dense(inner, mixer.width, 0)
        self.scale = parameter(np.ones(mixer.head_dim))

    def __call__(
        self, heads: Float[Array, "heads head_dim batch length"], x: Activations
    ) -> Activations:
        dim = heads.shape[1]
        scale = self.scale[...][:, None, None] * dim**0.5
        normed = (unit_length(heads, 1e-5 * dim) * scale).reshape(-1, *x.shape[1:])
        return self.dense((normed * jax.nn.silu(self.gate(x))).astype(x.dtype))
