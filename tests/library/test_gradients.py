"""Every backward against finite differences, over random shapes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import minichain as mc
from minichain import ops

shapes = hnp.array_shapes(min_dims=1, max_dims=3, max_side=3)
sizes = st.integers(1, 4)


def values(*shapes):
    """Away from 0, where the kinks and poles are."""
    rng = np.random.default_rng(0)
    return [rng.uniform(0.5, 2, shape) * rng.choice([-1, 1], shape) for shape in shapes]


def assert_right(op, *arrays, **options):
    assert max(mc.check_gradients(op, *arrays, **options).values()) < 1e-5


@pytest.mark.parametrize("op", [ops.add, ops.subtract, ops.multiply, ops.divide])
@given(hnp.mutually_broadcastable_shapes(num_shapes=2, max_dims=3, max_side=3))
def test_broadcasting(op, drawn):
    assert_right(op, *values(*drawn.input_shapes))


@given(hnp.mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=2, max_side=3))
def test_matmul(drawn):
    assert_right(ops.matmul, *values(*drawn.input_shapes))


@pytest.mark.parametrize(
    "op",
    [ops.relu, ops.leaky_relu, ops.elu, ops.gelu, ops.sigmoid, ops.tanh, ops.softplus, ops.exp],
)
@given(shapes)
def test_activations(op, shape):
    assert_right(op, *values(shape))


@given(shapes, st.sampled_from([-1.5, 0, 1, 2]))
def test_power_and_log(shape, exponent):
    x = np.abs(*values(shape))
    assert_right(ops.power, x, exponent=exponent)
    assert_right(ops.log, x)


@pytest.mark.parametrize("op", [ops.sum, ops.mean])
@given(shapes, st.booleans(), st.data())
def test_reductions(op, shape, keepdims, data):
    axis = data.draw(st.none() | st.integers(-len(shape), 0) | hnp.valid_tuple_axes(len(shape)))
    (x,) = values(shape)
    expected = getattr(np, op.__name__)(x, axis=axis, keepdims=keepdims)
    np.testing.assert_allclose(op(x, axis=axis, keepdims=keepdims)[0], expected, strict=True)
    assert_right(op, x, axis=axis, keepdims=keepdims)


@given(shapes, st.data())
def test_moving_entries(shape, data):
    (x,) = values(shape)
    index = data.draw(hnp.basic_indices(shape) | hnp.integer_array_indices(shape))
    axes = tuple(data.draw(st.permutations(range(-len(shape), 0))))
    assert_right(ops.get_item, x, index=index)
    assert_right(ops.transpose, x, axes=axes)
    assert_right(ops.reshape, x, shape=(-1, 1))
    assert_right(ops.concat, x, x, x, axis=axes[0])
    assert_right(ops.split_axis, x, indices_or_sections=[1], axis=axes[0])
    assert_right(ops.softmax, x, axis=axes[0])


@given(sizes, sizes, sizes, st.booleans())
def test_linear(N, n_in, n_out, bias):
    x, W, b = values((N, n_in), (n_out, n_in), n_out)
    assert_right(ops.linear, x, W, b if bias else None)


@given(sizes, sizes, st.data())
def test_losses(N, classes, data):
    labels = data.draw(hnp.arrays(int, N, elements=st.integers(-1, classes - 1)))
    x, t = values((N, classes), (N, classes))
    assert_right(ops.softmax_cross_entropy, x, labels=labels, ignore_label=-1)
    assert_right(ops.mean_squared_error, x, t)


def test_the_check_catches_what_all_ones_would_pass():
    def roll(x):
        return np.roll(x, 1), lambda gy: np.roll(gy, 1)

    with pytest.raises(mc.GradientError, match=r"roll: .* gx by"):
        mc.check_gradients(roll, [1, 2, 3])


def test_the_check_fails_on_nan():
    with pytest.raises(mc.GradientError):
        mc.check_gradients(lambda x: (x, lambda gy: gy * np.nan), [1.0])


def test_gradient_errors_leaves_the_leaves_as_they_were():
    w = mc.Tensor([1.0, 2.0], requires_grad=True)
    data = w.data
    assert mc.gradient_errors(lambda: (w * w).sum(), {"w": w})["w"] < 1e-9
    assert w.data is data and w.grad is None
