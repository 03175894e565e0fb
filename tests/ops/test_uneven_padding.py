"""A padding for each side gives what an image that is padded beforehand gives."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import cann_ops
from tests import reference
from tests.support import WRITABLE_LAYOUTS

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("level")]


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


SIDES = st.tuples(pairs(0, 5), pairs(0, 5))


def padded(x, sides):
    """Also gives the index of x in it."""
    inside = [slice(before, before + n) for (before, _), n in zip(sides, x.shape[2:], strict=True)]
    return np.pad(x, [(0, 0), (0, 0), *sides]), (..., *inside)


def check_windows(x, kernel, sides, **window):
    wide, inside = padded(x, sides)
    columns = cann_ops.im2col(x, kernel, padding=sides, **window)
    assert_array_equal(columns, reference.im2col(wide, kernel, **window))
    columns += 1
    image = cann_ops.col2im(columns, x.shape[2:], kernel, padding=sides, **window)
    assert_allclose(
        image, reference.col2im(columns, wide.shape[2:], kernel, **window)[inside], 1e-5
    )


@given(
    pairs(7, 40),
    pairs(1, 4),
    pairs(1, 4),
    pairs(1, 2),
    SIDES,
    st.sampled_from(list(WRITABLE_LAYOUTS)),
)
def test_im2col_and_col2im(size, kernel, stride, dilation, sides, layout):
    x = WRITABLE_LAYOUTS[layout](np.random.default_rng(0).random((2, 3, *size), np.float32))
    check_windows(x, kernel, sides, stride=stride, dilation=dilation)


@pytest.mark.parametrize("right", [0, 3, 20])
def test_patches_that_overhang_one_side(right):
    x = np.random.default_rng(0).random((1, 2, 21, 77), np.float32)
    check_windows(x, (8, 8), ((0, 3), (0, right)), stride=8)


@given(pairs(1, 3), SIDES, st.sampled_from([3, 16]))
def test_deformable_convolution(stride, sides, channels):
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=(2, channels, 6, 7)), rng.normal(size=(4, channels, 3, 2))
    wide, inside = padded(x, sides)
    size = reference.window_counts(wide.shape[2:], (3, 2), stride)
    offset, incoming = rng.normal(size=(2, 12, *size)), rng.normal(size=(2, 4, *size))
    expected = reference.deform_conv2d(wide, offset, weight, None, stride)
    layer = pickle.loads(pickle.dumps(cann_ops.DeformConv2d(weight, None, stride, sides)))
    for result in cann_ops.deform_conv2d(x, offset, weight, None, stride, sides), layer(x, offset):
        assert_allclose(result, expected, atol=1e-11)
    ours = cann_ops.deform_conv2d_backward(incoming, x, offset, weight, None, stride, sides)
    exact = reference.deform_conv2d_backward(incoming, wide, offset, weight, None, stride)
    for result, wanted in zip(ours[:3], (exact.x[inside], *exact[1:3]), strict=True):
        assert_allclose(result, wanted, atol=1e-11)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_far_side_keeps_its_positions_exact(axis):
    x, offset = np.float32([10, 20, 30, 40]), np.zeros((2, 2), np.float32)
    offset[axis, 1] = -(2**24)
    shape, step = ((-1, 1), 1) if axis == 0 else ((1, -1), -1)
    window = (2**24 + 1, 1)[::step], ((0, 2**24), 0)[::step]
    arrays = x.reshape(1, 1, *shape), offset.reshape(1, 2, *shape), np.ones((1,) * 4, np.float32)
    assert cann_ops.deform_conv2d(*arrays, None, *window).ravel().tolist() == [10, 20]


@pytest.mark.parametrize("padding", [(1, 1, 2, 2), ((1, 2, 3), 1), ((0, -1), 0), ((1, 0.5), 1)])
def test_refusals(padding):
    with pytest.raises((TypeError, ValueError), match="padding must"):
        cann_ops.im2col(np.ones((1, 4, 4)), 2, padding=padding)
