"""The one encoder that every mixer is measured in: from tokens to each token's features."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from lra.common.settings import Inputs, Settings
from lra.models.core.layers import (
    Dense,
    LayerNorm,
    ShortConvolution,
    normal_parameter,
    parameter,
    sinusoids,
)
from lra.models.core.mixer import Mixer
from lra.models.core.registry import ATTENTIONS
from lra.models.kernels.dropout import Seeds, drop_features, fork
from lra.models.kernels.shapes import Mask, flip

# Raise it with any change to what `core` or `kernels` compute under existing settings.
VERSION = 1

HIDDEN_TOKEN = -1  # in pretraining, what stands for a token that is to be filled in

Activations = Float[Array, "width batch length"]


class Part(NamedTuple):
    """A mixer with its options. The layers take a model's parts in turn."""

    mixer: type[Mixer]
    options: Mapping[str, Any] = {}

    @classmethod
    def named(cls, parts: Iterable[tuple[str, Mapping[str, Any]]]) -> list["Part"]:
        return [cls(ATTENTIONS[name], options) for name, options in parts]

    @property
    def is_causal(self) -> bool:
        resolved = self.mixer.resolve_options(self.options)
        return bool(resolved.get("causal", getattr(self.mixer, "causal", False)))

    @property
    def looks_ahead(self) -> bool:
        return self.mixer.mixes_tokens and not self.is_causal


def pooling_for(parts: Sequence[Part], wanted: str) -> str:
    """The mean stands in where the one token to be read would learn nothing of most others."""
    far = [part for part in parts if part.mixer.mixes_tokens and not part.mixer.is_short_range]
    looks_ahead = any(part.looks_ahead for part in far)
    sees_all = {"cls": looks_ahead, "first": looks_ahead, "last": bool(far)}
    return wanted if sees_all.get(wanted, True) else "mean"


class Block(nnx.Module):
    """Up to three residual branches: a short convolution, the mixer, and an MLP."""

    def __init__(self, settings: Settings, mixer: Mixer, seed: int, *, causal: bool) -> None:
        self.settings = settings
        width, hidden = settings.width, settings.mlp_width
        self.mixer, self.mixer_norm = mixer, LayerNorm(width)
        if settings.convolution:
            self.convolution = ShortConvolution(
                width, settings.convolution, (seed, 6), causal=causal
            )
            self.convolution_norm = LayerNorm(width)
        self.has_mlp = settings.mlp != "none" and mixer.followed_by_mlp
        if self.has_mlp:
            style = settings.initializer
            self.expand = Dense(width, hidden, (seed, 1), initializer=style)
            self.contract = Dense(hidden, width, (seed, 2), initializer=style)
            self.mlp_norm = LayerNorm(width)
            if settings.mlp == "gated":
                self.gate = Dense(width, hidden, (seed, 7), initializer=style)

    def __call__(
        self, x: Activations, mask: Mask, seeds: Seeds | None, mixed: list[Array] | None = None
    ) -> Activations:
        settings, rate = self.settings, self.settings.dropout

        def mix(x: Array) -> Array:
            if mixed is not None:
                mixed.append(x.transpose(1, 2, 0))
            with self.mixer.seeded(None if seeds is None else fork(seeds, 0)):
                # XLA cancels these transpositions against those inside the mixer.
                return self.mixer(x.transpose(1, 2, 0), mask).transpose(2, 0, 1)

        def mlp(x: Array) -> Array:
            hidden = jax.nn.gelu(self.expand(x))
            if settings.mlp == "gated":
                hidden *= self.gate(x)
            return self.contract(drop_features(hidden, rate, seeds, 1))

        branches: list[tuple[int, Any, LayerNorm]] = [(2, mix, self.mixer_norm)]
        if settings.convolution:
            branches.insert(0, (4, lambda x: self.convolution(x, mask), self.convolution_norm))
        if self.has_mlp:
            branches.append((3, mlp, self.mlp_norm))
        # The residual stream and the norms stay in float32 whatever `dtype` is.
        for site, branch, norm in branches:
            update = branch((norm(x) if settings.norm == "pre" else x).astype(settings.dtype))
            x += drop_features(update.astype(x.dtype), rate, seeds, site)
            if settings.norm == "post":
                x = norm(x)
        return x


class Encoder(nnx.Module):
    def __init__(
        self, settings: Settings, inputs: Inputs, parts: Sequence[Part], seed: int = 0
    ) -> None:
        """`settings.pooling` says how the features will be read: it can add a CLS token."""
        self.settings, self.fields = settings, inputs.fields
        length = settings.max_length + (settings.pooling == "cls")
        width = settings.width
        self.has_linear_pixels = settings.pixels == "linear" and inputs.kind == "image"
        rows = 2 if self.has_linear_pixels else sum(inputs.fields) or inputs.vocab_size
        self.embedding = normal_parameter((seed, 3), settings.embedding_std, rows, width)
        self.hidden_token = parameter(np.zeros(width)) if settings.pretraining else None
        self.cls = parameter(np.zeros(width)) if settings.pooling == "cls" else None
        learned = settings.positions == "learned"
        self.positions = normal_parameter((seed, 4), 0.02, width, length) if learned else None

        # Beside mixers that never look ahead, the convolution does not either.
        causal = inputs.objective == "next-token" or all(part.is_causal for part in parts)
        blocks: list[Block] = []
        for index, drawn in enumerate(np.random.SeedSequence(seed).generate_state(settings.layers)):
            part = parts[index % len(parts)]
            mixer = part.mixer(
                num_heads=settings.heads,
                head_dim=settings.qkv_width // settings.heads,
                max_length=length,
                width=width,
                dropout_rate=settings.attention_dropout,
                summary_token=settings.global_cls and settings.pooling in ("cls", "first"),
                rotary=settings.positions == "rotary",
                layer_index=index,
                seed=int(drawn) // 2,
                dense_initializer=settings.initializer,
                dense_bias=settings.attention_bias,
                **part.options,
            )
            if index >= len(parts):
                mixer.tie_to(blocks[index % len(parts)].mixer)
            blocks.append(Block(settings, mixer, int(drawn) // 2, causal=causal))
        self.blocks = nnx.List(blocks)

    def __call__(
        self,
        tokens: Int[Array, "batch length"],
        lengths: Int[Array, " batch"],
        seeds: Seeds | None,
        mixed: list[Array] | None = None,
    ) -> tuple[Float[Array, "width batch with_cls"], Bool[Array, "batch with_cls"]]:
        """Each token's features, and which tokens are real. `seeds` turn training mode on.

        `mixed` collects what each layer's mixer is given.
        """
        if self.hidden_token is None:
            x = self._embed(tokens)
        else:
            x = self._embed(jnp.maximum(tokens, 0))
            x = jnp.where(tokens == HIDDEN_TOKEN, self.hidden_token[...][:, None, None], x)
        if self.cls is not None:
            cls = jnp.broadcast_to(self.cls[...][:, None, None], (*x.shape[:2], 1))
            x, lengths = jnp.concatenate([cls, x], axis=2), lengths + 1
        width, _, length = x.shape
        mask = jnp.arange(length) < lengths[:, None]
        if self.positions is not None:
            x += self.positions[...][:, None, :length]
        elif self.settings.positions == "sinusoidal":
            x += sinusoids(width, length)[:, None]
        x = drop_features(x, self.settings.dropout, seeds, 0)
        for index, block in enumerate(self.blocks):
            x = block(x, mask, None if seeds is None else fork(seeds, index + 1), mixed)
        return x, mask

    def begin_step(self, step: Array) -> None:
        for block in self.blocks:
            block.mixer.begin_step(step)

    def derive(self) -> list[Any]:
        """What the mixers compute from their parameters alone."""
        return [block.mixer._derive() for block in self.blocks]

    @contextlib.contextmanager
    def given(self, derived: list[Any]) -> Iterator[None]:
        """Calls inside use this result of `derive`."""
        # Not through setattr: it is no part of the state.
        for block, arrays in zip(self.blocks, derived, strict=True):
            vars(block.mixer)["_given"] = arrays
        try:
            yield
        finally:
            for block in self.blocks:
                del vars(block.mixer)["_given"]

    def _embed(self, tokens: Array) -> Array:
        table = self.embedding[...]
        if self.has_linear_pixels:
            slope, offset = table[:, :, None, None]
            return slope * ((tokens - 128) / 64) + offset  # near mean 0 and deviation 1 on photos
        rows = [tokens.ravel()]
        if self.fields:
            digits = jnp.unravel_index(tokens.ravel(), self.fields)
            rows = [digit + sum(self.fields[:field]) for field, digit in enumerate(digits)]
        summed = sum((table[row] for row in rows[1:]), start=table[rows[0]])
        return flip(summed).reshape(-1, *tokens.shape)


def count_parameters(model: nnx.Module) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(nnx.state(model, nnx.Param)))
