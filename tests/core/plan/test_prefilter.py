"""The B-spline prefilter, and the coefficients beyond an axis's ends."""

import tracemalloc

import numpy as np
import pytest
from scipy import ndimage

from cann_ops._core.plan import Method, by_lines
from cann_ops._core.plan.planner import spline_filter
from cann_ops._core.plan.splines import MAX_PREFILTER_LINE as LONGEST_LINE
from tests import support
from tests.cases import covering, seeded
from tests.reference import _prefilter as reference
from tests.support import guarded, pick

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("level")]

ORDERS = [2, 3, 4, 5]
EDGES = ["mirror", "reflection", "wrap", "border", "zeros"]


def check(out, x, axes, order, edge, fill=0.0):
    exact = reference.prefilter(x, axes, order, edge, fill)
    scale = max(support.largest(exact), support.largest(x), abs(fill))
    support.assert_close(out, exact, 30 * support.epsilon(out.dtype) * scale * max(len(axes), 1))


def prefilter(x, out, axes, order, edge, fill=0.0):
    spline_filter(Method(f"spline{order}", edge), x, axes, out, np.array(fill))


def coefficients(x, axes, order, edge, dtype, fill=0.0):
    result = np.empty_like(x, dtype)
    prefilter(x, result, axes, order, edge, fill)
    return result


@covering(edge=EDGES, order=ORDERS)
def test_every_length_is_exact(order, edge):
    rng = np.random.default_rng(0)
    for length in 1, 2, 3, 4, 5, 13, 47, 48, 49, 98, 150:
        for dtype in np.float32, np.float64:
            x = support.random(rng, (3, length), dtype)
            check(coefficients(x, [1], order, edge, dtype, 2.5), x, [1], order, edge, 2.5)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("edge", "mode"), [("mirror", "mirror"), ("reflection", "reflect"), ("wrap", "grid-wrap")]
)
def test_scipy_agrees_on_long_axes(order, edge, mode):
    x = support.random(np.random.default_rng(0), (50, 60), np.float64)
    expected = ndimage.spline_filter(x, order, mode=mode)
    np.testing.assert_allclose(coefficients(x, [0, 1], order, edge, x.dtype), expected, atol=1e-11)


@pytest.mark.parametrize("order", ORDERS)
def test_two_equal_samples_stay(order):
    result = coefficients(np.full(2, 1e8), [0], order, "reflection", np.float64)
    np.testing.assert_allclose(result, 1e8, rtol=1e-14)


@seeded(60)
def test_any_layout_type_and_thread_count(threads, rng):
    shape = rng.choice([1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 65], pick(rng, [1, 2, 3, 4]))
    shape = shape[np.cumprod(shape) < 1e4]
    axes = rng.permutation(len(shape))[: rng.integers(len(shape)) + 1].tolist()
    rules = axes, pick(rng, ORDERS), pick(rng, EDGES), -1.5
    x = support.random(rng, shape, pick(rng, support.REALS))
    empty = support.poisoned(shape, pick(rng, support.FLOATS[2:]))
    placed = pick(rng, support.LAYOUTS.values())(x)
    layout = pick(rng, support.WRITABLE_LAYOUTS.values())
    outs = layout(empty), layout(empty)
    for count, out in zip([1, 3], outs, strict=True):
        threads(count)
        prefilter(placed, out, *rules)
    check(outs[0], x, *rules)
    support.assert_same_bits(*outs)
    support.assert_nothing_written_around(outs[0])


@covering(
    at_end=[False, True],
    shape=[(1,), (3, 2), (33, 31), (9, 33, 64), (9, 30, 35, 3), (70, 4, 4), (2,) * 9],
)
def test_in_place_and_beside_a_guard_page(shape, at_end):
    axes = range(len(shape))
    for dtype in np.uint8, np.float32:
        x = support.random(np.random.default_rng(0), shape, dtype)
        out = guarded(np.zeros(shape, np.float32), at_end, axes)
        prefilter(guarded(x, at_end, axes), out, axes[:3], 3, "mirror")
        check(out, x, axes[:3], 3, "mirror")
    out[...] = x
    prefilter(out, out, axes[:3], 3, "mirror")
    check(out, x, axes[:3], 3, "mirror")


def test_an_overlapping_input_is_read_first():
    x = support.random(np.random.default_rng(0), (40, 50))
    copy, out = support.overlapping(x, x.shape, x.dtype, shift=7)
    prefilter(copy, out, [0, 1], 3, "wrap")
    check(out, x, [0, 1], 3, "wrap")


@covering(
    pytest.mark.parametrize(
        ("shape", "axis"),
        [((LONGEST_LINE,), 0), ((LONGEST_LINE + 1,), 0), ((2**18 + 20,), 0), ((13000, 3, 9), 0)],
    ),
    edge=EDGES,
)
def test_very_long_lines(shape, axis, edge):
    x = support.random(np.random.default_rng(0), shape, np.float64)
    check(coefficients(x, [axis], 5, edge, x.dtype, 3.0), x, [axis], 5, edge, 3.0)


def test_many_very_long_lines_need_little_memory():
    x = np.tile(support.random(np.random.default_rng(0), 13000), (300, 1))
    line = x[0].copy()
    tracemalloc.start()
    prefilter(x, x, [1], 3, "mirror")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20 and (x == x[0]).all()
    check(x[0], line, [0], 3, "mirror")


@pytest.mark.parametrize("length", [300, 20000])
def test_a_nan_spreads_along_its_line_only(length):
    x = np.ones((3, length), np.float32)
    x[1, 150] = np.nan
    result = coefficients(x, [1], 3, "mirror", x.dtype)
    assert np.isnan(result[1]).all() and np.isfinite(result[::2]).all()


def test_tails_are_flushed_and_the_caller_keeps_its_denormals():
    x = np.zeros(200, np.float32)
    x[0] = 1
    tiny = np.finfo(np.float32).tiny
    result = abs(coefficients(x, [0], 3, "zeros", x.dtype))
    assert tiny / np.float32(4) > 0
    assert result[60] > 0 and not ((result > 0) & (result < tiny)).any()


@covering(length=[5, LONGEST_LINE + 1], order=[3, 5], channels_last=[False, True])
def test_each_channel_has_its_own_fill(length, order, channels_last):
    rng = np.random.default_rng(0)
    for channels, rows in (3, 30), (37, 2):
        x = support.random(rng, (channels, rows if length < 100 else 2, length))
        x = support.place(x, [1, 2, 0] if channels_last else None)
        fills = rng.uniform(-9, 9, (channels, 1, 1))
        out = coefficients(x, [1, 2], order, "zeros", np.float32, fills)
        for channel in 0, 1, channels - 1:
            check(out[channel], x[channel], [0, 1], order, "zeros", fills[channel].item())


@covering(edge=["zeros", "border"], order=ORDERS, length=[1, 2, 3, 4, 20])
def test_tails_give_the_spline_outside(order, edge, length):
    x, actual = support.random(np.random.default_rng(0), length, np.float64), np.empty(length + 40)
    by_lines(Method(f"spline{order}", edge), [(1, -20.3, 0)]).run(x, np.array(2.0), actual)
    padded = reference.padded_coefficients(x, order, edge, fill=2.0)
    positions = np.arange(len(actual)) - 20.3 + reference.MARGIN
    expected = ndimage.map_coordinates(padded, [positions], order=order, prefilter=False)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)
