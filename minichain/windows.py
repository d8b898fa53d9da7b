"""Sliding a window over images: the index mathematics beneath convolution and pooling.

Images are (N, C, H, W), and every pair of sizes is (height, width).
"""

import itertools
import operator
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from minichain.arrays import Array, Shape

__all__ = ["col2im", "im2col", "input_index", "output_size", "pair", "transposed_size"]

Pair: TypeAlias = tuple[int, int]
Size: TypeAlias = int | tuple[int, ...] | list[int]


def pair(size: Size) -> Pair:
    """3 means (3, 3)."""
    try:
        height, width = size if isinstance(size, (tuple, list, np.ndarray)) else (size, size)
        return operator.index(height), operator.index(width)
    except (TypeError, ValueError):
        raise ValueError(f"A size is an integer or two, (height, width), not {size!r}.") from None


def input_index(o: int, k: int, *, stride: int, pad: int, dilate: int) -> int:
    """Where tap k of output o's window lies. Outside 0 to n − 1, it is in the padding."""
    return o * stride + k * dilate - pad


def output_size(n: int, ksize: int, *, stride: int, pad: int, dilate: int) -> int:
    """How many windows fit along an axis of length n."""
    span = dilate * (ksize - 1) + 1
    return (n + 2 * pad - span) // stride + 1


def transposed_size(n: int, ksize: int, *, stride: int, pad: int, dilate: int) -> int:
    """The shortest axis along which n windows fit."""
    return input_index(n - 1, ksize - 1, stride=stride, pad=pad, dilate=dilate) + 1 - pad


def on_both_axes(formula: Any, size: Size, ksize: Size, **options: Size) -> Pair:
    """A size formula for the height, then for the width."""
    axes = zip(pair(size), pair(ksize), *map(pair, options.values()), strict=True)
    h, w = (formula(n, k, **dict(zip(options, rest, strict=True))) for n, k, *rest in axes)
    return h, w


def taps(
    size: Shape, out: Shape, ksize: Size, stride: Size, pad: Size, dilate: Size = 1
) -> Iterator[tuple[Pair, Any, Any]]:
    """For each tap (ky, kx): an index of the outputs that it serves, and of the inputs it reads.

    Outputs whose tap falls in the padding are left out, so no padded copy is ever made.
    """
    axes = zip(size, out, pair(ksize), pair(stride), pair(pad), pair(dilate), strict=True)
    rows, columns = (list(_taps_along(*axis)) for axis in axes)
    for (ky, oy, iy), (kx, ox, ix) in itertools.product(rows, columns):
        yield (ky, kx), (..., oy, ox), (..., iy, ix)


def _taps_along(
    n: int, out: int, ksize: int, stride: int, pad: int, dilate: int
) -> Iterator[tuple[int, slice, slice]]:
    for k in range(ksize):
        reads = [input_index(o, k, stride=stride, pad=pad, dilate=dilate) for o in range(out)]
        if served := [o for o, i in enumerate(reads) if 0 <= i < n]:
            first, last = served[0], served[-1]
            yield k, slice(first, last + 1), slice(reads[first], reads[last] + 1, stride)


def im2col(x: Array, *, ksize: Size, stride: Size = 1, pad: Size = 0, dilate: Size = 1) -> Array:
    """Every window as a row: (N·oh·ow, C·kh·kw), rows in order (n, oy, ox), columns (c, ky, kx)."""
    N, C, H, W = x.shape
    out = on_both_axes(output_size, (H, W), ksize, stride=stride, pad=pad, dilate=dilate)
    # Built as its transpose, so that each tap is copied in long runs.
    channels_first = x.swapaxes(0, 1).copy()
    columns = np.zeros_like(x, shape=(C, *pair(ksize), N, *out))
    for (ky, kx), outputs, inputs in taps((H, W), out, ksize, stride, pad, dilate):
        columns[:, ky, kx][outputs] = channels_first[inputs]
    return columns.reshape(-1, N * out[0] * out[1]).T


def col2im(
    col: Array, *, shape: Shape, ksize: Size, stride: Size = 1, pad: Size = 0, dilate: Size = 1
) -> Array:
    """The adjoint of im2col: each entry is added to the pixel that im2col would take it from."""
    N, C, H, W = shape
    out = on_both_axes(output_size, (H, W), ksize, stride=stride, pad=pad, dilate=dilate)
    windows = col.reshape(N, *out, C, *pair(ksize)).transpose(4, 5, 0, 3, 1, 2)
    image = np.zeros_like(windows[0, 0], shape=shape)  # laid out in memory as the windows are
    for tap, outputs, inputs in taps((H, W), out, ksize, stride, pad, dilate):
        image[inputs] += windows[tap][outputs]
    return image
