"""The linear recurrent unit (Orvieto et al. 2023)."""

import math

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from lra.common.options import option
from lra.models import BuiltIn, register_attention
from lra.models.core.encoder import Activations
from lra.models.core.recurrent import DiagonalSystem, features_first
from lra.models.kernels.gates import glu
from lra.models.kernels.shapes import Mask


@register_attention("lru")
class LRU(DiagonalSystem):
    """A complex diagonal recurrence whose eigenvalues start on a ring, then GELU and a GLU."""

    built_in = BuiltIn(version=1, place=17)

    state: int = option(64, "complex numbers in the state", ge=1)
    min_radius: float = option(0.9, "the eigenvalues start on a ring from this", gt=0, lt=1)
    max_radius: float = option(0.999, "to this", gt=0, lt=1)
    max_phase: float = option(2 * math.pi, "and at angles from 0 to this", gt=0)

    def setup(self, rngs: nnx.Rngs) -> None:
        random = self._new_generator()
        inner, outer = sorted([self.min_radius, self.max_radius])
        squares = random.uniform(inner**2, outer**2, self.state)
        self.log_decay = self._new_dynamics(np.log(-np.log(squares) / 2))
        self.log_phase = self._new_dynamics(np.log(random.uniform(0, self.max_phase, self.state)))
        self.log_gain = self._new_dynamics(np.log1p(-squares) / 2)
        self._set_up_system(self.state, random)
        self.output = self._new_dense(self.width, 2 * self.width, 0, True)

    @features_first
    def mix(self, x: Activations, mask: Mask) -> Activations:
        return glu(self.output(self._respond(x)))

    def _discretised(self) -> tuple[Array, Array]:
        decay = jnp.exp(-jnp.exp(self.log_decay[...]) + 1j * jnp.exp(self.log_phase[...]))
        return decay, jnp.exp(self.log_gain[...])
