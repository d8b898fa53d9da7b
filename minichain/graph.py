"""The record of a forward pass, and the walk back through it.

Every reference here points towards the inputs. With no cycles, a graph is freed the moment its
last Tensor is dropped, without the garbage collector.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from minichain.arrays import Array, Backward, Shape, as_array, as_tuple, device_of
from minichain.swapping import current


class Value(Protocol):
    """Something that receives a gradient: a leaf Tensor, or a Node's Output."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...


class Output:
    """Stands for an op's result in the graph, without keeping its numbers alive."""

    __slots__ = ("dtype", "shape")

    def __init__(self, array: Array) -> None:
        self.shape: Shape = array.shape
        self.dtype: np.dtype[Any] = array.dtype


class Node:
    """One call of an op.

    `inputs` are the arguments that need a gradient, `parents` the nodes that made any of them,
    and `outputs` the results.
    """

    __slots__ = ("_arguments", "_backward", "_device", "name", "outputs", "parents", "retain")

    def __init__(
        self,
        name: str,
        backward: Backward,
        arguments: Sequence[Value | None],
        parents: Sequence["Node"],
        outputs: list[Value],
        device: Any = None,
    ) -> None:
        self.name = name
        self.parents = parents
        self.outputs = outputs
        self.retain = True
        self._arguments = arguments
        self._backward: Backward | None = backward
        self._device = device

    def __repr__(self) -> str:
        return f"<node {self.name}>"

    @property
    def inputs(self) -> list[Value]:
        return [x for x in self._arguments if x is not None]

    def backward(self, *gys: Array) -> tuple[Array, ...]:
        """Take one gradient per output, and return one per input."""
        if self._backward is None:
            raise RuntimeError(
                f"backward: the graph behind {self.name} was freed by an earlier backward. Run "
                "the forward pass again, or pass retain_graph=True to the first backward. To "
                "carry a value from one step into the next, detach() it."
            )
        if self._device is not None:
            # The walk makes the zeros for an unused output on the host.
            gys = tuple(g if device_of(g) else self._device.zeros(g.shape) for g in gys)
        needs, arguments = {}, iter(self._arguments)
        for flag in getattr(self._backward, "__kwdefaults__", None) or ():
            if flag.startswith("need_"):
                needs[flag] = next(arguments) is not None
        gradients = self._checked(self._backward(*gys, **needs))
        if not self.retain:
            self._backward, self.parents = None, ()
        return gradients

    def _checked(self, returned: Any) -> tuple[Array, ...]:
        gradients, count = as_tuple(returned), len(self._arguments)
        # An optional last argument that was left out still has its None.
        if len(gradients) != count and (
            len(gradients) < count or any(g is not None for g in gradients[count:])
        ):
            raise ValueError(
                f"{self.name}: backward returned {len(gradients)} gradient(s) for {count} "
                "positional argument(s). Return one for each, in the same order."
            )
        checked = []
        for i, x in enumerate(self._arguments):
            if x is None:
                continue
            g = None if gradients[i] is None else as_array(gradients[i], x.dtype)
            if g is None or g.shape != x.shape:
                got = "is None" if g is None else f"has shape {g.shape}"
                raise ValueError(
                    f"{self.name}: the gradient of argument {i} {got}, but the argument has shape "
                    f"{x.shape}. Are the gradients in order, and summed over broadcast axes?"
                )
            checked.append(g)
        if self._device is not None and not all(map(device_of, checked)):
            raise TypeError(
                f"{self.name}: mixed devices: backward returned a NumPy array for an argument on "
                f"{self._device.name}. Start from np.zeros_like(x) rather than np.zeros."
            )
        return tuple(checked)


def backward_order(root: Node) -> list[Node]:
    """Every node behind `root`, once, and each only after all the nodes that use its results."""
    waiting = {root: 0}
    stack = [root]
    while stack:
        for parent in stack.pop().parents:
            if parent not in waiting:
                waiting[parent] = 0
                stack.append(parent)
            waiting[parent] += 1

    order = []
    ready = [root]
    while ready:
        node = ready.pop()
        order.append(node)
        for parent in node.parents:
            waiting[parent] -= 1
            if waiting[parent] == 0:
                ready.append(parent)
    return order


def accumulate(grads: dict[Value, Array], x: Value, gx: Array) -> None:
    """Add gx to the gradient collected for x: into a new array, as the old one may be shared."""
    grads[x] = grads[x] + gx if x in grads else gx


def backpropagate(nodes: Sequence[Node], y: Value, gy: Array) -> dict[Value, Array]:
    """Carry y's gradient through `nodes`, given in backward order. Returns each leaf's gradient."""
    grads = {y: gy}
    for node in nodes:
        gys = [grads.pop(v) if v in grads else np.zeros(v.shape, v.dtype) for v in node.outputs]
        for x, gx in zip(node.inputs, node.backward(*gys), strict=True):
            current(accumulate)(grads, x, gx)
    return grads
