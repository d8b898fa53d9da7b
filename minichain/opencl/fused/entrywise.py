"""Activations, dropout and the LSTM's gates."""

from functools import partial
from typing import Any

import numpy as np

from minichain import ops
from minichain.arrays import Backward, Function
from minichain.opencl.activation import KINDS, Activation
from minichain.opencl.array import DeviceArray
from minichain.opencl.elementwise import evaluate
from minichain.opencl.fused.registry import fuses
from minichain.opencl.launching import launch
from minichain.opencl.pieces import activate


def _activation(op: Function, x: DeviceArray, **options: float) -> Any:
    activation = Activation(op, *options.values())
    if activation.parameter < 0:
        return op(x, **options)
    y = activate(x, activation)
    return y, partial(activation.backward, y)


for _op in filter(None, KINDS):
    fuses(_op)(partial(_activation, _op))


@fuses(ops.gelu)
def gelu(x: DeviceArray) -> tuple[DeviceArray, Backward]:
    """Its slope cannot be had from y, so backward runs the formula again, within its one kernel."""
    y = evaluate(lambda x: ops.gelu(x)[0], x)
    return y, partial(evaluate, lambda x, gy: ops.gelu(x)[1](gy), x)


@fuses(ops.dropout)
def dropout(x: DeviceArray, *, ratio: float, rng: np.random.Generator) -> Any:
    """The mask is never stored: the same seed gives it again for the gradient."""
    seed = tuple(rng.integers(2**31, size=2).tolist())

    def masked(values: DeviceArray) -> DeviceArray:
        y = values.device.empty(values.shape)
        launch("dropout", y.size, 1, values.dense(), y, seed, float(ratio), vectors=False)
        return y

    return masked(x), masked


@fuses(ops.lstm_cell)
def lstm_cell(z: DeviceArray, c_prev: DeviceArray) -> tuple[Any, Backward]:
    device, (N, H), c_prev = z.device, c_prev.shape, c_prev.dense()
    gates, h, c = device.empty(z.shape), device.empty((N, H)), device.empty((N, H))
    launch("lstm_cell", N, H, z.dense(), c_prev, gates, h, c)

    def backward(gh: DeviceArray, gc: DeviceArray) -> Any:
        gz, gc_prev = device.empty(gates.shape), device.empty((N, H))
        launch("lstm_cell_backward", N, H, gates, c_prev, c, gh.dense(), gc.dense(), gz, gc_prev)
        return gz, gc_prev

    return (h, c), backward
