"""A device: its memory, its queue of work, and compiling kernels for it."""

import math
import warnings
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import ArrayLike, DTypeLike
from pyopencl.tools import ImmediateAllocator, MemoryPool

from minichain.arrays import Array, Function, Shape, as_tuple
from minichain.opencl import layout
from minichain.opencl.array import DeviceArray
from minichain.opencl.isolated import build_options
from minichain.opencl.kernel import Kernel
from minichain.opencl.probe import full_name, with_workarounds
from minichain.opencl.tape import Upload, open_tape

MOST_ENTRIES = 2**30
"""Kernels index with `int`; this leaves them room to round up."""
C_TYPES = {np.dtype(np.float32): "float", np.dtype(np.int32): "int", np.dtype(bool): "uchar"}
FUSED: dict[Any, Function] = {}
"""By the piece of the library that each stands for. `opencl.fused` fills it."""


class CompileError(ValueError):
    """The driver's compiler refused a kernel. The message is its log."""


class Timing(NamedTuple):
    """In seconds, by the device's clock."""

    name: str
    queued: float
    start: float
    end: float


@cache
def source_of(*names: str) -> str:
    """These files of kernels/, joined."""
    folder = files("minichain.opencl") / "kernels"
    return "\n".join((folder / f"{name}.cl").read_text(encoding="utf-8") for name in names)


class Device:
    """Get one from `opencl.device()`.

    `is_gpu` picks the shape of the library's kernels, and overriding it is how both are tested.
    """

    def __init__(self, cl_device: cl.Device, is_gpu: bool | None = None) -> None:
        self.cl_device, self.name = cl_device, full_name(cl_device)
        self.is_gpu = not cl_device.type & cl.device_type.CPU if is_gpu is None else is_gpu
        self.max_group_size = min(cl_device.max_work_group_size, cl_device.max_work_item_sizes[0])
        self.local_memory = cl_device.local_mem_size
        self.max_allocation = cl_device.max_mem_alloc_size
        self.compute_units = cl_device.max_compute_units
        self.lanes = 1 if self.is_gpu else 16 if cl_device.native_vector_width_float >= 16 else 8
        """The floats that a work-item takes at once, where a kernel allows."""
        self.shapes: dict[str, Shape] = {}
        """What it has chosen for each kind of product. See `tuning`."""
        self.context = cl.Context([cl_device])
        # Kernels run in the order queued, so a buffer can be lent again before they have finished.
        self.queue = cl.CommandQueue(self.context)
        self.pool: Any = MemoryPool(ImmediateAllocator(self.queue))
        self.copies: Counter[str] = Counter()
        """How many arrays have gone "to_device" and "to_host"."""
        self._uploads: deque[cl.Event] = deque(maxlen=2)
        """Each keeps its values alive until they are copied. Dropping one waits for that."""
        self._events: list[tuple[str, Any]] | None = None
        self._programs: dict[Any, cl.Program] = {}
        self._kernels: dict[Any, Kernel] = {}

    def __repr__(self) -> str:
        return f"<OpenCL device {self.name}>"

    def __deepcopy__(self, memo: Any) -> "Device":
        return self

    @property
    def index(self) -> tuple[int, int]:
        """The platform's position and the device's within it, for finding it in another process."""
        platform = self.cl_device.platform
        return cl.get_platforms().index(platform), platform.get_devices().index(self.cl_device)

    @property
    def memory_held(self) -> int:
        """The bytes in use, with those that the pool keeps to lend again."""
        return self.pool.managed_bytes

    def finish(self) -> None:
        """Wait until all that is queued has run."""
        self.queue.finish()

    @contextmanager
    def timeline(self) -> Iterator[list[Timing]]:
        """When the block ends, the list holds each kernel that was launched in it."""
        self.finish()
        usual, profiling = self.queue, cl.command_queue_properties.PROFILING_ENABLE
        self.queue, self._events = cl.CommandQueue(self.context, properties=profiling), []
        timings: list[Timing] = []
        try:
            yield timings
        finally:
            self.finish()
            self.queue, events, self._events = usual, self._events, None
        for name, event in events:
            stamps = event.profile.queued, event.profile.start, event.profile.end
            timings.append(Timing(name, *(1e-9 * stamp for stamp in stamps)))

    def _launched(self, name: str, event: cl.Event) -> None:
        if self._events is not None:
            self._events.append((name, event))

    def fused(self, piece: Function) -> Function:
        """What stands for `piece` here: its own kernels if it has any, or else its formula."""
        return FUSED.get(piece, piece)

    def fused_with(self, op: Function, activation: Function, **settings: float) -> Function | None:
        """One op that does both, if there is a kernel for that and neither is swapped."""
        join = FUSED.get((op, activation))
        return join(*settings.values()) if join else None

    def _require_own(self, array: DeviceArray) -> None:
        if array.device is not self:
            raise TypeError(
                f"Mixed devices: {array!r} meets an array on {self.name}. Move it with .to(device)."
            )

    def empty(
        self, shape: Shape | int, dtype: DTypeLike = np.float32, order: Shape | None = None
    ) -> DeviceArray:
        """`order` lists the axes from slowest to fastest in memory."""
        lengths = tuple(map(int, as_tuple(shape)))
        held, size, strides = _dense(lengths, np.dtype(dtype), order)
        if size > (limit := min(self.max_allocation, MOST_ENTRIES * held.itemsize)):
            raise MemoryError(
                f"An array of shape {lengths} takes {size / 2**20:,.0f} MB, and one on {self.name} "
                f"can take {limit / 2**20:,.0f} MB at most. Use a smaller batch."
            )
        return DeviceArray(self, self.allocate(size), held, lengths, strides)

    def allocate(self, size: int) -> Any:
        """A buffer of so many bytes."""
        try:
            buffer = self.pool.allocate(size)
        except cl.Error as error:
            raise MemoryError(
                f"{self.name} has no room for another {size / 2**20:,.0f} MB, beside the "
                f"{self.memory_held / 2**20:,.0f} MB held. Use a smaller batch."
            ) from error
        if tape := open_tape.get():
            tape.allocated(buffer, size)
        return buffer

    @property
    def is_recording(self) -> bool:
        return open_tape.get() is not None

    def zeros(self, shape: Shape | int, dtype: DTypeLike = np.float32) -> DeviceArray:
        result = self.empty(shape, dtype)
        result[...] = 0
        return result

    def array(self, values: ArrayLike) -> DeviceArray:
        """A copy of `values` on this device. Python's floats become float32."""
        return self._upload(values, wait=True)

    def _upload(self, values: ArrayLike, wait: bool) -> DeviceArray:
        """With no `wait`, they are read in the queue's own time, so nobody may write into them."""
        host = np.asarray(values)
        untyped = host.dtype.kind == "f" and not hasattr(values, "dtype")
        result = self.empty(host.shape, np.float32 if untyped else host.dtype)
        converted = np.asarray(host, result.dtype, order="C")
        if host.dtype.kind in "iu" and not np.array_equal(converted, host):
            raise OverflowError("Integers on an OpenCL device are int32, and these do not fit.")
        if host.ndim == 0:
            result[...] = converted.item()  # travels as a kernel's argument, with no wait
        elif host.size:
            self.copies["to_device"] += 1
            event = cl.enqueue_copy(self.queue, result.buffer, converted, is_blocking=wait)
            if not wait:
                self._uploads.append(event)
            if tape := open_tape.get():
                tape.commands.append(Upload((tape.noted(result),), converted.tobytes()))
        return result

    def _read(self, dense: DeviceArray) -> Array:
        if tape := open_tape.get():
            tape.refuse(f"It reads {dense!r} on the host.")
        host = np.empty(dense.shape, dense.dtype)
        if host.size:
            self.copies["to_host"] += 1
            cl.enqueue_copy(self.queue, host, dense.buffer)
        return host

    def kernel(self, source: str, name: str, **defines: int | str) -> Kernel:
        """The kernel `name` of an OpenCL C program, compiled once. Keywords become `#define`s."""
        key = (source, *defines.items())
        if (key, name) not in self._kernels:
            if key not in self._programs:
                self._programs[key] = self._compile(source, defines)
            try:
                self._kernels[key, name] = Kernel(self, self._programs[key], name, source, defines)
            except cl.LogicError as error:
                raise CompileError(f"The program has no kernel named {name}.") from error
        return self._kernels[key, name]

    def _compile(self, source: str, defines: dict[str, int | str]) -> cl.Program:
        options = [*build_options(defines), "-cl-kernel-arg-info"]  # for Kernel to check against
        try:
            with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                return cl.Program(self.context, with_workarounds(source)).build(options)
        except cl.RuntimeError as error:
            raise CompileError(str(error)) from None


@lru_cache(maxsize=1024)
def _dense(lengths: Shape, dtype: np.dtype[Any], order: Shape | None) -> tuple[Any, int, Shape]:
    """A new array's dtype, bytes and strides."""
    held = _held_as(dtype)
    if min(lengths, default=0) < 0:
        raise ValueError(f"An array cannot have the shape {lengths}.")
    size = max(math.prod(lengths), 1) * held.itemsize
    return held, size, layout.dense_strides(lengths, order)


def _held_as(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype in C_TYPES:
        return dtype
    if dtype.kind in "iu":
        return np.dtype(np.int32)
    raise TypeError(
        f"An OpenCL device computes in float32, not {dtype}. Convert the array or the model with "
        ".astype(np.float32), or leave it on NumPy."
    )
