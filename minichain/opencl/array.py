"""An array in a device's memory, which answers the NumPy calls that the ops make."""

import inspect
import math
import operator
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike

from minichain.arrays import Array, Function, Resident, Shape, as_tuple, name_of
from minichain.opencl import layout

IMPLEMENTATIONS: dict[Any, Function] = {}
"""What runs on the device, by the NumPy function, ufunc or ufunc method that it answers."""
METHODS = (
    *("all", "any", "max", "mean", "min", "std", "sum", "var"),
    *("clip", "ravel", "squeeze", "swapaxes"),
)
"""An array's methods that only call the NumPy function of the same name."""


def implements(*functions: Any) -> Callable[[Function], Function]:
    def register(implementation: Function) -> Function:
        IMPLEMENTATIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def lacking(what: str) -> str:
    return (
        f"{what} is not available on an OpenCL device. Write it with arithmetic, sums, slices and "
        "@, or take a copy to the host with .numpy()."
    )


def _call(function: Any, name: str, *args: Any, **options: Any) -> Any:
    if function not in IMPLEMENTATIONS:
        raise TypeError(lacking(f"np.{name}"))
    try:
        return IMPLEMENTATIONS[function](*args, **options)
    except TypeError:
        try:
            inspect.signature(IMPLEMENTATIONS[function]).bind(*args, **options)
        except TypeError as error:
            raise TypeError(lacking(f"This form of np.{name} ({error})")) from None
        raise


class Owner(Protocol):
    """A `Device`, as its arrays know it."""

    name: str
    is_gpu: bool
    compute_units: int
    lanes: int

    def empty(
        self, shape: Shape | int, dtype: DTypeLike = ..., order: Shape | None = ...
    ) -> "DeviceArray": ...
    def zeros(self, shape: Shape | int, dtype: DTypeLike = ...) -> "DeviceArray": ...
    def array(self, values: ArrayLike) -> "DeviceArray": ...
    def _read(self, dense: "DeviceArray") -> Array: ...


class DeviceArray(NDArrayOperatorsMixin, Resident):
    """A view of a buffer: entry `index` lies at `offset + Σ index[axis] · strides[axis]`."""

    __slots__ = ("buffer", "device", "dtype", "offset", "shape", "strides")

    def __init__(
        self,
        device: Owner,
        buffer: Any,
        dtype: np.dtype[Any],
        shape: Shape,
        strides: Shape,
        offset: int = 0,
    ) -> None:
        self.device: Owner = device
        self.buffer, self.dtype = buffer, dtype
        self.shape, self.strides, self.offset = shape, strides, offset

    def _strided(self, shape: Shape, strides: Shape, shift: int = 0) -> "DeviceArray":
        """Another view of the same memory. Nothing checks that it stays inside."""
        offset = self.offset + shift
        return DeviceArray(self.device, self.buffer, self.dtype, shape, strides, offset)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("An array with no axes has no len().")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape} on {self.device.name}>"

    # Between the device and the host, data moves only when asked.

    def numpy(self) -> Array:
        """A copy on the host. It waits for the kernels that write it."""
        return self.device._read(self.dense())

    def item(self) -> Any:
        if self.size != 1:
            raise ValueError(f"An array of shape {self.shape} is not one number.")
        return self.numpy().item()

    def __float__(self) -> float:
        return float(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __int__(self) -> int:
        return int(self.item())

    def __bool__(self) -> bool:
        return bool(self.item())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        raise TypeError(
            f"NumPy asked for {self!r} as one of its own, which would copy it to the host. If that "
            "is what you want, call .numpy()."
        )

    # Views, and copies within the device.

    def dense(self) -> "DeviceArray":
        """In C order from the start of its buffer, as a kernel takes it: itself, if it is so."""
        in_order = layout.merged(self.shape, self.strides)[1] == (1,)
        return self if in_order and self.offset == 0 else self.copy()

    @property
    def owns_buffer(self) -> bool:
        """Whether no other array is a view of the same memory."""
        buffer, new = self.buffer, object()
        return sys.getrefcount(buffer) == sys.getrefcount(new) + 1

    def copy(self) -> "DeviceArray":
        result = self.device.empty(self.shape, self.dtype)
        result[...] = self
        return result

    def astype(self, dtype: Any, copy: bool = True) -> "DeviceArray":
        if not copy and dtype == self.dtype:
            return self
        result = self.device.empty(self.shape, dtype, layout.memory_order(self.strides))
        result[...] = self
        return result

    def reshape(self, *shape: Any) -> "DeviceArray":
        wanted = tuple(map(operator.index, as_tuple(shape[0]) if len(shape) == 1 else shape))
        if wanted.count(-1) == 1 and (known := -math.prod(wanted)):
            wanted = tuple(self.size // known if n == -1 else n for n in wanted)
        if math.prod(wanted) != self.size or min(wanted, default=0) < 0:
            raise ValueError(f"An array of shape {self.shape} cannot be reshaped to {shape}.")
        strides = layout.reshaped_strides(self.shape, self.strides, wanted)
        return self.copy().reshape(wanted) if strides is None else self._strided(wanted, strides)

    def transpose(self, *axes: Any) -> "DeviceArray":
        given = axes[0] if len(axes) == 1 and not np.isscalar(axes[0]) else axes or None
        order = tuple(range(self.ndim)[::-1] if given is None else given)
        return self._strided(*layout.transposed(self.shape, self.strides, order))

    @property
    def T(self) -> "DeviceArray":
        return self.transpose()

    @property
    def mT(self) -> "DeviceArray":
        return self.swapaxes(-1, -2)

    def __getitem__(self, index: Any) -> "DeviceArray":
        parts = index if isinstance(index, tuple) else (index,)
        if all(map(layout.is_basic, parts)):
            return self._strided(*layout.sliced(self.shape, self.strides, parts))
        return IMPLEMENTATIONS[operator.getitem](self, parts)

    def __setitem__(self, index: Any, values: Any) -> None:
        if not all(map(layout.is_basic, index if isinstance(index, tuple) else (index,))):
            raise TypeError(lacking("Assigning through an array of indices"))
        IMPLEMENTATIONS[np.copyto](self if index is ... else self[index], values)

    # NumPy's protocols.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if method == "__call__":
            return _call(ufunc, ufunc.__name__, *args, **options)
        return _call((ufunc, method), f"{ufunc.__name__}.{method}", *args, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.tri:  # NumPy does not pass on the `like` that brought it here
            options = {**options, "like": self}
        return _call(function, name_of(function), *args, **options)

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return partial(_call, getattr(np, name), name, self)
        known = hasattr(np.ndarray, name) and not name.startswith("_")
        raise AttributeError(lacking(f".{name}") if known else f"An array has no .{name}.")

    def __deepcopy__(self, memo: Any) -> "DeviceArray":
        return self.copy()
