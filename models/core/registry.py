"""Attentions by name."""

import pkgutil
from importlib import import_module
from typing import Any

from lra.common.registry import Registry
from lra.models.core.attention import Attention

CORE = ("softmax", "local", "linformer", "performer", "reformer", "bigbird", "cosformer")


def _import_zoo() -> None:
    found = [module.name for module in pkgutil.iter_modules(import_module("lra.models").__path__)]
    for name in (*CORE, *found):
        import_module(f"lra.models.{name}")


ATTENTIONS = Registry("attention", Attention, "lra.attentions", _import_zoo)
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
