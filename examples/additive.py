"""Additive attention (Bahdanau et al. 2015) as a plug-in with an option and parameters.

lra check additive --plugin examples/additive.py
lra run --plugin examples/additive.py --models softmax,additive --tasks listops
"""

import jax
import jax.numpy as jnp
from flax import nnx

import lra


@lra.register_attention("additive")
class Additive(lra.Attention):
    """softmax over j of w·tanh(A qᵢ + B kⱼ)."""

    hidden: int = lra.option(4, "units that score each pair of tokens", ge=1)

    def setup(self, rngs: nnx.Rngs) -> None:
        self.from_query = nnx.Linear(self.head_dim, self.hidden, rngs=rngs)
        self.from_key = nnx.Linear(self.head_dim, self.hidden, use_bias=False, rngs=rngs)
        self.readout = nnx.Param(jax.random.normal(rngs.params(), (self.hidden,)))

    def attend(self, q: jax.Array, k: jax.Array, v: jax.Array, mask: jax.Array) -> jax.Array:
        pairs = self.from_query(q)[:, :, :, None] + self.from_key(k)[:, :, None, :]
        scores = jnp.tanh(pairs) @ self.readout[...]  # [batch, heads, queries, keys]
        weights = jax.nn.softmax(jnp.where(mask[:, None, None, :], scores, -1e30))
        return self.dropout(weights) @ v
