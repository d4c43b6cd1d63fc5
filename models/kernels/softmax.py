"""Softmax attention over all keys, or over the key blocks that a table lists."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lra.models.kernels import device
from lra.models.kernels.dropout import Dropout
from lra.models.kernels.precision import product, wide
from lra.models.kernels.shapes import flip, pad_to_multiple, positions, real_only
from lra.models.kernels.tiles import HIDDEN, Pattern, Rule, tiled_softmax


class Attended(NamedTuple):
    values: Float[Array, "batch heads queries value_dim"]
    log_total: Float[Array, "batch heads queries"]  # log-sum-exp of each query's scores


def causal(queries: Array, keys: Array) -> Array:
    return keys <= queries


def attend_blocks(
    q: Float[Array, "batch heads queries dim"],
    k: Float[Array, "batch heads keys dim"],
    v: Float[Array, "batch heads keys value_dim"],
    table: Int[Array, "#batch #heads query_blocks seen"],
    *,
    block: int,
    key_positions: Int[Array, "#batch #heads keys"],
    key_block: int | None = None,
    query_positions: Int[Array, "#batch #heads queries"] | None = None,
    rule: Rule | None = None,
    dropout: Dropout | None = None,
    scale: float | None = None,
) -> Attended:
    """Query block i attends to the key blocks `table[..., i, :]`, where -1 lists nothing.

    `rule` narrows that down by position, and a key at position -1 is padding. Positions default
    to array order for queries; callers that reorder tokens pass the original ones.
    """
    batch, heads, length, dim = q.shape
    key_block = key_block or block
    query_blocks, key_blocks = math.ceil(length / block), math.ceil(k.shape[2] / key_block)
    count = batch * heads * query_blocks
    tiles = math.ceil(count / max(1, device.tile_scores() // (block * key_block * table.shape[-1])))
    group = math.ceil(count / tiles)

    def in_tiles(x: Array, fill: int = 0) -> Array:
        """[batch, heads, query_blocks, ...] -> [tiles, group, ...]"""
        x = jnp.broadcast_to(x, (batch, heads, query_blocks, *x.shape[3:]))
        x = pad_to_multiple(x.reshape(count, *x.shape[3:]), group, 0, fill)
        return x.reshape(-1, group, *x.shape[1:])

    def from_tiles(x: Array) -> Array:
        """[tiles, group, features, block] -> [batch, heads, features, queries]"""
        x = x.reshape(-1, *x.shape[2:])[:count].reshape(batch, heads, query_blocks, -1, block)
        return x.swapaxes(2, 3).reshape(batch, heads, -1, query_blocks * block)[..., :length]

    def in_key_blocks(x: Array, fill: int = 0) -> Array:
        x = pad_to_multiple(jnp.broadcast_to(x, k.shape[:3] + x.shape[3:]), key_block, 2, fill)
        return x.reshape(-1, key_block, *x.shape[3:])

    def in_query_blocks(x: Array) -> Array:
        return pad_to_multiple(x, block, -1).reshape(*x.shape[:-1], query_blocks, block)

    if query_positions is None:
        query_positions = jnp.arange(length, dtype=jnp.int32)[None, None]
    first_block = (np.arange(batch * heads) * key_blocks).reshape(batch, heads, 1, 1)
    seeds = jnp.zeros((1, 1), jnp.uint32) if dropout is None else dropout.seeds
    pattern = Pattern(
        table=in_tiles(jnp.where(table >= 0, table + first_block, -1), -1),
        query_positions=in_tiles(in_query_blocks(query_positions)),
        seeds=in_tiles(seeds[..., None]),
        key_positions=in_key_blocks(key_positions, -1),
    )
    scaled = wide(q.mT) * (dim**-0.5 if scale is None else scale)
    real = (key_positions >= 0)[:, :, None]
    values, log_total = tiled_softmax(
        in_tiles(in_query_blocks(scaled.astype(v.dtype)).swapaxes(2, 3)),
        in_key_blocks(flip(jnp.where(real, k.mT, 0).astype(v.dtype))),
        in_key_blocks(flip(jnp.where(real, v.mT, 0))),
        pattern,
        rule,
        0.0 if dropout is None else dropout.rate,
    )
    return Attended(
        from_tiles(values).astype(v.dtype).mT, from_tiles(log_total[:, :, None])[:, :, 0]
    )


def attend_all(
    q: Float[Array, "batch heads queries dim"],
    k: Float[Array, "batch heads keys dim"],
    v: Float[Array, "batch heads keys value_dim"],
    key_mask: Bool[Array, "#batch keys"],
    *,
    rule: Rule | None = None,
    dropout: Dropout | None = None,
    scale: float | None = None,
) -> Attended:
    """Every query attends to every real key that `rule` allows."""
    queries, keys = q.shape[2], k.shape[2]
    largest = max(device.min_queries(), device.tile_scores() // keys)
    # Equal blocks in whole vectors, so that 1,025 queries cost little more than 1,024.
    block = min(queries, 16 * math.ceil(queries / math.ceil(queries / largest) / 16))
    return attend_blocks(
        q,
        k,
        v,
        jnp.zeros((1, 1, math.ceil(queries / block), 1), jnp.int32),
        block=block,
        key_block=keys,
        key_positions=positions(key_mask),
        rule=rule,
        dropout=dropout,
        scale=scale,
    )


def neighbours(length: int, block: int, before: int, after: int) -> Int[Array, "1 1 blocks seen"]:
    """The table in which each block sees itself, `before` earlier and `after` later blocks."""
    blocks = math.ceil(length / block)
    table = np.arange(blocks)[:, None] + np.arange(-min(before, blocks - 1), min(after + 1, blocks))
    return jnp.asarray(np.where((table >= 0) & (table < blocks), table, -1)[None, None], jnp.int32)


def merge(*parts: Attended) -> Attended:
    """One softmax over the keys of all the parts, from their separate softmaxes."""
    log_totals = jnp.stack([part.log_total for part in parts])
    shares = jax.nn.softmax(log_totals, axis=0)
    values = sum(
        part.values.mT * share[:, :, None] for part, share in zip(parts, shares, strict=True)
    )
    return Attended(
        jnp.asarray(values, parts[0].values.dtype).mT, jax.nn.logsumexp(log_totals, axis=0)
    )


def attend_scores(
    scores: Float[Array, "#batch heads keys queries"],
    v: Float[Array, "batch heads keys value_dim"],
    key_mask: Bool[Array, "batch keys"],
    dropout: Dropout | None,
) -> Float[Array, "batch heads queries value_dim"]:
    """Softmax attention from a stored score matrix. Memory is quadratic."""
    weights = jax.nn.softmax(jnp.where(key_mask[:, None, :, None], scores, HIDDEN), axis=2)
    if dropout is not None:
        weights = dropout.by_key_and_query(weights)
    values = product("bhdk,bhkq->bhdq", real_only(v.mT, key_mask), weights, v.dtype)
    return values.astype(v.dtype).mT
