"""S5, one diagonal state space for all channels (Smith et al. 2023)."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from lra.common.options import option
from lra.models import BuiltIn, register_attention
from lra.models.core.encoder import Activations
from lra.models.core.recurrent import DiagonalSystem, features_first, log_uniform
from lra.models.kernels.shapes import Mask


@register_attention("s5")
class S5(DiagonalSystem):
    """A complex diagonal recurrence that starts from HiPPO, then GELU and a sigmoid gate."""

    built_in = BuiltIn(version=1, place=16)

    state: int = option(128, "state size, in conjugate pairs", ge=2, multiple_of=2)
    block: int = option(16, "size of each HiPPO block of the state", ge=2, le=1024, multiple_of=2)
    min_step: float = option(1e-3, "initial steps are log-uniform from this", gt=0)
    max_step: float = option(1e-1, "to this", gt=0)

    def setup(self, rngs: nnx.Rngs) -> None:
        modes, random = self.state // 2, self._new_generator()
        frequencies = _hippo_frequencies(min(self.block, self.state))
        self.real = self._new_dynamics(np.full(modes, -0.5))
        self.frequency = self._new_dynamics(np.resize(frequencies, modes))
        steps = self.min_step, self.max_step
        self.log_step = self._new_dynamics(log_uniform(random, steps, modes))
        self._set_up_system(modes, random)
        self.gate = self._new_dense(self.width, self.width, 0, True)

    @features_first
    def mix(self, x: Activations, mask: Mask) -> Activations:
        y = self._respond(x)
        return y * jax.nn.sigmoid(self.gate(y))

    def _discretised(self) -> tuple[Array, Array]:
        a = jnp.minimum(self.real[...], -1e-4) + 1j * self.frequency[...]
        rates = a * jnp.exp(self.log_step[...])
        # By zero-order hold, and twice, for the conjugate of each mode.
        return jnp.exp(rates), 2 * jnp.expm1(rates) / a


def _hippo_frequencies(size: int) -> np.ndarray:
    """One of each pair. The normal part of HiPPO-LegS is -I/2 plus this skew-symmetric matrix."""
    roots = np.sqrt(np.arange(size) + 0.5)
    upper = np.triu(np.outer(roots, roots), 1)
    return np.linalg.eigvalsh(1j * (upper - upper.T))[: size // 2]
