"""Layers for sequences. The state is passed in and out, and starts at zero."""

import numpy as np

from minichain import functions as F
from minichain.arrays import Array, as_array
from minichain.nn import init
from minichain.nn.connections import Linear
from minichain.nn.module import Module
from minichain.ops import sequence_checks
from minichain.tensor import Tensor, TensorLike, data_of


class EmbedID(Module):
    """A learned row of `size` numbers for each of `n_ids` ids."""

    def __init__(
        self, n_ids: int, size: int, *, initial_W: init.Initial = init.standard_normal
    ) -> None:
        self.W = init.parameter("EmbedID: W", (n_ids, size), initial_W)

    def forward(self, ids: TensorLike) -> Tensor:
        return F.embed_id(ids, self.W)


class _Recurrent(Module):
    upward: Linear
    lateral: Linear

    def _weights(self) -> tuple[Tensor, Tensor, Tensor]:
        assert self.upward.b is not None
        return self.upward.W, self.lateral.W, self.upward.b

    def _zero_state(self, xs: TensorLike) -> Array:
        sequence_checks.sequence(type(self).__name__, as_array(data_of(xs)))
        W = self.lateral.W.data
        return np.zeros_like(W, shape=(np.shape(xs)[1], W.shape[1]))


class RNN(_Recurrent):
    """`hs, h = layer(xs, h)`, from xs (T, N, in_size) to hs (T, N, out_size)."""

    def __init__(
        self,
        in_size: int,
        out_size: int,
        *,
        initial_upward: init.Initial = init.lecun_normal,
        initial_lateral: init.Initial = init.lecun_normal,
        initial_b: init.Initial = 0.0,
    ) -> None:
        self.upward = Linear(in_size, out_size, initial_W=initial_upward, initial_b=initial_b)
        self.lateral = Linear(out_size, out_size, bias=False, initial_W=initial_lateral)

    def forward(self, xs: TensorLike, state: "TensorLike | None" = None) -> tuple[Tensor, Tensor]:
        hs = F.rnn(xs, self._zero_state(xs) if state is None else state, *self._weights())
        return hs, hs[-1]


class LSTM(_Recurrent):
    """`hs, (h, c) = layer(xs, (h, c))`, from xs (T, N, in_size) to hs (T, N, out_size).

    The rows of the weights are four blocks, a, i, f, o. The forget gate's bias starts at
    `initial_forget_b`; pass None to leave it as `initial_b` has it.
    """

    def __init__(
        self,
        in_size: int,
        out_size: int,
        *,
        initial_upward: init.Initial = init.lecun_normal,
        initial_lateral: init.Initial = init.lecun_normal,
        initial_b: init.Initial = 0.0,
        initial_forget_b: "init.Initial | None" = 1.0,
    ) -> None:
        self.upward = Linear(in_size, 4 * out_size, initial_W=initial_upward, initial_b=initial_b)
        self.lateral = Linear(out_size, 4 * out_size, bias=False, initial_W=initial_lateral)
        if initial_forget_b is not None:
            forget_b = init.parameter("LSTM: the forget bias", (out_size,), initial_forget_b)
            self._weights()[2].data[2 * out_size : 3 * out_size] = forget_b.data

    def forward(
        self, xs: TensorLike, state: "tuple[TensorLike, TensorLike] | None" = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        if state is None:
            state = self._zero_state(xs), self._zero_state(xs)
        if not (isinstance(state, (tuple, list)) and len(state) == 2):
            raise TypeError("LSTM: the state is the pair (h, c) that the layer returns, or None.")
        hs, c = F.lstm(xs, state[0], state[1], *self._weights())
        return hs, (hs[-1], c)
