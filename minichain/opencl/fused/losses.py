"""Softmax cross-entropy."""

from typing import Any

import numpy as np

from minichain import ops
from minichain.arrays import Backward
from minichain.opencl.array import DeviceArray
from minichain.opencl.fused.registry import fuses
from minichain.opencl.indexing import checked_ids
from minichain.opencl.launching import launch_teams
from minichain.opencl.reductions import column_sums


@fuses(ops.softmax_cross_entropy)
def softmax_cross_entropy(
    x: DeviceArray, *, labels: Any, ignore_label: int | None = None
) -> tuple[DeviceArray, Backward]:
    device, (N, classes) = x.device, x.shape
    if isinstance(labels, np.ndarray):  # the ignored one need not fit an int32
        labels, ignore_label = np.where(labels != ignore_label, labels.astype(np.int64), -1), -1
    labels = checked_ids(labels, device, classes, ignore_label)
    ignored = -1 if ignore_label is None else int(ignore_label)
    losses, gx = device.empty((N, 2)), device.empty(x.shape)
    launch_teams("cross_entropy", N, None, x.dense(), labels, losses, gx, classes, ignored)
    # Not by `evaluate`, which would compile a program for each of the two passes.
    sums, loss = column_sums(losses), device.empty(())
    launch_teams("over_count", 1, None, sums, sums, sums, False, loss, 1)

    def backward(gy: DeviceArray) -> DeviceArray:
        scaled = device.empty(gx.shape)
        launch_teams("over_count", N, None, gx, sums, gy.dense(), True, scaled, classes)
        return scaled

    return loss, backward
