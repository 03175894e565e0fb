"""Arrays of more than 2^31 elements, checked at their far end.

Pages of `np.zeros` cost nothing until they are written, so each test stays within 10 GB.
"""

import numpy as np
import pytest

import cann_ops
from tests import reference
from tests.support import assert_close, assert_same_bits

pytestmark = [pytest.mark.large, pytest.mark.usefixtures("level")]

# One more than a power of two, so that grids with aligned corners are exact. The second of each
# has a plane that 32 bits can index, in an array that they cannot.
IMAGES = [(1, 1, 2**15 + 1, 2**16 + 1), (1, 8, 2**14 + 1, 2**14 + 1)]
VOLUMES = [(1, 1, 1025, 1025, 2049), (1, 2, 1025, 1025, 1025)]
CORNER = 5


def far_corner(array):
    return array[:, :, *[slice(-CORNER, None)] * (array.ndim - 2)]


def marked(shape, dtype):
    """Return zeros with small positive integers in the far corner of each channel."""
    x = np.zeros(shape, dtype)
    far_corner(x)[...] = np.random.default_rng(0).integers(1, 100, far_corner(x).shape)
    return x


def corner_positions(k):
    """Return [k, 1, ..., 40] positions within the far corner, and up to a pixel beyond it."""
    return np.random.default_rng(1).integers(4, 4 * CORNER, (k, *[1] * (k - 1), 40)) / 4


def corner_grid(shape):
    """Return the grid that reaches `corner_positions` in an array of `shape`."""
    size = np.array(shape[2:])
    positions = np.moveaxis(corner_positions(len(size)), 0, -1) + size - CORNER
    return np.float32(2 * positions / (size - 1) - 1)[None, ..., ::-1]


def test_im2col_from_a_large_plane():
    x = marked(IMAGES[0], np.uint8)
    columns = cann_ops.im2col(x, CORNER, stride=np.subtract(x.shape[2:], CORNER))
    assert_same_bits(columns[0, :, -1], far_corner(x).ravel())


def test_im2col_into_large_columns():
    x = marked((1, 1, 23_200, 23_200), np.uint8)
    columns = cann_ops.im2col(x, 2)
    assert_same_bits(columns[..., -4:], reference.im2col(far_corner(x), 2)[..., -4:])
    assert not columns[..., :1000].any()


def test_col2im_into_a_large_plane():
    size = IMAGES[0][2:]
    columns = np.arange(100, dtype=np.float16).reshape(1, 25, 4)
    image = cann_ops.col2im(columns, size, CORNER, stride=np.subtract(size, CORNER))
    assert_same_bits(far_corner(image).ravel(), columns[0, :, -1])


def test_col2im_from_large_columns():
    columns = np.zeros((1, 25, 9300**2), np.float16)
    columns[0, :, -1] = np.arange(1, 26)
    image = cann_ops.col2im(columns, 9304, CORNER)
    assert_same_bits(far_corner(image).ravel(), columns[0, :, -1])


@pytest.mark.parametrize("shape", IMAGES + VOLUMES, ids=str)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_grid_sample_from_a_large_input(shape, dtype):
    x = marked(shape, dtype)
    small = far_corner(x)
    for mode in ["bilinear", "nearest", "bicubic"][: 3 if x.ndim == 4 else 2]:
        result = cann_ops.grid_sample(x, corner_grid(shape), mode, align_corners=True)
        exact = reference.grid_sample(small, corner_grid(small.shape), mode, align_corners=True)
        assert_close(result, exact, 1e-4)


def test_grid_sample_into_a_large_result():
    x = np.arange(128 * 4, dtype=np.float16).reshape(1, 128, 2, 2)
    grid = np.zeros((1, 4100, 4100, 2), np.float32)
    grid[0, -1, -1] = 0.5
    result = cann_ops.grid_sample(x, grid)
    assert_close(result[..., -1:, -2:], reference.grid_sample(x, grid[:, -1:, -2:]))


@pytest.mark.parametrize("shape", [IMAGES[0], VOLUMES[0]], ids=str)
def test_grid_sample_backward(shape):
    x, grid = marked(shape, np.float32), corner_grid(shape)
    small, grad = far_corner(x), np.ones((1, 1, *grid.shape[1:-1]), np.float32)
    result = cann_ops.grid_sample_backward(grad, x, grid, align_corners=True)
    exact = reference.grid_sample_backward(
        grad, small, corner_grid(small.shape), align_corners=True
    )
    assert_close(far_corner(result.x), exact.x)
    assert_close(result.grid, exact.grid * (np.array(shape[:1:-1]) - 1) / (CORNER - 1))


def one_window(x):
    """Return arguments for a single window whose taps are moved to the far corner."""
    offset = corner_positions(2)[:, 0, :4] + np.subtract(x.shape[2:], CORNER)[:, None]
    offset -= np.indices((2, 2)).reshape(2, 4)
    weight = np.arange(4.0 * x.shape[1]).reshape(1, -1, 2, 2)
    return {"x": x, "offset": offset.T.reshape(1, 8, 1, 1), "weight": weight, "stride": 2**17}


@pytest.mark.parametrize("shape", IMAGES, ids=str)
def test_deform_conv2d(shape):
    x = marked(shape, np.float32)
    result = cann_ops.deform_conv2d(**one_window(x))
    assert_close(result, reference.deform_conv2d(**one_window(far_corner(x))))


def test_deform_conv2d_backward():
    x, grad = marked(IMAGES[0], np.float32), np.ones((1, 1, 1, 1), np.float32)
    result = cann_ops.deform_conv2d_backward(grad, **one_window(x))
    exact = reference.deform_conv2d_backward(grad, **one_window(far_corner(x)))
    assert_close(far_corner(result.x), exact.x)
    assert_close(result.offset, exact.offset)
    assert_close(result.weight, exact.weight)


@pytest.mark.parametrize(("shape", "axis"), [((2**31 + 9,), 0), ((2**30 + 9, 2), 1)])
def test_pack(shape, axis):
    x = np.zeros(shape, np.uint8)
    x.ravel()[-8:] = np.arange(1, 9)
    result = cann_ops.pack([x[..., -1:], x], axis)
    assert_same_bits(result[-9:], np.concatenate([x[-9:][..., -1:], x[-9:]], axis)[-9:])


@pytest.mark.parametrize("shape", IMAGES + VOLUMES, ids=str)
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "label"])
def test_warp_from_a_large_input(shape, mode):
    x, k = marked(shape, np.uint8), len(shape) - 2
    field = corner_positions(k) - np.indices(corner_positions(k).shape[1:])
    shift = np.column_stack([np.eye(k), np.subtract(shape[2:], CORNER)])
    result = cann_ops.warp(x, matrix=shift, displacement=field, mode=mode)
    assert_same_bits(result, reference.warp(far_corner(x), displacement=field, mode=mode))


def test_warp_along_a_large_axis():
    x = np.zeros((1, 2**31 + 100), np.uint8)
    x[0, -4:] = 8, 16, 24, 32
    result = cann_ops.warp(x, matrix=[[1, 0, 0], [0, 1, 2**31 + 96.25]], output_shape=(1, 5))
    assert result.tolist() == [[10, 18, 26, 24, 0]]


def test_warp_into_a_large_result():
    x = marked(VOLUMES[0], np.uint8)
    result = cann_ops.warp(x, matrix=np.eye(3, 4), mode="nearest")
    assert_same_bits(far_corner(result), far_corner(x))
