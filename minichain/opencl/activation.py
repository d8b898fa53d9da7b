"""The activations that kernels can apply on their way out. See kernels/activations.cl."""

import math
from typing import NamedTuple

from minichain import ops
from minichain.arrays import Function
from minichain.opencl import layout
from minichain.opencl.array import DeviceArray
from minichain.opencl.launching import launch

KINDS: tuple[Function | None, ...] = (
    None,
    ops.relu,
    ops.leaky_relu,
    ops.elu,
    ops.sigmoid,
    ops.tanh,
)
"""In the order of the enum in activations.cl."""
ROW_LENGTH = 64


class Activation(NamedTuple):
    op: Function | None = None
    parameter: float = 0.0
    """LeakyReLU's slope or ELU's alpha. At least 0, so that y has the sign of x."""

    @property
    def arguments(self) -> tuple[int, float]:
        return KINDS.index(self.op), float(self.parameter)

    def forward(self, x: DeviceArray) -> DeviceArray:
        return self._entrywise("activate_all", x)

    def backward(self, y: DeviceArray, gy: DeviceArray) -> DeviceArray:
        return self._entrywise("activation_backward", y, gy)

    def _entrywise(self, kernel: str, *arrays: DeviceArray) -> DeviceArray:
        if self.op is None:
            return arrays[-1]
        first = arrays[0]
        order, width = layout.memory_order(first.strides), math.gcd(first.size, ROW_LENGTH)
        result = first.device.empty(first.shape, order=order)
        flat = [a.transpose(order).dense() for a in (*arrays, result)]
        launch(kernel, first.size // width, width, *flat, *self.arguments)
        return result


IDENTITY, RELU = Activation(), Activation(ops.relu)


def rectify(x: DeviceArray) -> DeviceArray:
    """ReLU's forward pass."""
    return RELU.forward(x)
