"""The op `attention`. Its mistakes are those of its stages, each in its place."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from minichain import ops
from minichain.arrays import Array, Backward, Function, Gradients
from minichain.course.checker import Mistake, op_exercise
from minichain.course.exercises.ch14_attention import gradients, weights
from minichain.course.exercises.ch14_attention.cases import (
    CONDITIONS,
    attention_weights,
    op_cases,
    random_case,
    score_gradient,
)


def _attention(
    weigh: Function = attention_weights,
    read: Function = np.matmul,
    mixing: Function = gradients.mixing_gradients,
    scores: Function = score_gradient,
    product: Function = gradients.product_gradients,
) -> Function:
    def attention(q: Array, k: Array, v: Array, *, causal: bool = False) -> tuple[Array, Backward]:
        p = weigh(q, k, causal=causal)

        def backward(gy: Array) -> Gradients:
            gp, gv = mixing(gy, p, v)
            return *product(scores(gp, p), q, k), gv

        return read(p, v), backward

    return attention


def _in_stage(stage: str, mistakes: Sequence[Mistake]) -> Iterator[Mistake]:
    for mistake in mistakes:
        wrong, *variants = (_attention(**{stage: f}) for f in (mistake.wrong, *mistake.variants))
        yield replace(mistake, wrong=wrong, variants=variants, remark=None)


ATTENTION = op_exercise(
    ops.attention,
    cases=op_cases,
    workload=lambda rng: random_case(rng, (32, 4), (16, 16, 12, 12), True, np.float32),
    hints=(
        "Forward, keep p: two of the three backward stages need it. Remember to pass `causal` on.",
        "Backward, each stage hands one result to the next: gp, and then gs.",
    ),
    mistakes=[
        *_in_stage("weigh", weights.MISTAKES),
        *_in_stage("mixing", gradients.GP_GV.mistakes),
        *_in_stage("scores", gradients.GS.mistakes),
        *_in_stage("product", gradients.GQ_GK.mistakes),
        Mistake(
            "values_mixed_by_columns",
            "The values are mixed by the columns of p",
            "Query i's weights are in row i. The transpose belongs to the backward pass.",
            "In equation (3) the summed index, j, is last in p already.",
            _attention(read=lambda p, v: p.mT @ v),
        ),
        Mistake(
            "softmax_skipped_in_backward",
            "The gradient skips the softmax",
            "You hand gp, the gradient of the weights, to the stage that needs gs, the gradient "
            "of the scores. They have the same shape, so nothing complains.",
            "There are three stages.",
            _attention(scores=lambda gp, p: gp),
        ),
    ],
    conditions=CONDITIONS,
)
