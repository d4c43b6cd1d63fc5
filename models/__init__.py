"""The zoo: one encoder, and one file per mixer. A new file here is found by itself."""

from lra.models.core.attention import Attention
from lra.models.core.mixer import BuiltIn, Mixer
from lra.models.core.pattern import PatternAttention
from lra.models.core.registry import ATTENTIONS, built_in_names, make_attention, register_attention

__all__ = [
    "ATTENTIONS",
    "Attention",
    "BuiltIn",
    "Mixer",
    "PatternAttention",
    "built_in_names",
    "make_attention",
    "register_attention",
]
