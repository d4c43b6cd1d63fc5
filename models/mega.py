"""MEGA, moving-average equipped gated attention (Ma et al. 2023)."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from lra.common.options import option
from lra.models import BuiltIn, register_attention
from lra.models.core.encoder import Activations
from lra.models.core.layers import parameter, rotate_by_position
from lra.models.core.recurrent import Recurrent, features_first
from lra.models.kernels.dropout import fork
from lra.models.kernels.exponentials import Kernel, convolve_exponentials, exponential_kernel
from lra.models.kernels.shapes import Heads, Mask, pad_to_multiple
from lra.models.kernels.softmax import attend_all, causal


@register_attention("mega")
class Mega(Recurrent):
    """A damped moving average, which sets the queries, keys and gates of one softmax head."""

    built_in = BuiltIn(version=1, place=18)

    chunk: int = option(0, "attend within blocks of this many tokens; 0 for all tokens", ge=0)
    state: int = option(16, "moving averages for each channel and direction", ge=1)
    rate_scale: float = option(1.0, "the dynamics' share of the learning rate", ge=0)

    def setup(self, rngs: nnx.Rngs) -> None:
        width, inner = self.width, self.num_heads * self.head_dim
        key_dim, value_dim = 2 * -(-inner // 4), 2 * inner
        normal, modes = self._new_generator().normal, (width, self.directions, self.state)
        dynamics = {"weight_decay": False, "rate_scale": self.rate_scale}
        self.weight_logit = parameter(normal(0, 0.2, modes), **dynamics)
        self.damping_logit = parameter(normal(0, 0.2, modes), **dynamics)
        self.expansion = parameter(normal(np.resize([1, -1], self.state), 0.02, modes))
        self.readout = parameter(normal(0, 1, modes))
        self.skip = parameter(normal(0, 1, width))
        # One row for the queries and one for the keys.
        self.scale = parameter(normal(0, 0.02, (2, key_dim)))
        self.shift = parameter(np.zeros((2, key_dim)))
        self.relative = parameter(normal(0, 0.02, (2, key_dim)))
        self.values = self._new_dense(width, value_dim, 1, True)
        self.shared = self._new_dense(width, key_dim, 2, True)
        self.reset = self._new_dense(width, value_dim, 3, True)
        self.update = self._new_dense(width, width, 4, True)
        self.direct = self._new_dense(width, width, 5, True)
        self.output = self._new_dense(value_dim, width, 0, False)

    @features_first
    def mix(self, x: Activations, mask: Mask) -> Activations:
        silu = jax.nn.silu
        averages = convolve_exponentials(x, self._derived)
        m = silu(averages + self.skip[...][:, None, None] * x).astype(x.dtype)
        attended = self._attend(silu(self.shared(m)), silu(self.values(x)), mask)
        h = silu(self.direct(m) + self.output(silu(self.reset(m)) * attended))
        return jax.nn.sigmoid(self.update(m)) * (h - x)  # the block adds x

    def _derive(self) -> Kernel:
        weight = jax.nn.sigmoid(self.weight_logit[...])
        # The floor keeps the logarithm finite where both sigmoids round to 1.
        decay = jnp.maximum(1 - weight * jax.nn.sigmoid(self.damping_logit[...]), 1e-12)
        weights = weight * self.expansion[...] * self.readout[...] * self.state**-0.5
        # The reverse average leaves out the token itself, so it starts one lag on.
        weights = weights.at[:, 1:].multiply(decay[:, 1:])
        return exponential_kernel(jnp.log(decay), weights, self.max_length)

    def _attend(self, z: Array, values: Array, mask: Mask) -> Array:
        batch, length = mask.shape
        size = min(self.chunk or length, length)

        def as_examples(x: Array) -> Array:
            """[features, batch, length] -> [batch·chunks, 1, features, size]"""
            return pad_to_multiple(x, size, -1).reshape(len(x), -1, 1, size).transpose(1, 2, 0, 3)

        def scored(row: int, factor: float) -> Heads:
            scale, shift, relative = (
                p[row][:, None] for p in (self.scale, self.shift, self.relative)
            )
            x = (as_examples(z) * scale + shift) * factor
            # The bias is a product of two rotated vectors, so it joins q·k as further features.
            rotated = rotate_by_position(jnp.broadcast_to(relative, x[:1].shape).mT).mT
            return jnp.concatenate([x, jnp.broadcast_to(rotated, x.shape)], axis=2).mT

        real, dropout = as_examples(mask[None])[:, 0, 0], self.weight_dropout
        if dropout:
            seeds = fork(dropout.seeds[:, :1], jnp.arange(len(real) // batch))
            dropout = dropout._replace(seeds=seeds.reshape(-1, 1))
        q, k, v = scored(0, len(z) ** -0.5), scored(1, 1.0), as_examples(values).mT
        rule = causal if self.causal else None
        attended = attend_all(q, k, v, real, rule=rule, dropout=dropout, scale=1.0).values
        return attended[:, 0].transpose(2, 0, 1).reshape(len(values), batch, -1)[..., :length]
