"""Reformer's LSH attention (Kitaev et al. 2020)."""

import math

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Int

from lra.common.options import option
from lra.models import Attention, register_attention
from lra.models.kernels.dropout import Dropout, fork
from lra.models.kernels.precision import wide
from lra.models.kernels.shapes import Heads, Mask, flip, permute, real_only
from lra.models.kernels.softmax import Attended, attend_blocks, merge, neighbours
from lra.models.kernels.tiles import HIDDEN


@register_attention("reformer")
class Reformer(Attention):
    """Softmax within chunks of tokens sorted by an angular hash. Queries serve as keys."""

    projections = "qv"

    chunk: int = option(64, "tokens in a chunk, which also sees the previous one", ge=1)
    rounds: int = option(2, "independent hashes", ge=1)
    buckets: int | None = option(None, "default: 2·max_length / chunk", ge=2, multiple_of=2)

    def setup(self, rngs: nnx.Rngs) -> None:
        half = self.buckets // 2 if self.buckets else max(1, round(self.max_length / self.chunk))
        # Past 128 buckets, pair two smaller hashes: the cost of hashing then grows as √buckets.
        self.factors = (half,) if half <= 64 else (math.ceil(math.sqrt(half / 2)),) * 2
        shape = (self.rounds, self.num_heads, sum(self.factors), self.head_dim)
        self.rotations = nnx.Variable(jax.random.normal(rngs.params(), shape, jnp.float32))

    def attend(self, q: Heads, k: Heads | None, v: Heads, mask: Mask) -> Heads:
        shared = real_only(q.mT, mask)
        rows = flip(shared), flip(v.mT)
        rounds = [
            self._attend_round(*rows, mask, self._hash(shared, index), index)
            for index in range(self.rounds)
        ]
        attended = merge(*rounds)
        # A token sees itself only when it sees no other.
        mixed = jnp.where(attended.log_total[:, :, None] > HIDDEN / 4, attended.values.mT, v.mT)
        keys = _unit(shared).mT * self.head_dim**0.5
        return self.with_global_rows(mixed.mT, q, keys, v, mask)

    def _hash(self, x: Array, index: int) -> Int[Array, "batch heads length"]:
        """argmax [Rx, -Rx], under rotations drawn anew for each training example."""
        rotations = self.rotations[index]
        if self.training:
            draw = jax.vmap(
                lambda key: jax.random.normal(jax.random.fold_in(key, index), rotations.shape)
            )
            rotations = draw(self.random_keys())
        rotated = rotations @ jax.lax.stop_gradient(wide(x))
        bucket = jnp.zeros_like(rotated[:, :, 0], jnp.int32)
        for size, part in zip(self.factors, jnp.split(rotated, len(self.factors), 2), strict=True):
            # Two plain reductions: XLA's argmax does not vectorise on a CPU.
            codes = jnp.arange(size, dtype=jnp.int32)[:, None] + size * (part < 0)
            best = abs(part) == abs(part).max(axis=2, keepdims=True)
            bucket = bucket * 2 * size + jnp.where(best, codes, 0).max(axis=2)
        return bucket

    def _attend_round(self, q: Heads, v: Heads, mask: Mask, bucket: Array, index: int) -> Attended:
        length = v.shape[2]
        last = math.prod(2 * size for size in self.factors)  # padding sorts behind every bucket
        order = jnp.argsort(jnp.where(mask[:, None], bucket, last), axis=2).astype(jnp.int32)
        inverse = jnp.put_along_axis(
            order, order, jnp.arange(length, dtype=jnp.int32), axis=2, inplace=False
        )
        queries = flip(permute(q, order, inverse))
        dropout = self.weight_dropout
        attended = attend_blocks(
            queries.mT,
            _unit(queries).mT,
            permute(v, order, inverse),
            neighbours(length, self.chunk, 1, 0),
            block=self.chunk,
            query_positions=order,
            key_positions=jnp.where(mask[:, None], order, -1),
            rule=jnp.not_equal,
            scale=1.0,  # a unit key is already √d shorter than a plain one
            dropout=dropout and Dropout(dropout.rate, fork(dropout.seeds, -1 - index)),
        )
        values = flip(permute(flip(attended.values.mT), inverse, order)).mT
        return Attended(values, permute(attended.log_total, inverse, order))


def _unit(x: Array) -> Array:
    """Unit length along the features of a [batch, heads, features, length] array."""
    return (x * jax.lax.rsqrt((wide(x) ** 2).sum(axis=2, keepdims=True) + 1e-12)).astype(x.dtype)
