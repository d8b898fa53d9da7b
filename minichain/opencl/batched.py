"""One formula on single entries, for many parameters in one launch. See kernels/updates.cl."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from string import Template
from typing import Any

from minichain.arrays import Function, as_tuple
from minichain.opencl.array import DeviceArray
from minichain.opencl.elementwise import FLOAT, Recipe, device_among
from minichain.opencl.launching import parts_of, spread
from minichain.opencl.runtime import source_of

MOST = 16
"""With seven arrays each, their addresses nearly fill the 1,024 bytes that any device allows."""


def evaluate_each(
    formula: Function, rows: Sequence[Sequence[DeviceArray]], **options: Any
) -> Iterator[Sequence[DeviceArray]]:
    """`formula(*row, **options)` for each row, whose arrays are floats of one shape."""
    device = device_among(rows[0])
    recipe = Recipe(device)
    results = as_tuple(formula(*map(recipe.symbol, rows[0]), **options))
    width = len(rows[0]) + len(results)
    room = MOST if len(rows) > MOST // 2 else MOST // 2  # an unused argument costs as much time
    source = _source(room, width, recipe.number_types, recipe.lines_for(results, repeat(FLOAT)))
    lanes = device.lanes
    # Once a batch is learnt, squared gradients underflow, and a CPU is very slow on those.
    kernel = device.kernel(source, "update", GPU=int(device.is_gpu), LANES=lanes, FLUSH_TO_ZERO=1)
    for start in range(0, len(rows), MOST):
        some = rows[start : start + MOST]
        outputs = [[device.empty(row[0].shape) for _ in results] for row in some]
        # Held until it is queued, or the pool would lend a dense copy's memory to the next.
        inputs = [[a.dense() for a in row] for row in some]
        buffers = [a.buffer for old, new in zip(inputs, outputs, strict=True) for a in old + new]
        buffers += buffers[:1] * (width * (room - len(some)))
        sizes = (*(row[0].size for row in some), *[0] * (MOST - len(some)))
        vectors = sum(parts_of(size, lanes) for size in sizes)
        kernel(*spread(device, kernel, vectors, 1), vectors, sizes, *buffers, *recipe.numbers)
        yield from outputs


@lru_cache(maxsize=64)
def _source(room: int, width: int, numbers: tuple[str, ...], lines: tuple[str, ...]) -> str:
    parameters = [f"global float *a{i}_{p}" for p in range(room) for i in range(width)]
    parameters += [f"{kind} n{i}" for i, kind in enumerate(numbers)]
    choices = [
        f"global float *a{i} = {''.join(f'p == {p} ? a{i}_{p} : ' for p in range(room))}0;"
        for i in range(width)
    ]
    return Template(source_of("common", "updates")).substitute(
        parameters=", ".join(parameters), choices="\n".join(choices), lines="\n".join(lines)
    )
