"""Keeping memory from one step for the next.

Between steps the C library hands freed memory back to the system, and the next step pays to have
each page of it mapped and cleared again: a third of a small transformer's time.
"""

import math
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from minichain.arrays import Array, Shape

SMALLEST, LARGEST = 2**20, 2**25
"""In bytes. Smaller blocks are kept by the C library anyway, and larger would hoard too much."""

_idle: deque[bytearray] = deque(maxlen=8)

# glibc keeps up to twice the largest block that it has seen freed, counting none of 32 MB or more:
# see mallopt(3). This one is never touched, so it takes no memory. Larger steps rely on the pool.
np.empty(LARGEST - SMALLEST, np.uint8)


def empty_like(x: Array, dtype: Any = None, shape: Shape | None = None) -> Array:
    """As NumPy's: laid out in memory as x is, unless the number of axes differs."""
    dtype, shape = np.dtype(dtype or x.dtype), x.shape if shape is None else shape
    size = math.prod(shape) * dtype.itemsize
    if type(x) is not np.ndarray or not SMALLEST <= size <= LARGEST:
        return np.empty_like(x, dtype, shape=shape)
    block = _take(size)
    entries = np.frombuffer(block, dtype)
    # Every view keeps `entries` alive, so the block comes back only when the last of them is gone.
    weakref.finalize(entries, _idle.append, block)
    if len(shape) != x.ndim:
        return entries.reshape(shape)
    order = np.argsort([-abs(stride) for stride in x.strides], stable=True)
    return entries.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))


def zeros_like(x: Array, dtype: Any = None, shape: Shape | None = None) -> Array:
    result = empty_like(x, dtype, shape)
    result[...] = 0
    return result


def _take(size: int) -> bytearray:
    for _ in range(len(_idle)):
        with suppress(IndexError):  # another thread took the last
            block = _idle.pop()
            if len(block) == size:
                return block
            _idle.appendleft(block)
    return bytearray(size)
