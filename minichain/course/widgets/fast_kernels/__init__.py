"""Widgets and pictures of chapter 16. They draw counts and stored speeds, and need no device."""

from minichain.course.widgets.fast_kernels.listings import show_inner_loop, show_kernel
from minichain.course.widgets.fast_kernels.memory import layouts, tile_passes, traffic
from minichain.course.widgets.fast_kernels.speeds import roofline, shares_of_blas

__all__ = [
    "layouts",
    "roofline",
    "shares_of_blas",
    "show_inner_loop",
    "show_kernel",
    "tile_passes",
    "traffic",
]
