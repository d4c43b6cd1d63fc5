"""Sliding-window attention, plain or dilated, on the block-sparse kernel."""

import math

import jax.numpy as jnp
from jaxtyping import Array

from lra.models.kernels.dropout import Dropout
from lra.models.kernels.shapes import Heads, Mask, flip, pad_to_multiple, positions
from lra.models.kernels.softmax import Attended, attend_blocks, neighbours
from lra.models.kernels.tiles import Rule


def attend_window(
    q: Heads,
    k: Heads,
    v: Heads,
    mask: Mask,
    *,
    before: int,
    after: int,
    dilation: int = 1,
    rule: Rule | None = None,
    dropout: Dropout | None = None,
) -> Attended:
    """Token i sees i + t·dilation for t from -`before` to `after`, where `rule` allows."""

    def in_window(queries: Array, keys: Array) -> Array:
        inside = (keys >= queries - before * dilation) & (keys <= queries + after * dilation)
        return inside if rule is None else inside & rule(queries, keys)

    length = v.shape[2]
    class_size = math.ceil(length / dilation)
    block = min(64, 16 * math.ceil(max(before, after, 1) / 16), class_size)
    table = neighbours(class_size, block, math.ceil(before / block), math.ceil(after / block))
    if dilation == 1:
        return attend_blocks(
            q, k, v, table, block=block, key_positions=positions(mask), rule=in_window,
            dropout=dropout,
        )  # fmt: skip

    # With each residue class's tokens side by side, in whole blocks, it is a plain window.
    class_blocks = table.shape[2]
    first_block = class_blocks * jnp.arange(dilation)[:, None, None]
    table = jnp.where(table[0] >= 0, table[0] + first_block, -1).reshape(1, 1, -1, table.shape[3])

    def by_class(x: Array, fill: int = 0) -> Array:
        x = pad_to_multiple(x, dilation * class_blocks * block, -1, fill)
        return flip(x.reshape(*x.shape[:-1], -1, dilation)).reshape(x.shape)

    def by_position(x: Array) -> Array:
        return flip(x.reshape(*x.shape[:-1], dilation, -1)).reshape(x.shape)[..., :length]

    order = by_class(positions(mask), -1)
    attended = attend_blocks(
        by_class(q.mT).mT,
        by_class(k.mT).mT,
        by_class(v.mT).mT,
        table,
        block=block,
        query_positions=order,
        key_positions=order,
        rule=in_window,
        dropout=dropout,
    )
    return Attended(by_position(attended.values.mT).mT, by_position(attended.log_total))
