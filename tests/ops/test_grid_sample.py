"""grid_sample and its gradients, on images and volumes."""

import itertools

import numpy as np
import pytest

import cann_ops
from tests.cases import covering
from tests.ops.calls import GridSample, GridSampleBackward
from tests.support import (
    CHANNEL_COUNTS,
    FLOATS,
    HUGE,
    INTEGERS,
    NON_FINITE,
    PADDINGS,
    POINT_COUNTS,
    SAMPLERS,
    assert_close,
    assert_same_bits,
    epsilon,
    largest,
    sprinkle,
)

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("level")]

every_sampler = pytest.mark.parametrize(("k", "mode"), SAMPLERS)
# The kernels are specialised for each direction, rank and mode, so the three count as one factor.
every_kernel = pytest.mark.parametrize(
    ("make", "k", "mode"),
    [(make, *sampler) for make in (GridSample, GridSampleBackward) for sampler in SAMPLERS],
)
every_padding = pytest.mark.parametrize("padding_mode", PADDINGS)
every_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
both_ranks = pytest.mark.parametrize("k", [2, 3])


def row(k, count):
    return (1,) * (k - 1) + (count,)


def along_a_row(k, values, coordinates, dtype=np.float32, **options):
    """Sample one row of pixels, with corners aligned."""
    grid = np.zeros((1, *row(k, len(coordinates)), k), np.float32)
    grid[..., 0] = coordinates
    x = np.array(values, dtype).reshape(1, 1, *row(k, -1))
    return cann_ops.grid_sample(x, grid, align_corners=True, **options).ravel().tolist()


@covering(every_kernel, every_padding, every_float)
def test_every_mode_and_type(make, k, mode, padding_mode, dtype):
    for channels, align_corners, reach in [
        (2, False, 1.5),
        (9, True, 1.5),
        (1, True, 6),
        (8, False, 6),
    ]:
        options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
        make((2, channels, *(4, 5, 8)[-k:]), (3, 5, 7)[-k:], dtype, reach=reach, **options).verify()


@covering(every_kernel, dtype=FLOATS[1:], channels=CHANNEL_COUNTS)
def test_channel_counts(make, k, mode, dtype, channels):
    # Whether the input is worth repacking depends on how many points read it.
    for size, points in ((6, 11, 13), (1, 1, 3)), ((2, 3, 4), (2, 5, 9)):
        make((1, channels, *size[-k:]), points[-k:], dtype, mode=mode, reach=1.125).verify()


@both_ranks
@covering(every_float, specials=[[], NON_FINITE])
def test_a_few_channels_together_give_the_bits_of_each_alone(k, dtype, specials, as_if_large):
    as_if_large(True)
    for channels in range(2, 17):
        call = GridSample((2, channels, *(3, 4, 5)[-k:]), row(k, 61), dtype, reach=1.125)
        if specials:
            call = call.map(lambda x: sprinkle(np.random.default_rng(0), x, specials, 0.02), ["x"])
        call.verify()
        alone = [call.run(x=call["x"][:, [channel]]) for channel in range(channels)]
        np.testing.assert_array_equal(call.run().astype(float), np.hstack(alone).astype(float))


@covering(every_sampler, make=[GridSample, GridSampleBackward], channels=[1, 9], count=POINT_COUNTS)
def test_point_counts(make, k, mode, channels, count, threads):
    threads(3)
    make((2, channels, *(3, 4, 5)[-k:]), row(k, count), mode=mode).verify()


@covering(
    every_kernel,
    every_padding,
    size=[(1, 1, 1), (2, 2, 2), (1, 2, 3), (2, 3, 4), (3, 4, 1), (4, 1, 2)],
)
def test_axes_of_1_to_4_pixels(make, k, mode, padding_mode, size):
    for align_corners in False, True:
        options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
        make((1, 2, *size[-k:]), row(k, 70), reach=3, **options).verify()


@covering(every_kernel, every_float, channels=[1, 9])
def test_a_smooth_grid_over_many_tiles(make, k, mode, dtype, channels, threads):
    # Whole tiles are inside the input, and each touches only a part of it.
    threads(3)
    size = (33, 40) if k == 2 else (9, 10, 16)
    call = make((1, channels, *size), size, dtype, mode=mode)
    identity = np.stack(np.meshgrid(*(np.linspace(-0.8, 0.8, n) for n in size), indexing="ij"))
    call.replace(grid=np.moveaxis(identity[::-1], 0, -1)[None].astype(dtype)).verify()


@covering(every_kernel, every_float)
def test_grids_of_any_type(make, k, mode, dtype):
    call = make((1, 2, *(4, 5, 8)[-k:]), row(k, 37), dtype, mode=mode)
    for grid_type in FLOATS:
        call.map(lambda grid, to=grid_type: grid.astype(to), ["grid"]).verify()


@pytest.mark.parametrize("grid_type", INTEGERS, ids=str)
def test_integer_grids(grid_type):
    call = GridSample((1, 2, 4, 5), (3, 7), padding_mode="reflection", reach=3)
    call.replace(grid=np.abs(call["grid"]).astype(grid_type)).verify()


@covering(every_kernel, padding_mode=["zeros", "border"], types=["ff", "fd", "df", "dd", "ef"])
def test_arbitrary_coordinates_keep_their_precision(make, k, mode, padding_mode, types):
    # On a long axis, any other type or order of scaling moves a point by more than is allowed.
    for align_corners in (False, True):
        options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
        call = make((1, 1, *(2, 3, 1001)[-k:]), row(k, 300), types[0], **options)
        grid = np.random.default_rng(0).uniform(-1.1, 1.1, call["grid"].shape)
        call.replace(grid=grid.astype(types[1])).verify()


@pytest.mark.parametrize(("k", "mode"), [(2, "bilinear"), (2, "bicubic"), (3, "bilinear")])
@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
@pytest.mark.parametrize("align_corners", [False, True])
def test_arbitrary_coordinates_reflect(k, mode, dtype, align_corners):
    options = {"mode": mode, "padding_mode": "reflection", "align_corners": align_corners}
    call = GridSample((1, 2, *(3, 6, 7)[-k:]), row(k, 500), dtype, **options)
    grid = np.random.default_rng(0).uniform(-9, 9, call["grid"].shape).astype(dtype)
    # Folding rounds a position of up to 35 pixels twice, and neighbours differ by twice the peak.
    folding = k * 35 * epsilon(dtype) * 2 * largest(call["x"])
    assert_close(call.run(grid=grid), call.define(grid=grid), call.error() + folding)


@covering(every_kernel, every_padding, dtype=FLOATS[1:])
def test_wild_coordinates(make, k, mode, padding_mode, dtype):
    # Where a huge position reflects to is lost in its rounding.
    wild = NON_FINITE if padding_mode == "reflection" else NON_FINITE + HUGE
    rng = np.random.default_rng(0)
    for channels, align_corners in itertools.product([1, 9], [False, True]):
        options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
        call = make((1, channels, *(3, 4, 5)[-k:]), row(k, 150), dtype, **options)
        call.replace(grid=sprinkle(rng, call["grid"], wild, 0.3)).verify()


@covering(every_sampler, every_padding, every_float)
def test_huge_coordinates_stay_inside_an_image_of_ones(k, mode, padding_mode, dtype):
    grid = np.float32(list(itertools.product(HUGE, repeat=k))).reshape(1, *row(k, -1), k)
    x = np.ones((1, 2, *(3, 4, 5)[-k:]), dtype)
    for align_corners in (False, True):
        result = cann_ops.grid_sample(x, grid, mode, padding_mode, align_corners)
        assert_close(result, np.full(result.shape, float(padding_mode != "zeros")), 1e-5)
        grad = cann_ops.grid_sample_backward(result, x, grid, mode, padding_mode, align_corners)
        assert grad.x.sum(dtype=float) == pytest.approx(result.sum(dtype=float), rel=0.01)
        assert_close(grad.grid, np.zeros(grid.shape), 1e-4)


@covering(every_kernel, every_padding, every_float)
def test_only_corners_inside_spread_nan(make, k, mode, padding_mode, dtype):
    rng = np.random.default_rng(0)
    for channels in (1, 9):
        options = {"mode": mode, "padding_mode": padding_mode}
        call = make((3, channels, *(4, 8, 8)[-k:]), row(k, 200), dtype, **options)
        call.replace(x=sprinkle(rng, call["x"], NON_FINITE, 0.05 / channels)).verify()


@every_sampler
@pytest.mark.parametrize("channels", [1, 9])
def test_a_nan_gradient_reaches_only_its_own_corners(k, mode, channels):
    call = GridSampleBackward((2, channels, *(4, 8, 16)[-k:]), row(k, 60), mode=mode)
    rng = np.random.default_rng(0)
    call.map(lambda grad: sprinkle(rng, grad, NON_FINITE), ["grad_output"]).verify()


@pytest.mark.parametrize(("padding_mode", "expected"), [("zeros", 0), ("border", 4)])
@both_ranks
def test_an_infinite_coordinate(k, padding_mode, expected):
    x = np.arange(9, 0, -1, dtype=np.float32).reshape(1, 1, *(1, 3, 3)[-k:])
    grid = np.float32([np.inf, 0, 0][:k]).reshape(1, *row(k, 1), k)
    assert cann_ops.grid_sample(x, grid, "bilinear", padding_mode, True).item() == expected


@both_ranks
def test_a_blend_is_a_weighted_sum_and_not_a_difference(k):
    assert along_a_row(k, [np.inf, 0], [0]) == [np.inf]
    assert along_a_row(k, [0, -np.inf], [0]) == [-np.inf]
    assert along_a_row(k, [1e8, 1], [1]) == [1]
    assert along_a_row(k, [3e38, -3e38], [0]) == [0]


@every_sampler
def test_reflection_on_a_single_pixel(k, mode):
    result = along_a_row(k, [5], [-7, -1, 0, 0.3, 2], mode=mode, padding_mode="reflection")
    assert result == [5] * 5


@both_ranks
@every_float
def test_nearest_rounds_half_to_even(k, dtype):
    halves = [-0.75, -0.25, 0.25, 0.75] * 9
    assert along_a_row(k, range(5), halves, dtype, mode="nearest") == [0, 2, 2, 4] * 9


def test_bicubic_border_clamps_each_tap_and_not_the_point():
    # At -0.5 the taps are pixels 0, 0, 0 and 1, and the last weighs -3/32.
    assert along_a_row(2, [0, 32, 0], [-1.5], mode="bicubic", padding_mode="border") == [-3]


@both_ranks
@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_half_types_are_the_float32_result_rounded_once(k, dtype):
    call = GridSample((1, 3, *(2, 200, 301)[-k:]), row(k, 999), dtype)
    call = call.replace(grid=np.random.default_rng(0).uniform(-1, 1, call["grid"].shape))
    call.map(lambda grid: grid.astype(dtype), ["grid"]).verify()
    call.map(np.float32, ["grid"]).verify()


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_halfway_between_all_neighbouring_half_values(dtype):
    # Each midpoint is exact in float32 and a tie in the half type; subnormal float32 aside.
    values = np.arange(0 if dtype == np.float16 else 0x100, 0x7BFF, dtype=np.uint16).view(dtype)
    pairs = np.stack([values[:-1], values[1:]], axis=-1)
    x = np.stack([pairs, -pairs])[:, :, None]
    result = cann_ops.grid_sample(x, np.zeros((2, 1, 1, 2), np.float32))
    assert_same_bits(result, x.astype(np.float64).mean(-1, keepdims=True).astype(dtype))


@covering(every_sampler, channels=[2, 9], wrt=[[], ["x"], ("grid",), {"x", "grid"}])
def test_only_the_gradients_asked_for(k, mode, channels, wrt):
    call = GridSampleBackward((2, channels, *(3, 4, 5)[-k:]), row(k, 50), mode=mode)
    result, exact, error = call.run(wrt=wrt), call.define(), call.error()
    for name, gradient in result._asdict().items():
        if name in wrt:
            assert_close(gradient, getattr(exact, name), error[name])
        else:
            assert gradient is None
