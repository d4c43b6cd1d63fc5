"""Exact softmax attention, a tile at a time, in both directions.

Each block of queries sees the key blocks that a table lists for it. Only each query's log-sum-exp
is kept for the backward pass, which recomputes the weights, so memory is linear in the length.
Scores are laid out [keys, queries]. Full attention is the case of one key block per head.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt32

from lra.models.kernels.dropout import drop, fork
from lra.models.kernels.precision import product

Rule = Callable[[Array, Array], Array]  # (query positions, key positions) -> who may see whom
HIDDEN = -1e30  # the score of a key that a query may not see

Queries = Float[Array, "tiles group features queries"]
Keys = Float[Array, "key_blocks keys features"]


class Pattern(NamedTuple):
    table: Int[Array, "tiles group seen"]  # the key blocks of each query block; -1 for none
    query_positions: Int[Array, "tiles group queries"]
    seeds: UInt32[Array, "tiles group"]
    key_positions: Int[Array, "key_blocks keys"]  # -1 on padding


class _Tile:
    """A group of query blocks beside their keys and values."""

    def __init__(self, q: Array, k: Keys, v: Keys, pattern: Pattern, rule: Rule | None) -> None:
        self.blocks = jnp.maximum(pattern.table, 0)
        self.k, self.v = self._gather(k), self._gather(v)
        listed = jnp.repeat(pattern.table >= 0, k.shape[1], axis=1)
        self.keys = jnp.where(listed, self._gather(pattern.key_positions), -1)[:, :, None]
        self.queries = pattern.query_positions[:, None, :]
        self.seeds = pattern.seeds[:, None, None]
        visible = self.keys >= 0
        if rule is not None:
            visible &= rule(self.queries, self.keys)
        self.scores = jnp.where(visible, product("gkd,gdq->gkq", self.k, q, k.dtype), HIDDEN)

    def _gather(self, x: Array) -> Array:
        rows = x.at[self.blocks].get(mode="promise_in_bounds")
        return rows.reshape(len(self.blocks), -1, *x.shape[2:])

    def scatter_add(self, total: Array, update: Array) -> Array:
        update = update.reshape(*self.blocks.shape, *total.shape[1:])
        return total.at[self.blocks].add(update, mode="promise_in_bounds")

    def dropped(self, weights: Array, rate: float) -> Array:
        return drop(weights, rate, fork(self.seeds, self.keys), self.queries) if rate else weights


@functools.partial(jax.custom_vjp, nondiff_argnums=(4, 5))
def tiled_softmax(
    q: Queries, k: Keys, v: Array, pattern: Pattern, rule: Rule | None, rate: float
) -> tuple[Array, Array]:
    """Attended values [tiles, group, features, queries] and each query's log-sum-exp.

    A query that sees no key gets zeros, and a log-sum-exp of `HIDDEN / 2`.
    """

    def attend(inputs: tuple[Array, ...]) -> tuple[Array, Array]:
        q, table, queries, seeds = inputs
        tile = _Tile(q, k, v, Pattern(table, queries, seeds, pattern.key_positions), rule)
        peak = jnp.maximum(tile.scores.max(axis=1), HIDDEN / 2)
        weights = jnp.exp(tile.scores - peak[:, None])
        total = jnp.maximum(weights.sum(axis=1), 1)  # the peak alone gives 1, unless no key is seen
        values = product("gkd,gkq->gdq", tile.v, tile.dropped(weights, rate), v.dtype)
        return values / total[:, None], peak + jnp.log(total)

    return jax.lax.map(attend, (q, *pattern[:3]))


def _forward(
    q: Queries, k: Keys, v: Array, pattern: Pattern, rule: Rule | None, rate: float
) -> tuple[tuple[Array, Array], tuple]:
    result = tiled_softmax(q, k, v, pattern, rule, rate)
    return result, (q, k, v, pattern, *result)


def _backward(
    rule: Rule | None, rate: float, saved: tuple, cotangents: tuple[Array, Array]
) -> tuple[Array, Array, Array, None]:
    q, k, v, pattern, values, log_total = saved
    d_values, d_log_total = cotangents
    offset = (d_values * values).sum(axis=2) - d_log_total

    def step(
        sums: tuple[Array, Array], inputs: tuple[Array, ...]
    ) -> tuple[tuple[Array, Array], Array]:
        q, d_values, log_total, offset, table, queries, seeds = inputs
        tile = _Tile(q, k, v, Pattern(table, queries, seeds, pattern.key_positions), rule)
        weights = jnp.exp(tile.scores - log_total[:, None])
        dropped = tile.dropped(weights, rate)
        d_dropped = product("gkd,gdq->gkq", tile.v, d_values, v.dtype)
        d_scores = dropped * d_dropped - weights * offset[:, None]
        d_k = tile.scatter_add(sums[0], product("gkq,gdq->gkd", d_scores, q, k.dtype))
        d_v = tile.scatter_add(sums[1], product("gkq,gdq->gkd", dropped, d_values, v.dtype))
        return (d_k, d_v), product("gkd,gkq->gdq", tile.k, d_scores, k.dtype)

    zeros = (jnp.zeros_like(k, values.dtype), jnp.zeros_like(v, values.dtype))
    (d_k, d_v), d_q = jax.lax.scan(step, zeros, (q, d_values, log_total, offset, *pattern[:3]))
    return d_q.astype(q.dtype), d_k.astype(k.dtype), d_v.astype(v.dtype), None


tiled_softmax.defvjp(_forward, _backward)
