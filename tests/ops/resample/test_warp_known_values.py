"""Small inputs on which resampling code goes wrong, each with its right value."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cann_ops
from tests import reference
from tests.cases import covering
from tests.ops.calls import BLENDS, EDGES, PICKS, Warp
from tests.routes import expecting, forcing
from tests.support import LAYOUTS, assert_same_bits

pytestmark = pytest.mark.usefixtures("level")

every_mode = pytest.mark.parametrize("mode", BLENDS + PICKS)
every_padding = pytest.mark.parametrize("padding_mode", EDGES)
both_widths = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def along_a_row(values, positions, dtype=np.float64, **options):
    coordinates = [np.zeros(len(positions)), positions]
    return cann_ops.warp(np.array([values], dtype), coordinates=coordinates, **options)


@covering(every_mode, both_widths, padding_mode=["zeros", "hard", "extent"])
def test_a_rotation_of_180_degrees_by_computed_sines_keeps_its_rim(mode, dtype, padding_mode):
    rotation = np.array([[np.cos(np.pi), -np.sin(np.pi)], [np.sin(np.pi), np.cos(np.pi)]])
    matrix = np.column_stack([rotation, 49.5 - rotation @ [49.5, 49.5]])
    x, options = np.ones((100, 100), dtype), {"mode": mode, "padding_mode": padding_mode}
    assert_array_equal(cann_ops.warp(x, matrix=matrix, fill=np.nan, **options), x)


@every_mode
@pytest.mark.parametrize("rows", [3, 4])
def test_a_scan_resampled_onto_its_own_grid_is_itself(mode, rows):
    affine = np.array([[-0.9, 0.1, 0.03, 90.3], [0.1, 0.9, -0.2, -126.7], [0, 0.07, 3.3, -72.1]])
    affine = np.vstack([affine, [0, 0, 0, 1]])
    matrix = (np.linalg.inv(affine) @ affine)[:rows]
    x = np.asfortranarray(np.random.default_rng(0).random((12, 18, 9), np.float32))
    for engine in "copy", "sampler":
        with forcing(engine):
            assert_same_bits(cann_ops.warp(x, matrix=matrix, mode=mode, fill=np.nan), x)


@covering(mode=["nearest", "vote", "label"], layout=LAYOUTS)
def test_a_tie_has_one_answer_in_every_layout(mode, layout):
    x = LAYOUTS[layout](np.arange(9).reshape(3, 3))
    # Pixel [1, 2] reads row 0.7 + 0.2 + 0.6.
    result = cann_ops.warp(x, matrix=[[0.7, 0.1, 0.6], [0, 1, 0]], mode=mode)
    assert result[1, 2] == (5 if mode == "label" else 8)


@both_widths
@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_only_rounding_error_is_snapped(dtype, mode):
    def first_pixel(shift, padding_mode):
        options = {"mode": mode, "padding_mode": padding_mode, "fill": 9}
        matrix = [[1, 0, 0], [0, 0.3, shift]]
        return cann_ops.warp(np.ones((1, 4), dtype), matrix=matrix, **options)[0, 0]

    assert [first_pixel(-error, "hard") for error in (1e-10, 1e-8)] == [1, 9]
    assert [first_pixel(-0.5 - error, "extent") for error in (1e-10, 1e-8)] == [1, 9]


def test_a_flat_region_stays_flat():
    assert cann_ops.warp(np.full((2, 2), 6, "f4"), coordinates=[[0], [0.1]]) == 6


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_blend_with_infinity_is_infinite(dtype):
    values = [np.inf, 0, -np.inf, -np.inf]
    result = along_a_row(values, [0, 0.5, 1, 1.5, 2.25], dtype)
    assert result.tolist() == [np.inf, np.inf, 0, -np.inf, -np.inf]


@both_widths
def test_a_blend_of_the_largest_numbers_does_not_overflow(dtype):
    top = np.finfo(dtype).max
    assert along_a_row([-top, top, top], [0.5, 1.3], dtype).tolist() == [0, top]


def test_a_thin_line_survives_a_vote():
    x = np.zeros((8, 8), np.uint8)
    x[3] = 1
    halve = {"matrix": [[2, 0, 0.5], [0, 2, 0.5]], "output_shape": (4, 4)}
    assert cann_ops.warp(x, mode="vote", **halve).sum(axis=1).tolist() == [0, 4, 0, 0]
    assert not cann_ops.warp(x, mode="label", **halve).any()


def test_a_tie_that_the_nearest_pixel_has_lost_goes_to_the_smallest():
    x = np.array([[[5, 5], [5, 3]], [[3, 3], [1, 9]]])
    assert cann_ops.warp(x, coordinates=[0.5, 0.5, 0.5], mode="vote") == 3


@pytest.mark.parametrize("layout", ["dense", "fortran", "gaps-between-rows"])
def test_many_channel_axes_of_tiny_images(layout):
    call = Warp((100, 8, 2, 2, 8, 8), (8, 8), "matrix")
    call.check(call.map(LAYOUTS[layout]).run())


@covering(
    pytest.mark.parametrize(
        ("padding_mode", "expected"),
        [
            ("zeros", [9, 9, 1, 2, 4, 9, 9]),
            ("border", [1, 1, 1, 2, 4, 4, 4]),
            ("reflection", [2, 1, 1, 2, 4, 4, 2]),
            ("mirror", [4, 2, 1, 2, 4, 2, 1]),
            ("wrap", [2, 4, 1, 2, 4, 1, 2]),
            ("hard", [9, 9, 1, 2, 4, 9, 9]),
            ("extent", [9, 9, 1, 2, 4, 9, 9]),
        ],
    ),
    every_mode,
)
def test_what_lies_outside(mode, padding_mode, expected):
    result = along_a_row([1, 2, 4], range(-2, 5), mode=mode, padding_mode=padding_mode, fill=9)
    assert_allclose(result, expected, rtol=1e-14)


def test_where_hard_and_extent_end():
    positions = [-0.51, -0.5, -0.01, 0, 2, 2.01, 2.49, 2.5]
    hard, extent = (
        along_a_row([1, 2, 4], positions, padding_mode=edge, fill=9) for edge in ("hard", "extent")
    )
    assert hard.tolist() == [9, 9, 9, 1, 4, 9, 9, 9]
    assert extent.tolist() == [9, 1, 1, 1, 4, 4, 4, 9]


@covering(every_mode, every_padding)
def test_non_finite_positions(mode, padding_mode):
    options = {"mode": mode, "padding_mode": padding_mode, "fill": 9}
    expected = [9, 9, 9] if padding_mode in ("zeros", "hard", "extent") else [1, 1, 1]
    if padding_mode == "border":
        expected[2] = 4
    assert_allclose(along_a_row([1, 2, 4], [np.nan, -np.inf, np.inf], **options), expected, 1e-14)


@every_mode
@pytest.mark.parametrize("order", "CF")
def test_a_wild_displacement_moves_only_its_own_axis(mode, order):
    x, field = np.asarray(np.arange(9.0).reshape(3, 3), order=order), np.zeros((2, 3, 3))
    field[0, 1, 2] = np.inf
    result = cann_ops.warp(x, displacement=field, mode=mode, padding_mode="border")
    assert_allclose(result[1, 2], 8)


def test_keys_kernel():
    result = along_a_row([0, 0, 32, 0, 0], [0.5, 1.5, 2, 2.5, 3.5], mode="bicubic")
    assert result.tolist() == [-3, 19, 32, 19, -3]


def test_the_prefilter_is_exact_on_a_short_axis():
    result = along_a_row([1e8, 1e8], [0, 1], mode="spline", padding_mode="reflection")
    assert_allclose(result, 1e8, rtol=1e-15)


@pytest.mark.parametrize("mode", BLENDS)
def test_the_last_sample_of_a_zoom_is_not_outside(mode):
    zoom = {"matrix": [[1, 0, 0], [0, 7 / 25, 0]], "output_shape": (1, 26)}
    assert_allclose(
        cann_ops.warp(np.ones((1, 8)), **zoom, mode=mode, padding_mode="hard"), 1, 1e-14
    )


@pytest.mark.parametrize("fill", [np.nan, np.inf])
@pytest.mark.parametrize("engine", ["sampler", "separable"])
def test_a_non_finite_fill_stays_out_of_the_prefilter(fill, engine):
    x, matrix = np.ones((30, 30)), [[1, 0, 0.5], [0, 1, 0.5]]
    expected = np.pad(x[1:, 1:], (0, 1), constant_values=fill)
    with forcing(engine):
        assert_allclose(cann_ops.warp(x, matrix=matrix, mode="spline", fill=fill), expected, 1e-14)


def test_a_splines_taps_and_prefilter_share_one_boundary_mode():
    result = along_a_row([0, 1, 2], [2, 3, 2.5], mode="spline", padding_mode="border")
    assert_allclose(result, [2, 2, 2.073557], atol=5e-7)


@pytest.mark.parametrize("mode", ["spline", "bicubic"])
def test_overshoot_saturates(mode):
    step = [0, 0, 0, 255, 255, 255]
    result = along_a_row(step, [1.5, 3.5], np.uint8, mode=mode, padding_mode="mirror")
    assert result.tolist() == [0, 255]


@every_padding
def test_a_spline_at_whole_pixels_is_not_its_coefficients(padding_mode):
    x = np.array([[0.0, 0, 6, 0, 0]])
    options = {"mode": "spline", "padding_mode": padding_mode}
    for engine in "copy", "sampler":
        with forcing(engine):
            assert_array_equal(cann_ops.warp(x, matrix=np.eye(2, 3), **options), x)
    assert_allclose(cann_ops.warp(x, coordinates=np.indices(x.shape), **options), x, atol=1e-14)


@covering(every_mode, scale=[1, -1, 1e-30, -3e30])
def test_beyond_the_horizon_lies_the_fill(mode, scale):
    # The divisor is 0 in row 8. Above that, both signs flip, and the quotient is inside again.
    matrix = scale * np.array([[0.5, 0, -5], [1, 0, -8], [0.125, 0, -1]])
    result = cann_ops.warp(np.ones((40, 40), np.uint8), matrix=matrix, mode=mode, fill=9)
    assert (result[:9] == 9).all() and (result[10:] == 1).all()


@every_mode
def test_a_last_row_that_only_scales_is_divided_by(mode):
    call = Warp((9, 11), (8, 21), "matrix", mode=mode)
    call.check(call.run(matrix=-4 * np.vstack([call["matrix"], [0, 0, 1]])))


def test_a_last_row_counts_as_affine_only_if_it_moves_nothing():
    x = np.float32(np.indices((2, 3000))[1])
    for slope, is_affine in (1e-12, True), (1e-7, False):
        matrix = np.array([[1, 0, 0], [0, 1, 0], [0, slope, 1]])
        expected = x if is_affine else reference.warp(x, matrix=matrix)
        assert_allclose(cann_ops.warp(x, matrix=matrix), expected, rtol=0 if is_affine else 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_cubic_wholly_outside_gives_exactly_the_fill(dtype):
    points = [np.linspace(-4.9, -2.1, 99), np.full(99, 3.0)]
    result = cann_ops.warp(np.zeros((8, 8), dtype), coordinates=points, mode="bicubic", fill=1000)
    assert (result == 1000).all()


@pytest.mark.parametrize("shift", [0.3, 0.5, 0.5 - 1e-5, -0.5, -0.7, 5.3, 300.2])
def test_a_nearest_shift_is_a_copy_unless_it_ties(shift):
    x = np.random.default_rng(0).integers(0, 256, (19, 20), np.uint8)
    options = {"matrix": [[1, 0, shift], [0, -1, 19 - shift]], "mode": "nearest", "fill": 7}
    with expecting("pick" if abs(shift) == 0.5 else "copy", preferred="copy"):
        assert_array_equal(cann_ops.warp(x, **options), reference.warp(x, **options))


@pytest.mark.kernels
@covering(dtype=["u1", "i2", "f4", "f8"], width=[15, 16, 17, 33, 63, 64, 65, 130])
def test_flips_round_a_vectors_length(dtype, width):
    # NumPy makes any copy of under 2 KiB, and shuffles need 16 rows for each byte of a pixel.
    x = np.random.default_rng(0).integers(0, 256, (140, width)).astype(dtype)
    for engine in "copy", "pick":
        with forcing(engine):
            assert_array_equal(cann_ops.warp(x, matrix=[[1, 0, 0], [0, -1, width - 1]]), x[:, ::-1])
