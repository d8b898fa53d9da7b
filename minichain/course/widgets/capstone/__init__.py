"""Widgets and still pictures of chapter 17."""

from minichain.course.widgets.capstone.depth import shortcuts_through_depth
from minichain.course.widgets.capstone.photographs import show_guesses, show_saliency, show_search
from minichain.course.widgets.capstone.sampling import between_pixels
from minichain.course.widgets.capstone.stack import stack_map

__all__ = [
    "between_pixels",
    "shortcuts_through_depth",
    "show_guesses",
    "show_saliency",
    "show_search",
    "stack_map",
]
