"""Dense scores, `jax.random` dropout, XLA's default flags."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax

from benchmarks.peers.spec import Spec, random_batch, random_weights


def logits(spec: Spec, w: dict[str, Any], tokens: Any, key: Any = None) -> jax.Array:
    keys = iter(jax.random.split(key, 1 + 4 * spec.layers)) if key is not None else None

    def drop(x: jax.Array) -> jax.Array:
        if keys is None or not spec.dropout:
            return x
        kept = jax.random.bernoulli(next(keys), 1 - spec.dropout, x.shape)
        return jnp.where(kept, x / (1 - spec.dropout), 0)

    def times(x: jax.Array, name: str) -> jax.Array:
        return x.astype(spec.dtype) @ w[name].astype(spec.dtype).T

    def dense(x: jax.Array, name: str) -> jax.Array:
        return times(x, f"{name}.kernel") + w[f"{name}.bias"]

    def norm(x: jax.Array, name: str) -> jax.Array:
        return jax.nn.standardize(x, epsilon=1e-6) * w[f"{name}.scale"] + w[f"{name}.bias"]

    def attention(x: jax.Array, block: str) -> jax.Array:
        q, k, v = (times(x, f"{block}.{n}").reshape(*x.shape[:2], spec.heads, -1) for n in "qkv")
        if spec.attention == "softmax":
            scores = jnp.einsum("bqhd,bkhd->bhqk", q * q.shape[-1] ** -0.5, k)
            weights = drop(jax.nn.softmax(scores.astype(jnp.float32))).astype(v.dtype)
            mixed = jnp.einsum("bhqk,bkhd->bqhd", weights, v)
        else:
            q, k = jax.nn.elu(q) + 1, jax.nn.elu(k) + 1
            mixed = jnp.einsum("bnhf,bhfd->bnhd", q, jnp.einsum("bnhf,bnhd->bhfd", k, v))
            mixed /= jnp.einsum("bnhf,bhf->bnh", q, k.sum(axis=1))[..., None] + 1e-6
        return times(mixed.reshape(x.shape), f"{block}.o")

    x = w["embedding"][tokens]
    if spec.cls:
        x = jnp.concatenate([jnp.broadcast_to(w["cls"], x[:, :1].shape), x], axis=1)
    x = drop(x + (jax.lax.stop_gradient(w["positions"]) if spec.cls else w["positions"]))
    for block in (f"blocks.{index}" for index in range(spec.layers)):
        x += drop(attention(norm(x, f"{block}.attention_norm"), block))
        hidden = drop(jax.nn.gelu(dense(norm(x, f"{block}.mlp_norm"), f"{block}.expand")))
        x += drop(dense(hidden, f"{block}.contract"))
    x = norm(x, "final_norm")
    return dense(jax.nn.relu(dense(x[:, 0] if spec.cls else x.mean(axis=1), "head.0")), "head.1")


class Peer:
    def __init__(self, spec: Spec, micro_batch: int) -> None:
        self._weights = jax.device_put(random_weights(spec))
        self._batch = jax.device_put(random_batch(spec, micro_batch))
        optimizer = optax.adamw(1e-4)
        self._moments = optimizer.init(self._weights)
        self._sums = jax.tree.map(jnp.zeros_like, self._weights)
        self._key = jax.random.key(0)

        def accumulate(sums: Any, key: Any, weights: Any, tokens: Any, labels: Any) -> Any:
            key, own = jax.random.split(key)
            gradients = jax.grad(
                lambda w: optax.softmax_cross_entropy_with_integer_labels(
                    logits(spec, w, tokens, own), labels
                ).mean()
            )(weights)
            return jax.tree.map(jnp.add, sums, gradients), key

        def update(weights: Any, moments: Any, sums: Any) -> Any:
            updates, moments = optimizer.update(sums, moments, weights)
            return optax.apply_updates(weights, updates), moments, optax.tree.zeros_like(sums)

        self._accumulate = jax.jit(accumulate, donate_argnums=0)
        self._update = jax.jit(update, donate_argnums=(0, 1, 2))
        self._infer = jax.jit(functools.partial(logits, spec))

    def accumulate(self) -> None:
        self._sums, self._key = self._accumulate(self._sums, self._key, self._weights, *self._batch)

    def update(self) -> None:
        self._weights, self._moments, self._sums = self._update(
            self._weights, self._moments, self._sums
        )

    def infer(self) -> None:
        self._logits = self._infer(self._weights, self._batch[0])

    def wait(self) -> None:
        jax.block_until_ready(vars(self))

    def step_bytes(self) -> int:
        """Without the optimizer's state, which is in this peer's favour."""
        from lra.models.kernels.xla import compiled_bytes

        arguments = self._sums, self._key, self._weights, *self._batch
        return compiled_bytes(self._accumulate.lower(*arguments).compile())
