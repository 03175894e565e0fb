"""warp, and resize by area, against SciPy and OpenCV."""

import numpy as np
import pytest
from scipy import ndimage

import cann_ops
from tests import reference
from tests.support import assert_close, assert_same_bits, fractions, largest, random

pytestmark = pytest.mark.usefixtures("level")

SCIPY_MODES = {
    "zeros": "grid-constant",
    "border": "nearest",
    "reflection": "reflect",
    "mirror": "mirror",
    "wrap": "grid-wrap",
    "hard": "constant",
}
OPENCV_BORDERS = {
    "zeros": "BORDER_CONSTANT",
    "border": "BORDER_REPLICATE",
    "reflection": "BORDER_REFLECT",
    "mirror": "BORDER_REFLECT_101",
    "wrap": "BORDER_WRAP",
}
OPENCV_FILTERS = {"bilinear": "INTER_LINEAR", "bicubic": "INTER_CUBIC"}
POSITION_ERROR = 1e-3

both_ranks = pytest.mark.parametrize("k", [2, 3])
every_padding = pytest.mark.parametrize("padding_mode", SCIPY_MODES)


@pytest.fixture
def cv2():
    """The checks on other compilers and CPUs do without OpenCV."""
    return pytest.importorskip("cv2")


@both_ranks
@every_padding
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.uint8, np.int16])
def test_against_scipy(k, padding_mode, dtype):
    rng = np.random.default_rng(0)
    x, size = random(rng, (9, 12, 14)[-k:], dtype), (11, 13, 21)[-k:]
    matrix = np.eye(k, k + 1) + rng.normal(scale=0.3, size=(k, k + 1))
    field = rng.normal(scale=3, size=(k, *size))
    ours = {"padding_mode": padding_mode, "fill": 3}
    theirs = {"mode": SCIPY_MODES[padding_mode], "cval": 3}
    for source, positions in [
        ({"matrix": matrix, "output_shape": size}, reference.warp_positions(size, matrix)),
        ({"displacement": field}, np.indices(size) + field),
        ({"matrix": matrix, "displacement": field}, reference.warp_positions(size, matrix, field)),
        ({"coordinates": 9 * field}, 9 * field),
    ]:
        linear = ndimage.map_coordinates(x, positions, np.float64, order=1, **theirs)
        error = 1e-12 if dtype == np.float64 else POSITION_ERROR * largest(x)
        assert_close(cann_ops.warp(x, **source, **ours), linear, error)
        nearest = ndimage.map_coordinates(x, positions, order=0, **theirs)
        clear = (np.abs(positions % 1 - 0.5) > POSITION_ERROR).all(axis=0)
        assert_same_bits(cann_ops.warp(x, **source, mode="nearest", **ours)[clear], nearest[clear])


@both_ranks
@every_padding
def test_label_is_the_argmax_of_one_linear_warp_per_label(k, padding_mode):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 20, (9, 12, 14)[-k:], np.uint8)
    positions = rng.uniform(-3, 15, (k, 3000))
    options = {"order": 1, "mode": SCIPY_MODES[padding_mode]}
    votes = [
        ndimage.map_coordinates(1.0 * (x == label), positions, cval=label == 5, **options)
        for label in range(20)
    ]
    runner_up, winner = np.sort(votes, axis=0)[-2:]
    clear = winner - runner_up > POSITION_ERROR
    result = cann_ops.warp(
        x, coordinates=positions, mode="label", padding_mode=padding_mode, fill=5
    )
    assert clear.mean() > 0.9
    np.testing.assert_array_equal(result[clear], np.argmax(votes, axis=0)[clear])


@both_ranks
@every_padding
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.uint8, np.int16])
def test_splines_against_scipy(k, padding_mode, dtype):
    rng = np.random.default_rng(0)
    # SciPy's prefilter is inexact on shorter axes.
    x = random(rng, (17, 19, 22)[-k:], dtype)
    matrix = np.eye(k, k + 1) + rng.normal(scale=0.1, size=(k, k + 1))
    exact = ndimage.affine_transform(
        x, matrix, output=np.float64, mode=SCIPY_MODES[padding_mode], cval=3
    )
    if x.dtype.kind != "f":
        exact = exact.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    # SciPy stands 12 pixels of padding in for two of the boundary modes.
    in_doubles = 1e-6 if padding_mode in ("zeros", "border") else 1e-12
    result = cann_ops.warp(x, matrix=matrix, mode="spline", padding_mode=padding_mode, fill=3)
    assert_close(result, exact, largest(x) * (in_doubles if dtype == np.float64 else 1e-5))


@every_padding
@pytest.mark.parametrize("shift", [-0.5, 0.5])
def test_nearest_breaks_ties_at_the_rim_as_scipy_does(padding_mode, shift):
    x, matrix = np.arange(1.0, 5)[None], np.array([[1, 0, 0], [0, 1, shift]])
    expected = ndimage.affine_transform(x, matrix, order=0, mode=SCIPY_MODES[padding_mode])
    result = cann_ops.warp(x, matrix=matrix, mode="nearest", padding_mode=padding_mode)
    assert_same_bits(result, expected)


@pytest.mark.parametrize(("mode", "order"), [("nearest", 0), ("bilinear", 1), ("spline", 3)])
def test_complex_numbers_against_scipy(mode, order):
    rng = np.random.default_rng(0)
    x, points = random(rng, (19, 22), np.complex128), rng.uniform(-2, 23, (2, 500))
    expected = ndimage.map_coordinates(x, points, order=order, cval=1 - 2j)
    result = cann_ops.warp(x, coordinates=points, mode=mode, padding_mode="hard", fill=1 - 2j)
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("mode", OPENCV_FILTERS)
@pytest.mark.parametrize("padding_mode", OPENCV_BORDERS)
@pytest.mark.parametrize(("dtype", "error"), [(np.uint8, 1), (np.float32, 1e-4)])
def test_against_opencvs_remap(cv2, mode, padding_mode, dtype, error):
    rng = np.random.default_rng(0)
    x, colour = random(rng, (23, 31, 3), dtype), (1, 5, 9)
    # Some versions of OpenCV round positions to 1/32 pixel.
    rows, columns = points = np.float32(fractions(rng, (2, 40, 50), -12, 40, 32))
    border = {"borderMode": getattr(cv2, OPENCV_BORDERS[padding_mode]), "borderValue": colour}
    expected = cv2.remap(x, columns, rows, getattr(cv2, OPENCV_FILTERS[mode]), **border)
    options = {"mode": mode, "padding_mode": padding_mode, "fill": colour, "channels_last": True}
    assert_close(cann_ops.warp(x, coordinates=points, **options), np.float64(expected), error)


@pytest.mark.parametrize("mode", OPENCV_FILTERS)
def test_against_opencvs_perspective(cv2, mode):
    rows, columns = np.indices((60, 80))
    x = np.float32(np.sin(rows / 5) + np.cos(columns / 7))
    matrix = np.array([[0.9, 0.2, -3], [-0.1, 1.1, 4], [0.002, -0.003, 1]])
    flags = getattr(cv2, OPENCV_FILTERS[mode]) | cv2.WARP_INVERSE_MAP
    expected = cv2.warpPerspective(x, matrix, (70, 50), None, flags, cv2.BORDER_REPLICATE)
    options = {"output_shape": (50, 70), "mode": mode, "padding_mode": "border"}
    result = cann_ops.warp(x, matrix=matrix[[1, 0, 2]][:, [1, 0, 2]], **options)
    assert_close(result, np.float64(expected), (1 / 5 + 1 / 7) / 32)


def test_the_manuals_nifti_recipe_keeps_the_last_slice():
    """A header holds 0.45 as a float32, which is a little less."""
    source, target = np.diag([1, 1, np.float32(0.45), 1]), np.diag([1, 1, 0.9, 1])
    onto = {"matrix": np.linalg.inv(source) @ target, "output_shape": (4, 5, 101)}
    for padding_mode, last in ("extent", 1), ("hard", 0):
        voxels = cann_ops.warp(
            np.ones((4, 5, 201)), mode="spline", padding_mode=padding_mode, **onto
        )
        np.testing.assert_allclose(voxels[..., -1], last)


@pytest.mark.parametrize("new", [(17, 23), (1, 2), (299, 400)])
def test_opencv_agrees_on_the_mean_by_overlap(new):
    import cv2

    x = np.random.default_rng(0).random((300, 401, 3), np.float32)
    ours = cann_ops.resize(x, new, "area", antialias=True, channels_last=True)
    theirs = cv2.resize(x, new[::-1], interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
