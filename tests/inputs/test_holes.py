"""Masked arrays, skipna, and values that a spline's prefilter cannot take."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cann_ops import resize, warp
from cann_ops._core.plan.explain import tracing
from cann_ops._inputs import holes as _holes
from cann_ops.ops.resample import _warp
from tests import reference
from tests.cases import covering, seeded
from tests.ops.calls import BLENDS, EDGES, PICKS
from tests.ops.resample.resizing import OPTIONS
from tests.reference import _resize as resize_reference
from tests.reference._holes import filled, with_holes
from tests.support import (
    LAYOUTS,
    NUMBERS,
    assert_rounded,
    epsilon,
    fractions,
    largest,
    pick,
    random,
)

HALF = [[1, 0, 0.5], [0, 1, 0.5]]
RASTER = np.ma.masked_equal([[1.0, -9999], [1, 1]], -9999)
TYPES = [dtype for dtype in NUMBERS if dtype.kind != "b"]


def holes_in(rng, shape):
    """Scattered pixels, and a block that is too deep to be filled."""
    holes = rng.random(shape) < rng.choice([0.02, 0.3])
    holes[tuple(slice(start, start + 7) for start in rng.integers(0, shape))] = True
    return holes


def assert_as_defined(result, x, values, lost):
    assert_array_equal(result.mask, lost > 0.5 + 1e-9)
    size = max(largest(x.data.real), largest(np.imag(x.data)))
    kept = ~result.mask
    assert_rounded(result.data[kept], values[kept], 200 * epsilon(x.data.real.dtype) * size)


@pytest.mark.parametrize("mode", BLENDS + PICKS)
def test_a_no_data_value_enters_no_result(mode):
    result = warp(RASTER, matrix=[[1, 0, 0], [0, 1, 0.5]], mode=mode, padding_mode="border")
    assert result.mask.tolist() == [[mode == "nearest", True], [False, False]]
    assert_allclose(result.compressed(), 1, 1e-12)
    assert result.fill_value == -9999 and (result.data[result.mask] == -9999).all()


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", TYPES, ids=str)
@seeded(6)
def test_a_masked_warp_is_as_defined(level, threads, dtype, rng):
    threads(pick(rng, [1, 2, 3]))
    dims, mode, edge = pick(rng, [2, 3]), pick(rng, BLENDS), pick(rng, EDGES)
    fill, layouts = pick(rng, [0, 3, np.ma.masked]), rng.choice(["dense", "fortran", "swapped"], 2)
    shape = (2, *rng.integers(1, 14, dims))
    data, holes = random(rng, shape, dtype), holes_in(rng, shape)
    x = np.ma.MaskedArray(LAYOUTS[layouts[0]](data), LAYOUTS[layouts[1]](holes))
    options = {"coordinates": fractions(rng, (dims, 150), -2, 13, 4), "padding_mode": edge}
    masks_outside = fill is np.ma.masked

    def blend(x, mode, outside):
        own = 0 if masks_outside else fill
        return reference.warp(x, mode=mode, fill=own if outside is True else outside, **options)

    axes = range(-dims, 0)
    expected = with_holes(blend, data, holes, mode, axes, edge == "wrap", int(masks_outside))
    result = warp(x, mode=mode, fill=fill, channels_last=False, **options)
    assert_as_defined(result, np.ma.append(data.ravel(), dtype.type(3)), *expected)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", TYPES, ids=str)
@seeded(4)
def test_a_masked_resize_is_as_defined(level, dtype, rng):
    dims, options = pick(rng, [1, 2, 3]), dict(pick(rng, OPTIONS))
    shape, new = (2, *rng.integers(1, 20, dims)), tuple(rng.integers(1, 20, dims))
    x, mode = (
        np.ma.MaskedArray(random(rng, shape, dtype), holes_in(rng, shape)),
        options.pop("mode"),
    )

    def blend(x, mode, outside):
        return resize_reference.resize(x, new, mode, **options)

    changed = [axis for axis in range(-dims, 0) if shape[axis] != new[axis]]
    expected = with_holes(blend, x.data, x.mask, mode, changed)
    assert_as_defined(resize(x, new, mode, channels_last=False, **options), x, *expected)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize("mode", ["vote", "label"])
def test_a_masked_pixel_has_no_vote(level, mode, dtype):
    largest_label = np.iinfo(dtype).max // 2 if dtype[0] != "f" else 9
    x = np.ma.masked_equal(np.array([[7, largest_label], [2, 3]], dtype), 7)
    # The hole weighs 0.42 and then 0.56, and its right neighbour 0.28 and then 0.24.
    result = warp(x, coordinates=[[0.3, 0.2], [0.4, 0.3]], mode=mode)
    assert result.tolist() == [largest_label, None]
    outside = warp(x, coordinates=[[1.4, 1.6], [1.3, 1]], mode=mode, fill=np.ma.masked)
    assert outside.tolist() == [None, None]
    assert warp(x, coordinates=[[1.25], [1.25]], mode=mode, fill=np.ma.masked).tolist() == [3]


@covering(
    options=[*OPTIONS, {"mode": "vote", "antialias": True}], new=[(3, 5), (90, 170), (420, 333)]
)
def test_a_flat_image_stays_flat_beside_deep_holes(options, new):
    x = np.full((300, 400), 10, np.float32)
    x[100:, 130:] = x[7::11, 5::13] = np.nan
    result = resize(x, new, skipna=True, **options)
    masked = resize(np.ma.masked_invalid(x), new, **options)
    assert 0.3 < masked.mask.mean() < 0.6
    assert_array_equal(masked.filled(np.nan), result)
    assert_allclose(masked.compressed(), 10, 3e-6)


@pytest.mark.parametrize("count", [2, 6, 14, 50, 998])
def test_half_of_the_weight_is_enough(count):
    x = np.arange(count, dtype=np.float32)
    assert resize(np.ma.array(x, mask=x % 2), (1,), "area")[0] == pytest.approx(count / 2 - 1)
    assert resize(np.ma.masked_less_equal(x, count / 2), (1,), "area").mask.all()


def test_under_skipna_a_nan_fill_is_missing_too():
    moved = warp(np.full((3, 3), 5.0), matrix=[[1, 0, 0], [0, 1, 1.4]], fill=np.nan, skipna=True)
    assert_allclose(moved, [[5, 5, np.nan]] * 3)


@pytest.mark.parametrize("mode", BLENDS)
def test_an_unmasked_nan_is_data(mode):
    x = np.ma.array(np.ones((20, 20)), mask=False)
    x[5, 5], x[5, 6] = np.nan, np.ma.masked
    result = warp(x, matrix=HALF, mode=mode, padding_mode="border")
    assert np.isnan(result).sum() == (4 if mode == "bilinear" else 16) and not result.mask.any()
    assert_allclose(warp(x, matrix=HALF, mode=mode, padding_mode="border", skipna=True), 1)


def test_an_infinity_is_no_nan():
    assert resize([1, np.inf, np.nan], (1,), "area", skipna=True) == np.inf


@pytest.mark.parametrize("mode", BLENDS + PICKS)
@pytest.mark.parametrize("mask", [np.ma.nomask, False])
def test_clean_data_takes_the_ordinary_call(monkeypatch, mode, mask):
    for name in "weigh", "_pick", "nan_safe_spline":
        monkeypatch.delattr(_holes, name)
    for x in np.zeros((9, 9), np.float32), random(np.random.default_rng(0), (9, 9)):
        expected = warp(x, matrix=HALF, mode=mode)
        result = warp(np.ma.array(x, mask=mask), matrix=HALF, mode=mode, skipna=True)
        assert result.mask.tolist() == [[False] * 9] * 9
        assert_array_equal(result.data, expected)


def test_a_list_of_masked_arrays_keeps_its_masks():
    assert resize([[RASTER], [RASTER.data]], (1, 1), "area").ravel().tolist() == [1, -2499]


def test_out_takes_the_mask():
    x = np.ma.masked_equal([[1.0, 2, -1, -1]], -1)
    for out in np.ma.zeros((1, 2)), np.ma.masked_all((1, 2), ">f8").harden_mask():
        assert resize(x, (1, 2), out=out) is out and out.tolist() == [[1.5, None]]
        assert resize(x.data, (1, 2), out=out).tolist() == [[1.5, -1]]
    assert warp(x, matrix=[[1, 0, 0], [0, -1, 3]], out=x).tolist() == [[None, None, 2, 1]]
    plain = np.zeros((1, 2))
    with pytest.raises(ValueError, match="out must be a masked array"):
        resize(x, (1, 2), out=plain)
    assert not plain.any()
    assert resize(x[:, 2:], (1, 2), out=plain).tolist() == [[2, 1]]


@pytest.mark.parametrize("mode", BLENDS + PICKS)
def test_a_patch_copies_only_its_box(monkeypatch, mode):
    rng = np.random.default_rng(0)
    x = np.ma.MaskedArray(random(rng, (900, 900)), rng.random((900, 900)) < 0.3)
    options = {"matrix": [[0.9, 0.25, 400], [-0.25, 0.9, -3]], "output_shape": (30, 30)}
    boxes, run = [], _holes.run
    monkeypatch.setattr(_holes, "run", lambda *a: boxes.append(a[1].size) or run(*a))
    patch = warp(x, mode=mode, **options)
    assert 0 < sum(boxes) < 100**2
    monkeypatch.setattr(_warp, "_WORTH_CROPPING", x.size)
    expected = warp(x, mode=mode, **options)
    assert_array_equal(patch.mask, expected.mask)
    assert_allclose(patch.data, expected.data, atol=1e-5)


@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_linear_work_holds_one_copy_of_each_side(dtype):
    x = np.ma.masked_equal(np.arange(1e6).reshape(1000, 1000) % 7, 3).astype(dtype)
    tracemalloc.start()
    result = warp(x, matrix=[[0.9, 0.1, 0], [0, 0.9, 0.5]])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - result.data.nbytes - result.mask.nbytes < 2 * 8 * x.size


@pytest.mark.kernels
@covering(
    pytest.mark.parametrize(("shift", "count"), [((0.5, 0.5), 16), ((1, 0.25), 4), ((1, 0), 1)]),
    side=[12, 96, 700],
    dtype=["f2", "f4", "f8", "c8"],
    value=[np.nan, np.inf, -np.inf],
)
def test_a_spline_spoils_only_the_results_whose_taps_reach_a_hole(side, dtype, value, shift, count):
    x = np.full((2, side, side), 3, dtype)
    x[0, 5, 6] = value
    points = np.indices((side, side)) + np.reshape(shift, (2, 1, 1))
    for where in {"matrix": np.c_[np.eye(2), shift]}, {"coordinates": points}:
        result = warp(x, **where, mode="spline", padding_mode="reflection")
        finite = np.isfinite(result)
        assert (~finite[0]).sum() == count and finite[1].all()
        assert_allclose(result[finite], 3, 2e-6)
        assert_array_equal(result[0, 4, 6].real, np.array(value, result.real.dtype))


@pytest.mark.parametrize("edge", EDGES)
@pytest.mark.parametrize("dims", [2, 3])
def test_the_others_are_those_of_the_filled_input(level, dims, edge):
    rng = np.random.default_rng(0)
    x = rng.random((13,) * dims)
    x[(0,) * dims] = x[(slice(5, 8),) * dims] = np.nan
    options = {"coordinates": fractions(rng, (dims, 900), -3, 15, 8), "padding_mode": edge}
    whole, _ = filled(x, np.isnan(x), range(dims), edge == "wrap")
    expected = reference.warp(whole, mode="spline", fill=2, **options)
    expected[np.isnan(reference.warp(x, mode="bicubic", **options))] = np.nan
    assert_allclose(warp(x, mode="spline", fill=2, **options), expected, atol=1e-12)


@pytest.mark.kernels
@pytest.mark.parametrize("shape", [(40,), (20_000,), (1, 40), (30, 1, 40)])
def test_a_resized_spline_keeps_deep_holes_local_too(shape):
    x = np.full(shape, 7, np.float32)
    x[..., 20:] = np.nan
    result = resize(x, [2 * n for n in shape], "spline")
    assert_allclose(result[..., :37], 7, 2e-6)
    assert np.isnan(result[..., 37:]).all()


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("dtype", "scale"), [("f4", -3.4e38), ("f4", 1e-36), ("f4", 1e-39), ("f8", -1.7e308)]
)
@pytest.mark.parametrize("mode", ["spline", "bicubic"])
def test_values_near_the_limits_of_a_type(dtype, scale, mode):
    x = np.random.default_rng(0).random((40, 50)) * (0.6 if mode == "spline" else 0.4)
    scaled, shear = (x * scale).astype(dtype), [[0.9, 0.1, 0], [0, 0.9, 0.5]]
    for call in lambda x: resize(x, (70, 60), mode), lambda x: warp(x, matrix=shear, mode=mode):
        assert_allclose(call(scaled) / np.float64(scale), call(x), atol=2e-5)


def test_a_huge_no_data_value_stays_near_its_place():
    x = np.ones((200, 200), np.float32)
    x[:3, :3] = np.finfo(np.float32).min
    result = warp(x, matrix=HALF, mode="spline", fill=x[0, 0])
    assert not np.isnan(result).any()
    assert_allclose(result[90:110, 90:110], 1, 1e-6)


@pytest.mark.kernels
@covering(dtype=["f4", "f8"], mode=BLENDS, step=[1e-10, 1e-8, 1e-7, 2e-5, 1e-3])
def test_what_a_nan_reaches_does_not_depend_on_the_engine(level, dtype, mode, step):
    x = np.ones((30, 400), dtype)
    x[9, 9] = np.nan
    options = {"matrix": [[1, 0, step], [0, 1, -step]], "mode": mode, "fill": np.nan}
    tables = "copy" if step == 1e-10 else "separable"  # The smallest step counts as none.
    for data in x, x[:1]:
        reached = []
        for engine in "sampler", tables:
            with tracing(engine) as plans:
                reached.append(np.isnan(warp(data, **options)))
            assert plans[0].engine == engine  # A spline's later plans fill the hole.
        assert_array_equal(*reached)


@pytest.mark.parametrize("mode", ["bicubic", "spline"])
def test_a_nan_fill_in_one_channel_leaves_the_others_alone(mode):
    x = random(np.random.default_rng(0), (2, 9, 9))
    result = warp(x, matrix=HALF, mode=mode, fill=[np.nan, 2])
    assert_allclose(result[0], warp(x[0], matrix=HALF, mode=mode, fill=np.nan), atol=1e-6)
    assert_allclose(result[1], warp(x[1], matrix=HALF, mode=mode, fill=2), atol=1e-6)
