"""The mixers of an encoder under test, as compiled functions of their input."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from lra.common.settings import Inputs, Settings
from lra.models.core.encoder import Encoder, Part
from lra.models.core.functional import Pure, Weights
from lra.models.kernels import device
from lra.models.kernels.dropout import fork
from lra.models.kernels.xla import quickly_compiled

# Long enough that no built-in pattern covers it whole.
USUAL = {"max_length": 1024, "width": 32, "qkv_width": 32}


class Stack:
    """Built as for training, but all layers get the same input, so none hides another's fault."""

    def __init__(
        self,
        parts: Sequence[Part],
        settings: Mapping[str, Any] | None = None,
        batch: int = 3,
        *,
        causal: bool = False,
    ) -> None:
        """With `causal`, every layer has to be so, whatever it says of itself."""
        self.parts, self.batch = parts, max(batch, 3)
        self.settings = Settings(**USUAL | {"layers": 2 * len(parts)} | dict(settings or {}))
        encoder = Encoder(self.settings, Inputs(vocab_size=1, num_classes=2), parts)
        self.mixers = [block.mixer for block in encoder.blocks]
        self.causal = [causal or m.is_causal or not m.mixes_tokens for m in self.mixers]
        self.length = self.mixers[0].max_length
        self._pure = Pure(nnx.List(self.mixers))
        # Moved off their initial values: a parameter that starts at zero would hide a fault.
        random = np.random.default_rng(0)
        params, buffers = self._pure.initial
        self.weights = Weights(
            jax.tree.map(lambda p: p + random.normal(0, 0.02, p.shape).astype(p.dtype), params),
            buffers,
        )
        self._forward = quickly_compiled(self.apply)
        self._backward = quickly_compiled(self.output_and_gradients)

    def with_settings(self, **changes: Any) -> "Stack":
        return Stack(self.parts, self.settings.model_dump() | changes)

    def apply(self, weights: Weights, x: Array, mask: Array, seeds: Array | None = None) -> Array:
        """[layers, batch, length, width], with zeros on padding. `seeds` turn training on."""

        def output(index: int, mixer: Any) -> Array:
            with mixer.seeded(None if seeds is None else fork(seeds, index)):
                return mixer(x, mask)

        if seeds is not None:
            weights = self._pure.update(weights, _begin_first_step)
        with jax.default_matmul_precision(device.full_precision()):
            outputs = self._pure.call(weights, lambda ms: [*map(output, range(len(ms)), ms)], seeds)
        return jnp.where(mask[..., None], jnp.stack(outputs), 0).astype(jnp.float32)

    def output_and_gradients(
        self, weights: Weights, x: Array, mask: Array, seeds: Array | None
    ) -> tuple[Array, Any, Array]:
        output, pull_back = jax.vjp(
            lambda params, x: self.apply(weights._replace(params=params), x, mask, seeds),
            weights.params,
            x,
        )
        of_params, of_x = pull_back(jnp.sin(1.0 + jnp.arange(output.size)).reshape(output.shape))
        return output, of_params, of_x

    def output(self, x: np.ndarray, lengths: Sequence[int], training: bool = False) -> np.ndarray:
        return np.asarray(self._forward(*self._arguments(x, lengths, training)))

    def gradients(self, x: np.ndarray, lengths: Sequence[int], training: bool = False) -> Any:
        """The output, and the gradients of the parameters and of `x`."""
        return jax.device_get(self._backward(*self._arguments(x, lengths, training)))

    def draws_noise(self) -> bool:
        """Whether training uses `jax.random`, whose numbers rightly change with the shape."""
        traced = self._forward.trace(*self._arguments(self.inputs(1), [self.length], True))
        return "random_bits" in str(traced.jaxpr)

    def inputs(self, batch: int, length: int | None = None, seed: int = 0) -> np.ndarray:
        shape = (batch, length or self.length, self.settings.width)
        return np.random.default_rng(seed).standard_normal(shape, np.float32)

    def _arguments(self, x: np.ndarray, lengths: Sequence[int], training: bool) -> tuple[Any, ...]:
        seeds = np.arange(len(x), dtype=np.uint32) if training else None
        return self.weights, x, mask_of(x, lengths), seeds


def _begin_first_step(mixers: Any) -> None:
    for mixer in mixers:
        mixer.begin_step(jnp.int32(0))


def mask_of(x: np.ndarray, lengths: Sequence[int]) -> np.ndarray:
    return np.arange(x.shape[1]) < np.array(lengths)[:, None]
