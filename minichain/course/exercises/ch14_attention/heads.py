"""The op `split_heads`."""

import numpy as np

from minichain import ops
from minichain.arrays import Array, Backward, Function
from minichain.course.checker import Case, Mistake, altered, op_exercise


def _cases(rng: np.random.Generator) -> list[Case]:
    first = Case(
        {"x": np.arange(8.0).reshape(2, 4)}, {"heads": 2}, np.arange(8.0).reshape(2, 2, 2) + 10
    )
    layouts = [((3, 8), 2), ((3, 3, 9), 3), ((2, 5, 12), 3), ((2, 3, 4), 1), ((2, 3, 4, 30), 5)]
    return [first, *(Case({"x": rng.standard_normal(s)}, {"heads": n}) for s, n in layouts)]


def _reshaped_only(x: Array, *, heads: int) -> tuple[Array, Backward]:
    return ops.reshape(x, shape=(*x.shape[:-2], heads, x.shape[-2], -1))


def _with_y(formula: Function) -> Function:
    return altered(ops.split_heads, y=lambda v: formula(v.x, v.heads))


def _cut(x: Array, heads: int) -> Array:
    return x.reshape(*x.shape[:-1], heads, -1)


HEADS = op_exercise(
    ops.split_heads,
    cases=_cases,
    workload=lambda rng: Case({"x": rng.standard_normal((32, 16, 48), np.float32)}, {"heads": 4}),
    hints=(
        "`x.shape[:-1]` is every length but the last, however many batch axes there are.",
        "The shape between the two steps is (..., T, heads, d), in both directions.",
    ),
    mistakes=[
        Mistake(
            "heads_not_transposed",
            "The heads are split by a reshape alone",
            "The shape is right, but a reshape keeps the entries in their order. So your first "
            "head gets all the features of the first steps, and not some features of every step.",
            "Cut the last axis in two where it stands. Then move the new axis.",
            _reshaped_only,
        ),
        Mistake(
            "heads_after_time",
            "The heads' axis is still behind time",
            "You have (..., T, heads, d). Attention works on the last two axes, so it would have "
            "the heads of one step attend to each other.",
            "Two axes still have to change places.",
            _with_y(_cut),
        ),
        Mistake(
            "heads_interleaved",
            "The features are dealt out in turn",
            "You cut the last axis into (d, heads), so a head gets features that lie `heads` "
            "apart. That would train as well, but the convention is d neighbouring features.",
            "Of two axes that come from one, the later runs over neighbours.",
            _with_y(lambda x, heads: np.moveaxis(x.reshape(*x.shape[:-1], -1, heads), -1, -3)),
        ),
        Mistake(
            "heads_first",
            "The heads' axis goes in front of the batch",
            "It belongs just before time, after any batch axes.",
            "Count the axes from the right.",
            _with_y(lambda x, heads: np.moveaxis(_cut(x, heads), -2, 0)),
            variants=[_with_y(lambda x, heads: _cut(x, heads).swapaxes(0, -2))],
        ),
        Mistake(
            "heads_axes_from_left",
            "The swap counts its axes from the left",
            "That finds time and the heads for one number of batch axes only. Here there may be "
            "none, or several.",
            "Count from the right, in both passes. After the reshape, d is axis −1.",
            _with_y(lambda x, heads: _cut(x, heads).swapaxes(1, 2)),
            variants=[_with_y(lambda x, heads: _cut(x, heads).swapaxes(0, 1))],
        ),
        Mistake(
            "heads_and_d_exchanged",
            "The last axis is cut into (d, heads)",
            "So you have d heads, each with `heads` features.",
            "The shape between the two steps is (..., T, heads, d).",
            _with_y(lambda x, heads: x.reshape(*x.shape[:-1], -1, heads).swapaxes(-2, -3)),
        ),
        Mistake(
            "heads_joined_by_reshape",
            "Backward reshapes without swapping back",
            "gx has the right shape, but its entries go to the wrong steps. Each must return to "
            "the place that its value came from.",
            "Undo both steps of the forward pass, the last one first.",
            altered(ops.split_heads, gx=lambda v: v.gy.reshape(v.x.shape)),
        ),
    ],
    conditions={"there are axes before the last two": lambda v: v.x.ndim > 2},
    off_limits=[ops.join_heads],
)
