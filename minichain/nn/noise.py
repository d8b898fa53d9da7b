"""Dropout, as a layer."""

import numpy as np

from minichain import functions as F
from minichain import ops
from minichain.nn.module import Module
from minichain.ops import checks
from minichain.tensor import Tensor, TensorLike, apply


class Dropout(Module):
    """In training, zeroes a random share `ratio` of the entries. In evaluation, the identity."""

    def __init__(self, ratio: float = 0.5) -> None:
        checks.dropout_ratio("Dropout", ratio)
        self.ratio = ratio

    def forward(self, x: TensorLike) -> Tensor:
        if self.training:
            return F.dropout(self._placed(x), self.ratio)
        return x if isinstance(x, Tensor) else apply(ops.reshape, x, shape=np.shape(x))
