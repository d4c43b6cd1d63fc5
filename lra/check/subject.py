"""One layer of the attention under test, as compiled functions of its input."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from lra.models import Attention
from lra.models.core.functional import Pure, Weights

WIDTH = 32
MAX_LENGTH = 1024  # long enough that no built-in pattern covers it whole

_COMPILING = {
    "xla_backend_optimization_level": 0,  # each program runs a few times only
    "xla_allow_excess_precision": False,  # or XLA would skip the rounding to bfloat16
}


def quickly_compiled(function: Any) -> Any:
    return jax.jit(function, compiler_options=_COMPILING)


class Subject:
    def __init__(
        self,
        attention: type[Attention],
        options: Mapping[str, Any],
        *,
        max_length: int = MAX_LENGTH,
    ) -> None:
        self.attention, self.options = attention, options
        self.layer = attention(
            num_heads=2, head_dim=WIDTH // 2, max_length=max_length, dropout_rate=0.1, **options
        )
        self._pure = Pure(self.layer)
        # Moved off their initial values: a parameter that starts at zero would hide a fault.
        random = np.random.default_rng(0)
        params, buffers = self._pure.initial
        self.weights = Weights(
            jax.tree.map(lambda p: p + random.normal(0, 0.02, p.shape).astype(p.dtype), params),
            buffers,
        )
        self._forward = quickly_compiled(self.apply)
        self._backward = quickly_compiled(self.output_and_gradients)

    def apply(self, weights: Weights, x: Array, mask: Array, seeds: Array | None = None) -> Array:
        """The layer's output on real tokens, and zeros on padding."""

        def forward(layer: Attention) -> Array:
            with layer.seeded(seeds):
                return layer(x, mask)

        with jax.default_matmul_precision("highest"):  # a GPU would round float32 to 10 bits
            output = self._pure.call(weights, forward, seeds)
        return jnp.where(mask[..., None], output, 0).astype(jnp.float32)

    def output_and_gradients(
        self, weights: Weights, x: Array, mask: Array, seeds: Array | None
    ) -> tuple[Array, Any, Array]:
        if seeds is not None:
            weights = self._pure.update(weights, lambda layer: layer.begin_step(jnp.int32(0)))
        output, pull_back = jax.vjp(
            lambda params, x: self.apply(weights._replace(params=params), x, mask, seeds),
            weights.params,
            x,
        )
        of_params, of_x = pull_back(jnp.sin(1.0 + jnp.arange(output.size)).reshape(output.shape))
        return output, of_params, of_x

    def output(self, x: np.ndarray, lengths: list[int]) -> np.ndarray:
        return np.asarray(self._forward(self.weights, x, mask_of(x, lengths)))

    def gradients(self, x: np.ndarray, lengths: list[int], *, training: bool = False) -> Any:
        """The output, and the gradients of the parameters and of `x`."""
        seeds = np.arange(len(x), dtype=np.uint32) if training else None
        return jax.device_get(self._backward(self.weights, x, mask_of(x, lengths), seeds))


def inputs(batch: int, length: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((batch, length, WIDTH), np.float32)


def mask_of(x: np.ndarray, lengths: list[int]) -> np.ndarray:
    return np.arange(x.shape[1]) < np.array(lengths)[:, None]
