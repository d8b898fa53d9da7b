"""Activations that avoid NumPy's slow paths."""

import numpy as np

from minichain import ops
from minichain.arrays import Array, Backward
from minichain.tuned.registry import tunes


@tunes(ops.relu)
def relu(x: Array) -> tuple[Array, Backward]:
    """`np.maximum` takes three times as long with a single 0 as with an array of them."""
    y = np.zeros_like(x)
    np.maximum(x, y, out=y)

    def backward(gy: Array) -> Array:
        return gy * (y > 0)

    return y, backward


@tunes(ops.sigmoid)
def sigmoid(x: Array) -> tuple[Array, Backward]:
    """`np.where` would take several times as long as the rest."""
    e = np.exp(-np.abs(x))
    y = np.maximum(e, x >= 0) / (1 + e)  # e ≤ 1, so the top is e for x < 0 and otherwise 1

    def backward(gy: Array) -> Array:
        return gy * y * (1 - y)

    return y, backward
