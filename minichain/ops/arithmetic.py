"""Arithmetic, with NumPy's broadcasting."""

import numpy as np

from minichain.arrays import Array, Backward, Function, Gradients, Shape, as_array
from minichain.ops import checks
from minichain.swapping import current


def unbroadcast(g: Array, shape: Shape) -> Array:
    """Sum g back to `shape`. Broadcasting copies, and the gradients of copies add."""
    if g.shape == shape:
        return g
    added = tuple(range(g.ndim - len(shape)))
    stretched = tuple(axis for axis, length in enumerate(shape) if length == 1)
    return g.sum(axis=added).sum(axis=stretched, keepdims=True)


def _summed_back(g: Array, x: Array) -> Array:
    return current(unbroadcast)(as_array(g), x.shape)


def _backward(a: Array, b: Array, ga: Function, gb: Function) -> Backward:
    """From the formulas for ga and gb. One operand is often a constant, which needs neither."""

    def backward(gy: Array, *, need_ga: bool = True, need_gb: bool = True) -> Gradients:
        return (
            _summed_back(ga(gy), a) if need_ga else None,
            _summed_back(gb(gy), b) if need_gb else None,
        )

    return backward


@checks.by(checks.broadcast("add"))
def add(a: Array, b: Array) -> tuple[Array, Backward]:
    return a + b, _backward(a, b, ga=lambda gy: gy, gb=lambda gy: gy)


@checks.by(checks.broadcast("subtract"))
def subtract(a: Array, b: Array) -> tuple[Array, Backward]:
    return a - b, _backward(a, b, ga=lambda gy: gy, gb=lambda gy: -gy)


@checks.by(checks.broadcast("multiply"))
def multiply(a: Array, b: Array) -> tuple[Array, Backward]:
    return a * b, _backward(a, b, ga=lambda gy: gy * b, gb=lambda gy: gy * a)


@checks.by(checks.broadcast("divide"))
def divide(a: Array, b: Array) -> tuple[Array, Backward]:
    y = a / b
    return y, _backward(a, b, ga=lambda gy: gy / b, gb=lambda gy: -gy * y / b)


@checks.by(checks.matmul)
def matmul(a: Array, b: Array) -> tuple[Array, Backward]:
    """a @ b, for vectors, matrices and stacks of matrices."""

    def backward(gy: Array) -> Gradients:
        # A vector acts as one column on the right and as one row on the left.
        B, G = (b[:, None], gy[..., None]) if b.ndim == 1 else (b, gy)
        A, G = (a[None], G[..., None, :]) if a.ndim == 1 else (a, G)
        gA, gB = _summed_back(G @ B.mT, A), _summed_back(A.mT @ G, B)
        return np.reshape(gA, a.shape), np.reshape(gB, b.shape)

    return a @ b, backward


def power(x: Array, *, exponent: float) -> tuple[Array, Backward]:
    def backward(gy: Array) -> Array:
        return gy * exponent * x ** (exponent - 1) if exponent else np.zeros_like(x)

    return x**exponent, backward


def exp(x: Array) -> tuple[Array, Backward]:
    y = np.exp(x)

    def backward(gy: Array) -> Array:
        return gy * y

    return y, backward


def log(x: Array) -> tuple[Array, Backward]:
    def backward(gy: Array) -> Array:
        return gy / x

    return np.log(x), backward
