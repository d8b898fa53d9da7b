"""The steps inside the fused layers that a learner's kernel can replace, with `mc.swap`.

The library does a product, its bias and its activation in one kernel. While one of those steps is
swapped, they are taken one at a time, on plain matrices.
"""

import math
from typing import Any

import numpy as np

from minichain import ops
from minichain.arrays import Function
from minichain.opencl.activation import IDENTITY, RELU, Activation, rectify
from minichain.opencl.arranging import broadcast_to
from minichain.opencl.array import DeviceArray, implements, lacking
from minichain.opencl.elementwise import device_among, resident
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
    if not is_swapped(matmul, add_bias, rectify, matmul_bias_relu) or not a.size * b.shape[-1]:
        return product(a, b, bias=bias, activation=activation, out=out)
    rows, K, N = a.shape[: a.ndim - b.ndim + 1], math.prod(b.shape[:-1]), b.shape[-1]
    a, b = a.reshape(math.prod(rows), K), b.reshape(K, N)
    if bias is not None and activation.op is ops.relu and is_swapped(matmul_bias_relu):
        y = run(matmul_bias_relu, a, b, bias)
    else:
        z = run(matmul, a, b)
        y = activate(z if bias is None else run(add_bias, z, bias), activation)
    if out is not None:
        out[...] = y.reshape(out.shape)
    return y.reshape(*rows, N)


@implements(np.matmul)
def _numpy_matmul(a: Any, b: Any, **options: Any) -> DeviceArray:
    if options:
        raise TypeError(lacking("This form of np.matmul"))
    device = device_among((a, b))
    a, b = (resident(x, device).astype(np.float32, copy=False) for x in (a, b))
    if 0 in (a.ndim, b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"matmul: cannot multiply {a.shape} by {b.shape}.")
    if b.ndim == 1:
        return affine(a, b[:, None])[..., 0]
    if a.ndim == 1:
        return _numpy_matmul(a[None], b)[..., 0, :]
    if b.ndim == 2:
        return affine(a, b)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, b))
    return product(a, b, batch=len(batch))
