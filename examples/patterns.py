"""Three sparse attentions, each a predicate on the positions of a query and a key.

lra check etc --plugin examples/patterns.py
lra run --plugin examples/patterns.py --models softmax,alibi-window,etc,axial --tasks image
"""

import math

import jax
import jax.numpy as jnp

import lra


@lra.register_attention("alibi-window")
class AlibiWindow(lra.PatternAttention):
    """A sliding window, with ALiBi's penalty on distance (Press et al. 2022)."""

    scales_with_length = ("window",)

    window: int = lra.option(64, "tokens seen on each side", ge=1)

    def sees(self, i: jax.Array, j: jax.Array) -> jax.Array:
        return abs(i - j) <= self.window

    def bias(self, head: jax.Array, i: jax.Array, j: jax.Array) -> jax.Array:
        return -abs(i - j) * 2 ** (-8 * (head + 1) / self.num_heads)


@lra.register_attention("etc")
class ETC(lra.PatternAttention):
    """The global-local pattern of ETC (Ainslie et al. 2020), with the first tokens as the global
    ones. The paper's extra global inputs, relative labels and pretraining are left out."""

    scales_with_length = ("radius", "global_tokens")

    radius: int = lra.option(84, "tokens seen on each side", ge=1)
    global_tokens: int = lra.option(64, "leading tokens that see and are seen by all", ge=0)

    def sees(self, i: jax.Array, j: jax.Array) -> jax.Array:
        return (abs(i - j) <= self.radius) | (jnp.minimum(i, j) < self.global_tokens)


@lra.register_attention("axial")
class Axial(lra.PatternAttention):
    """Axial attention (Ho et al. 2019): the sequence is folded into a square, and the layers take
    its rows and its columns in turn."""

    def line(self, i: jax.Array) -> jax.Array:
        side = math.isqrt(self.max_length)
        return i % side if self.layer_index % 2 else i // side

    def sees(self, i: jax.Array, j: jax.Array) -> jax.Array:
        return self.line(i) == self.line(j)

    def sort_key(self, i: jax.Array) -> jax.Array:
        return self.line(i)  # or a column would touch every block
