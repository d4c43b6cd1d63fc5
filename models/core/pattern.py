"""The attention that is written as a predicate."""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from lra.common.options import option
from lra.models.core.attention import Attention
from lra.models.kernels.patterns import attend_pattern, tile
from lra.models.kernels.shapes import Heads, Mask


class PatternAttention(Attention):
    """softmax(qᵢ·kⱼ/√d + bias(head, i, j)) over the keys j for which sees(i, j).

    The arguments are int32 arrays that broadcast, so combine conditions with `&`, `|` and `~`.
    Blocks in which no query sees any key are skipped.
    """

    is_sparse_pattern = True

    causal: bool = option(False, "no token sees a later one")

    def sees(self, i: Array, j: Array) -> Array:
        """Whether query i attends to key j. It may not change once `setup` has run."""
        raise NotImplementedError(f"{type(self).__name__} must define sees(self, i, j)")

    def bias(self, head: Array, i: Array, j: Array) -> Array | float:
        """Added to the scaled score, in float32. It may use parameters."""
        return 0.0

    def sort_key(self, i: Array) -> Array:
        """Tokens with equal keys share blocks. It changes only the time, never the result."""
        return i

    def attend(self, q: Heads, k: Heads, v: Heads, mask: Mask) -> Heads:
        self._require_length(q=q.shape[2], k=k.shape[2], v=v.shape[2], mask=mask.shape[1])
        bias = None if type(self).bias is PatternAttention.bias else self.bias
        mixed = attend_pattern(
            q, k, v, mask, self._tiling, rule=self._rule, bias=bias, dropout=self.weight_dropout
        )
        return mixed if self._tiling.first_sees_all else self.with_global_rows(mixed, q, k, v, mask)

    def _rule(self, i: Array, j: Array) -> Array:
        seen = jnp.asarray(self.sees(i, j))
        if seen.dtype != bool:
            raise TypeError(f"{type(self).__name__}.sees must return booleans, not {seen.dtype}")
        return seen & (j <= i) if self.causal else seen

    def _set_up(self, rngs: nnx.Rngs) -> None:
        super()._set_up(rngs)
        self._tiling = tile(self._rule, self.max_length, self.sort_key)
