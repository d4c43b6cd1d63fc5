"""The base class of every attention."""

import contextlib
from collections.abc import Iterator
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from lra.common.errors import InputError
from lra.common.options import Configurable
from lra.models.core.layers import Dense, rotate_by_position
from lra.models.kernels.dropout import Dropout, Seeds, fork
from lra.models.kernels.shapes import Heads, Mask
from lra.models.kernels.softmax import attend_all

_SET_BY_THE_ENCODER = {
    *("num_heads", "head_dim", "max_length", "width", "dropout_rate", "summary_token", "rotary"),
    *("seed", "seeds", "inputs", "output", "training"),
}


class Attention(Configurable, nnx.Module, pytree=False):
    """Mixes tokens. Subclass it, write `attend`, and register the class.

    Annotated class attributes with defaults are options. `setup` creates parameters. The base
    owns the query, key, value and output projections.
    """

    projections: ClassVar[str] = "qkv"  # those left out are neither created nor counted
    mixes_tokens: ClassVar[bool] = True
    seeds = None  # one per example while training, else None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        # As a plain graph node, a subclass may keep lists and arrays without `nnx.data`.
        super().__init_subclass__(**{"pytree": False, **kwargs})
        for name in cls.__annotations__:
            if name in vars(cls) and (
                name in _SET_BY_THE_ENCODER or callable(getattr(Attention, name, 0))
            ):
                raise InputError(
                    f"lra.Attention uses the name {name!r}: call the option otherwise."
                )

    def __init__(
        self,
        *,
        num_heads: int,
        head_dim: int,
        max_length: int,
        width: int | None = None,
        dropout_rate: float = 0.0,
        summary_token: bool = False,
        rotary: bool = False,
        seed: int = 0,
        **options: Any,
    ) -> None:
        self.num_heads = num_heads
        self.head_dim = head_dim
        self.max_length = max_length
        self.width = width or num_heads * head_dim
        self.dropout_rate = dropout_rate
        self.summary_token = summary_token  # the classifier reads token 0 alone
        self.rotary = rotary
        self.set_options(options)
        inner = num_heads * head_dim
        self.inputs = {
            name: Dense(self.width, inner, (seed, ord(name)), bias=False)
            for name in self.used_projections()
        }
        self.output = Dense(inner, self.width, (seed, 0), bias=False)
        self.setup(nnx.Rngs(seed))

    def attend(self, q: Heads, k: Heads, v: Heads, mask: Mask) -> Heads:
        """Mix the values. `q` is not yet scaled; `mask` is True on real tokens, padding trails."""
        raise NotImplementedError(f"{type(self).__name__} must define attend(self, q, k, v, mask)")

    def setup(self, rngs: nnx.Rngs) -> None:
        """Create parameters (`nnx.Param`) and fixed arrays (`nnx.Variable`)."""

    def used_projections(self) -> str:
        """Override this in place of `projections` when they depend on an option."""
        return self.projections

    def begin_step(self, step: Array) -> None:
        """Called once before each training step. The one place where variables may change."""

    def tie_to(self, first: Any) -> None:
        """Called on each later layer of an encoder, to share parameters with the first."""

    def project(self, x: Float[Array, "batch length width"]) -> tuple[Any, Any, Any]:
        """The q, k and v that `attend` receives. An unused projection is None."""
        batch, length, _ = x.shape
        features = x.transpose(2, 0, 1)
        heads = {
            name: dense(features)
            .reshape(self.num_heads, self.head_dim, batch, length)
            .transpose(2, 0, 3, 1)
            for name, dense in self.inputs.items()
        }
        return heads.get("q"), heads.get("k"), heads.get("v")

    def __call__(
        self, x: Float[Array, "batch length width"], mask: Bool[Array, "batch length"]
    ) -> Float[Array, "batch length width"]:
        batch, length, _ = x.shape
        q, k, v = self.project(x)
        if self.rotary:
            q, k = jax.tree.map(rotate_by_position, (q, k))
        mixed = self.attend(q, k, v, mask)
        expected = (batch, self.num_heads, length, self.head_dim)
        if getattr(mixed, "shape", None) != expected:
            raise ValueError(
                f"{type(self).__name__}.attend must return the shape of v, {expected}, but it "
                f"returned {getattr(mixed, 'shape', mixed)}"
            )
        features = mixed.astype(x.dtype).transpose(1, 3, 0, 2).reshape(-1, batch, length)
        return self.output(features).transpose(1, 2, 0)

    @property
    def is_causal(self) -> bool:
        """A class claims causality through an option or attribute named `causal`."""
        return bool(getattr(self, "causal", False))

    @property
    def training(self) -> bool:
        return self.seeds is not None

    @contextlib.contextmanager
    def seeded(self, seeds: Seeds | None) -> Iterator[None]:
        """Training mode, with one seed per example. None leaves the layer in evaluation mode."""
        # Not through setattr: the seeds are an argument of this call and no part of the state.
        vars(self)["seeds"] = seeds
        try:
            yield
        finally:
            del vars(self)["seeds"]

    def random_keys(self) -> Array:
        """One `jax.random` key per example, new at each training step. Only when `training`."""
        if self.seeds is None:
            raise ValueError("random_keys() is for training only: test `self.training` first")
        return jax.vmap(jax.random.key)(fork(self.seeds, 1))

    @property
    def weight_dropout(self) -> Dropout | None:
        """Attention dropout in the form that the kernels take."""
        if self.seeds is None or not self.dropout_rate:
            return None
        return Dropout(self.dropout_rate, fork(self.seeds[:, None], jnp.arange(self.num_heads) + 2))

    def dropout(
        self, weights: Float[Array, "batch heads queries keys"]
    ) -> Float[Array, "batch heads queries keys"]:
        """Drop attention weights at the configured rate in training; otherwise return them."""
        dropout = self.weight_dropout
        return weights if dropout is None else dropout.by_key_and_query(weights.mT).mT

    def with_global_rows(
        self, mixed: Heads, q: Heads, k: Heads, v: Heads, mask: Mask, count: int = 0
    ) -> Heads:
        """Let the first `count` tokens see every token, and the summary token in any case.

        A sparse pattern would otherwise be ranked by how far the CLS token happens to reach.
        """
        count = min(max(count, int(self.summary_token and not self.is_causal)), v.shape[2])
        if not count:
            return mixed
        rows = attend_all(q[:, :, :count], k, v, mask, dropout=self.weight_dropout).values
        return jnp.concatenate([rows.mT, mixed.mT[..., count:]], axis=-1).mT
