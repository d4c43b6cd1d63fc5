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
from lra.models.kernels.precision import product, wide
from lra.models.kernels.shapes import flip

Rule = Callable[[Array, Array], Array]  # (query positions, key positions) -> who may see whom
Bias = Callable[..., Array | float]  # (heads, query positions, key positions) -> added to scores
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
    heads: Int[Array, "tiles group"] | None = None  # only a bias needs them
    # Without a table, a tile takes its keys a span at a time: how many it needs, if not all.
    spans: Int[Array, " tiles"] | None = None

    def each_tile(self) -> "Pattern":
        """The part that a loop over the tiles takes apart."""
        return self._replace(key_positions=None)  # type: ignore[arg-type]


class _Terms(NamedTuple):
    rule: Rule | None
    bias: Bias | None  # takes the parameters that it uses as further arguments
    dropout_rate: float
    span: int  # keys
    spans: int


class _Tile:
    """A group of query blocks beside their keys, or beside one span of them."""

    def __init__(
        self,
        q: Array,
        k: Keys,
        pattern: Pattern,
        key_positions: Array,
        terms: _Terms,
        learned: list,
        index: Array | int,
    ) -> None:
        self._table, rule = pattern.table, terms.rule
        self._span = index * terms.span, terms.span
        self._keys = self.gather(key_positions)[:, :, None]
        self._queries = pattern.query_positions[:, None, :]
        self._seeds = pattern.seeds[:, None, None]
        visible = self._keys >= 0
        if self._table is not None:
            visible &= jnp.repeat(self._table >= 0, k.shape[1], axis=1)[:, :, None]
        if rule is not None:
            visible &= rule(self._queries, self._keys)
        self.unmasked = self.against(k, q)
        if (bias := terms.bias) and pattern.heads is not None:
            places = pattern.heads[:, None, None], self._queries, jnp.maximum(self._keys, 0)
            added, self.to_learned = jax.vjp(lambda learned: bias(*places, *learned), learned)
            self.unmasked += added
        self.scores = jnp.where(visible, self.unmasked, HIDDEN)

    def gather(self, x: Array, axis: int = 1) -> Array:
        if self._table is None:
            return jax.lax.dynamic_slice_in_dim(x, *self._span, axis)
        rows = x.at[jnp.maximum(self._table, 0)].get(mode="promise_in_bounds")
        return rows.reshape(len(rows), -1, *x.shape[2:])

    def against(self, x: Array, queries: Array) -> Array:
        """The product of each key's row of `x` with each query."""
        return product("gkd,gdq->gkq", self.gather(x), queries, x.dtype)

    def weigh(self, x: Array, flipped: Array | None, weights: Array) -> Array:
        """Each query's weighted sum of the keys' rows of `x`."""
        if flipped is None:
            return product("gkd,gkq->gdq", self.gather(x), weights, x.dtype)
        return product("gdk,gkq->gdq", self.gather(flipped, 2), weights, x.dtype)

    def add_to_keys(self, total: Array, weights: Array, queries: Array, like: Array) -> Array:
        update = product("gkq,gdq->gkd", weights, queries, like.dtype)
        if self._table is None:
            start = self._span[0]
            return jax.lax.dynamic_update_slice_in_dim(total, self.gather(total) + update, start, 1)
        update = update.reshape(*self._table.shape, *total.shape[1:])
        return total.at[jnp.maximum(self._table, 0)].add(update, mode="promise_in_bounds")

    def dropped(self, weights: Array, rate: float) -> Array:
        if not rate:
            return weights
        return drop(weights, rate, fork(self._seeds, self._keys), self._queries)


def _flipped(x: Array, pattern: Pattern) -> Array | None:
    """Where every tile reads all of `x`, a second layout halves the time of a weighted sum."""
    return flip(x) if pattern.table is None else None


def _over_spans[Sums](
    count: int, needed: Array | None, add: Callable[[Array | int, Sums], Sums], sums: Sums
) -> Sums:
    if count == 1:
        return add(0, sums)
    if needed is None:
        return jax.lax.fori_loop(0, count, add, sums)
    return jax.lax.while_loop(
        lambda carry: (carry[0] < needed) & (carry[0] < count),  # `lra check` reads this bound
        lambda carry: (carry[0] + 1, add(*carry)),
        (0, sums),
    )[1]


def tiled_softmax(
    q: Queries,
    k: Keys,
    v: Array,
    pattern: Pattern,
    rule: Rule | None,
    rate: float,
    bias: Bias | None = None,
    span: int = 0,
) -> tuple[Array, Array]:
    """Attended values [tiles, group, features, queries] and each query's log-sum-exp.

    A query that sees no key gets zeros, and a log-sum-exp near `HIDDEN / 2` if a table or
    rule hid them. A bias needs a table. Without one, `span` keys are taken at a time.
    """
    terms = _Terms(rule, None, rate, span, k.shape[1] // span if span else 1)
    if bias is None or pattern.table is None:
        return _tiled(q, k, v, [], pattern, terms)
    _, group, seen = pattern.table.shape
    shape = group, seen * k.shape[1], q.shape[3]

    def added(*places: Array) -> Array:
        values = jnp.asarray(bias(*places), jnp.promote_types(q.dtype, jnp.float32))
        return jnp.broadcast_to(values, shape)

    # The gradient is written by hand, so the parameters that a bias closes over have to be named.
    sizes = (group, 1, 1), (group, 1, shape[2]), (group, shape[1], 1)
    opened, learned = jax.closure_convert(added, *(jnp.zeros(size, jnp.int32) for size in sizes))
    return _tiled(q, k, v, learned, pattern, terms._replace(bias=opened))


@functools.partial(jax.custom_vjp, nondiff_argnums=(5,))
def _tiled(
    q: Queries, k: Keys, v: Array, learned: list, pattern: Pattern, terms: _Terms
) -> tuple[Array, Array]:
    rule, rate = terms.rule, terms.dropout_rate
    v_flipped = _flipped(v, pattern)
    # Two passes over the scores can be saved where every query sees the same keys.
    sees_all = pattern.table is None and rule is None
    if sees_all:  # as copies of the first key, padding cannot be the peak
        k = jnp.where(pattern.key_positions[..., None] >= 0, k, k[:, :1])
    sums_in_product = pattern.table is None and not rate and device.platform() == "cpu"
    if sums_in_product:
        v_flipped = jnp.pad(flip(v), ((0, 0), (0, 1), (0, 0)), constant_values=1)

    def attend(inputs: tuple) -> tuple[Array, Array]:
        q, own = inputs

        def add(index: Array | int, sums: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            tile, earlier = _Tile(q, k, own, pattern.key_positions, terms, learned, index), sums[0]
            peak = jnp.maximum((tile.unmasked if sees_all else tile.scores).max(axis=1), earlier)
            weights = jnp.exp(tile.scores - peak[:, None])
            values = tile.weigh(v, v_flipped, tile.dropped(weights, rate))
            total = values[:, -1] if sums_in_product else weights.sum(axis=1)
            values = values[:, : v.shape[2]]
            if terms.spans == 1:
                return peak, total, values
            shrink = jnp.exp(earlier - peak)
            return peak, total + shrink * sums[1], values + shrink[:, None] * sums[2]

        values = wide(jnp.zeros((len(q), v.shape[2], q.shape[2]), v.dtype))
        peak, total, values = _over_spans(
            terms.spans, own.spans, add, (values[:, 0] + HIDDEN / 2, values[:, 0], values)
        )
        total = jnp.maximum(total, 0.5)  # the peak alone gives 1, unless no key is seen
        return values / total[:, None], peak + jnp.log(total)

    return jax.lax.map(attend, (q, pattern.each_tile()))


def _forward(
    q: Queries, k: Keys, v: Array, learned: list, pattern: Pattern, terms: _Terms
) -> tuple[tuple[Array, Array], tuple]:
    result = _tiled(q, k, v, learned, pattern, terms)
    return result, (q, k, v, learned, pattern, *result)


def _backward(terms: _Terms, saved: tuple, cotangents: tuple[Array, Array]) -> tuple:
    q, k, v, learned, pattern, values, log_total = saved
    d_values, d_log_total = cotangents
    offset = (d_values * values).sum(axis=2) - d_log_total
    k_flipped = _flipped(k, pattern)

    def step(sums: tuple, inputs: tuple) -> tuple[tuple, Array]:
        q, d_values, log_total, offset, own = inputs

        def add(index: Array | int, sums: tuple) -> tuple:
            (d_k, d_v, d_learned), d_q = sums
            tile = _Tile(q, k, own, pattern.key_positions, terms, learned, index)
            weights = jnp.exp(tile.scores - log_total[:, None])
            dropped = tile.dropped(weights, terms.dropout_rate)
            d_scores = dropped * tile.against(v, d_values) - weights * offset[:, None]
            d_k = tile.add_to_keys(d_k, d_scores, q, k)
            d_v = tile.add_to_keys(d_v, dropped, d_values, v)
            if learned:
                d_learned = jax.tree.map(jnp.add, d_learned, *tile.to_learned(d_scores))
            return (d_k, d_v, d_learned), d_q + tile.weigh(k, k_flipped, d_scores)

        return _over_spans(terms.spans, own.spans, add, (sums, jnp.zeros_like(q, values.dtype)))

    zeros = *(jnp.zeros_like(x, values.dtype) for x in (k, v)), [*map(jnp.zeros_like, learned)]
    each = q, d_values, log_total, offset, pattern.each_tile()
    (d_k, d_v, d_learned), d_q = jax.lax.scan(step, zeros, each)
    return d_q.astype(q.dtype), d_k.astype(k.dtype), d_v.astype(v.dtype), d_learned, None


_tiled.defvjp(_forward, _backward)
