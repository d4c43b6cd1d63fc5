"""Softmax attention under any fixed predicate: which blocks it hides, and a pass over the rest."""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from lra.common.buckets import choose_edges
from lra.models.kernels.dropout import Dropout
from lra.models.kernels.shapes import Heads, Mask, flip, pad_to_multiple, positions
from lra.models.kernels.softmax import attend_blocks
from lra.models.kernels.tiles import Bias, Rule

_GRAIN = 16
_BLOCKS = (64, 48, 32, 16)
_BLOCK_OVERHEAD = 32  # a block of n queries takes as long as n + this would at the full rate
_MAX_PASSES = 6
_WORTH_A_PASS = 0.1  # the share of the blocks that one more pass has to save


@dataclasses.dataclass(frozen=True, eq=False)
class Tiling:
    block: int
    visible: Bool[np.ndarray, "query_blocks key_blocks"]
    order: np.ndarray | None  # the positions as they are laid out, if not ascending
    first_sees_all: bool


def tile(rule: Rule, length: int, sort_key: Callable[[Array], Array]) -> Tiling:
    """Asks `rule` about every pair, once."""
    every = jnp.arange(length)
    keys = np.broadcast_to(sort_key(every), length)
    first_sees_all = bool(rule(every[:1, None], every[None]).all())
    order = np.argsort(keys, kind="stable").astype(np.int32)
    grains = np.pad(order, (0, -length % _GRAIN), "edge").reshape(-1, _GRAIN)

    def row(queries: Array) -> Array:
        seen = rule(queries[:, None], jnp.asarray(grains.reshape(1, -1)))
        seen = jnp.broadcast_to(seen, (_GRAIN, grains.size))
        return seen.any(axis=0).reshape(-1, _GRAIN).any(axis=1)

    fine = np.asarray(jax.lax.map(row, grains))

    def coarse(block: int) -> np.ndarray:
        starts = np.arange(0, len(fine), block // _GRAIN)
        return np.logical_or.reduceat(np.logical_or.reduceat(fine, starts, 0), starts, 1)

    block = min(_BLOCKS, key=lambda size: coarse(size).sum() * size * (size + _BLOCK_OVERHEAD))
    is_sorted = (np.diff(order) > 0).all()
    return Tiling(block, coarse(block), None if is_sorted else order, first_sees_all)


def attend_pattern(
    q: Heads,
    k: Heads,
    v: Heads,
    mask: Mask,
    tiling: Tiling,
    *,
    rule: Rule,
    bias: Bias | None,
    dropout: Dropout | None,
) -> Heads:
    length, block, order = v.shape[2], tiling.block, tiling.order
    places, real = jnp.arange(length, dtype=jnp.int32)[None, None], positions(mask)
    if order is not None:

        def laid_out(x: Array, fill: int = 0) -> Array:
            return _take(pad_to_multiple(x, len(order), -1, fill), order)

        q, k, v = (laid_out(x.mT).mT for x in (q, k, v))
        places, real = jnp.asarray(order)[None, None], laid_out(real, -1)
    count = math.ceil(v.shape[2] / block)
    visible = tiling.visible[:count, :count]
    passes = _passes(visible.sum(axis=1))

    def of_blocks(x: Array, chosen: np.ndarray) -> Array:
        if np.array_equal(chosen, np.arange(count)):
            return x
        x = pad_to_multiple(x, block, -1).reshape(*x.shape[:-1], count, block)
        return x[..., chosen, :].reshape(*x.shape[:-2], -1)

    def attend(rows: np.ndarray) -> Array:
        table = np.argsort(~visible[rows], kind="stable")[:, : max(1, visible[rows].sum(1).max())]
        table = np.where(np.take_along_axis(visible[rows], table, 1), table, -1)
        return attend_blocks(
            of_blocks(q.mT, rows).mT,
            k,
            v,
            jnp.asarray(table[None, None], jnp.int32),
            block=block,
            query_positions=of_blocks(places, rows),
            key_positions=real,
            rule=rule,
            bias=bias,
            dropout=dropout,
        ).values.mT

    mixed = jnp.concatenate([attend(rows) for rows in passes], axis=-1)
    mixed = of_blocks(mixed, np.argsort(np.concatenate(passes)))
    return (mixed if order is None else _take(mixed, np.argsort(order)))[..., :length].mT


def _take(x: Array, tokens: np.ndarray) -> Array:
    """Along the last axis, by way of whole rows: a gather of single numbers does not vectorise."""
    return flip(flip(x)[..., tokens, :])


def _passes(counts: np.ndarray) -> list[np.ndarray]:
    """The query blocks, in groups that see about as many key blocks. A pass gives each block the
    time of its busiest, so one global token would otherwise make the whole pattern dense."""
    candidates = np.unique(counts).tolist()
    widths = choose_edges(counts, candidates[-1], candidates, _WORTH_A_PASS, _MAX_PASSES)
    groups = np.searchsorted(widths, counts)
    return [np.flatnonzero(groups == group) for group in range(len(widths))]
