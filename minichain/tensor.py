"""An array that remembers how it was computed."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from minichain import graph, ops
from minichain.arrays import (
    Array,
    Function,
    Resident,
    Shape,
    as_array,
    as_tuple,
    device_of,
    name_of,
    to_device,
)
from minichain.ops.shape import Axes
from minichain.swapping import current

TensorLike: TypeAlias = "Tensor | ArrayLike"

_recording = ContextVar("recording", default=True)


@contextmanager
def no_grad() -> Iterator[None]:
    """Compute without recording a graph."""
    token = _recording.set(False)
    try:
        yield
    finally:
        _recording.reset(token)


class Tensor:
    """`data`, and after a backward pass its `grad`, if it is a leaf that requires one.

    An array keeps its dtype and its device; Python floats become float32.
    """

    __array_ufunc__ = None  # makes `array + tensor` call __radd__, so that it is recorded

    creator: graph.Node | None = None
    grad: Array | None = None
    _output: graph.Output | None = None
    _plain = False  # computed from plain arrays alone, and so as free of a dtype as they are

    def __init__(self, data: TensorLike, requires_grad: bool = False) -> None:
        array = data.data if isinstance(data, Tensor) else as_array(data)
        if array.dtype.kind not in "fiub":
            raise TypeError(f"Tensor: the data must be real numbers, but has dtype {array.dtype}.")
        if not hasattr(data, "dtype") and (requires_grad or array.dtype.kind == "f"):
            array = array.astype(np.float32)
        if requires_grad and array.dtype.kind != "f":
            raise TypeError(
                f"Tensor: {array.dtype} data cannot have a gradient. Use .astype(np.float32)."
            )
        self.data: Array = array
        self.requires_grad = requires_grad

    @property
    def value(self) -> graph.Value:
        """What stands for this Tensor in a graph: a leaf stands for itself."""
        return self._output or self

    def backward(self, gy: ArrayLike | None = None, retain_graph: bool = False) -> None:
        """Add to `.grad` of every leaf behind this Tensor. gy is 1 for a single number."""
        if not self.requires_grad:
            raise RuntimeError(
                "backward: this Tensor depends on nothing with requires_grad=True. Was it "
                "computed under no_grad(), or from .data or detach()?"
            )
        if gy is None and self.data.size != 1:
            raise ValueError(
                f"backward: a Tensor of shape {self.shape} needs an upstream gradient. "
                "Pass gy, or reduce it to one number with sum() or mean()."
            )
        if gy is None:
            gy = np.ones_like(self.data)
        gy = to_device(as_array(data_of(gy), self.dtype), self.device)
        if gy.shape != self.shape:
            raise ValueError(f"backward: gy has shape {gy.shape}, but must have {self.shape}.")

        nodes = current(graph.backward_order)(self.creator) if self.creator else []
        for node in nodes:
            node.retain = retain_graph
        for leaf, g in current(graph.backpropagate)(nodes, self.value, gy).items():
            if isinstance(leaf, Tensor):
                # A copy, since ops such as add hand one array to several inputs.
                total = g if leaf.grad is None else leaf.grad + g
                leaf.grad = as_array(total).astype(leaf.dtype)

    def detach(self) -> "Tensor":
        """The same numbers, cut off from their graph."""
        return Tensor(self.data)

    def to(self, device: Any) -> "Tensor":
        """On `device`, or on the host for "cpu". A gradient finds its way back."""
        home, data = self.device, to_device(self.data, device)
        if data is self.data:
            return self

        def backward(gy: Array) -> Array:
            return to_device(gy, home)

        moved = Tensor(data)
        if self.requires_grad and _recording.get():
            parents = [self.creator] if self.creator else []
            _record(graph.Node("to", backward, [self.value], parents, []), [moved])
        return moved

    @property
    def device(self) -> Any:
        """None on the host."""
        return device_of(self.data)

    def numpy(self) -> Array:
        """`data` itself, or from a device a copy of it."""
        return to_device(self.data, None)

    def item(self) -> float:
        return self.data.item()

    @property
    def shape(self) -> Shape:
        return self.data.shape

    @property
    def ndim(self) -> int:
        return self.data.ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    def __len__(self) -> int:
        return len(self.data)

    def __bool__(self) -> bool:
        return bool(self.data)

    def __float__(self) -> float:
        return float(self.item())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.data, dtype, copy=copy)

    def __repr__(self) -> str:
        name = type(self).__name__
        parts = [np.array2string(self.numpy(), separator=", ", prefix=name + "(")]
        parts += ["requires_grad=True"] if self.requires_grad else []
        parts += [f"device={self.device}"] if self.device else []
        return f"{name}({', '.join(parts)})"

    def __add__(self, other: TensorLike) -> "Tensor":
        return apply(ops.add, self, other)

    def __radd__(self, other: TensorLike) -> "Tensor":
        return apply(ops.add, other, self)

    def __sub__(self, other: TensorLike) -> "Tensor":
        return apply(ops.subtract, self, other)

    def __rsub__(self, other: TensorLike) -> "Tensor":
        return apply(ops.subtract, other, self)

    def __mul__(self, other: TensorLike) -> "Tensor":
        return apply(ops.multiply, self, other)

    def __rmul__(self, other: TensorLike) -> "Tensor":
        return apply(ops.multiply, other, self)

    def __truediv__(self, other: TensorLike) -> "Tensor":
        return apply(ops.divide, self, other)

    def __rtruediv__(self, other: TensorLike) -> "Tensor":
        return apply(ops.divide, other, self)

    def __matmul__(self, other: TensorLike) -> "Tensor":
        return apply(ops.matmul, self, other)

    def __rmatmul__(self, other: TensorLike) -> "Tensor":
        return apply(ops.matmul, other, self)

    def __neg__(self) -> "Tensor":
        return self * -1

    def __pow__(self, exponent: float) -> "Tensor":
        return apply(ops.power, self, exponent=float(exponent))

    def __getitem__(self, index: Any) -> "Tensor":
        parts = index if isinstance(index, tuple) else (index,)
        index = tuple(part.data if isinstance(part, Tensor) else part for part in parts)
        return apply(ops.get_item, self, index=index)

    def reshape(self, *shape: int | Shape) -> "Tensor":
        return apply(ops.reshape, self, shape=_one_tuple(shape))

    def transpose(self, *axes: int | Shape) -> "Tensor":
        return apply(ops.transpose, self, axes=_one_tuple(axes) or None)

    @property
    def T(self) -> "Tensor":
        return self.transpose()

    def sum(self, axis: Axes = None, keepdims: bool = False) -> "Tensor":
        return apply(ops.sum, self, axis=axis, keepdims=keepdims)

    def mean(self, axis: Axes = None, keepdims: bool = False) -> "Tensor":
        return apply(ops.mean, self, axis=axis, keepdims=keepdims)


def _one_tuple(numbers: tuple[Any, ...]) -> Shape:
    """Accept reshape(2, 3) as well as reshape((2, 3))."""
    return as_tuple(numbers[0]) if len(numbers) == 1 else numbers


def data_of(x: Any) -> Any:
    return x.data if isinstance(x, Tensor) else x


def apply(op: Function, /, *arguments: "TensorLike | None", **options: Any) -> Any:
    """Run an op on Tensors and record it. Returns a Tensor, or a tuple of several."""
    arrays, like = as_arrays(op, arguments)
    op = current(op, like)
    result = op(*arrays, **options)
    if not (isinstance(result, tuple) and len(result) == 2 and callable(result[1])):
        raise TypeError(f"{name_of(op)}: an op must end with `return y, backward`.")
    ys, backward = result
    several = isinstance(ys, (tuple, list))
    outputs = [Tensor(as_array(y)) for y in ys] if several else [Tensor(as_array(ys))]

    if like is None:
        for y in outputs:
            y._plain = True
    elif _recording.get():
        tracked: list[graph.Value | None] = []
        parents, needed = [], False
        for x in arguments:
            if isinstance(x, Tensor) and x.requires_grad:
                needed = True
                tracked.append(x._output or x)
                if x.creator:
                    parents.append(x.creator)
            else:
                tracked.append(None)
        if needed:
            _record(
                graph.Node(name_of(op), backward, tracked, parents, [], device_of(like)), outputs
            )
    return tuple(outputs) if several else outputs[0]


def _record(node: graph.Node, outputs: list[Tensor]) -> None:
    for y in outputs:
        y.requires_grad, y.creator, y._output = True, node, graph.Output(y.data)
        node.outputs.append(y._output)


def as_arrays(op: Function, arguments: "tuple[TensorLike | None, ...]") -> tuple[list[Any], Any]:
    """An op's arguments, and the array that sets their dtype and device, if any does.

    Plain arrays and numbers follow the Tensors. So a float32 model stays float32, and a batch is
    copied to the model's device.
    """
    arrays: list[Any] = []
    like, plain = None, []
    for x in arguments:
        if isinstance(x, Tensor) and (x.requires_grad or not x._plain):
            x = x.data
        elif not isinstance(x, Resident):
            if x is not None:
                plain.append(len(arrays))
            arrays.append(x)
            continue
        if like is not None and device_of(x) is not device_of(like):
            places = " and ".join(getattr(device_of(a), "name", "the host") for a in (like, x))
            raise TypeError(
                f"{name_of(op)}: mixed devices: its Tensors are on {places}. Move the whole model, "
                "and each Tensor that you made, with .to(device)."
            )
        if like is None or like.dtype.kind != "f":
            like = x
        arrays.append(x)
    for i in plain:
        typed = like is not None and like.dtype.kind == "f"
        array = np.asarray(arrays[i], like.dtype) if typed else Tensor(arrays[i]).data  # type: ignore[union-attr]
        arrays[i] = like.device.array(array) if isinstance(like, Resident) else array
    return arrays, like
