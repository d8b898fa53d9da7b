"""Matrix products. Every linear layer and convolution, forward and backward, is one of these.

A matrix here is any view whose axes fall into groups: a batch, the rows and the columns. So the
windows of a batch of images are a matrix as they lie, with rows (n, oy, ox) and columns
(ky, kx, c), and im2col's copy is never made.
"""

import math
from functools import cache, lru_cache
from typing import Any

from minichain.arrays import Shape, device_of
from minichain.opencl import layout
from minichain.opencl.activation import IDENTITY, Activation
from minichain.opencl.array import DeviceArray
from minichain.opencl.kernel import Kernel
from minichain.opencl.launching import parts_of
from minichain.opencl.reductions import column_sums
from minichain.opencl.runtime import Device, source_of
from minichain.opencl.tuning import chosen

PANEL, BLOCK_ROWS, BLOCK_COLUMNS, CPU_DEPTH = 16, 192, 128, 384
"""A CPU work-item's share: a slice of B, CPU_DEPTH by BLOCK_COLUMNS, stays in the L2 cache."""
CPU_SHAPES = [(6, 1), (6, 2), (4, 4)]
"""The rows and the vectors of sums that it keeps in registers. The last two suit AVX-512."""
GPU_SHAPES = [(16, 4, 16), (16, 8, 8), (8, 4, 16), (8, 8, 8)]
"""The side of a work-group, the side of each work-item's block of sums, and a tile's depth."""
TRIALS = {
    "narrow": (768, 32, 384),
    "wide": (192, 256, 384),
    "small": (128, 256, 512),
    "large": (1024, 1024, 512),
}
"""The M, N and K on which a device chooses its shape for each kind of product."""
SHORTEST_PART = 512
ALIASING = 128
"""Floats that lie a multiple of so many apart fall into only a few of a cache's sets."""


def product(
    a: DeviceArray,
    b: DeviceArray,
    *,
    batch: int = 0,
    bias: DeviceArray | None = None,
    activation: Activation = IDENTITY,
    out: DeviceArray | None = None,
    shape: Shape | None = None,
) -> DeviceArray:
    """activation(a b + bias), for a (*batch, *rows, *inner) and b (*batch, *inner, N).

    `batch` counts the batch axes. The result is (*batch, *rows, N); in `out`, N must be dense.
    `shape` is the kernel's, in place of the one that the device has chosen.
    """
    device, inner = device_of(a), b.ndim - batch - 1
    rows_end = a.ndim - inner
    count, M = math.prod(a.shape[:batch]), math.prod(a.shape[batch:rows_end])
    K, N = math.prod(a.shape[rows_end:]), b.shape[-1]
    y_shape = (*a.shape[:rows_end], N)
    if count * M * N == 0:
        return device.empty(y_shape)

    shape = shape or _shape_for(device, count * M, N)
    kernel, grid, group = (_gpu_plan if device.is_gpu else _cpu_plan)(device, M, N, shape)
    # A weight gradient is a small result of long sums: cut them up, to give every core some.
    plain = count == 1 and bias is None and activation.op is None and out is None
    groups = device.compute_units * (4 if device.is_gpu else 1)
    wanted = groups * math.prod(group) // math.prod(grid) if plain else 1
    parts = max(min(wanted, K // SHORTEST_PART), 1)
    y = device.empty((parts, *y_shape))[0] if out is None else out

    left = _matrix(a, batch, rows_end)
    right = _matrix(b, batch, b.ndim - 1)
    if device.is_gpu:
        right += (_is_aligned(*left[1:]), _is_aligned(right[1], right[2], right[4], right[3]))
    else:
        right = _in_panels(device, kernel, right, count, M, K, N)
        if shape[1] == 1 and N >= 4 * PANEL:  # each row of a is read again for every panel
            left = _kept_in_cache(device, kernel, left, count, M, K)
    result = _matrix(y, batch, y.ndim - 1)[:-1]
    added = None if bias is None else bias.dense()
    epilogue = (y if added is None else added).buffer, added is not None, *activation.arguments
    kernel((*grid, count * parts), (*group, 1), M, N, K, parts, *left, *right, *result, *epilogue)
    return y if parts == 1 else column_sums(y._strided((parts, M * N), (M * N, 1))).reshape(y_shape)


def _shape_for(device: Device, M: int, N: int) -> Shape:
    if device.is_gpu:  # whether the largest tiles would fill it
        kind = "large" if 128 * 128 * device.compute_units <= M * N else "small"
    else:  # whether half of the widest set of panels would be padding
        kind = "narrow" if 0 < N % (4 * PANEL) <= 2 * PANEL and N < 16 * PANEL else "wide"
    return device.shapes.get(kind) or _tried(device, kind)


def _tried(device: Device, kind: str) -> Shape:
    M, N, K = TRIALS[kind]
    operands = cache(lambda: (device.zeros((M, K)), device.zeros((K, N))))
    shapes = GPU_SHAPES if device.is_gpu else CPU_SHAPES
    return chosen(device, kind, shapes, lambda shape: product(*operands(), shape=shape))


def _matrix(x: DeviceArray, rows_start: int, rows_end: int) -> tuple[Any, ...]:
    """A kernel's arguments for x: its buffer and offset, and the axes of its three groups."""
    groups = _grouped(x.shape, x.strides, rows_start, rows_end)
    return (x.buffer, x.offset, *groups) if groups else _matrix(x.copy(), rows_start, rows_end)


@lru_cache(maxsize=1024)
def _grouped(shape: Shape, strides: Shape, rows_start: int, rows_end: int) -> list[Shape] | None:
    """Each group as the `axes` of kernels/matrix.cl, or None if one has more than three."""
    groups = []
    for part in (slice(rows_start), slice(rows_start, rows_end), slice(rows_end, None)):
        lengths, steps = layout.merged(shape[part], strides[part])
        if (missing := 3 - len(lengths)) < 0:
            return None
        groups.append((*[1] * missing, *lengths, 0, *[0] * missing, *steps, 0))
    return groups


def cpu_source() -> str:
    return source_of("common", "activations", "matrix", "product_cpu", "lstm")


def gpu_source() -> str:
    return source_of("common", "activations", "matrix", "product_gpu")


def _cpu_kernel(device: Device, name: str, shape: Shape) -> Kernel:
    sizes = {"HIGH": shape[0], "WIDE": shape[1], "ROWS": BLOCK_ROWS, "DEPTH": CPU_DEPTH}
    return device.kernel(cpu_source(), name, GPU=0, LANES=PANEL, **sizes)


def launch_by_rows(name: str, rows: int, width: int, *args: Any, b: DeviceArray) -> None:
    """Queue a kernel for a CPU in which each core multiplies rows of its own by b, many times."""
    device, (K, N) = device_of(b), b.shape
    kernel = _cpu_kernel(device, name, _shape_for(device, rows, N))
    items = max(min(device.compute_units, parts_of(rows, 4)), parts_of(rows, BLOCK_ROWS))
    kernel(
        items, 1, rows, width // PANEL, *args, _packed(kernel, _matrix(b, 0, 1), device, 1, K, N)
    )


def _cpu_plan(device: Device, M: int, N: int, shape: Shape) -> tuple[Kernel, Shape, Shape]:
    down, across, cores = parts_of(M, BLOCK_ROWS), parts_of(N, BLOCK_COLUMNS), device.compute_units
    if down * across % cores and 8 * shape[0] * cores <= M:  # or a core would be left waiting
        down = parts_of(down, cores) * cores
    grid = down, across
    return _cpu_kernel(device, "product", shape), grid, (1, 1)


def _in_panels(
    device: Device, kernel: Kernel, b: tuple[Any, ...], count: int, M: int, K: int, N: int
) -> tuple[Any, ...]:
    """B as the CPU kernel reads it, PANEL columns at a time: as it lies if that is near enough."""
    buffer, offset, batch, rows, columns = b
    in_runs = rows[:2] == (1, 1) and columns[6] == 1 and N % PANEL == 0
    if in_runs and (abs(rows[6]) <= 4 * PANEL or M <= PANEL):
        return buffer, offset, batch, rows[6], PANEL
    panels = _packed(kernel, b, device, count, K, N)
    return *_matrix(panels, 1, 3)[:3], PANEL, K * PANEL


def _kept_in_cache(
    device: Device, kernel: Kernel, a: tuple[Any, ...], count: int, M: int, K: int
) -> tuple[Any, ...]:
    """A as it lies, or packed if it is transposed and its columns would evict one another."""
    buffer, offset, batch, rows, columns = a
    if rows[:2] != (1, 1) or rows[6] != 1 or columns[6] % ALIASING or K < ALIASING:
        return a
    panels = _packed(kernel, (buffer, offset, batch, columns, rows), device, count, K, M)
    return _matrix(panels.transpose(0, 1, 3, 2), 1, 3)


def _packed(kernel: Kernel, b: Any, device: Device, count: int, K: int, N: int) -> DeviceArray:
    panels = device.empty((count, parts_of(N, PANEL), K, PANEL))
    kernel.sibling("pack")((parts_of(K, PANEL), count), (1, 1), K, N, *b, panels)
    return panels


def _is_aligned(offset: int, batch: Shape, outer: Shape, inner: Shape) -> bool:
    """Whether the GPU's kernel may load runs of four, along whichever of the two it finds dense."""
    dense, other = (inner, outer) if inner[6] == 1 else (outer, inner)
    steps = offset, dense[2], *dense[4:6], *other[4:7], *batch[4:7]
    return dense[6] == 1 and not any(step % 4 for step in steps)


def _gpu_plan(device: Device, M: int, N: int, shape: Shape) -> tuple[Kernel, Shape, Shape]:
    most = min(device.max_group_size, device.cl_device.max_work_item_sizes[1] ** 2)
    side, block, depth = shape
    while True:
        tile = side * block
        local_bytes = 4 * 4 * depth * (tile + 4)
        if side == 1 or (side * side <= most and local_bytes <= device.local_memory):
            sizes = {"SIDE": side, "BLOCK": block, "DEPTH": depth}
            kernel = device.kernel(gpu_source(), "product", GPU=1, LANES=1, **sizes)
            # A kernel that needs many registers may be allowed less than the device's limit.
            if side * side <= kernel.max_group_size:
                return kernel, (parts_of(M, tile) * side, parts_of(N, tile) * side), (side, side)
        side //= 2
