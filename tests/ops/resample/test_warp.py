"""warp against the reference, on small inputs."""

import itertools

import numpy as np
import pytest

import cann_ops
from tests import reference
from tests.cases import covering
from tests.ops.calls import BLENDS, EDGES, PERIODIC_EDGES, PICKS, Warp
from tests.routes import forcing
from tests.support import (
    CHANNEL_COUNTS,
    FLOATS,
    HUGE,
    INTEGERS,
    LAYOUTS,
    NON_FINITE,
    POINT_COUNTS,
    REALS,
    assert_close,
    assert_same_bits,
    random,
    sprinkle,
)

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("level")]

every_mode = pytest.mark.parametrize("mode", BLENDS + PICKS)
every_padding = pytest.mark.parametrize("padding_mode", EDGES)
every_source = pytest.mark.parametrize("source", Warp.SOURCES)
every_type = pytest.mark.parametrize("dtype", REALS, ids=str)
both_ranks = pytest.mark.parametrize("k", [2, 3])
# The kernel is specialised for each rank and mode, so the two count as one factor.
every_sampler = pytest.mark.parametrize(("k", "mode"), [*itertools.product([2, 3], BLENDS + PICKS)])

POSITION_ERROR = 1e-3
# Linear blends have code for each type and count of interleaved channels.
INTERLEAVED = [
    *(("bilinear", channels) for channels in (2, 3, 4)),
    *zip([*BLENDS[1:], *PICKS], [3, 4, 3, 2, 4], strict=True),
]


def along_a_row(values, dtype, positions, **options):
    coordinates = [np.zeros(len(positions)), positions]
    return cann_ops.warp(np.array([values], dtype), coordinates=coordinates, **options).tolist()


@covering(every_sampler, every_type, every_source, every_padding)
def test_every_type_source_and_padding(k, mode, dtype, source, padding_mode):
    options = {"padding_mode": padding_mode, "fill": 1}
    Warp((1, 2, *(4, 5, 6)[-k:]), (3, 6, 11)[-k:], source, dtype, mode, **options).verify()


@covering(both_ranks, every_mode, every_source, count=POINT_COUNTS)
def test_row_lengths(k, mode, source, count, threads):
    threads(3)
    with forcing("sampler"):
        Warp((3, 4, count + 1)[-k:], (2, 3, count)[-k:], source, mode=mode).verify()


@covering(every_sampler, dtype=[np.uint8, np.float32, np.int64], channels=CHANNEL_COUNTS)
def test_channel_counts(k, mode, dtype, channels):
    Warp((1, channels, *(3, 4, 5)[-k:]), (2, 4, 7)[-k:], "both", dtype, mode, fill=3).verify()


@covering(
    every_sampler,
    every_padding,
    dtype=[np.uint8, np.int16, np.float32],
    size=[(1, 1, 1), (2, 2, 2), (1, 2, 3), (2, 3, 4), (3, 4, 1), (4, 1, 2)],
)
def test_axes_of_1_to_4_pixels(k, mode, padding_mode, dtype, size):
    options = {"padding_mode": padding_mode, "fill": 3}
    Warp(size[-k:], (3, 5, 9)[-k:], "displacement", dtype, mode, **options).verify()


@covering(every_type, pytest.mark.parametrize(("mode", "channels"), INTERLEAVED))
def test_interleaved_images(mode, dtype, channels):
    for source in ("matrix", "displacement"):
        call = Warp((channels, 13, 41), (15, 37), source, dtype, mode, fill=1)
        image = LAYOUTS["dense"](np.moveaxis(call["x"], 0, -1))
        call.check(np.moveaxis(call.run(x=image, channels_last=True), -1, 0))


@covering(
    every_mode,
    every_source,
    shape=[(9, 11), (7, 9, 11), (2, 7, 9, 11)],
    dtype=[np.int16, np.float32],
)
def test_fortran_volumes_with_fields_in_any_order(mode, source, shape, dtype):
    call = Warp(shape, (19, 8, 10)[: len(shape)], source, dtype, mode)
    for order in (
        np.ascontiguousarray,
        np.asfortranarray,
        lambda a: np.moveaxis(np.stack(a, -1), -1, 0),
    ):
        fields = call.map(order, ["displacement", "coordinates"])
        result = fields.run(x=np.asfortranarray(call["x"]))
        assert result.flags.f_contiguous
        call.check(result)


@covering(every_mode, layout=LAYOUTS)
def test_several_channel_axes(mode, layout):
    call = Warp((2, 3, 2, 5, 6), (4, 7), dtype=np.int16, mode=mode)
    call.check(call.map(LAYOUTS[layout]).run())


@covering(both_ranks, points=[(), (1,), (300,), (2, 3, 2, 5)], order="CF")
def test_coordinates_of_any_shape(k, points, order):
    rng = np.random.default_rng(0)
    x = np.asarray(random(rng, (2, *(4, 5, 6)[-k:])), order=order)
    coordinates = rng.uniform(-1, 5, (k, *points))
    exact = reference.warp(x, coordinates=coordinates)
    assert_close(cann_ops.warp(x, coordinates=coordinates, channels_last=False), exact, 1e-5)


@covering(source=["displacement", "coordinates"], field_type=FLOATS + INTEGERS)
def test_fields_of_any_type(source, field_type):
    call = Warp((5, 6, 300), (4, 5, 301), source)
    call.map(lambda field: np.abs(field).astype(field_type), [source]).verify()


@both_ranks
def test_a_square_matrix_and_the_default_output_shape(k):
    call = Warp((4, 5, 6)[-k:], (4, 5, 6)[-k:], "matrix")
    square = np.vstack([call["matrix"], np.eye(k + 1)[-1]])
    call.check(call.run(matrix=square, output_shape=None))


@covering(both_ranks, every_type, mode=["bilinear", "bicubic", *PICKS])
def test_identity_flip_and_shift_are_exact(k, mode, dtype):
    rng = np.random.default_rng(0)
    x, fill = random(rng, (4, 5, 37)[-k:], dtype), 1
    if dtype in FLOATS:
        x, fill = sprinkle(rng, x, NON_FINITE), np.nan
    elif mode in BLENDS and dtype.itemsize == 8:
        x >>= 11  # These blend in float64.
    shifted = np.roll(x, -2, axis=-1)
    shifted[..., -2:] = fill
    for scale, shift, expected in [(1, 0, x), (-1, 36, x[..., ::-1]), (1, 2, shifted)]:
        matrix = np.eye(k, k + 1)
        matrix[-1, -2:] = scale, shift
        positions = reference.warp_positions(x.shape, matrix)
        field = np.float32(positions - np.indices(x.shape))
        for source in ({"matrix": matrix}, {"displacement": field}, {"coordinates": positions}):
            result = cann_ops.warp(x, **source, mode=mode, fill=fill)
            if dtype in FLOATS:
                result, expected = result.astype(np.float64), expected.astype(np.float64)
            np.testing.assert_array_equal(result, expected, strict=True)


@covering(both_ranks, every_source)
def test_positions_do_not_drift_along_100_000_pixels(k, source):
    # A triangle wave of slope 1, so that an error in position is the same error in value.
    size = (1, 1, 100_000)[-k:]
    x = np.float32(np.arange(100_000) % 2).reshape(size)
    matrix, field = np.eye(k, k + 1), np.zeros((k, *size), np.float32)
    matrix[-1, -2:], field[-1] = (0.99991234567, 0.3), 0.123
    arguments = {
        "matrix": {"matrix": matrix},
        "displacement": {"displacement": field},
        "both": {"matrix": matrix, "displacement": field},
        "coordinates": {"coordinates": reference.warp_positions(size, matrix)},
    }[source]
    assert_close(cann_ops.warp(x, **arguments), reference.warp(x, **arguments), POSITION_ERROR)


@covering(both_ranks, every_mode, every_padding, source=["displacement", "both", "coordinates"])
def test_wild_positions(k, mode, padding_mode, source):
    wild = NON_FINITE if padding_mode in PERIODIC_EDGES else NON_FINITE + HUGE
    rng = np.random.default_rng(0)
    for dtype in (np.uint8, np.float32, np.float64):
        options = {"padding_mode": padding_mode, "fill": 7}
        call = Warp((1, 2, *(3, 4, 5)[-k:]), (3, 5, 19)[-k:], source, dtype, mode, **options)
        call.map(lambda a: sprinkle(rng, a, wild), ["displacement", "coordinates"]).verify()


@covering(every_mode, every_padding, value=[*HUGE, 1e308, *NON_FINITE])
def test_a_wild_matrix_reads_only_x_or_fill(mode, padding_mode, value):
    x = LAYOUTS["dense"](np.full((3, 4, 20), 7, np.float32))
    for entry in np.ndindex(3, 4):
        matrix = np.eye(3, 4)
        matrix[entry] = value
        result = cann_ops.warp(x, matrix=matrix, mode=mode, padding_mode=padding_mode, fill=7)
        assert_close(result, np.full(x.shape, 7.0), 1e-5)


@covering(
    both_ranks,
    every_padding,
    dtype=FLOATS,
    fill=[2.5, np.nan, -np.inf],
    mode=["bilinear", "bicubic"],
)
def test_only_corners_with_weight_spread_nan(k, padding_mode, dtype, fill, mode):
    rng = np.random.default_rng(0)
    for channels in (1, 9):
        options = {"padding_mode": padding_mode, "fill": fill, "mode": mode}
        call = Warp(
            (1, channels, *(5, 6, 9)[-k:]), (5, 6, 9)[-k:], "displacement", dtype, **options
        )
        call.replace(
            x=sprinkle(rng, call["x"], NON_FINITE, 0.05 if mode == "bilinear" else 0.01)
        ).verify()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_nearest_rounds_half_up(dtype):
    positions = [-0.75, -0.5, 0.5, 1.5, 2.5, 3.25, 3.5]
    result = along_a_row([1, 2, 3, 4], dtype, positions, mode="nearest", fill=9)
    assert result == [9, 1, 2, 3, 4, 4, 9]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nearest_copies_bits(dtype):
    unsigned = np.dtype(f"u{dtype.itemsize}")
    bits = random(np.random.default_rng(0), (40, 50), unsigned)
    bits[0, :2] = np.array([np.inf, -0.0], dtype).view(unsigned) + np.array([1, 0], unsigned)
    result = cann_ops.warp(bits.view(dtype), matrix=np.eye(2, 3), mode="nearest")
    assert_same_bits(result.view(unsigned), bits)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_round_half_away_from_zero_and_saturate(dtype):
    assert along_a_row([0, 1, 2, 3], dtype, [0.25, 0.5, 1.5, 2.5]) == [0, 1, 2, 3]
    if dtype.kind == "i":
        assert along_a_row([0, -1, -2, -3], dtype, [0.25, 0.5, 1.5, 2.5]) == [0, -1, -2, -3]
    for limit in (np.iinfo(dtype).min, np.iinfo(dtype).max):
        assert along_a_row([limit] * 2, dtype, np.linspace(0, 1, 33)) == [limit] * 33


def test_bool_is_true_from_one_half():
    assert along_a_row([0, 1], bool, [0.49, 0.5, 1.5, 1.51]) == [False, True, True, False]


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_wide_integers_blend_in_float64(dtype):
    assert along_a_row([2**30 + 1, 2**30 + 3], dtype, [0.5]) == [2**30 + 2]
    assert along_a_row([0, 10**9], dtype, [0.123456789]) == [123456789]


@pytest.mark.parametrize("mode", PICKS)
@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_64_bit_values_and_fills_stay_exact(mode, dtype):
    top = np.iinfo(dtype).max
    result = along_a_row([top, top - 1], dtype, [0.25, 0.75, 5], mode=mode, fill=top - 2)
    assert result == [top, top - 1, top - 2]


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS[:4]], ids=str)
def test_a_tie_goes_to_the_smallest_label(dtype):
    result = along_a_row([3, -2, -5, 4], dtype, [-0.5, 0.5, 1.5, 2.5, 3.5], mode="label", fill=1)
    assert result == [1, -2, -5, -5, 1]


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "f4", "f8"])
def test_rounding_does_not_break_a_tie_between_labels(dtype, level):
    # Halfway between the two sheets, each label has half the weight wherever the point is.
    x = np.array([[[1, 2], [2, 2]], [[2, 1], [1, 1]]], dtype)
    points = np.random.default_rng(0).random((3, 5000))
    points[0] = 0.5
    assert (cann_ops.warp(x, coordinates=points, mode="label") == 1).all()
