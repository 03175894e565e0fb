"""Inputs that are easy to get wrong, and those on which we differ from SciPy on purpose."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal

from cann_ops import ndimage
from cann_ops.ndimage._geometry import cosine_and_sine
from tests.cases import covering
from tests.ndimage.definition import MODES

pytestmark = pytest.mark.usefixtures("level")


@pytest.mark.parametrize("order", [2, 3, 4, 5])
def test_the_prefilter_is_exact_on_short_axes(order):
    x = [1e8, 1e8]
    assert_allclose(ndimage.map_coordinates(x, [[0, 1]], order=order, mode="reflect"), x, 1e-14)
    assert_allclose(ndimage.spline_filter(x, order, mode="reflect"), x, 1e-14)


@pytest.mark.parametrize("order", range(6))
def test_the_last_sample_of_a_zoom_is_not_outside(order):
    assert_allclose(ndimage.zoom(np.ones(8), 26 / 8, order=order), np.ones(26), 1e-14)
    assert ndimage.zoom(np.arange(8), 26 / 8, order=order, mode="wrap")[-1] == 7


@pytest.mark.parametrize("order", [0, 1, 3])
def test_a_rotation_by_computed_sines_loses_no_pixel(order):
    cosine, sine = np.cos(np.pi), np.sin(np.pi)
    matrix, x = np.array([[cosine, sine], [-sine, cosine]]), np.arange(1e4).reshape(100, 100)
    offset = 49.5 - matrix @ [49.5, 49.5]
    rotated = ndimage.affine_transform(x, matrix, offset, order=order, cval=np.nan)
    assert_allclose(rotated, x[::-1, ::-1], atol=1e-9)


@pytest.mark.parametrize("cval", [np.nan, np.inf])
def test_a_cval_that_is_not_finite_stays_out_of_the_prefilter(cval):
    x, options = np.ones((30, 30)), {"mode": "grid-constant", "cval": cval}
    for moved in [
        ndimage.shift(x, 0.5, **options),
        ndimage.map_coordinates(x, np.indices(x.shape) - 0.5, **options),
    ]:
        assert_allclose(moved[1:, 1:], 1, 1e-14)
        assert_array_equal([moved[0], moved[:, 0]], cval)


def test_the_lowest_float32_as_cval_does_not_overflow():
    x, cval = np.ones((20, 20), np.float32), np.finfo(np.float32).min
    options = {"output": np.float32, "mode": "grid-constant", "cval": cval}
    for function in ndimage.shift, ndimage.rotate:
        result = function(x, 0.5, **options)
        assert np.isfinite(result).all()
        assert_array_equal(result, function(x.astype(float), 0.5, **options))


def test_taps_and_prefilter_share_one_boundary_mode():
    result = ndimage.map_coordinates([0.0, 1, 2], [[2, 3, 2.5]], mode="nearest")
    assert_allclose(result, [2, 2, 2.073557], atol=1e-6)


def test_overshoot_saturates():
    x = np.array([0, 0, 0, 255, 255, 255], np.uint8)
    assert ndimage.map_coordinates(x, [[1.5, 3.5]], mode="mirror").tolist() == [0, 255]


def test_whole_pixels_are_blurred_only_without_the_prefilter():
    assert ndimage.shift([0, 0, 6, 0, 0], 0).tolist() == [0, 0, 6, 0, 0]
    assert ndimage.shift([0, 0, 6, 0, 0], 0, prefilter=False).tolist() == [0, 1, 4, 1, 0]
    assert ndimage.zoom([0, 0, 6, 0, 0], 1, prefilter=False).tolist() == [0, 1, 4, 1, 0]


def test_a_zooms_shape_is_rounded():
    assert ndimage.zoom(np.ones((11, 25)), (15 / 11, 29 / 25)).shape == (15, 29)


def test_complex_data_is_zoomed_by_its_edges_too():
    result = ndimage.zoom([0, 4j, 8j], 2, order=1, mode="nearest", grid_mode=True)
    assert result.tolist() == [0, 1j, 3j, 5j, 7j, 8j]


def test_zooming_labels():
    on_edges = ndimage.zoom([0, 1, 2], 3, order=0, mode="grid-constant", grid_mode=True)
    assert on_edges.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert ndimage.zoom([0, 1, 2], 3, order=0).tolist() == [0, 0, 1, 1, 1, 1, 2, 2, 2]


@pytest.mark.parametrize("layout", ["C", "F"])
def test_a_tie_falls_as_in_scipy_in_every_layout(layout):
    x, out = np.asarray(np.arange(9).reshape(3, 3), order=layout), np.empty((3, 3), int, layout)
    ndimage.affine_transform(x, [[0.7, 0.1, 0.6], [0, 1, 0]], output=out, order=0)
    assert out[1, 2] == 5  # 0.6 + 0.7 + 0.2 is just under 1.5


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("angle", [30, 45, -60, 150, 1110])
def test_rotated_labels_are_scipys(angle, mode):
    labels = np.random.default_rng(0).integers(0, 200, (201, 200), np.uint8)
    options = {"order": 0, "mode": mode}
    # Only the rim may differ, where SciPy's rounding loses a sample.
    differ = ndimage.rotate(labels, angle, **options) != scipy.ndimage.rotate(
        labels, angle, **options
    )
    assert differ.sum() <= 4 * (mode in ("constant", "wrap"))


def test_sines_have_scipys_last_bits():
    angles = [*np.arange(-720, 720, 0.5), *np.random.default_rng(0).uniform(-1e4, 1e4, 2000)]
    expected = np.stack([scipy.special.cosdg(angles), scipy.special.sindg(angles)], 1)
    assert_array_equal([cosine_and_sine(angle) for angle in angles], expected)


RESAMPLINGS = [
    partial(ndimage.zoom, zoom=1.2, mode="mirror"),
    partial(ndimage.rotate, angle=10, mode="nearest"),
    partial(ndimage.shift, shift=0.3, mode="grid-wrap"),
]


@covering(function=RESAMPLINGS, order=range(6), value=[10, -3.4e38, 1e-36, 1e-42])
def test_flat_float32_stays_flat_at_every_order(value, order, function):
    assert (function(np.full((64, 64), value, np.float32), order=order) == np.float32(value)).all()


@pytest.mark.parametrize("function", RESAMPLINGS)
def test_a_corner_of_no_data_stays_local(function):
    x = np.ones((256, 256), np.float32)
    x[:4, :4] = -3.4e38
    result = function(x)
    assert not np.isnan(result).any()
    assert_array_equal(result[110:170, 110:170], 1)


@pytest.mark.parametrize("order", [0, 1, 3])
def test_a_mask_whose_true_bytes_are_255(order):
    mask = np.full((40, 40), 255, np.uint8).view(bool)
    assert ndimage.zoom(mask, 1.7, order=order).all()
    assert ndimage.rotate(mask, 20, order=order, mode="mirror").all()


@pytest.mark.parametrize(
    ("dtype", "shape", "call"),
    [
        ("i2", (99,) * 3, partial(ndimage.map_coordinates, coordinates=np.ones((3, 99)) / 3)),
        ("?", (150,) * 3, partial(ndimage.affine_transform, matrix=np.eye(3) + 0.1)),
        ("f4", (50, 50, 50, 8), partial(ndimage.affine_transform, matrix=np.eye(4) / 2)),
    ],
)
def test_a_few_points_convert_no_whole_input(dtype, shape, call):
    x = np.ones(shape, dtype)
    patch = {"output_shape": (8,) * x.ndim} if "matrix" in call.keywords else {"output": float}
    tracemalloc.start()
    assert call(x, order=1, **patch).all()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 10


def test_flat_regions_stay_flat():
    x = np.full((2, 2), 6, np.float32)
    assert ndimage.map_coordinates(x, [[0], [0.1]], order=1) == 6
    assert (ndimage.zoom(x, 7.3, order=1) == 6).all()


def test_a_nan_of_weight_0_is_ignored():
    x = np.array([1, np.nan, 3])
    assert_array_equal(ndimage.map_coordinates(x, [[0, 0.5, 2]], order=1), x)
    assert_array_equal(ndimage.shift(x, 0, order=1), x)
    assert np.isnan(ndimage.shift(x, 0.5, mode="mirror")).all()


@pytest.mark.parametrize("mode", MODES)
def test_labels_keep_all_64_bits(mode):
    x = np.full((3, 3), 2**60 + 1)
    assert (ndimage.zoom(x, 2, order=0, mode=mode) == 2**60 + 1).all()
    assert ndimage.rotate(x, 10, order=0, mode=mode)[1, 1] == 2**60 + 1
    assert ndimage.map_coordinates(x[0], [[0.2]], order=0, mode=mode) == 2**60 + 1


def test_narrow_integers_as_arguments_do_not_overflow():
    assert ndimage.shift([1, 2, 3], np.array([1], np.uint8)).tolist() == [0, 1, 2]
    assert ndimage.zoom(np.ones(200), np.uint8(2)).shape == (400,)


def test_a_diagonal_may_hold_zeros():
    assert ndimage.affine_transform([[1, 2], [3, 4]], [0, 1], [1, 0]).tolist() == [[3, 4], [3, 4]]


def test_nan_is_stored_in_an_integer_as_0():
    assert ndimage.shift(np.ones(2, np.int32), 1, cval=np.nan).tolist() == [0, 1]
