"""The steps inside the fused layers that a learner's kernel can replace, with `mc.swap`.

The library does a product, its bias and its activation in one kernel. While one of those steps is
swapped, they are taken one at a time, on plain matrices.
"""

import math
from typing import Any

from minichain import ops
from minichain.arrays import Function
from minichain.opencl.activation import IDENTITY, RELU, Activation, rectify
from minichain.opencl.array import DeviceArray
from minichain.opencl.products import product
from minichain.swapping import current, is_swapped


def matmul(a: DeviceArray, b: DeviceArray) -> DeviceArray:
    """(M, K) times (K, N)."""
    return product(a, b)


def add_bias(y: DeviceArray, b: DeviceArray) -> DeviceArray:
    """b (N,) added to each row of y (M, N)."""
    return y + b


def matmul_bias_relu(a: DeviceArray, b: DeviceArray, bias: DeviceArray) -> DeviceArray:
    return product(a, b, bias=bias, activation=RELU)


def linear_gx(gy: DeviceArray, W: DeviceArray) -> DeviceArray:
    return affine(gy, W)


def linear_gW(gy: DeviceArray, x: DeviceArray) -> DeviceArray:
    return affine(gy.T, x)


def run(piece: Function, *arrays: DeviceArray, **options: Any) -> DeviceArray:
    """Call a piece. A replacement is a plain kernel, so it is handed dense arrays."""
    if is_swapped(piece):
        return current(piece)(*(a.dense() for a in arrays), **options)
    return piece(*arrays, **options)


def activate(z: DeviceArray, activation: Activation) -> DeviceArray:
    return run(rectify, z) if activation.op is ops.relu else activation.forward(z)


def affine(
    a: DeviceArray,
    b: DeviceArray,
    bias: DeviceArray | None = None,
    activation: Activation = IDENTITY,
    out: DeviceArray | None = None,
) -> DeviceArray:
    """As `product`, by way of any pieces that are swapped."""
    if not is_swapped(matmul, add_bias, rectify, matmul_bias_relu):
        return product(a, b, bias=bias, activation=activation, out=out)
    rows, K, N = a.shape[: a.ndim - b.ndim + 1], math.prod(b.shape[:-1]), b.shape[-1]
    a, b = a.reshape(math.prod(rows), K), b.reshape(K, N)
    if K and bias is not None and activation.op is ops.relu and is_swapped(matmul_bias_relu):
        y = run(matmul_bias_relu, a, b, bias)
    else:
        z = run(matmul, a, b) if K else a.device.zeros((len(a), N))
        y = activate(z if bias is None else run(add_bias, z, bias), activation)
    if out is not None:
        out[...] = y.reshape(out.shape)
    return y.reshape(*rows, N)
