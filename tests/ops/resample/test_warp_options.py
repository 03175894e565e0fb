"""warp's result type, fills, complex data, perspective and stacks of matrices."""

import itertools

import numpy as np
import pytest

import cann_ops
from tests import reference
from tests.cases import covering
from tests.ops.calls import BLENDS, EDGES, PICKS, Warp
from tests.routes import forcing
from tests.support import (
    LAYOUTS,
    REALS,
    assert_same_bits,
    poisoned,
    random,
)

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("level")]

every_mode = pytest.mark.parametrize("mode", BLENDS + PICKS)
both_ranks = pytest.mark.parametrize("k", [2, 3])
SHIFT = [[1, 0, 0], [0, 1, 0.5]]


@pytest.mark.parametrize("alias", ["linear", "trilinear"])
def test_other_spellings_of_bilinear(alias):
    call = Warp((4, 5, 6), (3, 6, 11))
    assert_same_bits(call.run(mode=alias), call.run())


@covering(every_mode, given=REALS, wanted=REALS, source=Warp.SOURCES)
def test_any_type_gives_any_other(mode, given, wanted, source):
    call = Warp((2, 5, 6), (4, 19), source, given, mode, fill=1).replace(dtype=wanted)
    # Past the range of the narrow types, but not so far that nothing else is seen.
    x = np.random.default_rng(0).choice([-200.25, -3, 0, 1, 77.5, 300], call["x"].shape)
    call.replace(x=reference.converted(x, given)).verify()


@covering(
    every_mode,
    pytest.mark.parametrize(
        ("given", "wanted", "fill"),
        [("i2", "f4", np.nan), ("u1", "f4", -0.5), ("u1", "i4", -70_000), ("f4", "u1", 255)],
    ),
)
def test_the_fill_has_the_results_type(mode, given, wanted, fill):
    x = np.random.default_rng(0).integers(0, 200, (7, 40)).astype(given)
    call = Warp(x.shape, x.shape, "matrix", mode=mode, fill=fill).replace(x=x, dtype=wanted)
    shift, zoom = np.array([[[1, 0, -1], [0, 1, 2]], [[0.5, 0, -2], [0, 1.25, 0]]])
    for matrix, engine in itertools.product([shift, zoom], ["sampler", "separable"]):
        # Tables cannot hold a vote between pixels.
        if not (engine == "separable" and matrix is zoom and mode in ("label", "vote")):
            with forcing(engine):
                call.replace(matrix=matrix).verify()


@pytest.mark.parametrize("mode", PICKS)
def test_wide_integers_are_picked_exactly_into_another_type(mode):
    x = np.array([[2**62 + 1, 2**53 + 1, -5]])
    result = cann_ops.warp(x, matrix=[[1, 0, 0], [0, 1, 0.25]], mode=mode, dtype=np.uint64)
    assert result.tolist() == [[2**62 + 1, 2**53 + 1, 0]]


@covering(given=["i8", "u8"], wanted=REALS)
def test_wide_integers_are_picked_into_any_type_with_a_fill(given, wanted):
    for source in "matrix", "coordinates":
        call = Warp((2, 5, 6), (4, 19), source, given, "nearest", fill=1)
        call.replace(x=call["x"] >> 50, dtype=wanted).verify()


def test_the_result_is_rounded_once():
    x = np.array([[0, 1, 2]], np.uint8)
    assert cann_ops.warp(x, matrix=SHIFT, dtype=np.float32).tolist() == [[0.5, 1.5, 1]]
    # By way of float32, each of these would be a tie.
    x = np.array([[0.5 - 2.0**-40, 1 + 2.0**-11 + 2.0**-40]])
    points = [[0, 0], [0, 1]]
    assert cann_ops.warp(x, coordinates=points, dtype=np.uint8).tolist() == [0, 1]
    assert cann_ops.warp(x, coordinates=points, dtype=np.float16).tolist() == [0.5, 1 + 2.0**-10]


@covering(
    mode=["bilinear", "bicubic", *PICKS],
    given=["f2", "f4", "f8"],
    wanted=["u1", "i2", "u4", "i4", "i8", "u8"],
)
def test_integers_saturate_and_take_nan_as_0(mode, given, wanted):
    x, limits = np.array([[np.nan, np.inf, -np.inf, 2.5]], given), np.iinfo(wanted)
    for source in {"matrix": np.eye(2, 3)}, {"coordinates": np.indices(x.shape)}:
        result = cann_ops.warp(x, **source, mode=mode, dtype=wanted)
        assert result.tolist() == [[0, limits.max, limits.min, 3]]


@covering(both_ranks, every_mode, dtype=["u1", "f2", "f4", "i8"], channels=[1, 2, 3, 4, 5, 16, 17])
def test_a_fill_for_each_channel(k, mode, dtype, channels):
    options = {"fill": list(range(3, 3 + channels))}
    for edge in "zeros", "extent":
        shape = (2, channels, *(3, 4, 5)[-k:])
        Warp(shape, (2, 4, 9)[-k:], "both", dtype, mode, padding_mode=edge, **options).verify()


@covering(
    every_mode,
    shape=[(2,), (3, 1), (4, 1, 1), (4, 1, 2), (4, 3, 2)],
    layout=["dense", "fortran", "channels-last", "reversed"],
)
def test_fills_broadcast_over_the_channel_axes(mode, shape, layout):
    fill = random(np.random.default_rng(0), shape)
    call = Warp((4, 3, 2, 5, 6), (4, 7), mode=mode, fill=fill)
    call.check(call.map(LAYOUTS[layout]).run())


@covering(both_ranks, mode=[*BLENDS, "nearest"], dtype=[np.complex64, np.complex128])
def test_complex_numbers(k, mode, dtype):
    for edge, source in zip(EDGES, Warp.SOURCES * 2, strict=False):
        options = {"padding_mode": edge, "fill": [1 - 2j, 3, 0.5j]}
        call = Warp((2, 3, *(3, 4, 5)[-k:]), (2, 4, 9)[-k:], source, dtype, mode, **options)
        call.verify()
    call.check(*(call.map(layout).run() for layout in LAYOUTS.values()))
    call.replace(dtype=np.complex128 if dtype == np.complex64 else np.complex64).verify()


@covering(both_ranks, every_mode, padding_mode=EDGES, source=["matrix", "both"])
def test_perspective(k, mode, padding_mode, source):
    options = {"padding_mode": padding_mode, "fill": 1}
    call = Warp((1, 2, *(4, 5, 6)[-k:]), (3, 6, 11)[-k:], source, np.float32, mode, **options)
    for divisor in [0.031, -0.017, 0.023, 0.9], [0.11, 0.13, 0.19, -0.5731]:
        call.replace(matrix=np.vstack([call["matrix"], divisor[-k - 1 :]])).verify()


def stack_of(call, count, square):
    """Matrices like the call's, of which all but the first have perspective if they are square."""
    rng, k = np.random.default_rng(0), len(call["matrix"])
    stack = np.vstack([call["matrix"], np.eye(k + 1)[k]]) + np.zeros((count, 1, 1))
    stack[1:] += rng.normal(scale=0.03, size=stack[1:].shape)
    return stack if square else stack[:, :k]


@covering(
    both_ranks, every_mode, channels=[(1,), (3,), (3, 2), (2, 17), (3, 2, 2)], square=[False, True]
)
def test_a_stack_of_matrices(k, mode, channels, square):
    fill = np.arange(np.prod(channels)).reshape(channels).tolist()
    for source in "matrix", "both":
        call = Warp((*channels, *(3, 4, 5)[-k:]), (2, 4, 9)[-k:], source, mode=mode, fill=fill)
        call = call.replace(matrix=stack_of(call, channels[0], square))
        call.verify()
        call.check(call.map(LAYOUTS["fortran"]).run())


@every_mode
@pytest.mark.parametrize("order", "CF")
def test_a_stack_follows_the_time_axis_of_a_series(mode, order):
    call = Warp((5, 6, 7, 8), (6, 7, 8), "matrix", np.int16, mode)
    call = call.replace(matrix=stack_of(call, 5, square=False))
    series = np.asarray(np.moveaxis(call["x"], 0, -1), order=order)
    call.check(np.moveaxis(call.run(x=series, channels_last=True), -1, 0))


@pytest.mark.parametrize("rows", [2, 3])
def test_an_empty_stack(rows):
    out = poisoned((0, 4, 5), np.float32)
    x, stack = np.ones((0, 2, 3), np.float32), np.ones((0, rows, 3))
    assert cann_ops.warp(x, matrix=stack, output_shape=(4, 5), out=out) is out


@covering(every_mode, given=REALS)
def test_any_type_gives_float64(mode, given):
    """Narrow types are then blended in float64, and a picked fill may need the wider type."""
    for k, fill in (2, 0.1), (3, 1):
        call = Warp((2, *(4, 5, 6)[-k:]), (3, 4, 19)[-k:], "both", given, mode, fill=fill)
        call.replace(dtype=np.float64).verify()
