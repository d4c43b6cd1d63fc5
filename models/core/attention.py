"""The mixer that projects to queries, keys and values."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import nnx

from lra.models.core.layers import rotate_by_position
from lra.models.core.mixer import Mixer, Tokens
from lra.models.kernels.shapes import Heads, Mask
from lra.models.kernels.softmax import attend_all


class Attention(Mixer):
    """Subclass it and write `attend`. It owns the query, key, value and output projections."""

    projections: ClassVar[str] = "qkv"  # those left out are neither created nor counted
    has_weights: ClassVar[bool] = True  # whether each output of `attend` is a weighted sum of v

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.built_in:
            cls.attend = _with_lengths_checked(cls.attend)  # type: ignore[method-assign]

    def attend(self, q: Heads, k: Heads, v: Heads, mask: Mask) -> Heads:
        """Mix the values. `q` is not yet scaled; `mask` is True on real tokens, padding trails."""
        raise NotImplementedError(f"{type(self).__name__} must define attend(self, q, k, v, mask)")

    def used_projections(self) -> str:
        """Override this in place of `projections` when they depend on an option."""
        return self.projections

    def project(self, x: Tokens) -> tuple[Any, Any, Any]:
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

    def attend_arguments(self, x: Tokens) -> tuple[Any, Any, Any]:
        """`project`, and rotary positions if the recipe has them."""
        q, k, v = self.project(x)
        if self.rotary:
            q, k = jax.tree.map(rotate_by_position, (q, k))
        return q, k, v

    def mix(self, x: Tokens, mask: Mask) -> Tokens:
        batch, length, _ = x.shape
        mixed = self.attend(*self.attend_arguments(x), mask)
        self._require_shape("attend", "v", mixed, (batch, self.num_heads, length, self.head_dim))
        features = mixed.astype(x.dtype).transpose(1, 3, 0, 2).reshape(-1, batch, length)
        return self.output(features).transpose(1, 2, 0)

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

    def _set_up(self, rngs: nnx.Rngs) -> None:
        inner = self.num_heads * self.head_dim
        self.inputs = {
            name: self._new_dense(self.width, inner, ord(name)) for name in self.used_projections()
        }
        self.output = self._new_dense(inner, self.width, 0)
        self.setup(rngs)


def _with_lengths_checked(attend: Callable[..., Heads]) -> Callable[..., Heads]:
    """Users call a built-in's `attend` themselves, and its kernels would answer any shape."""

    @functools.wraps(attend)
    def checked(self: Attention, q: Any, k: Any, v: Any, mask: Any) -> Heads:
        given = {"q": q, "k": k, "v": v}
        lengths = {name: x.shape[2] for name, x in given.items() if x is not None}
        self._require_length(**lengths, mask=mask.shape[1])
        return attend(self, q, k, v, mask)

    return checked
