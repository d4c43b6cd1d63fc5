"""Exact softmax attention, a tile of query blocks at a time, in both directions.

Only each query's log-sum-exp is kept for the backward pass, which recomputes the weights, so memory
is linear in the length. Scores are laid out [keys, queries].
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt32

from lra.models.kernels import device
from lra.models.kernels.dropout import drop, fork
from lra.models.kernels.precision import product
from lra.models.kernels.shapes import flip

Rule = Callable[[Array, Array], Array]  # (query positions, key positions) -> who may see whom
HIDDEN = -1e30  # the score of a key that a query may not see

Queries = Float[Array, "tiles group features queries"]
Keys = Float[Array, "key_blocks keys features"]


class Pattern(NamedTuple):
    # The key blocks of each query block, with -1 for none. Without a table, the i-th query block
    # of every tile sees key block i, and nothing needs gathering.
    table: Int[Array, "tiles group seen"] | None
    query_positions: Int[Array, "tiles group queries"]
    seeds: UInt32[Array, "tiles group"]
    key_positions: Int[Array, "key_blocks keys"]  # -1 on padding


class _Tile:
    """A group of query blocks beside their keys."""

    def __init__(self, q: Array, k: Keys, pattern: Pattern, rule: Rule | None) -> None:
        self._table = pattern.table
        self._keys = self.gather(pattern.key_positions)[:, :, None]
        self._queries = pattern.query_positions[:, None, :]
        self._seeds = pattern.seeds[:, None, None]
        visible = self._keys >= 0
        if self._table is not None:
            visible &= jnp.repeat(self._table >= 0, k.shape[1], axis=1)[:, :, None]
        if rule is not None:
            visible &= rule(self._queries, self._keys)
        self.unmasked = self.against(k, q)
        self.scores = jnp.where(visible, self.unmasked, HIDDEN)

    def gather(self, x: Array) -> Array:
        if self._table is None:
            return x
        rows = x.at[jnp.maximum(self._table, 0)].get(mode="promise_in_bounds")
        return rows.reshape(len(rows), -1, *x.shape[2:])

    def against(self, x: Array, queries: Array) -> Array:
        """The product of each key's row of `x` with each query."""
        return product("gkd,gdq->gkq", self.gather(x), queries, x.dtype)

    def weigh(self, x: Array, flipped: Array | None, weights: Array) -> Array:
        """Each query's weighted sum of the keys' rows of `x`."""
        if flipped is None:
            return product("gkd,gkq->gdq", self.gather(x), weights, x.dtype)
        return product("gdk,gkq->gdq", flipped, weights, x.dtype)

    def add_to_keys(self, total: Array, weights: Array, queries: Array, like: Array) -> Array:
        update = product("gkq,gdq->gkd", weights, queries, like.dtype)
        if self._table is None:
            return total + update
        update = update.reshape(*self._table.shape, *total.shape[1:])
        return total.at[jnp.maximum(self._table, 0)].add(update, mode="promise_in_bounds")

    def dropped(self, weights: Array, rate: float) -> Array:
        if not rate:
            return weights
        return drop(weights, rate, fork(self._seeds, self._keys), self._queries)


def _flipped(x: Array, pattern: Pattern) -> Array | None:
    """Where every tile reads all of `x`, a second layout halves the time of a weighted sum."""
    return flip(x) if pattern.table is None else None


@functools.partial(jax.custom_vjp, nondiff_argnums=(4, 5))
def tiled_softmax(
    q: Queries, k: Keys, v: Array, pattern: Pattern, rule: Rule | None, rate: float
) -> tuple[Array, Array]:
    """Attended values [tiles, group, features, queries] and each query's log-sum-exp.

    A query that sees no key gets zeros, and a log-sum-exp near `HIDDEN / 2` if a table or
    rule hid them.
    """
    v_flipped = _flipped(v, pattern)
    # Two passes over the scores can be saved where every query sees the same keys.
    sees_all = pattern.table is None and rule is None
    if sees_all:  # as copies of the first key, padding cannot be the peak
        k = jnp.where(pattern.key_positions[..., None] >= 0, k, k[:, :1])
    sums_in_product = pattern.table is None and not rate and device.platform() == "cpu"
    if sums_in_product:
        v_flipped = jnp.pad(flip(v), ((0, 0), (0, 1), (0, 0)), constant_values=1)

    def attend(inputs: tuple) -> tuple[Array, Array]:
        q, table, queries, seeds = inputs
        tile = _Tile(q, k, Pattern(table, queries, seeds, pattern.key_positions), rule)
        peak = jnp.maximum((tile.unmasked if sees_all else tile.scores).max(axis=1), HIDDEN / 2)
        weights = jnp.exp(tile.scores - peak[:, None])
        values = tile.weigh(v, v_flipped, tile.dropped(weights, rate))
        total = values[:, -1] if sums_in_product else weights.sum(axis=1)
        total = jnp.maximum(total, 0.5)  # the peak alone gives 1, unless no key is seen
        return values[:, : v.shape[2]] / total[:, None], peak + jnp.log(total)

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
    k_flipped = _flipped(k, pattern)

    def step(sums: tuple[Array, Array], inputs: tuple) -> tuple[tuple[Array, Array], Array]:
        q, d_values, log_total, offset, table, queries, seeds = inputs
        tile = _Tile(q, k, Pattern(table, queries, seeds, pattern.key_positions), rule)
        weights = jnp.exp(tile.scores - log_total[:, None])
        dropped = tile.dropped(weights, rate)
        d_scores = dropped * tile.against(v, d_values) - weights * offset[:, None]
        d_k = tile.add_to_keys(sums[0], d_scores, q, k)
        d_v = tile.add_to_keys(sums[1], dropped, d_values, v)
        return (d_k, d_v), tile.weigh(k, k_flipped, d_scores)

    zeros = (jnp.zeros_like(k, values.dtype), jnp.zeros_like(v, values.dtype))
    (d_k, d_v), d_q = jax.lax.scan(step, zeros, (q, d_values, log_total, offset, *pattern[:3]))
    return d_q.astype(q.dtype), d_k.astype(k.dtype), d_v.astype(v.dtype), None


tiled_softmax.defvjp(_forward, _backward)
