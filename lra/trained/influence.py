"""Which inputs each output of a mixer depends on, and from how far."""

import dataclasses
import functools
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from lra.check.profile import gradient_norms
from lra.common.errors import InputError
from lra.models import Attention, Mixer
from lra.models.core.functional import Pure, Weights
from lra.models.core.heads import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclasses.dataclass
class Influence:
    """`maps[input][layer]` is [queries, length]: each query's shares of its gradient, summing to 1.

    `spans` has each layer's mean distance in tokens from a query to what it draws on. Its column
    `attention` weighs by the attention weights, as the LRA paper does, and is empty for a mixer
    without them. `influence` weighs by `maps`.
    """

    title: str
    queries: list[np.ndarray] = dataclasses.field(repr=False)
    maps: list[np.ndarray] = dataclasses.field(repr=False)
    spans: pd.DataFrame

    def plot(self, index: int = 0) -> "Figure":
        """One input's maps, a panel for each layer."""
        from lra.report.figures.influence import influence_figure

        return influence_figure(self.title, self.maps[index], self.spans)


def measure_influence(
    model: Model, tokens: np.ndarray, lengths: np.ndarray, count: int, title: str
) -> Influence:
    if count < 1:
        raise InputError("queries must be at least 1.")
    pure, with_cls = Pure(model), int(model.encoder.cls is not None)

    @jax.jit
    def measure(weights: Weights, *arguments: Array) -> tuple[Array, Array]:
        return pure.call(weights, lambda model: _of_each_layer(model, *arguments))

    queries, maps, spans = [], [], []
    for row, length in zip(tokens, lengths, strict=True):
        size, padded = length + with_cls, min(len(row), 2 ** int(np.ceil(np.log2(length))))
        chosen = (2 * np.arange(count) + 1) * size // (2 * count)
        _, once = np.unique(chosen, return_index=True)
        found = measure(pure.initial, row[None, :padded], length[None], chosen)
        gradients, weights = (np.asarray(each)[:, once][..., :size] for each in found)
        distances = abs(chosen[once, None] - np.arange(size))
        queries.append(chosen[once])
        maps.append(_shares(gradients))
        by_head = _shares(weights) * distances[:, None]
        spans.append([by_head.sum(-1).mean((1, 2)), (maps[-1] * distances).sum(-1).mean(1)])
    layers = pd.RangeIndex(len(maps[0]), name="layer")
    table = pd.DataFrame(np.mean(spans, axis=0).T, layers, ["attention", "influence"])
    return Influence(title, queries, maps, table)


def _shares(values: np.ndarray) -> np.ndarray:
    """An output that depends on nothing keeps its zeros."""
    return values / np.maximum(values.sum(axis=-1, keepdims=True), np.finfo(values.dtype).tiny)


def _of_each_layer(
    model: Model, tokens: Array, lengths: Array, queries: Array
) -> tuple[Float[Array, "layers queries length"], Float[Array, "layers queries heads length"]]:
    given: list[Array] = []
    _, mask = model.encoder(tokens, lengths, None, given)
    layers = [(block.mixer, x) for block, x in zip(model.encoder.blocks, given, strict=True)]
    gradients = [gradient_norms(functools.partial(m, mask=mask), x, queries) for m, x in layers]
    weights = [_attention_weights(mixer, x, mask, queries) for mixer, x in layers]
    return jnp.stack(gradients)[:, :, 0], jnp.stack(weights)


def _attention_weights(mixer: Mixer, x: Array, mask: Array, queries: Array) -> Array:
    """An attention is linear in v, so its weights are its gradients by v, formed or not."""
    if isinstance(mixer, Attention):
        q, k, v = mixer.attend_arguments(x)
        if v is not None and mixer.has_weights:
            return gradient_norms(lambda v: mixer.attend(q, k, v, mask), v, queries)[:, 0]
    return jnp.full((len(queries), mixer.num_heads, x.shape[1]), jnp.nan)
