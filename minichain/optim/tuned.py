"""Adam for the NumPy back end, which lies below the update rules and so cannot hold it."""

import math
from typing import Any

import numpy as np

from minichain.arrays import Array
from minichain.optim import rules
from minichain.tuned.registry import tunes

SMALLEST = 4096


@tunes(rules.adam)
def adam(p: Array, g: Array, m: Array, v: Array, **settings: Any) -> tuple[Array, Array, Array]:
    """The same arithmetic in the same order, with four new arrays in place of twelve."""
    kinds = {type(value) for value in (p, g, m, v, *settings.values())}
    suits = kinds <= {np.ndarray, float, int} and p.size >= SMALLEST
    if not suits or len({(a.shape, a.dtype) for a in (p, g, m, v)}) > 1:
        return rules.adam(p, g, m, v, **settings)
    t, lr, beta1, beta2, eps = (settings[name] for name in ("t", "lr", "beta1", "beta2", "eps"))
    alpha_t = lr * math.sqrt(1 - beta2**t) / (1 - beta1**t)
    m, scratch = beta1 * m, (1 - beta1) * g
    m += scratch
    np.multiply(1 - beta2, g, out=scratch)
    scratch *= g
    v = beta2 * v
    v += scratch
    np.sqrt(v, out=scratch)
    scratch += eps
    step = alpha_t * m
    step /= scratch
    return np.subtract(p, step, out=step), m, v
