"""The device's array does what NumPy's does, or says why not."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from minichain import opencl
from minichain.opencl.elementwise import FORMULAS, evaluate

SPECIAL = np.array([-np.inf, -90, -1.5, 0, 1e-3, 2, 90, np.inf, np.nan], np.float32)
shapes = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)


def numbers(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape, np.float32)


def assert_same(ours, theirs):
    assert (ours.shape, ours.dtype.kind) == (theirs.shape, theirs.dtype.kind)
    np.testing.assert_allclose(ours.numpy(), theirs, rtol=2e-5, atol=2e-5)


def test_every_ufunc_agrees_on_special_values(device):
    functions = [f for f in FORMULAS if isinstance(f, np.ufunc) and "bitwise" not in f.__name__]

    def all_of_them(a, b):
        return tuple(f(*(a, b)[: f.nin]) for f in functions)

    with np.errstate(all="ignore"):
        expected = all_of_them(*np.broadcast_arrays(SPECIAL[:, None], SPECIAL))
    x = device.array(SPECIAL)
    for ours, theirs in zip(evaluate(all_of_them, x[:, None], x), expected, strict=True):
        assert_same(ours, theirs)


@given(st.data(), shapes)
def test_slices_transposes_and_reshapes(device, data, shape):
    host = numbers(*shape)
    index = data.draw(hnp.basic_indices(shape, allow_newaxis=True))
    ours, theirs = device.array(host)[index], np.asarray(host[index])
    order = data.draw(st.permutations(range(theirs.ndim)))
    ours, theirs = ours.transpose(order), theirs.transpose(order)
    new_shape = data.draw(st.permutations([1, *theirs.shape]))
    assert_same(ours, theirs)
    assert_same(ours.reshape(new_shape), theirs.reshape(new_shape))


@given(hnp.mutually_broadcastable_shapes(num_shapes=2, max_dims=4, max_side=3, min_side=0))
def test_broadcasting(device, drawn):
    a, b = (numbers(*shape[::-1]) for shape in drawn.input_shapes)
    assert_same(device.array(a).T - device.array(b).T, np.asarray(a.T - b.T))


@given(st.data(), hnp.array_shapes(max_dims=4, max_side=4), st.booleans())
def test_reductions(device, data, shape, keepdims):
    order = data.draw(st.permutations(range(len(shape))))
    axis = data.draw(st.none() | hnp.valid_tuple_axes(len(shape)))
    host = numbers(*shape)
    for reduce in (np.sum, np.max, np.min, np.mean):
        ours, theirs = (
            reduce(x.transpose(order), axis=axis, keepdims=keepdims)
            for x in (device.array(host), host)
        )
        assert_same(ours, np.asarray(theirs))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x[:4, :4] + x[:4, :4].T,
        lambda x: np.tri(3, like=x),
        lambda x: np.tri(5, 9, -1, bool, like=x),
        lambda x: np.where(x > 0, x, 0.5) * ~(x < -1),
        lambda x: (x > 0).sum(axis=0),
        lambda x: (x > 0).any(axis=1) & (x > -1).all(axis=1),
        lambda x: x.clip(-0.5) + x.clip(max=0.5),
        lambda x: x.var(axis=0, ddof=1) + x.std(),
        lambda x: np.pad(x, ((0, 1), (2, 1)), constant_values=-1),
        lambda x: np.concatenate([x, x * 2**31], axis=None),
        lambda x: x[[3, 0, 3], 1:3],
        lambda x: x[np.arange(20).reshape(4, 5) % 3 == 0],
        lambda x: np.stack([x, x[::-1]], axis=-1),
        lambda x: np.repeat(x, 3, axis=-2),
        lambda x: np.repeat(x.T, 2),
        lambda x: np.concatenate(np.split(x, [1, 4], axis=1)[::-1], axis=1),
        lambda x: np.split(x, 2)[1].ravel(),
        lambda x: x @ x[0],
        lambda x: x[:, 0] @ x,
        lambda x: x[0] @ x[1],
        lambda x: x.reshape(2, 1, 2, 5) @ x.reshape(2, 2, 5).mT,
        lambda x: x[:, :0] @ x[:0],
        lambda x: copy.deepcopy(x),
    ],
)
def test_numpy_calls(device, call):
    host = numbers(4, 5)
    assert_same(call(device.array(host)), np.asarray(call(host)))


def test_writing_in_place(device):
    def change(x):
        x[1:] = x[:-1]
        x[:, ::2] -= x[0, 1]
        np.add.at(x, ([0, 0, 2], slice(1, 3)), x[1, :2].copy())
        return x

    assert_same(change(device.array(numbers(4, 5))), change(numbers(4, 5)))


@pytest.mark.parametrize("width", [2, 7, 16, 17])
def test_columns_are_folded_whether_or_not_they_fill_a_vector(device, width):
    x = numbers(2, 130, width) - 5
    for reduce in (np.sum, np.max, np.min):
        assert_same(reduce(device.array(x), axis=1), reduce(x, axis=1))


def test_a_long_sum_is_folded_in_rounds_and_nan_survives_a_maximum(device):
    x = device.array(np.full(20_001, 0.1, np.float32))
    assert x.sum().item() == pytest.approx(2000.1, rel=2e-6)
    x[777] = np.nan
    assert np.isnan(x.max().item())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x + np.ones(3, np.float32), TypeError, "Mixed devices.*device.array"),
        (lambda x: np.ones((2, 3), np.float32) @ x, TypeError, "Mixed devices"),
        (lambda x: np.ones(3, np.float32).__iadd__(x), TypeError, "Mixed devices"),
        (lambda x: x + opencl.Device(x.device.cl_device).zeros(3), TypeError, "Mixed devices"),
        (lambda x: x.device.array(np.ones(3)), TypeError, "float32, not float64"),
        (lambda x: x.astype(np.float64), TypeError, "float32, not float64"),
        (lambda x: x.device.array([2**40]), OverflowError, "int32"),
        (lambda x: x.device.empty((2**20, 2**20)), MemoryError, "at most. Use a smaller batch"),
        (np.asarray, TypeError, r"copy it to the host.*\.numpy\(\)"),
        (np.cumsum, TypeError, "np.cumsum is not available"),
        (lambda x: x.sum(0, out=x), TypeError, "This form of np.sum"),
        (lambda x: x.astype(int).__iadd__(0.5), TypeError, "cannot be stored"),
        (np.arctan, TypeError, "np.arctan is not available"),
        (np.add.reduce, TypeError, "np.add.reduce is not available"),
        (lambda x: x.argmax(), AttributeError, ".argmax is not available"),
        (lambda x: x[3], IndexError, "out of range"),
        (lambda x: x[[3]], IndexError, "out of bounds"),
        (lambda x: x.reshape(2, -1), ValueError, "cannot be reshaped"),
        (lambda x: x.__setitem__(..., x[:2]), ValueError, "broadcast"),
        (lambda x: np.copyto(np.broadcast_to(x, (2, 3)), 0), ValueError, "read-only"),
    ],
)
def test_clear_errors(device, call, error, message):
    with pytest.raises(error, match=message):
        call(device.zeros(3))


def test_a_kernel_of_your_own(device):
    source = "kernel void k(global float *y, int i, float v) { y[i] = v * FACTOR; }"
    kernel, y = device.kernel(source, "k", FACTOR=2), device.zeros(3)
    kernel(1, None, y, 1, 1.25)
    assert y.numpy().tolist() == [0, 2.5, 0]
    with pytest.raises(ValueError, match="dense"):
        kernel(1, None, y[1:], 1, 1.0)
    with pytest.raises(opencl.CompileError, match="FACTOR"):
        device.kernel(source, "k")
    with pytest.raises(opencl.CompileError, match="no kernel named"):
        device.kernel(source, "other", FACTOR=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda y: (y, 1, 2), r"k: v is declared float.*int 2\. Write 2\.0"),
        (lambda y: (y, 1.0, 2.0), r"k: i is declared int.*float 1\.0"),
        (lambda y: (1, y, 2.0), r"k: y is declared float\*.*int 1\. .*order"),
        (lambda y: (y, y, 2.0), r"k: i is declared int.*array.*order"),
        (lambda y: (y, 1), "takes 3 arguments, not 2"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_refused_not_reinterpreted(device, arguments, message):
    source = "kernel void k(global float *y, int i, float v) { y[i] = v; }"
    kernel, y = device.kernel(source, "k"), device.zeros(3)
    kernel(1, None, y, np.int64(0), np.float64(5))
    for _ in range(2):
        with pytest.raises(TypeError, match=message):
            kernel(1, None, *arguments(y))
    assert y.numpy().tolist() == [5, 0, 0]
