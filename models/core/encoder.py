"""The one Transformer encoder and classifier that every attention is measured in."""

import itertools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from lra.common.design import EncoderDesign
from lra.models.core.attention import Attention
from lra.models.core.layers import Dense, LayerNorm, normal_parameter, parameter, sinusoids
from lra.models.kernels.dropout import Seeds, drop_features, fork
from lra.models.kernels.shapes import Mask, flip

Activations = Float[Array, "width batch length"]


class Architecture(EncoderDesign):
    """A design, fitted to a task's inputs."""

    vocab_size: int
    num_classes: int
    segments: int = 1  # 2 for a pair of documents, which share the encoder


class Block(nnx.Module):
    def __init__(self, shape: Architecture, attention: Attention, seed: int) -> None:
        self.shape = shape
        self.attention = attention
        self.attention_norm = LayerNorm(shape.width)
        self.expand = Dense(shape.width, shape.mlp_width, (seed, 1))
        self.contract = Dense(shape.mlp_width, shape.width, (seed, 2))
        self.mlp_norm = LayerNorm(shape.width)

    def __call__(self, x: Activations, mask: Mask, seeds: Seeds | None) -> Activations:
        rate = self.shape.dropout

        def mix(x: Array) -> Array:
            with self.attention.seeded(None if seeds is None else fork(seeds, 0)):
                # XLA cancels these transpositions against those inside the attention.
                return self.attention(x.transpose(1, 2, 0), mask).transpose(2, 0, 1)

        def mlp(x: Array) -> Array:
            return self.contract(drop_features(jax.nn.gelu(self.expand(x)), rate, seeds, 1))

        # The residual stream and the norms stay in float32 whatever `dtype` is.
        for site, branch, norm in ((2, mix, self.attention_norm), (3, mlp, self.mlp_norm)):
            update = branch((norm(x) if self.shape.norm == "pre" else x).astype(self.shape.dtype))
            x += drop_features(update.astype(x.dtype), rate, seeds, site)
            if self.shape.norm == "post":
                x = norm(x)
        return x


class Classifier(nnx.Module):
    """Tokens to logits."""

    def __init__(
        self,
        shape: Architecture,
        attention: type[Attention],
        options: Mapping[str, Any] | None = None,
        seed: int = 0,
    ) -> None:
        options = attention.resolve_options(options or {})
        # Token 0 learns nothing of the others without mixing, or under a causal mask.
        if not attention.mixes_tokens or options.get("causal", getattr(attention, "causal", False)):
            shape = shape.model_copy(update={"pooling": "mean"})
        self.shape = shape
        length = shape.max_length + (shape.pooling == "cls")
        width, std = shape.width, shape.embedding_std
        self.embedding = normal_parameter((seed, 3), std, shape.vocab_size, width)
        self.cls = parameter(np.zeros(width)) if shape.pooling == "cls" else None
        learned = shape.positions == "learned"
        self.positions = normal_parameter((seed, 4), 0.02, width, length) if learned else None

        blocks: list[Block] = []
        for layer_seed in np.random.SeedSequence(seed).generate_state(shape.layers) // 2:
            layer = attention(
                num_heads=shape.heads,
                head_dim=shape.qkv_width // shape.heads,
                max_length=length,
                width=width,
                dropout_rate=shape.attention_dropout,
                summary_token=shape.pooling != "mean",
                rotary=shape.positions == "rotary",
                seed=int(layer_seed),
                **options,
            )
            if blocks:
                layer.tie_to(blocks[0].attention)
            blocks.append(Block(shape, layer, int(layer_seed)))
        self.blocks = nnx.List(blocks)
        self.final_norm = LayerNorm(width) if shape.norm == "pre" else None

        sizes = [width, shape.mlp_width, shape.num_classes]
        if shape.segments == 2 and shape.pair_features == "match":
            sizes[0] = 4 * width
        elif shape.segments == 2:
            sizes = [2 * width, shape.mlp_width, max(1, shape.mlp_width // 2), shape.num_classes]
        self.head = nnx.List(
            Dense(*pair, (seed, 5, index)) for index, pair in enumerate(itertools.pairwise(sizes))
        )

    def __call__(
        self,
        tokens: Int[Array, "examples segments length"],
        lengths: Int[Array, "examples segments"],
        seeds: Array | None = None,
    ) -> Float[Array, "examples classes"]:
        """`seeds`, one per example, turn training mode on."""
        examples, segments, length = tokens.shape
        if seeds is not None:
            seeds = fork(seeds[:, None], jnp.arange(segments)).ravel()
        x = self._pool(*self.encode(tokens.reshape(-1, length), lengths.ravel(), seeds))
        if segments == 2:
            u, v = x.reshape(-1, examples, 2).transpose(2, 0, 1)
            match = self.shape.pair_features == "match"
            x = jnp.concatenate([u, v, u * v, u - v] if match else [u, v])
        *hidden, last = self.head
        for dense in hidden:
            x = jax.nn.relu(dense(x))
        return last(x).T

    def encode(
        self, tokens: Int[Array, "batch length"], lengths: Int[Array, " batch"], seeds: Seeds | None
    ) -> tuple[Float[Array, "width batch with_cls"], Bool[Array, "batch with_cls"]]:
        """Each token's features, and which tokens are real."""
        x = flip(self.embedding[...][tokens.ravel()]).reshape(-1, *tokens.shape)
        if self.cls is not None:
            cls = jnp.broadcast_to(self.cls[...][:, None, None], (*x.shape[:2], 1))
            x, lengths = jnp.concatenate([cls, x], axis=2), lengths + 1
        width, _, length = x.shape
        mask = jnp.arange(length) < lengths[:, None]
        if self.positions is not None:
            x += self.positions[...][:, None, :length]
        elif self.shape.positions == "sinusoidal":
            x += sinusoids(width, length)[:, None]
        x = drop_features(x, self.shape.dropout, seeds, 0)
        for index, block in enumerate(self.blocks):
            x = block(x, mask, None if seeds is None else fork(seeds, index + 1))
        return x, mask

    def _pool(self, x: Activations, mask: Mask) -> Float[Array, "width batch"]:
        if self.shape.pooling != "mean":
            x, mask = x[..., :1], mask[:, :1]
        if self.final_norm is not None:
            x = self.final_norm(x)
        return jnp.where(mask, x, 0).sum(axis=2) / mask.sum(axis=1)

    def begin_step(self, step: Array) -> None:
        for block in self.blocks:
            block.attention.begin_step(step)


def count_parameters(model: nnx.Module) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(nnx.state(model, nnx.Param)))
