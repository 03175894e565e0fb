"""Separable passes give what the general sampler gives, so the choice between them cannot show."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cann_ops import warp
from cann_ops.ops import _aligned
from cann_ops.ops._methods import Method
from cann_ops.ops._resampling import resample
from cann_ops.ops._warp_plan import PADDINGS
from tests.core.test_guard_pages import guarded
from tests.support import HUGE, LAYOUTS, NON_FINITE, NUMBERS, assert_same_bits, random, sprinkle

FILTERS = ["nearest", "linear", "keys", "spline2", "spline3", "spline4", "spline5"]
EDGES = ["zeros", "border", "reflection", "mirror", "wrap", "hard", "extent-mirror", "loop"]
MODES = ["nearest", "bilinear", "bicubic", "spline"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def both_routes(monkeypatch):
    """Warps by separable passes, and then by the sampler."""

    def run(x, **options):
        calls = []
        with monkeypatch.context() as patch:
            passes = _aligned.resample_aligned
            patch.setattr(_aligned, "resample_aligned", lambda *a: calls.append(passes(*a)))
            patch.setattr(_aligned, "_RESULTS_PER_POSITION", 0)
            patch.setattr(_aligned, "_WORTH_TABLES", 0)
            first = warp(x, **options)
            patch.setattr(_aligned, "_WORTH_TABLES", np.inf)
            second = warp(x, **options)
        assert len(calls) == 1
        return first, second

    return run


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
@given(data=st.data())
def test_any_positions_beside_guard_pages(level, filter, data):
    def draw(choices):
        return data.draw(st.sampled_from(choices))

    rng = np.random.default_rng(data.draw(st.integers(0, 1000)))
    dims, channels, dtype = draw([2, 3]), draw([(), (3,), (2, 9)]), draw(NUMBERS)
    old, new = ([draw([1, 2, 3, 7, 20]) for _ in range(dims)] for _ in range(2))
    method = Method(filter, draw(EDGES), prefilters=draw([True, False]))
    positions = [
        [
            np.linspace(-3, length + 2, count),
            rng.integers(-2, length + 2, count) * 1.0,
            rng.integers(-20, 2 * length + 20, count) / 2,
            sprinkle(rng, rng.uniform(-60, 60, count), NON_FINITE + HUGE),
        ][draw(range(4))]
        for length, count in zip(old, new, strict=True)
    ]
    fill = draw([None, np.array(1), rng.integers(0, 2, channels), np.array(np.nan)])
    if fill is not None:
        fill = (fill if dtype.kind in "fc" else np.nan_to_num(fill)).astype(dtype)
    x, actual = (
        guarded(array, draw([False, True]), data.draw(st.permutations(range(array.ndim))))
        for array in (random(rng, (*channels, *old), dtype), np.zeros((*channels, *new), dtype))
    )
    expected = np.empty(actual.shape, dtype)
    resample(
        x, expected, dims, method, None, np.array(np.meshgrid(*positions, indexing="ij")), fill=fill
    )
    spread = None if fill is None else fill.reshape(fill.shape + (1,) * dims)
    _aligned.resample_aligned(x, actual, [None] * len(channels) + positions, method, spread)
    assert_alike(actual, expected, x, filter == "nearest")


@pytest.mark.parametrize("filter", ["linear", "keys", "spline3"])
@pytest.mark.parametrize("edge", ["reflection", "mirror", "wrap"])
@pytest.mark.parametrize("position", [*HUGE, 2.0**51 + 1, 2.0**52 + 1])
def test_a_huge_position_that_is_alone_on_its_axis(rng, filter, edge, position):
    x, method, positions = rng.random((3, 7)), Method(filter, edge), np.array([[1.25], [position]])
    actual, expected = np.empty((2, 1, 1))
    resample(x, expected, 2, method, None, positions[..., None])
    _aligned.resample_aligned(x, actual, list(positions), method, None)
    assert_alike(actual, expected, x, False)


@pytest.mark.parametrize("filter", ["nearest", "linear", "spline3"])
def test_five_axes_are_each_axis_in_turn(level, rng, filter):
    x, method = random(rng, (4, 3, 5, 6, 7), "f8"), Method(filter)
    positions = [rng.uniform(-1, length, 5) for length in x.shape]
    actual, expected, fill = np.empty((5,) * 5), x, np.array(2.0)
    _aligned.resample_aligned(x, actual, positions, method, fill)
    for along in positions:
        lines = np.moveaxis(expected, 0, -1)[..., None, :]
        expected = np.empty((*lines.shape[:-2], 5))
        # Repeating the line far enough that the sampler's other axis has no edge in reach.
        field = np.stack([np.full(5, 30.0), along])
        resample(np.repeat(lines, 61, -2), expected, 2, method, None, field, fill=fill)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("padding_mode", PADDINGS)
@pytest.mark.parametrize(
    "matrix",
    [
        [[0.7, 0, -3.1], [0, 1.5, -2]],
        [[0, -0.5, 12], [1, 0, 0]],
        [[0, 0, 1.3, -1], [-1, 0, 0, 7], [0, 0.25, 0, 0.5]],
    ],
)
def test_warp(level, rng, both_routes, mode, padding_mode, matrix):
    x = random(rng, (9, 11, 13, 3))
    options = {"mode": mode, "padding_mode": padding_mode, "fill": [1, 2, 3], "channels_last": True}
    results = both_routes(x, matrix=matrix, output_shape=(12, 30, 17)[-len(matrix) :], **options)
    assert_alike(*results, x, mode == "nearest")


@pytest.mark.parametrize("padding_mode", PADDINGS)
@pytest.mark.parametrize("layout", ["dense", "fortran", "reversed"])
def test_a_position_near_a_tie_gives_one_pixel(both_routes, padding_mode, layout):
    x = LAYOUTS[layout](np.arange(1, 401).reshape(20, 20))
    for start in -0.5, 0, 0.5, 19, 19.5:
        # These cross the distance at which a position counts as the tie itself.
        matrix = [[0.1, 0, -0.6], [0, 3.3e-11, start - 3e-9]]
        options = {"output_shape": (220, 200), "mode": "nearest", "padding_mode": padding_mode}
        assert_same_bits(*both_routes(x, matrix=matrix, **options))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_nans_spread_alike(level, rng, both_routes, mode):
    x = sprinkle(rng, random(rng, (20, 30)), [np.nan], 0.02)
    matrix = [[0.5, 0, -2], [0, 1 / 3, -1]]
    results = both_routes(x, matrix=matrix, output_shape=(50, 99), mode=mode, fill=np.nan)
    assert_alike(*results, x, False)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("fill", [0, 0.1])
def test_far_outside_is_exactly_the_fill(level, rng, both_routes, mode, fill):
    matrix = [[1.1, 0, -90.3], [0, 0.7, -0.2]]
    for result in both_routes(random(rng, (70, 9)), matrix=matrix, mode=mode, fill=fill):
        assert (result[:55] == np.float32(fill)).all()
        assert not ((result != 0) & (np.abs(result) < np.finfo(np.float32).tiny)).any()


def test_a_64_bit_fill_is_exact(both_routes):
    options = {"matrix": [[0.5, 0, -4], [0, 1, 0]], "mode": "nearest", "fill": 2**62 + 1}
    for result in both_routes(np.ones((9, 9), np.int64), **options):
        assert result[0, 0] == 2**62 + 1


def test_a_large_warp_takes_the_passes(monkeypatch):
    calls = []
    monkeypatch.setattr(_aligned, "resample_aligned", lambda *a: calls.append(a))
    x, scale = np.ones((400, 400), np.float32), [[0.9, 0, 0], [0, 0.9, 0]]
    warp(x[:20, :20], matrix=scale)
    warp(x, matrix=scale, mode="vote")
    warp(x, matrix=[[0.9, 0.1, 0], [0, 0.9, 0]])
    warp(x, matrix=[[np.nan, 0, 0], [0, 0.9, 0]])
    assert not calls
    warp(x, matrix=scale)
    assert len(calls) == 1


@pytest.mark.parametrize("fill", [0, 7])
def test_a_whole_shift_fills_large_rims(rng, fill):
    x = random(rng, (600, 300), "u1")
    expected = np.concatenate([np.full((300, 300), fill, "u1"), x[:300]])
    assert_same_bits(warp(x, matrix=[[1, 0, -300], [0, 1, 0]], fill=fill), expected)
