"""Widgets of chapter 14."""

from minichain.course.widgets.attention.heads import show_heads, splitting_heads, weights_of
from minichain.course.widgets.attention.looking import soft_lookup, weights_table
from minichain.course.widgets.attention.passes import attention_passes

__all__ = [
    "attention_passes",
    "show_heads",
    "soft_lookup",
    "splitting_heads",
    "weights_of",
    "weights_table",
]
