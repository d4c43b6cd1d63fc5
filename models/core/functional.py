"""A module as a pure function of its arrays, for `jit` and `grad`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array


class Weights(NamedTuple):
    params: Any
    buffers: Any  # arrays that are not trained, such as random features


class StatefulError(ValueError):
    """A forward pass changed a variable."""


def _split(module: nnx.Module) -> tuple[Any, Any, Weights]:
    parts: Any = nnx.split(module, nnx.RngState, nnx.Param, ...)
    return parts[0], parts[1], Weights(*parts[2:])


class Pure[Module: nnx.Module]:
    def __init__(self, module: Module) -> None:
        self._graph, self._rngs, self.initial = _split(module)

    def _merge(self, weights: Weights, seeds: Array | None = None) -> Module:
        def reseed(leaf: Array) -> Array:
            is_key = jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
            return jax.random.fold_in(leaf, seeds[0]) if is_key and seeds is not None else leaf

        # A plug-in may keep `nnx.Rngs`, as `nnx.Dropout` does: each training batch restarts them.
        return nnx.merge(self._graph, *weights, jax.tree.map(reseed, self._rngs), copy=True)

    def call[Result](
        self, weights: Weights, forward: Callable[[Module], Result], seeds: Array | None = None
    ) -> Result:
        """`forward(module)`, in training mode if there are seeds."""
        module = self._merge(weights, seeds)
        training = seeds is not None
        (module.train if training else module.eval)()
        watched = nnx.Not(nnx.RngState) if training else nnx.Everything()
        before = jax.tree.leaves(nnx.state(module, watched))
        result = forward(module)
        after = jax.tree.leaves(nnx.state(module, watched))
        # The change would be lost, and the model trained would not be the model written.
        if len(before) != len(after) or any(a is not b for a, b in zip(before, after, strict=True)):
            raise StatefulError(
                "the mixer changed a variable, or drew from nnx.Rngs in evaluation; change "
                "variables in begin_step, and draw only when self.training"
            )
        return result

    def update(self, weights: Weights, change: Callable[[Module], None]) -> Weights:
        module = self._merge(weights)
        change(module)
        return _split(module)[2]
