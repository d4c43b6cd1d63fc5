"""A long depthwise convolution whose kernel is a sum of exponentials, without an FFT.

Within a chunk it is a product with a Toeplitz matrix. Other chunks enter through one carried state
for each exponential.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Inexact

from lra.models.kernels import device
from lra.models.kernels.diagonal import from_parts, in_parts, states
from lra.models.kernels.precision import wide
from lra.models.kernels.shapes import flip, pad_to_multiple
from lra.models.kernels.xla import unfused


def convolve_exponentials(
    x: Float[Array, "width batch length"],
    rates: Inexact[Array, "width #directions modes"],
    weights: Inexact[Array, "width directions modes"],
) -> Float[Array, "width batch length"]:
    """yᵢ = Σₗ K₀(l)·xᵢ₋ₗ + K₁(l)·xᵢ₊₁₊ₗ over l ≥ 0, where K(l) = Re Σₙ weightsₙ·exp(ratesₙ·l).

    With one direction there is no K₁. The result is in at least float32.
    """
    width, batch, length = x.shape
    directions, size = weights.shape[1], 32 if device.platform() == "cpu" else 128
    chunks = pad_to_multiple(wide(x), size, -1).reshape(width, batch, -1, size)
    decays = jnp.exp(rates)
    powers = in_parts(states(decays, 1, jnp.eye(size, 1, dtype=decays.dtype)[..., None, None]))
    powers = jax.lax.optimization_barrier(jnp.moveaxis(powers, 0, 2))

    def against_powers(spec: str, rows: Array) -> Array:
        """Directions that share their rates share one product."""
        grouped = rows.reshape(width, rates.shape[1], -1, rows.shape[-1])
        return jnp.einsum(spec, grouped, powers).reshape(*rows.shape[:-1], -1)

    def at_each_lag(amplitudes: Array) -> Array:
        return against_powers("wdnm,wdtm->wdnt", in_parts(amplitudes.conj()))

    # In each direction's own order: the chunk before, with its nearest token first.
    sources = jnp.stack([_reversed(chunks, 3), _reversed(chunks, 2)][:directions], axis=1)
    sources = jnp.pad(sources[..., :-1, :], [(0, 0)] * 3 + [(1, 0), (0, 0)])
    added = against_powers("wdnt,wdtm->wdnm", sources).transpose(3, 2, 0, 1, 4)
    gain = weights.at[:, 0].multiply(decays[:, 0])  # K₀'s lag 0 is the token itself
    carried = states(
        jnp.exp(rates * size), gain, from_parts(added) if jnp.iscomplexobj(rates) else added
    )
    far = at_each_lag(carried.transpose(2, 3, 1, 0, 4)).reshape(width, directions, batch, -1)
    near = chunks.reshape(width, -1, size) @ _toeplitz(at_each_lag(weights))
    y = near.reshape(width, batch, -1) + far[:, 0]
    return (y + _reversed(far[:, 1], 2) if directions == 2 else y)[..., :length]


def _reversed(x: Array, axis: int) -> Array:
    return unfused(lambda x: jnp.flip(x, axis))(x)


def _toeplitz(kernels: Float[Array, "width directions size"]) -> Float[Array, "width size size"]:
    """The weight of token j at token i, as [j, i]."""
    width, directions, size = kernels.shape
    later = kernels[:, 1, ::-1] if directions == 2 else jnp.zeros_like(kernels[:, 0])
    by_lag = jnp.concatenate([later, kernels[:, 0]], axis=1)
    j, i = np.indices((size, size))
    gathered = unfused(lambda rows: rows[(size + i - j).ravel()])(by_lag.T)
    return flip(gathered).reshape(width, size, size)
