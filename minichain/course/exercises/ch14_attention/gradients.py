"""Attention's backward pass, in three stages."""

from functools import partial

from minichain import ops
from minichain.arrays import Array, Function
from minichain.course.checker import Exercise, Mistake, returns
from minichain.course.exercises.ch14_attention.cases import BATCHED, score_gradient, stage_cases


def mixing_gradients(gy: Array, p: Array, v: Array) -> tuple[Array, Array]:
    return gy @ v.mT, p.mT @ gy


def product_gradients(
    gs: Array, q: Array, k: Array, divisor: Function = lambda q: q.shape[-1] ** 0.5
) -> tuple[Array, Array]:
    return gs @ k / divisor(q), gs.mT @ q / divisor(q)


def _scaled(products: Function) -> Function:
    return lambda gs, q, k: tuple(g / q.shape[-1] ** 0.5 for g in products(gs, q, k))


def _all_axes_reversed(mistake_id: str, wrong: Function, *variants: Function) -> Mistake:
    return Mistake(
        mistake_id,
        "`.T` reverses the batch axes too",
        "On a matrix your formula is right. On a stack of matrices, `.T` brings the last axis to "
        "the very front.",
        "Only the last two axes should change places.",
        wrong,
        variants,
    )


GP_GV = Exercise(
    id="attention_gp_gv",
    reference=mixing_gradients,
    observe=returns("gp", "gv"),
    cases=stage_cases("gy", "p", "v"),
    hints=(
        "gp sums over the features c, and gv over the queries i.",
        "Put on the left the array that has the result's first index. Then transpose whichever "
        "array has the summed index in the wrong place.",
    ),
    mistakes=(
        Mistake(
            "gv_not_transposed",
            "gv uses p without its transpose",
            "Value j was read by every query, with the weights in column j of p. You use row j, "
            "which says what step j read.",
            "The summed index, i, is the first of p's two.",
            lambda gy, p, v: (gy @ v.mT, p @ gy),
        ),
        Mistake(
            "gp_not_transposed",
            "gp uses v without its transpose",
            "gp sums over the features, which are the last axis of both gy and v.",
            "For `@`, the summed index is last on the left and last but one on the right.",
            lambda gy, p, v: (gy @ v, p.mT @ gy),
        ),
        Mistake(
            "gp_transposed",
            "gp is transposed",
            "Yours has a row for each value. Like p, it needs a row for each query.",
            "Which of gy and v has the index i?",
            lambda gy, p, v: (v @ gy.mT, p.mT @ gy),
        ),
        Mistake(
            "gv_transposed",
            "gv is transposed",
            "Yours has a row for each feature. Like v, it needs a row for each step.",
            "Which of gy and p has the index j?",
            lambda gy, p, v: (gy @ v.mT, gy.mT @ p),
        ),
        Mistake(
            "gp_gv_swapped",
            "gp and gv have changed places",
            "Both are right, but gv comes first where gp should.",
            "The order is `gp, gv`, both where they are returned and where they are unpacked.",
            lambda gy, p, v: mixing_gradients(gy, p, v)[::-1],
        ),
        _all_axes_reversed(
            "mixing_axes_reversed",
            lambda gy, p, v: (gy @ v.T, p.T @ gy),
            lambda gy, p, v: (gy @ v.T, p.mT @ gy),
            lambda gy, p, v: (gy @ v.mT, p.T @ gy),
        ),
    ),
    conditions=BATCHED,
    off_limits=[ops.attention],
)

GS = Exercise(
    id="attention_gs",
    reference=score_gradient,
    observe=returns("gs"),
    cases=stage_cases("gp", "p"),
    hints=(
        "The sum in the bracket is one number for each query: its row's average of gp, weighted "
        "by p.",
        "That number has to broadcast along its own row, so keep the axis that you sum.",
    ),
    mistakes=(
        Mistake(
            "softmax_diagonal_only",
            "Only the diagonal of softmax's Jacobian is used",
            "p(1 − p) is how a weight answers to its own score. But raising one score also lowers "
            "every other weight in the row.",
            "Each row of gs should add up to 0. Do yours?",
            lambda gp, p: gp * p * (1 - p),
        ),
        Mistake(
            "row_average_missing",
            "Nothing is subtracted from gp",
            "Your gs would be right if each weight were just the exponential of its score. The "
            "denominator depends on the score as well.",
            "The bracket has two terms.",
            lambda gp, p: gp * p,
        ),
        Mistake(
            "row_average_unweighted",
            "gp is summed without its weights",
            "What comes off each row is the average of gp weighted by p, so that a key which is "
            "never read has no say in it.",
            "Multiply first, and sum afterwards.",
            lambda gp, p: p * (gp - gp.sum(axis=-1, keepdims=True)),
            variants=[lambda gp, p: p * (gp - gp.mean(axis=-1, keepdims=True))],
        ),
        Mistake(
            "row_average_divided_twice",
            "The weighted sum is divided by the number of keys",
            "A row's weights add up to 1, so the sum of gp times p is an average already.",
            "Equation (5) has a sum, and divides by nothing.",
            lambda gp, p: p * (gp - (gp * p).mean(axis=-1, keepdims=True)),
        ),
        Mistake(
            "gs_summed_on_wrong_axis",
            "The sum in gs does not keep to its row",
            "A score competes only with the other scores of its own query, and those lie along "
            "the last axis, whatever batch axes come first.",
            "Sum along the axis that the softmax ran along.",
            partial(score_gradient, axis=-2),
            variants=[partial(score_gradient, axis=axis) for axis in (0, 1, None)],
        ),
        Mistake(
            "row_average_loses_axis",
            "Each row's sum is taken from a column",
            "Your sums have lost their last axis, so broadcasting lines them up with the keys. "
            "They belong to the queries.",
            "`sum` has an option that keeps the axis, with length 1.",
            lambda gp, p: p * (gp - (gp * p).sum(axis=-1)),
        ),
        Mistake(
            "row_average_outside_bracket",
            "Only the first term is multiplied by p",
            "You take the row's whole average from every entry. Each should lose only its own "
            "weight's share of it.",
            "In equation (5), where does the bracket close?",
            lambda gp, p: p * gp - (gp * p).sum(axis=-1, keepdims=True),
        ),
        Mistake(
            "gs_without_p",
            "The bracket is not multiplied by p",
            "A weight's slope is in proportion to the weight. Without that factor, even a hidden "
            "score gets a gradient.",
            "What stands in front of the bracket?",
            lambda gp, p: gp - (gp * p).sum(axis=-1, keepdims=True),
        ),
    ),
    conditions=BATCHED,
    off_limits=[ops.attention, ops.softmax],
)

GQ_GK = Exercise(
    id="attention_gq_gk",
    reference=product_gradients,
    observe=returns("gq", "gk"),
    cases=stage_cases("gs", "q", "k"),
    hints=(
        "Query i is in every score of row i. Key j is in every score of column j.",
        "gq sums over j, and gk over i. In only one of them is that index last in gs.",
    ),
    mistakes=(
        Mistake(
            "scale_missing_in_backward",
            "The gradient is not divided by √d",
            "The scores were divided by √d, so that factor is in their slope against q and "
            "against k.",
            "A constant factor in the forward pass comes back, unchanged, in the backward pass.",
            partial(product_gradients, divisor=lambda q: 1),
            partial=True,
        ),
        Mistake(
            "scale_wrong_in_backward",
            "The gradient has the wrong power of d",
            "The products are right, but you divide them by d, or multiply them by √d. The slope "
            "has the very factor that the scores had.",
            "Apply the scale once, and the same way up as in equation (1).",
            partial(product_gradients, divisor=lambda q: q.shape[-1]),
            variants=[partial(product_gradients, divisor=lambda q: q.shape[-1] ** -0.5)],
            partial=True,
        ),
        Mistake(
            "backward_scale_from_steps",
            "The gradient's scale comes from the wrong axis",
            "You divide by the root of the length of some other axis. d is the number of features.",
            "gs has no axis of length d. Which arrays do?",
            partial(product_gradients, divisor=lambda q: q.shape[-2] ** 0.5),
            variants=[
                partial(product_gradients, divisor=lambda q: q.shape[1] ** 0.5),
                lambda gs, q, k: product_gradients(gs, q, k, lambda _: gs.shape[-1] ** 0.5),
            ],
        ),
        Mistake(
            "gk_not_transposed",
            "gk uses gs without its transpose",
            "Key j is in column j of the scores, and you gather along row j. When there are as "
            "many keys as queries, the shapes do not give this away.",
            "The summed index, i, is the first of gs's two.",
            _scaled(lambda gs, q, k: (gs @ k, gs @ q)),
        ),
        Mistake(
            "gk_transposed",
            "gk is transposed",
            "You have the gradient of kᵀ, with a row for each feature. gk needs the shape of k.",
            "Which of gs and q has the index j?",
            _scaled(lambda gs, q, k: (gs @ k, q.mT @ gs)),
        ),
        Mistake(
            "own_factor",
            "Each gradient is built from its own array",
            "You use q in gq and k in gk. The slope of a product against one factor is the other "
            "factor.",
            "In equation (1), what multiplies an entry of q?",
            _scaled(lambda gs, q, k: (gs @ q, gs.mT @ k)),
        ),
        Mistake(
            "gk_from_k",
            "gk is built from the keys",
            "You have kept the k of equation (6). The slope of a product against one factor is "
            "the other factor.",
            "In equation (1), what multiplies an entry of k?",
            _scaled(lambda gs, q, k: (gs @ k, gs.mT @ k)),
        ),
        _all_axes_reversed("product_axes_reversed", _scaled(lambda gs, q, k: (gs @ k, gs.T @ q))),
    ),
    conditions=BATCHED,
    off_limits=[ops.attention],
)
