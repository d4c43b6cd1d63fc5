"""The zoo: one encoder, and one file per attention. A new file here is found by itself."""

from lra.models.core.attention import Attention
from lra.models.core.registry import ATTENTIONS, CORE, make_attention, register_attention

__all__ = ["ATTENTIONS", "CORE", "Attention", "make_attention", "register_attention"]
