"""Separable passes give what the general sampler gives, so the choice between them cannot show."""

from functools import partial

import numpy as np
import pytest

from cann_ops import warp
from cann_ops._core.plan import Method, by_lines, by_transform
from cann_ops._inputs.resampling import PADDINGS
from tests.cases import covering, seeded
from tests.routes import forcing
from tests.support import (
    HUGE,
    LAYOUTS,
    NON_FINITE,
    NUMBERS,
    assert_same_bits,
    guarded,
    pick,
    random,
    sprinkle,
)

pytestmark = pytest.mark.kernels

FILTERS = ["nearest", "linear", "keys", "spline2", "spline3", "spline4", "spline5"]
EDGES = ["zeros", "border", "reflection", "mirror", "wrap", "hard", "extent-mirror", "loop"]
MODES = ["nearest", "bilinear", "bicubic", "spline"]


def both_routes(x, **options):
    """Warp by tables, and then by the sampler."""
    with forcing("pick" if options["mode"] == "nearest" else "separable"):
        by_tables = warp(x, **options)
    with forcing("sampler"):
        return by_tables, warp(x, **options)


def sampled(x, out, method, lines, fill=None):
    """What the sampler gives at the lines' positions, along the last axes."""
    with np.errstate(all="ignore"):
        pairs = zip(lines, out.shape[-len(lines) :], strict=True)
        positions = [np.arange(count) * step + after for (step, after, _), count in pairs]
    field = np.array(np.meshgrid(*positions, indexing="ij"))
    with forcing("sampler"):
        by_transform(method, x.ndim - len(lines), len(lines), None, field, False).run(x, fill, out)
    return out


def assert_alike(actual, expected, x, picks):
    if picks:
        assert_same_bits(actual, expected)
        return
    size, dtype = max(np.nanmax(np.abs(x.astype(complex))), 1), actual.real.dtype
    whole = dtype.kind in "biu"
    share = 1e-12 if dtype.itemsize == 8 else 1e-5 if whole or dtype.itemsize == 4 else 2e-2
    np.testing.assert_allclose(
        actual.astype(complex), expected.astype(complex), rtol=0, atol=share * size + whole
    )


@pytest.mark.parametrize("filter", FILTERS)
@seeded(60)
def test_any_positions_beside_guard_pages(level, filter, rng):
    draw = partial(pick, rng)
    dims, channels, dtype = draw([2, 3]), draw([(), (3,), (2, 9)]), draw(NUMBERS)
    old, new = ([draw([1, 2, 3, 7, 20]) for _ in range(dims)] for _ in range(2))
    method = Method(filter, draw(EDGES), prefilters=draw([True, False]))
    lines = [
        [
            ((length + 5) / count, -3, 0),
            (draw([-2, -1, 1, 3]), rng.integers(-2, length + 2), 0),
            (draw([-2.5, 0.5, 1.5]), rng.integers(-20, 2 * length + 20) / 2, 0),
            (draw([0, 7.3, *HUGE]), draw([-60.1, *NON_FINITE, *HUGE]), 0),
        ][draw(range(4))]
        for length, count in zip(old, new, strict=True)
    ]
    fill = draw([None, np.array(1), rng.integers(0, 2, channels), np.array(np.nan)])
    if fill is not None:
        fill = np.array(fill if dtype.kind in "fc" else np.nan_to_num(fill)).astype(dtype)
    x, actual = (
        guarded(array, draw([False, True]), rng.permutation(array.ndim))
        for array in (random(rng, (*channels, *old), dtype), np.zeros((*channels, *new), dtype))
    )
    expected = sampled(x, np.empty(actual.shape, dtype), method, lines, fill)
    by_lines(method, [None] * len(channels) + lines).run(x, fill, actual)
    assert_alike(actual, expected, x, filter == "nearest")


@covering(filter=FILTERS, step=[1e17, -1e17, 3e38])
def test_huge_positions_loop_alike(level, filter, step):
    x, method = np.arange(60.0).reshape(20, 3), Method(filter, "loop")
    lines, actual = [(step, 3, 0), (1, 0, 0)], np.empty_like(x)
    by_lines(method, lines).run(x, None, actual)
    assert_alike(actual, sampled(x, np.empty_like(x), method, lines), x, filter == "nearest")


@covering(
    filter=["linear", "keys", "spline3"],
    edge=["reflection", "mirror", "wrap"],
    position=[*HUGE, 2.0**51 + 1, 2.0**52 + 1],
)
def test_a_huge_position_that_is_alone_on_its_axis(rng, filter, edge, position):
    x, method, lines = rng.random((3, 7)), Method(filter, edge), [(0, 1.25, 0), (0, position, 0)]
    actual, expected = np.empty((2, 1, 1))
    by_lines(method, lines).run(x, None, actual)
    assert_alike(actual, sampled(x, expected, method, lines), x, False)


@pytest.mark.parametrize("filter", ["nearest", "linear", "spline3"])
def test_five_axes_are_one_axis_after_another(level, rng, filter):
    x, method = random(rng, (4, 3, 5, 6, 7), "f8"), Method(filter)
    lines = [(rng.uniform(0.5, 1.5), rng.uniform(-1, 1), 0) for _ in x.shape]
    actual, expected, fill = np.empty((5,) * 5), x, np.array(2.0)
    by_lines(method, lines).run(x, fill, actual)
    for line in lines:
        # Repeating the line far enough that the sampler's other axis has no edge in reach.
        rows = np.repeat(np.moveaxis(expected, 0, -1)[..., None, :], 61, -2)
        out = np.empty((*rows.shape[:-2], 1, 5))
        expected = sampled(rows, out, method, [(0, 30, 0), line], fill)[..., 0, :]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)


@covering(
    mode=MODES,
    padding_mode=PADDINGS,
    matrix=[
        [[0.7, 0, -3.1], [0, 1.5, -2]],
        [[0, -0.5, 12], [1, 0, 0]],
        [[0, 0, 1.3, -1], [-1, 0, 0, 7], [0, 0.25, 0, 0.5]],
    ],
)
def test_warp(level, rng, mode, padding_mode, matrix):
    x = random(rng, (9, 11, 13, 3))
    options = {"mode": mode, "padding_mode": padding_mode, "fill": [1, 2, 3], "channels_last": True}
    results = both_routes(x, matrix=matrix, output_shape=(12, 30, 17)[-len(matrix) :], **options)
    assert_alike(*results, x, mode == "nearest")


@covering(padding_mode=PADDINGS, layout=["dense", "fortran", "reversed"])
def test_a_position_near_a_tie_gives_one_pixel(padding_mode, layout):
    x = LAYOUTS[layout](np.arange(1, 401).reshape(20, 20))
    for start in -0.5, 0, 0.5, 19, 19.5:
        # These cross the distance at which a position counts as the tie itself.
        matrix = [[0.1, 0, -0.6], [0, 3.3e-11, start - 3e-9]]
        options = {"output_shape": (220, 200), "mode": "nearest", "padding_mode": padding_mode}
        assert_same_bits(*both_routes(x, matrix=matrix, **options))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_nans_spread_alike(level, rng, mode):
    x = sprinkle(rng, random(rng, (20, 30)), [np.nan], 0.02)
    matrix = [[0.5, 0, -2], [0, 1 / 3, -1]]
    results = both_routes(x, matrix=matrix, output_shape=(50, 99), mode=mode, fill=np.nan)
    assert_alike(*results, x, False)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("fill", [0, 0.1])
def test_far_outside_is_exactly_the_fill(level, rng, mode, fill):
    matrix = [[1.1, 0, -90.3], [0, 0.7, -0.2]]
    for result in both_routes(random(rng, (70, 9)), matrix=matrix, mode=mode, fill=fill):
        assert (result[:55] == np.float32(fill)).all()
        assert not ((result != 0) & (np.abs(result) < np.finfo(np.float32).tiny)).any()


def test_a_64_bit_fill_is_exact():
    options = {"matrix": [[0.5, 0, -4], [0, 1, 0]], "mode": "nearest", "fill": 2**62 + 1}
    for result in both_routes(np.ones((9, 9), np.int64), **options):
        assert result[0, 0] == 2**62 + 1


@pytest.mark.parametrize("fill", [0, 7])
def test_a_whole_shift_fills_large_rims(rng, fill):
    x = random(rng, (600, 300), "u1")
    expected = np.concatenate([np.full((300, 300), fill, "u1"), x[:300]])
    with forcing("copy"):
        assert_same_bits(warp(x, matrix=[[1, 0, -300], [0, 1, 0]], fill=fill), expected)
