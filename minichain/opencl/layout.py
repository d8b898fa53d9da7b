"""Where an array's entries lie in its buffer. Strides count entries, not bytes."""

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from minichain.arrays import Shape


@lru_cache(maxsize=1024)
def dense_strides(shape: Shape, order: Shape | None = None) -> Shape:
    """Strides with no gaps, for axes that run from slowest to fastest as listed in `order`."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order or range(len(shape))):
        strides[axis] = step
        step *= shape[axis]
    return tuple(strides)


@lru_cache(maxsize=1024)
def memory_order(strides: Shape) -> Shape:
    """The axes from slowest to fastest."""
    return tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])))


@lru_cache(maxsize=1024)
def merged(shape: Shape, *strides: Shape) -> tuple[Shape, ...]:
    """The same walk through each array with the fewest axes: the new shape, then each's strides."""
    axes: list[Shape] = []
    for length, *steps in zip(shape, *strides, strict=True):
        if length == 1:
            continue
        if axes and axes[-1][1:] == tuple(length * step for step in steps):
            length *= axes.pop()[0]
        axes.append((length, *steps))
    return tuple(zip(*axes, strict=True)) or ((1,),) * (1 + len(strides))


@lru_cache(maxsize=1024)
def reshaped_strides(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    """Strides that give the same entries `new_shape`, or None if that takes a copy."""
    if math.prod(shape) == 0:
        return dense_strides(new_shape)
    runs, result = list(zip(*merged(shape, strides), strict=True)), []
    left, step = runs.pop()
    for length in reversed(new_shape):
        if left == 1 and runs:
            left, step = runs.pop()
        if left % length:
            return None
        result.append(step)
        left, step = left // length, step * length
    return tuple(reversed(result))


@lru_cache(maxsize=1024)
def transposed(shape: Shape, strides: Shape, axes: Shape) -> tuple[Shape, Shape]:
    order = normalize_axis_tuple(axes, len(shape))
    if len(order) != len(shape):
        raise ValueError(f"The axes {axes} do not fit an array of shape {shape}.")
    return tuple(shape[axis] for axis in order), tuple(strides[axis] for axis in order)


def broadcast_strides(shape: Shape, strides: Shape, new_shape: Shape) -> Shape:
    if shape == new_shape:
        return strides
    kept = (0 if length == 1 else step for length, step in zip(shape, strides, strict=True))
    return (*[0] * (len(new_shape) - len(shape)), *kept)


def is_basic(part: Any) -> bool:
    """Whether this part of an index gives a view."""
    integer = isinstance(part, (int, np.integer)) and not isinstance(part, bool)
    return integer or part is None or part is ... or isinstance(part, slice)


def sliced(shape: Shape, strides: Shape, index: Sequence[Any]) -> tuple[Shape, Shape, int]:
    """The shape, strides and first entry of what a basic index picks."""
    unnamed = len(shape) - sum(part is not None and part is not ... for part in index)
    if unnamed < 0 or index.count(...) > 1:
        raise IndexError(f"The index {index} does not fit an array of shape {shape}.")
    place = index.index(...) if ... in index else len(index)
    parts = (*index[:place], *[slice(None)] * unnamed, *index[place + 1 :])

    axes, kept, offset = iter(zip(shape, strides, strict=True)), [], 0
    for part in parts:
        length, stride = (1, 0) if part is None else next(axes)
        if part is None or isinstance(part, slice):
            picked = range(length)[part or slice(None)]
            kept.append((len(picked), stride * picked.step))
            offset += stride * picked.start if picked else 0
        elif -length <= part < length:
            offset += stride * (operator.index(part) % length)
        else:
            raise IndexError(f"Index {part} is out of range for an axis of length {length}.")
    return tuple(n for n, _ in kept), tuple(step for _, step in kept), offset
