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
from lra.models.kernels.tiles import HIDDEN, Bias, Pattern, Rule, tiled_softmax


class Attended(NamedTuple):
    values: Float[Array, "batch heads queries value_dim"]
    log_total: Float[Array, "batch heads queries"]  # log-sum-exp of each query's scores


def causal(queries: Array, keys: Array) -> Array:
    return keys <= queries


def attend_all(
    q: Float[Array, "batch heads queries dim"],
    k: Float[Array, "batch heads keys dim"],
    v: Float[Array, "batch heads keys value_dim"],
    key_mask: Bool[Array, "#batch keys"],
    *,
    key_positions: Int[Array, "#batch 1 keys"] | None = None,
    rule: Rule | None = None,
    dropout: Dropout | None = None,
    scale: float | None = None,
) -> Attended:
    """Every query attends to every real key that `rule` allows."""
    batch, heads, length, _ = q.shape
    side, budget = device.tile_side(), device.tile_scores()
    skips = rule is causal and key_positions is None  # the spans after all of a tile's queries
    span = _equal_part(k.shape[2], side if skips else budget // min(length, side))
    block = _equal_part(length, side if skips else max(side, budget // span))
    fitting = min(batch * heads, max(1, budget // (span * block)))
    group = max(n for n in range(1, fitting + 1) if batch * heads % n == 0)

    def grouped(x: Array) -> Array:
        """[batch, heads, ...] -> [groups, group, ...]"""
        return jnp.broadcast_to(x, (batch, heads, *x.shape[2:])).reshape(-1, group, *x.shape[2:])

    def attend_group(inputs: tuple[Array, ...]) -> tuple[Array, Array]:
        q, k, v, seeds, key_positions = inputs
        q = jnp.moveaxis(_in_blocks(q, block), 2, 0)
        queries = jnp.arange(len(q) * block, dtype=jnp.int32).reshape(-1, 1, block)
        pattern = Pattern(None, queries, jnp.tile(seeds, (len(q), 1)), key_positions)
        if skips:
            pattern = pattern._replace(spans=queries[:, 0, -1] // span + 1)
        rate = dropout.rate if dropout else 0.0
        values, log_total = tiled_softmax(q, k, v, pattern, rule, rate, span=span)
        return jnp.moveaxis(values, 0, 2), log_total.swapaxes(0, 1)

    seen = positions(key_mask)
    if key_positions is not None:
        seen = jnp.where(key_mask[:, None], key_positions, -1)
    rows = (pad_to_multiple(_rows(x, v, seen), span, 2) for x in (k, v))
    inputs = (_columns(q, v, scale), *rows, _seeds(dropout), pad_to_multiple(seen, span, 2, -1))
    values, log_total = jax.lax.map(attend_group, tuple(map(grouped, inputs)))
    return _trimmed(values, log_total, q, v)


def attend_blocks(
    q: Float[Array, "batch heads queries dim"],
    k: Float[Array, "batch heads keys dim"],
    v: Float[Array, "batch heads keys value_dim"],
    table: Int[Array, "#batch #heads query_blocks seen"],
    *,
    block: int,
    key_positions: Int[Array, "#batch #heads keys"],
    query_positions: Int[Array, "#batch #heads queries"] | None = None,
    rule: Rule | None = None,
    bias: Bias | None = None,
    dropout: Dropout | None = None,
    scale: float | None = None,
    keys_in_rows: bool = False,
) -> Attended:
    """Query block i attends to the key blocks `table[..., i, :]`, where -1 lists nothing.

    `rule` narrows that down by position, and a key at position -1 is padding. Positions default
    to array order for queries; callers that reorder tokens pass the original ones, and say by
    `keys_in_rows` that each token's k and v already lie together in memory, zero on padding.
    """
    batch, heads, length, _ = q.shape
    blocks = (batch, heads, table.shape[2])
    count = math.prod(blocks)
    fitting = min(count, max(1, device.tile_scores(gathered=True) // (block**2 * table.shape[3])))
    # Of the larger sizes, the one that leaves the least of the last tile empty.
    group = min(range(fitting, fitting // 2, -1), key=lambda size: -count % size)

    def in_tiles(x: Array, fill: int = 0) -> Array:
        """[batch, heads, query_blocks, ...] -> [tiles, group, ...]"""
        x = jnp.broadcast_to(x, blocks + x.shape[3:]).reshape(count, *x.shape[3:])
        return pad_to_multiple(x, group, 0, fill).reshape(-1, group, *x.shape[1:])

    def from_tiles(x: Array) -> Array:
        return x.reshape(-1, *x.shape[2:])[:count].reshape(blocks + x.shape[2:])

    def in_key_blocks(x: Array, fill: int = 0) -> Array:
        x = pad_to_multiple(jnp.broadcast_to(x, k.shape[:3] + x.shape[3:]), block, 2, fill)
        return x.reshape(-1, block, *x.shape[3:])

    if query_positions is None:
        query_positions = jnp.arange(length, dtype=jnp.int32)[None, None]
    first = np.arange(batch * heads).reshape(batch, heads, 1, 1) * math.ceil(k.shape[2] / block)
    pattern = Pattern(
        table=in_tiles(jnp.where(table >= 0, table + first, -1), -1),
        query_positions=in_tiles(_in_blocks(query_positions, block)),
        seeds=in_tiles(_seeds(dropout)[..., None]),
        key_positions=in_key_blocks(key_positions, -1),
        heads=in_tiles(jnp.arange(heads, dtype=jnp.int32)[None, :, None]) if bias else None,
    )
    if not keys_in_rows:
        k, v = _rows(k, v, key_positions), _rows(v, v, key_positions)
    values, log_total = tiled_softmax(
        in_tiles(_in_blocks(_columns(q, v, scale), block).swapaxes(2, 3)),
        in_key_blocks(k),
        in_key_blocks(v),
        pattern,
        rule,
        dropout.rate if dropout else 0.0,
        bias,
    )
    return _trimmed(from_tiles(values).swapaxes(2, 3), from_tiles(log_total), q, v)


def _equal_part(count: int, largest: int) -> int:
    """A size in whole vectors that cuts evenly, so that 1,025 cost little more than 1,024."""
    align = device.alignment()
    size = 16 * math.ceil(count / math.ceil(count / largest) / 16)
    return min(size, align * math.ceil(count / align))


def _columns(q: Array, like: Array, scale: float | None) -> Array:
    return (wide(q.mT) * (q.shape[3] ** -0.5 if scale is None else scale)).astype(like.dtype)


def _rows(x: Array, like: Array, key_positions: Array) -> Array:
    """Keys or values with each token's features together in memory, and zeros on padding."""
    return flip(jnp.where(key_positions[:, :, None] >= 0, x.mT, 0).astype(like.dtype))


def _seeds(dropout: Dropout | None) -> Array:
    return dropout.seeds if dropout else jnp.zeros((1, 1), jnp.uint32)


def _in_blocks(x: Array, block: int) -> Array:
    return pad_to_multiple(x, block, -1).reshape(*x.shape[:-1], -1, block)


def _trimmed(values: Array, log_total: Array, q: Array, v: Array) -> Attended:
    """From features by whole blocks of queries, to the queries that there are."""
    batch, heads, length, _ = q.shape
    values = values.reshape(batch, heads, v.shape[3], -1)[..., :length]
    return Attended(values.astype(v.dtype).mT, log_total.reshape(batch, heads, -1)[..., :length])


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
