"""resize against its definition: modes, types and errors."""

import numpy as np
import pytest
from scipy import ndimage

from cann_ops import resize
from tests.cases import covering, label
from tests.ops.resample.resizing import FAMILIES, OPTIONS, check
from tests.reference import _resize as reference
from tests.routes import expecting
from tests.support import (
    NUMBERS,
    REALS,
    assert_same_bits,
    random,
)

every_option = pytest.mark.parametrize("options", OPTIONS, ids=label)
every_family = pytest.mark.parametrize("options", FAMILIES, ids=label)


@pytest.mark.parametrize(
    ("x", "new", "options", "expected"),
    [
        (range(6), 7, {"mode": "nearest"}, [0, 1, 2, 3, 3, 4, 5]),
        (range(3), 9, {"mode": "nearest"}, [0, 0, 0, 1, 1, 1, 2, 2, 2]),
        (range(3), 9, {"mode": "nearest", "align_corners": True}, [0, 0, 1, 1, 1, 1, 2, 2, 2]),
        ([0, 4], 4, {"mode": "linear"}, [0, 1, 3, 4]),
        ([0, 6], 4, {"mode": "trilinear", "align_corners": True}, [0, 2, 4, 6]),
        ([3, 6, 9], 1, {"align_corners": True}, [3]),
        ([0, 3, 6, 9, 12], 2, {"mode": "area"}, [3, 9]),
        ([0, 0, 70, 0], 2, {"antialias": True}, [10, 30]),
        ([0, 1, 0, -1], 2, {}, [1, -1]),
    ],
)
def test_known_values(x, new, options, expected):
    assert resize(list(x), [new], **options).tolist() == expected


def test_a_spline_saturates():
    x = np.array([0, 0, 0, 255, 255, 255], np.uint8)
    assert resize(x, (11,), "spline", align_corners=True)[[3, 7]].tolist() == [0, 255]


@every_option
def test_every_pair_of_short_lengths(rng, options):
    for old in range(1, 10):
        for new in range(1, 10):
            check(random(rng, (2, old), np.float64), (new,), **options)


@pytest.mark.kernels
@covering(every_option, channels_last=[False, True])
def test_every_rank(level, rng, options, channels_last):
    for old, new in [((23,), (50,)), ((19, 40), (45, 17)), ((7, 20, 11), (9, 6, 35))]:
        shape = (2, *old, 3) if channels_last else (2, 3, *old)
        check(random(rng, shape), new, channels_last, **options)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(("old", "new"), [((40,), (91,)), ((21, 33), (47, 20)), ((3, 2), (1, 7))])
def test_a_spline_is_scipys_zoom(rng, old, new, align_corners):
    if min(old) < 20 and not align_corners:
        old = (23, 22)  # SciPy's prefilter for "reflect" is inexact on short axes
    x = random(rng, old, np.float64)
    mode = "mirror" if align_corners else "reflect"
    expected = ndimage.zoom(x, np.divide(new, old), mode=mode, grid_mode=not align_corners)
    actual = resize(x, new, "spline", align_corners=align_corners)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)


@pytest.mark.kernels
@covering(
    pytest.mark.parametrize(
        ("old", "new"),
        [
            ((12,), (6,)),
            ((8, 6), (4, 9)),
            ((5, 7), (9, 4)),
            ((4, 6, 3), (2, 3, 5)),
            ((1, 2), (3, 1)),
        ],
    ),
    align_corners=[False, True],
    dtype=["u1", "i8", "f4"],
)
def test_votes(level, rng, old, new, dtype, align_corners):
    x = rng.integers(0, 3, (2, *old)).astype(dtype)
    expected = np.stack([reference.vote(each, new, align_corners) for each in x])
    assert_same_bits(resize(x, new, "vote", align_corners=align_corners), expected)
    last = resize(
        np.moveaxis(x, 0, -1), new, "vote", align_corners=align_corners, channels_last=True
    )
    assert_same_bits(np.moveaxis(last, -1, 0), expected)


def test_a_vote_keeps_a_thin_line():
    x = np.zeros((8, 8), np.uint8)
    x[3] = 1
    assert resize(x, (4, 4), "vote").sum() == 4


@pytest.mark.kernels
@covering(every_family, dtype=NUMBERS)
def test_types(level, rng, options, dtype):
    check(random(rng, (19, 37), dtype), (24, 21), **options)


@pytest.mark.kernels
@covering(mode=["nearest", "bilinear", "spline"], dtype=REALS)
def test_result_types(level, rng, mode, dtype):
    for source in "i2", "f4", "f8":
        x = (random(rng, (18, 21)) * 200).astype(source)
        check(x, (20, 35), dtype=dtype, mode=mode)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_nearest_keeps_every_bit(level, rng, dtype):
    x = rng.integers(0, 256, (9, 31 * dtype.itemsize), np.uint8).view(dtype)
    rows, columns = (reference.nearest_pixels(*pair, False) for pair in [(9, 14), (31, 20)])
    with expecting("pick"):
        assert_same_bits(resize(x, (14, 20), "nearest"), x[np.ix_(rows, columns)])


@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "area", "nearest", "spline", "vote"])
def test_the_same_shape_gives_a_copy(mode):
    x = np.array([[2**62 + 1, -3], [5, 2**53 + 1]])
    assert_same_bits(resize(x, x.shape, mode), x)
    assert not np.shares_memory(resize(x, x.shape, mode), x)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_linear_keeps_flat_regions_flat(level, rng, dtype):
    values = random(rng, (40, 1, 1, 1), dtype)
    actual = resize(np.tile(values, (1, 5, 7, 19)), (8, 23, 31))
    assert (actual == values).all()


@pytest.mark.parametrize("options", [o for o in OPTIONS if o["mode"] != "spline"], ids=label)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_ones_stay_ones(level, options, dtype):
    assert (resize(np.ones((47, 8), dtype), (7, 26), **options) == 1).all()


@pytest.mark.kernels
def test_a_nan_spreads_only_where_it_has_weight(level):
    x = np.tile(np.array([0, np.nan, 2, np.inf, 4], np.float32), (20, 1))
    expected = [0, np.nan, np.nan, np.nan, 2, np.inf, np.inf, np.inf, 4]
    np.testing.assert_array_equal(resize(x, (9,), align_corners=True), [expected] * 20)
    np.testing.assert_array_equal(resize(x.T, (9, 20), align_corners=True).T, [expected] * 20)
    assert np.isfinite(resize([1, 2, 3, np.nan, 5.0, 6, 7], (3,), "area")).tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"output_shape": 4}, TypeError, "sequence of integers"),
        ({"output_shape": "44"}, TypeError, "sequence of integers"),
        ({"output_shape": None}, TypeError, "sequence of integers"),
        ({"output_shape": (4.0, 4)}, TypeError, "each size in output_shape"),
        ({"output_shape": ()}, ValueError, "one, two or three"),
        ({"output_shape": (1, 1, 4, 4)}, ValueError, "one, two or three"),
        ({"output_shape": (4, -4)}, ValueError, "negative"),
        ({"output_shape": (2**40, 2**40)}, ValueError, "no array can hold"),
        ({"output_shape": (4, 4, 4)}, ValueError, "at least 3 axes"),
        ({"channels_last": True}, ValueError, "at least 3 axes"),
        ({"x": np.ones((0, 3))}, ValueError, "x"),
        ({"x": np.array([["a"]])}, TypeError, "x must hold"),
        ({"x": None}, TypeError, "x must be an array"),
        ({"x": np.ones((3, 3), complex), "mode": "vote"}, TypeError, "real labels"),
        ({"mode": "label"}, ValueError, "mode"),
        ({"mode": 1}, TypeError, "mode"),
        ({"mode": "area", "align_corners": True}, ValueError, "align_corners"),
        *[
            ({"mode": mode, "antialias": True}, ValueError, "antialias")
            for mode in ("nearest", "spline")
        ],
        ({"mode": "vote", "antialias": True, "align_corners": True}, ValueError, "align_corners"),
        ({"skipna": "yes"}, TypeError, "skipna"),
        ({"antialias": "yes"}, TypeError, "antialias"),
        ({"align_corners": 2}, TypeError, "align_corners"),
        ({"dtype": "nothing"}, TypeError, "dtype"),
        ({"dtype": complex}, TypeError, "complex exactly if"),
        ({"dtype": np.float32}, TypeError, "out must have type"),
    ],
)
def test_errors_come_before_any_write(change, error, message):
    out = np.zeros((4, 4))
    with pytest.raises(error, match=message):
        resize(**{"x": np.ones((3, 3)), "output_shape": (4, 4), "out": out} | change)
    assert not out.any()


@pytest.mark.kernels
@every_family
def test_subnormal_halves_count(level, rng, options):
    check((random(rng, (19, 37)) * 1e-5).astype(np.float16), (24, 21), **options)
