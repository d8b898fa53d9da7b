"""Update rules. Each formula on single entries becomes one kernel, written from its NumPy lines."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from minichain import ops
from minichain.opencl.array import DeviceArray
from minichain.opencl.elementwise import evaluate
from minichain.opencl.fused.registry import fuses
from minichain.opencl.runtime import FUSED
from minichain.optim import rules

for _rule in (*rules.ENTRYWISE, ops.running_statistics):
    fuses(_rule)(partial(evaluate, _rule))


def clip_gradients(gs: Sequence[DeviceArray], *, threshold: float) -> list[Any]:
    """The norm stays on the device. With no float64 there, scaling keeps its squares finite."""
    peak: Any = reduce(np.maximum, (abs(g).max() for g in gs), threshold)
    squares = sum(evaluate(lambda g, peak: np.square(g / peak), g, peak).sum() for g in gs)
    scale = evaluate(lambda s, p: np.minimum(threshold / p / np.sqrt(s), 1), squares, peak)
    return [scale * g for g in gs]


FUSED[rules.clip_gradients] = clip_gradients
