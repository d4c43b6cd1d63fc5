"""The encoder's parts. Activations are [features, batch, length]: see `lra.models.kernels`."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from lra.common.settings import Initializer
from lra.models.kernels.convolution import convolve
from lra.models.kernels.norm import layer_norm, row_sums
from lra.models.kernels.precision import product, wide
from lra.models.kernels.shapes import Heads, Mask

Seed = tuple[int, ...]


def normal_parameter(seed: Seed, std: float, *shape: int) -> nnx.Param:
    """Drawn by NumPy from the part's own seed: every attention starts in the same encoder."""
    return parameter(np.random.default_rng(seed).standard_normal(shape, np.float32) * std)


def parameter(value: np.ndarray, **metadata: Any) -> nnx.Param:
    return nnx.Param(jax.device_put(value.astype(np.float32)), **metadata)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _spread(vector: Array, shape: tuple[int, ...]) -> Array:
    """Broadcast along all axes but the first, with a faster sum for its gradient."""
    return jax.lax.broadcast_in_dim(vector, shape, (0,))


_spread.defvjp(
    lambda vector, shape: (_spread(vector, shape), None),
    lambda shape, _, cotangent: (row_sums(cotangent),),
)


class Dense(nnx.Module):
    """A linear map of the first axis, computed in its input's precision."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        seed: Seed,
        *,
        bias: bool = True,
        initializer: Initializer = "fan-in",
    ) -> None:
        offsets = np.zeros(outputs)
        if initializer == "fan-in":
            self.kernel = normal_parameter(seed, inputs**-0.5, outputs, inputs)
        else:
            bound = inputs**-0.5 if initializer == "pytorch" else (6 / (inputs + outputs)) ** 0.5
            drawn = np.random.default_rng(seed).uniform(-bound, bound, (outputs, inputs + 1))
            self.kernel = parameter(drawn[:, :-1])
            offsets = drawn[:, -1] if initializer == "pytorch" else offsets
        self.bias = parameter(offsets) if bias else None

    def __call__(self, x: Float[Array, "inputs *rest"]) -> Float[Array, "outputs *rest"]:
        y = product("oi,in->on", self.kernel[...], x.reshape(len(x), -1), x.dtype)
        if self.bias is not None:
            y += _spread(self.bias[...], y.shape)
        return y.astype(x.dtype).reshape(-1, *x.shape[1:])


class LayerNorm(nnx.Module):
    def __init__(self, width: int) -> None:
        self.scale = parameter(np.ones(width))
        self.bias = parameter(np.zeros(width))

    def __call__(self, x: Float[Array, "width batch length"]) -> Float[Array, "width batch length"]:
        return layer_norm(x, self.scale[...], self.bias[...])


class ShortConvolution(nnx.Module):
    """Each feature mixes with its own values at a few neighbouring tokens."""

    def __init__(self, width: int, taps: int, seed: Seed, *, causal: bool) -> None:
        self.taps = normal_parameter(seed, taps**-0.5, taps, width)
        self._earlier = taps - 1 if causal else taps // 2

    def __call__(
        self, x: Float[Array, "width batch length"], mask: Mask
    ) -> Float[Array, "width batch length"]:
        return convolve(jnp.where(mask, x, 0), self.taps[...], self._earlier)


def position_angles(pairs: int, length: int) -> np.ndarray:
    """[pairs, length] angles at wavelengths from 2π to 10,000·2π, in float64."""
    return np.outer(10_000.0 ** (-np.arange(pairs) / pairs), np.arange(length))


def sinusoids(width: int, length: int) -> np.ndarray:
    angles = position_angles((width + 1) // 2, length)
    return np.concatenate([np.sin(angles), np.cos(angles)])[:width].astype(np.float32)


def rotate_by_position(x: Heads) -> Heads:
    """Rotary positions (Su et al. 2021): q·k then depends on the two tokens' distance alone."""
    pairs = x.shape[3] // 2
    features = wide(x.mT)
    angles = position_angles(pairs, x.shape[2])
    cos, sin = (wave(angles).astype(features.dtype) for wave in (np.cos, np.sin))
    a, b, odd_one = jnp.split(features, [pairs, 2 * pairs], axis=2)
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos, odd_one], 2).astype(x.dtype).mT
