"""Launch the kernels that visit a table of rows and columns. See kernels/common.cl."""

from typing import Any

from minichain.arrays import Shape, device_of
from minichain.opencl.array import DeviceArray
from minichain.opencl.kernel import Kernel
from minichain.opencl.runtime import Device, source_of

# One program, since each takes half a second to compile however little it holds.
FILES = "common activations reductions rows indexing pooling normalization dropout lstm"
GPU_GROUP_SIZE, MOST_TEAMS = 256, 32


def own_source() -> str:
    return source_of(*FILES.split())


def spread(device: Device, kernel: Kernel, rows: int, columns: int) -> tuple[Shape, Shape]:
    """Global and local sizes: a work-item for each cell on a GPU, and a few that loop on a CPU."""
    if device.is_gpu:
        group = min(GPU_GROUP_SIZE, kernel.max_group_size)
        return (parts_of(rows * columns, group) * group,), (group,)
    return (min(rows, 4 * device.compute_units),), (1,)


def spread_teams(device: Device, kernel: Kernel, rows: int, columns: int) -> tuple[Shape, Shape]:
    """As `spread`, but with a team for each cell on a GPU. See kernels/reductions.cl."""
    if not device.is_gpu:
        return spread(device, kernel, rows, columns)
    group = 1 << min(GPU_GROUP_SIZE, kernel.max_group_size).bit_length() - 1
    teams = min(1 << (columns - 1).bit_length(), MOST_TEAMS, group)
    return (rows * parts_of(columns, teams) * group,), (group,)


def parts_of(count: int, size: int) -> int:
    return -(-count // size)


def launch(name: str, rows: int, columns: int, *args: Any, vectors: bool = True) -> None:
    """Queue `name(rows, columns, *args)`. With `vectors`, a column may be several floats wide."""
    _launch(spread, name, rows, columns, args, vectors)


def launch_teams(name: str, rows: int, columns: int | None, *args: Any) -> None:
    """With no `columns`, a team has a whole row, and finds its own way along it."""
    _launch(spread_teams, name, rows, 1 if columns is None else columns, args, columns is not None)


def _launch(plan: Any, name: str, rows: int, columns: int, args: Any, vectors: bool) -> None:
    device: Device = next(device_of(a) for a in args if isinstance(a, DeviceArray))
    lanes = 1 if vectors and columns % device.lanes else device.lanes
    kernel = device.kernel(own_source(), name, GPU=int(device.is_gpu), LANES=lanes)
    if vectors:
        columns //= lanes
    if rows and columns:
        kernel(*plan(device, kernel, rows, columns), rows, columns, *args)
