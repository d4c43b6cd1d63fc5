"""From the encoder's features to logits: for a whole example, or at chosen tokens."""

import itertools

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from lra.common.settings import Inputs, Settings
from lra.models.core.encoder import Activations, Encoder, count_parameters
from lra.models.core.layers import Dense, LayerNorm
from lra.models.kernels.dropout import fork
from lra.models.kernels.shapes import Mask, flip

Logits = Float[Array, "classes examples targets"]
Places = Int[Array, "examples targets"]


class Head(nnx.Module):
    """The last norm, which is so spent only on the tokens that are read, and an MLP."""

    pooling: str | None = None

    def __init__(self, settings: Settings, sizes: list[int], seed: int) -> None:
        self.settings = settings
        self.norm = LayerNorm(settings.width) if settings.norm == "pre" else None
        # The official LRA code keeps Xavier's initialiser to its blocks.
        style = "fan-in" if settings.initializer == "xavier" else settings.initializer
        self.layers = nnx.List(
            Dense(*pair, (seed, 5, index), initializer=style)
            for index, pair in enumerate(itertools.pairwise(sizes))
        )

    def __call__(self, x: Activations, mask: Mask, places: Places | None) -> Array:
        raise NotImplementedError

    def _normed(self, x: Array) -> Array:
        return x if self.norm is None else self.norm(x)

    def _logits(self, x: Array) -> Array:
        *hidden, last = self.layers
        for dense in hidden:
            x = jax.nn.relu(dense(x))
        return last(x)


class PooledHead(Head):
    def __init__(self, settings: Settings, inputs: Inputs, seed: int) -> None:
        width, hidden = settings.width, settings.mlp_width
        self.pooling = settings.pooling
        self.is_pair = inputs.segments == 2
        sizes = [width, hidden]
        if self.is_pair and settings.pair_features == "match":
            sizes = [4 * width, hidden]
        elif self.is_pair:
            sizes = [2 * width, hidden, max(1, hidden // 2)]
        super().__init__(settings, [*sizes, inputs.num_classes], seed)

    def __call__(self, x: Activations, mask: Mask, places: Places | None) -> Logits:
        x = self._pool(x, mask)
        if self.is_pair:
            u, v = x.reshape(len(x), -1, 2).transpose(2, 0, 1)
            match = self.settings.pair_features == "match"
            x = jnp.concatenate([u, v, u * v, u - v] if match else [u, v])
        return self._logits(x)[..., None]

    def _pool(self, x: Activations, mask: Mask) -> Float[Array, "width batch"]:
        if self.pooling == "max":
            # Stored: the gradient looks for the maximum, and computed again it may round otherwise.
            return jax.lax.optimization_barrier(jnp.where(mask, self._normed(x), -jnp.inf)).max(2)
        if self.pooling == "last":
            x = jnp.take_along_axis(x, mask.sum(axis=1)[None, :, None] - 1, axis=2)
        if self.pooling != "mean":
            x, mask = x[..., :1], mask[:, :1]
        return jnp.where(mask, self._normed(x), 0).sum(axis=2) / mask.sum(axis=1)


class TokenHead(Head):
    def __init__(self, settings: Settings, inputs: Inputs, seed: int) -> None:
        super().__init__(settings, [settings.width, inputs.num_classes], seed)

    def __call__(self, x: Activations, mask: Mask, places: Places | None) -> Array:
        """Without `places`, at every token."""
        if places is not None:
            rows = flip(x.reshape(len(x), -1))
            chosen = places + x.shape[2] * jnp.arange(len(places))[:, None]
            x = flip(rows[chosen.ravel()]).reshape(-1, *places.shape)
        else:
            x = jnp.where(mask, x, 0)  # whatever a mixer left in the padding
        return self._logits(self._normed(x))


class Model(nnx.Module):
    """Tokens to logits."""

    def __init__(self, encoder: Encoder, head: Head, pretraining_head: Head | None = None) -> None:
        self.encoder, self.head, self.pretraining_head = encoder, head, pretraining_head

    @property
    def size(self) -> int:
        """Parameters, without the head for pretraining, which no prediction uses."""
        return count_parameters(self.encoder) + count_parameters(self.head)

    def __call__(
        self,
        tokens: Int[Array, "examples segments length"],
        lengths: Int[Array, "examples segments"],
        seeds: Array | None = None,
        places: Array | None = None,
        pretraining: bool = False,
    ) -> Float[Array, "examples targets classes"]:
        """`seeds`, one per example, turn training mode on."""
        _, segments, length = tokens.shape
        if seeds is not None:
            seeds = fork(seeds[:, None], jnp.arange(segments)).ravel()
        x, mask = self.encoder(tokens.reshape(-1, length), lengths.ravel(), seeds)
        head = self.pretraining_head if pretraining and self.pretraining_head else self.head
        after_cls = None if places is None else places + x.shape[2] - length
        return head(x, mask, after_cls).transpose(1, 2, 0)
