"""Sums and maxima along axes."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from minichain.opencl import layout
from minichain.opencl.array import IMPLEMENTATIONS, DeviceArray, Owner, implements
from minichain.opencl.launching import launch_teams, parts_of

SUM, MAXIMUM, MINIMUM = range(3)


def span_on(device: Owner) -> int:
    """How many entries a team folds. Folding in rounds also keeps float32's rounding small."""
    return 1024 if device.is_gpu else 128


def fold(x: DeviceArray, kind: int = SUM) -> DeviceArray:
    """Reduce (outer, n, inner) to (outer, inner)."""
    x, span, (outer, _, inner) = x.dense(), span_on(x.device), x.shape
    lanes = 1 if inner == 1 else x.device.lanes
    columns = parts_of(inner, lanes) * lanes  # the last vector need not be full
    while True:
        n = x.shape[1]
        parts = max(parts_of(n, span), 1)
        y = x.device.empty((outer, parts, inner))
        launch_teams("fold", outer * parts, columns, x, y, n, inner, parts, span, kind)
        if parts == 1:
            return y.reshape(outer, inner)
        x = y


def column_sums(x: DeviceArray) -> DeviceArray:
    """(M, N) to (N,)."""
    return fold(x[None])[0]


def _reduce(kind: int, x: DeviceArray, axis: Any = None, keepdims: bool = False) -> DeviceArray:
    if x.dtype.kind == "i":
        raise TypeError("A device reduces floats and booleans only. Use .astype(np.float32) first.")
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if kind != SUM and any(x.shape[a] == 0 for a in axes):
        raise ValueError(f"An array of shape {x.shape} has no maximum or minimum along {axis}.")
    # In memory order the reduced axes are usually neighbours, and then nothing needs moving.
    order = layout.memory_order(x.strides)
    reduced = [a for a in order if a in axes]
    first = order.index(reduced[0]) if reduced else 0
    groups = order[:first], reduced, [a for a in order[first:] if a not in axes]
    moved = [a for group in groups for a in group]
    table = x.transpose(moved).reshape([math.prod(x.shape[a] for a in group) for group in groups])
    y = fold(table.astype(np.float32, copy=False), kind)
    y = y.reshape([1 if a in axes else x.shape[a] for a in moved]).transpose(np.argsort(moved))
    y = y if keepdims else y.squeeze(tuple(axes))
    return y if x.dtype.kind == "f" else y.astype(np.int32 if kind == SUM else bool)


@implements(np.mean)
def _mean(x: DeviceArray, axis: Any = None, keepdims: bool = False) -> DeviceArray:
    total = _reduce(SUM, x, axis, keepdims)
    return total / (x.size // max(total.size, 1))


@implements(np.var)
def _var(x: DeviceArray, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    deviations = x - _mean(x, axis, keepdims=True)
    squares = _reduce(SUM, deviations * deviations, axis, keepdims)
    return squares / (x.size // max(squares.size, 1) - ddof)


IMPLEMENTATIONS.update(
    {
        np.std: lambda *args, **options: np.sqrt(_var(*args, **options)),
        np.sum: partial(_reduce, SUM),
        np.max: partial(_reduce, MAXIMUM),
        np.min: partial(_reduce, MINIMUM),
        np.any: lambda x, *args, **options: _reduce(MAXIMUM, x != 0, *args, **options),
        np.all: lambda x, *args, **options: _reduce(MINIMUM, x != 0, *args, **options),
    }
)
