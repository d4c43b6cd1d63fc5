"""Attentions by name."""

from typing import Any

from lra.common.registry import Registry
from lra.models.core.attention import Attention

CORE = ("softmax", "local", "linformer", "performer", "reformer", "bigbird", "cosformer")


ATTENTIONS = Registry("attention", Attention, "lra.attentions", "lra.models", first=CORE)
register_attention = ATTENTIONS.register


def make_attention(
    name: str, *, num_heads: int, head_dim: int, max_length: int, seed: int = 0, **options: Any
) -> Attention:
    """One layer of a registered attention, in evaluation mode."""
    layer = ATTENTIONS[name](
        num_heads=num_heads, head_dim=head_dim, max_length=max_length, seed=seed, **options
    )
    layer.eval()
    return layer
