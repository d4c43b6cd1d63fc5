"""S4D, the diagonal state-space layer (Gu et al. 2022)."""

import functools
import math
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from lra.common.options import option
from lra.models import Attention, BuiltIn, register_attention
from lra.models.core.encoder import Activations
from lra.models.core.layers import parameter
from lra.models.core.mixer import Tokens
from lra.models.kernels.exponentials import Kernel, convolve_exponentials, exponential_kernel
from lra.models.kernels.gates import glu
from lra.models.kernels.precision import wide
from lra.models.kernels.shapes import Heads, Mask


@register_attention("s4d")
class S4D(Attention):
    """A long convolution in each direction from a diagonal state space, then GELU and a GLU."""

    built_in = BuiltIn(version=2, place=14)
    has_weights = False

    state: int = option(64, "state size, in conjugate pairs", ge=2, multiple_of=2)
    block: Literal["glu", "projected"] = option(
        "glu", "the authors' block, or an attention's value and output projections and MLP"
    )
    min_step: float = option(1e-3, "initial steps are log-uniform from this", gt=0)
    max_step: float = option(1e-1, "to this", gt=0)
    rate_scale: float = option(0.2, "the dynamics' share of the learning rate", ge=0)
    causal: bool = option(False, "no token sees a later one")

    @property
    def followed_by_mlp(self) -> bool:
        return self.block == "projected"

    def used_projections(self) -> str:
        return "v" if self.block == "projected" else ""

    def setup(self, rngs: nnx.Rngs) -> None:
        channels, modes, real = self.num_heads * self.head_dim, self.state // 2, jnp.float32
        if self.block == "glu":
            channels, self.output = self.width, self._new_dense(self.width, 2 * self.width, 0, True)
        # Weight decay would pull these towards other time scales, not towards a simpler model.
        dynamics = functools.partial(parameter, weight_decay=False, rate_scale=self.rate_scale)
        steps = sorted(map(math.log, (self.min_step, self.max_step)))
        self.log_step = dynamics(
            np.asarray(jax.random.uniform(rngs.params(), (channels, 1), real, *steps))
        )
        # S4D-Lin: A = -1/2 + iπn.
        self.log_decay = dynamics(np.full((channels, modes), math.log(0.5)))
        self.frequency = dynamics(np.tile(np.pi * np.arange(modes), (channels, 1)))
        shape = (2, 1 if self.causal else 2, channels, modes)  # real and imaginary part, direction
        self.readout = nnx.Param(jax.random.normal(rngs.params(), shape, real) * 0.5**0.5)
        self.skip = nnx.Param(jax.random.normal(rngs.params(), (channels, 1), real))

    def mix(self, x: Tokens, mask: Mask) -> Tokens:
        if self.block == "projected":
            return super().mix(x, mask)
        return glu(self.output(self._convolved(x.transpose(2, 0, 1), mask))).transpose(1, 2, 0)

    def attend(self, q: Heads | None, k: Heads | None, v: Heads, mask: Mask) -> Heads:
        batch, heads, length, dim = v.shape
        y = self._convolved(v.transpose(1, 3, 0, 2).reshape(-1, batch, length), mask)
        return y.reshape(heads, dim, batch, length).transpose(2, 0, 3, 1)

    def _convolved(self, x: Activations, mask: Mask) -> Activations:
        u = wide(jnp.where(mask, x, 0))
        y = convolve_exponentials(u, self._derived)
        return jax.nn.gelu(y + self.skip[...][:, None] * u).astype(x.dtype)

    def _derive(self) -> Kernel:
        a = (-jnp.exp(self.log_decay[...]) + 1j * self.frequency[...])[:, None]
        rates = a * jnp.exp(self.log_step[...])[:, None]
        readout = (self.readout[0] + 1j * self.readout[1]).swapaxes(0, 1)
        # By zero-order hold, and twice, for the conjugate of each mode.
        return exponential_kernel(rates, 2 * readout * jnp.expm1(rates) / a, self.max_length)
