"""The base class of every layer that mixes tokens."""

import contextlib
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from lra.common.errors import InputError
from lra.common.options import Configurable
from lra.common.settings import Initializer
from lra.models.core.layers import Dense
from lra.models.kernels.dropout import Dropout, Seeds, fork
from lra.models.kernels.shapes import Mask

Tokens = Float[Array, "batch length width"]

_SET_BY_THE_ENCODER = {
    *("num_heads", "head_dim", "max_length", "width", "dropout_rate", "summary_token", "rotary"),
    *("layer_index", "seed", "seeds", "inputs", "output", "training"),
}


class BuiltIn(NamedTuple):
    """Declared by a mixer that ships with lra. Any other is known by a hash of its source."""

    version: int  # raised with any change to what it computes, defaults included
    place: int  # among a table's rows
    core: bool = False  # one of the default rows


class Mixer(Configurable, nnx.Module, pytree=False):
    """Maps `x, mask` to the shape of `x`. Subclass it, write `mix`, and register the class.

    Annotated class attributes with defaults are options. `setup` creates parameters.
    """

    built_in: ClassVar[BuiltIn | None] = None
    mixes_tokens: ClassVar[bool] = True
    is_short_range: ClassVar[bool] = False  # no token, not even the one that is read, sees far
    is_sparse_pattern: ClassVar[bool] = False  # each token sees only some of the others
    scales_with_length: ClassVar[tuple[str, ...]] = ()  # options that count tokens
    seeds = None  # one per example while training, else None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        # As a plain graph node, a subclass may keep lists and arrays without `nnx.data`.
        super().__init_subclass__(**{"pytree": False, **kwargs})
        if cls.built_in and not ("built_in" in vars(cls) and cls.__module__.startswith("lra.")):
            cls.built_in = None  # a user's subclass or copy is a plug-in
        for name in cls.__annotations__.keys() & vars(cls).keys() - {"mix"}:
            method = any(callable(getattr(base, name, None)) for base in cls._own_bases())
            if name in _SET_BY_THE_ENCODER or method:
                raise InputError(f"lra.Mixer uses the name {name!r}: call the option otherwise.")

    @classmethod
    def _own_bases(cls) -> list[type]:
        return [base for base in cls.__mro__[1:] if base.__module__.startswith("lra.models.core")]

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
        layer_index: int = 0,
        seed: int = 0,
        dense_initializer: Initializer = "fan-in",
        dense_bias: bool = False,
        **options: Any,
    ) -> None:
        self.num_heads = num_heads
        self.head_dim = head_dim
        self.max_length = max_length
        self.width = width or num_heads * head_dim
        self.dropout_rate = dropout_rate
        self.summary_token = summary_token  # the classifier reads token 0 alone, and it sees all
        self.rotary = rotary
        self.layer_index = layer_index
        self._dense_style = seed, dense_initializer, dense_bias
        self.set_options(options)
        self._set_up(nnx.Rngs(seed))

    def mix(self, x: Tokens, mask: Mask) -> Tokens:
        """`mask` is True on real tokens, and padding trails."""
        raise NotImplementedError(f"{type(self).__name__} must define mix(self, x, mask)")

    def setup(self, rngs: nnx.Rngs) -> None:
        """Create parameters (`nnx.Param`) and fixed arrays (`nnx.Variable`)."""

    def begin_step(self, step: Array) -> None:
        """Called once before each training step. The one place where variables may change."""

    def tie_to(self, first: Any) -> None:
        """Called on each later layer of this mixer, to share parameters with its first."""

    @property
    def followed_by_mlp(self) -> bool:
        """A class that has a channel mixer of its own sets this to False."""
        return True

    def __call__(self, x: Tokens, mask: Mask) -> Tokens:
        # From the class: an attention may well have an option or a parameter called `mix`.
        mix = next(m for cls in type(self).__mro__ if callable(m := vars(cls).get("mix")))
        self._require_length(x=x.shape[1], mask=mask.shape[1])
        mixed = mix(self, x, mask)
        self._require_shape("mix", "x", mixed, x.shape)
        return mixed.astype(x.dtype)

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

    def _derive(self) -> Any:
        """Arrays that follow from the parameters alone, which `mix` reads as `_derived`."""

    @property
    def _derived(self) -> Any:
        """A step derives them once for all its micro-batches, and leaves them here."""
        return vars(self)["_given"] if "_given" in vars(self) else self._derive()

    def _set_up(self, rngs: nnx.Rngs) -> None:
        self.setup(rngs)

    def _new_dense(self, inputs: int, outputs: int, site: int, bias: bool | None = None) -> Dense:
        """A linear map as the recipe asks for. `site` tells a layer's maps apart."""
        seed, initializer, usual_bias = self._dense_style
        bias = usual_bias if bias is None else bias
        return Dense(inputs, outputs, (seed, site), bias=bias, initializer=initializer)

    def _require_length(self, **lengths: int) -> None:
        if len(set(lengths.values())) > 1:
            found = ", ".join(f"{name} has {length}" for name, length in lengths.items())
            raise ValueError(f"This is self-attention, over tokens of one length, but {found}.")
        if (length := lengths["mask"]) > self.max_length:
            raise ValueError(f"{length} tokens are more than max_length={self.max_length}.")

    def _require_shape(self, method: str, like: str, result: Any, shape: tuple[int, ...]) -> None:
        if getattr(result, "shape", None) != shape:
            raise ValueError(
                f"{type(self).__name__}.{method} must return the shape of {like}, {shape}, but it "
                f"returned {getattr(result, 'shape', result)}"
            )
