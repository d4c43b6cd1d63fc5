"""Sliding-window attention, plain or dilated, on the block-sparse kernel."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from lra.models.kernels.dropout import Dropout
from lra.models.kernels.shapes import Heads, Mask, flip, pad_to_multiple, permute, positions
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
    padded = dilation * class_blocks * block
    by_class = np.arange(padded, dtype=np.int32).reshape(-1, dilation).T.ravel()
    order, inverse = (jnp.asarray(x, jnp.int32)[None, None] for x in (by_class, by_class.argsort()))
    first_block = class_blocks * jnp.arange(dilation)[:, None, None]
    table = jnp.where(table[0] >= 0, table[0] + first_block, -1).reshape(1, 1, -1, table.shape[3])
    q, k, v = (permute(pad_to_multiple(flip(x.mT), padded, 2), order, inverse) for x in (q, k, v))
    attended = attend_blocks(
        q,
        k,
        v,
        table,
        block=block,
        query_positions=order,
        key_positions=pad_to_multiple(positions(mask), padded, 2, -1)[:, :, by_class],
        rule=in_window,
        dropout=dropout,
    )
    values = permute(flip(attended.values.mT), inverse, order)[:, :, :length]
    return Attended(flip(values).mT, permute(attended.log_total, inverse, order)[:, :, :length])
