"""Results against SciPy's and against the definition, on drawn arguments."""

import itertools
import warnings

import numpy as np
import pytest
import scipy.ndimage

from cann_ops import ndimage
from tests.cases import covering, seeded
from tests.ndimage.definition import FUNCTIONS, INEXACT, MODES, assert_agrees, exact, mapped
from tests.routes import expecting
from tests.support import (
    LAYOUTS,
    WRITABLE_LAYOUTS,
    assert_nothing_written_around,
    assert_same_bits,
    fractions,
    pick,
    place,
    poisoned,
    random,
)

REALS = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"]
OUTPUT_LAYOUTS = [*WRITABLE_LAYOUTS.values(), LAYOUTS["swapped"]]
every_mode = pytest.mark.parametrize("mode", MODES)
every_order = pytest.mark.parametrize("order", range(6))


def some_shape(rng, rank):
    return tuple(pick(rng, [1, 2, 3, 4, 7, 18][: 6 if rank < 4 else 4]) for _ in range(rank))


def some_input(rng, rank):
    dtype = pick(rng, [*REALS, "?", "f4", "f8", "c8", "c16"])
    x = random(rng, some_shape(rng, rank), dtype)
    return pick(rng, LAYOUTS.values())(x * 50 if x.dtype.kind in "fc" else x)


def check(rng, name, x, positions, mode, *args, **kwargs):
    """Call with drawn options, never by way of SciPy, and compare with x at the positions."""
    is_complex = x.dtype.kind == "c"
    options = {
        "order": pick(rng, range(6)),
        "mode": mode,
        "cval": pick(rng, [0, 2.5, -300.25, 1 - 2j if is_complex else 7]),
        "prefilter": rng.random() < 0.7,
    }
    dtype = np.dtype(pick(rng, ["c8", "c16"] if is_complex else REALS))
    out = pick(rng, OUTPUT_LAYOUTS)(poisoned(positions.shape[1:], dtype))
    output = pick(rng, [dtype, out] + [None] * 2 * (x.dtype != bool))
    before = x.copy()
    result = FUNCTIONS[name](x, *args, output=output, **kwargs, **options)
    assert_same_bits(x, before)
    try:
        assert_agrees(result, exact(x, positions, **options), x, options["cval"])
    except AssertionError as error:
        error.add_note(f"{x.shape} {x.dtype} {x.strides} to {result.dtype}, {options} {kwargs}")
        raise
    if output is out:
        assert result is out
        assert_nothing_written_around(out)
    else:
        assert result.dtype == (x.dtype.newbyteorder("=") if output is None else dtype)
        assert result.flags.c_contiguous


@pytest.mark.kernels
@every_mode
@seeded(20)
def test_map_coordinates(mode, rng):
    x, reach = some_input(rng, pick(rng, [1, 2, 3])), pick(rng, [1, 4, 40, 5000])
    points = pick(rng, [(1,), (37,), (5, 9), (2, 3, 4), (2, 1, 3, 2)])
    positions = np.stack([fractions(rng, points, -reach, n + reach, 8) for n in x.shape])
    positions = positions.astype(pick(rng, ["f8", "f8", "f4", "i8", "i2"]))
    check(rng, "map_coordinates", x, positions, mode, pick(rng, LAYOUTS.values())(positions))


@pytest.mark.kernels
@every_mode
@seeded(20)
def test_a_matrix_between_any_ranks(mode, rng):
    rank = pick(rng, [1, 2, 3])
    x = some_input(rng, rank)
    shape = some_shape(rng, pick(rng, [n for n in (1, 2, 3, rank, rank) if n != rank + 1]))
    matrix = fractions(rng, (rank, len(shape)), -2, 2, pick(rng, [1, 8]))
    matrix *= rng.random(matrix.shape) < pick(rng, [0.5, 1])
    offset = fractions(rng, rank, -2, 4, pick(rng, [1, 8]))
    positions = mapped(matrix, offset, shape)
    check(rng, "affine_transform", x, positions, mode, matrix, offset, shape)


@pytest.mark.kernels
@every_mode
@seeded(20)
def test_a_matrix_whose_other_axes_stay_apart(mode, rng):
    rank, mixed = pick(rng, [4, 5]), pick(rng, [0, 2, 3])
    x, moves = some_input(rng, rank), rng.random(rank) < 0.5
    moves[:mixed] = True
    matrix = np.diag(np.where(moves, fractions(rng, rank, -1, 1, 4), 1))
    matrix[:mixed, :mixed] = fractions(rng, (mixed, mixed), -1, 1, 8)
    rows, columns = rng.permutation(rank), rng.permutation(rank)
    offset = fractions(rng, rank, -1, 2, 4) * moves
    shape = np.where(moves, some_shape(rng, rank), x.shape)[columns]
    x, matrix, offset = x.transpose(rows), matrix[rows][:, columns], offset[rows]
    positions = mapped(matrix, offset, shape)
    check(rng, "affine_transform", x, positions, mode, np.c_[matrix, offset], output_shape=shape)


@pytest.mark.kernels
@every_mode
@seeded(20)
def test_shift_and_a_diagonal(mode, rng):
    x = some_input(rng, pick(rng, [1, 2, 3, 4, 5]))
    offset = fractions(rng, x.ndim, -3, 3, pick(rng, [1, 2, 8])) * pick(rng, [0, 1, 1, 1, 99])
    check(rng, "shift", x, mapped(np.eye(x.ndim), -offset, x.shape), mode, offset)
    steps, shape = rng.choice([-2, -1, 0, 0.25, 1, 1, 2], x.ndim), some_shape(rng, x.ndim)
    positions = mapped(np.diag(steps), offset, shape)
    check(rng, "affine_transform", x, positions, mode, steps, offset, shape)


@covering(
    pytest.mark.parametrize(("rank", "order"), [(3, 5), (4, 5), (5, 4), (6, 5), (8, 3)]),
    mode=["mirror", "grid-wrap", "reflect"],
)
def test_a_checkerboard_keeps_its_accuracy_along_many_axes(rank, order, mode):
    # Each axis's prefilter magnifies this pattern, and with it the rounding of the coefficients.
    x = np.indices((2,) * rank).sum(0) % 2 * 2 - 1
    x = (x * np.random.default_rng(0).uniform(0.9, 1, x.shape)).astype(np.float32)
    expected = ndimage.shift(x, 0.3, np.float64, order, mode)
    np.testing.assert_allclose(ndimage.shift(x, 0.3, None, order, mode), expected, 0, 1e-4)


def both(name, x, *args, **kwargs):
    """Our result, and SciPy's in doubles, after checking that they warn alike."""
    results, said = [], []
    wide = x.astype(complex if x.dtype.kind == "c" else float)
    for function, data in (FUNCTIONS[name], x), (getattr(scipy.ndimage, name), wide):
        with warnings.catch_warnings(record=True, action="always") as caught:
            results.append(function(data, *args, **kwargs))
        said.append([(warning.category, str(warning.message)) for warning in caught])
    assert said[0] == said[1]
    return results


def compare(rng, name, x, mode, *args, **kwargs):
    order, prefilter = pick(rng, range(6)), rng.random() < 0.7
    x = x.astype(float) if x.dtype == bool else x
    if order > 1 and prefilter and mode in INEXACT:
        # SciPy is near enough only on long axes.
        x = random(rng, (14, 15, 13)[: min(x.ndim, 3)], "f8")
        args = [arg[: x.ndim] if isinstance(arg, list) else arg for arg in args]
    options = {"order": order, "mode": mode, "cval": 1.5, "prefilter": prefilter}
    ours, theirs = both(name, x, *args, **kwargs, **options)
    if order > 1 and prefilter and mode in INEXACT:
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * abs(x).max())
    else:
        assert_agrees(ours, theirs, x, 1.5)


@every_mode
@seeded(20)
def test_zoom(mode, rng):
    x, grid_mode = some_input(rng, pick(rng, [1, 2, 3, 4])), rng.random() < 0.5
    x = x.real if grid_mode else x  # see test_complex_data_is_zoomed_by_its_edges_too
    factors = [pick(rng, [1, 0.5, 2, 0.3, 1.7, 1.25]) for _ in x.shape]
    if not grid_mode and mode in ("constant", "wrap"):
        # Lengths at which SciPy's last position is not pushed outside by rounding.
        factors = [pick(rng, [1, 2, 3, 5, 9]) / n for n in x.shape]
    compare(rng, "zoom", x, mode, factors, grid_mode=grid_mode)


@every_mode
@seeded(20)
def test_rotate(mode, rng):
    x = some_input(rng, pick(rng, [2, 3, 4]))
    angle = pick(rng, [0, 90, -90, 180, 630, *rng.uniform(-400, 400, 10)])
    axes = tuple(rng.permutation(min(x.ndim, 3))[:2])
    if angle % 90:
        # The centre lands on a tie or an edge, where SciPy's rounding error decides.
        x = np.pad(x, [(0, 1 - n % 2 + 2 * (n == 1)) for n in x.shape], "edge")
    compare(rng, "rotate", x, mode, angle, axes, rng.random() < 0.5)


@pytest.mark.kernels
@every_mode
@seeded(20)
def test_the_prefilter(mode, rng):
    x, order = some_input(rng, pick(rng, [1, 2, 3, 5])), pick(rng, [2, 3, 4, 5])
    dtype = pick(rng, ["c8", "c16"] if x.dtype.kind == "c" else ["f4", "f8"])
    axis = pick(rng, [None, *range(-x.ndim, x.ndim)])
    expected = x.astype(np.promote_types(dtype, float))
    for each in range(x.ndim) if axis is None else [axis]:
        length = x.shape[each]
        if mode in ("nearest", "reflect", "grid-mirror"):
            # Reflecting is wrapping at twice the length, which SciPy does exactly.
            twice = np.concatenate([expected, np.flip(expected, each)], each)
            expected = scipy.ndimage.spline_filter1d(twice, order, each, None, "grid-wrap")
        else:
            expected = scipy.ndimage.spline_filter1d(expected, order, each, None, mode)
        expected = expected.take(range(length), each)
    out = pick(rng, OUTPUT_LAYOUTS)(poisoned(x.shape, dtype))
    if axis is None:
        assert ndimage.spline_filter(x, order, out, mode) is out
    else:
        assert ndimage.spline_filter1d(x, order, axis, out, mode) is out
    assert_agrees(out, expected, expected)
    assert_nothing_written_around(out)


@pytest.mark.kernels
@covering(every_mode, every_order, prefilter=[True, False])
def test_every_quarter_pixel_round_short_axes(mode, order, prefilter, level):
    rng, positions = np.random.default_rng(0), np.arange(-40, 60)[None] / 4
    options = {"order": order, "mode": mode, "cval": 3.0, "prefilter": prefilter}
    for length, dtype in itertools.product([1, 2, 3, 6], ["f4", "f8"]):
        x = random(rng, length, dtype)
        expected = exact(x, positions, **options)
        assert_agrees(ndimage.map_coordinates(x, positions, **options), expected, x, 3)
        assert_agrees(ndimage.affine_transform(x, [0.25], -10, [100], **options), expected, x, 3)


@pytest.mark.parametrize("grid_mode", [False, True])
def test_zoomed_labels_are_scipys_even_where_rounding_decides_a_tie(grid_mode):
    for old, new in itertools.product(range(1, 32), range(1, 50)):
        labels = np.arange(old)
        ours, theirs = both("zoom", labels, new / old, order=0, mode="nearest", grid_mode=grid_mode)
        np.testing.assert_array_equal(ours, theirs)


def test_a_diagonal_gives_scipys_labels_even_where_rounding_decides_a_tie():
    labels = np.arange(90)
    for step, offset in itertools.product(np.arange(1, 30) / 10, np.arange(10) / 10):
        for matrix in [step], [[step]]:
            ours, theirs = both("affine_transform", labels, matrix, offset, (30,), order=0)
            np.testing.assert_array_equal(ours, theirs)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", REALS[:-2])
@pytest.mark.parametrize("order", [0, 1])
def test_integers_round_half_away_from_zero_and_saturate(dtype, order, level):
    x = np.array([[-1e30, -300.5, -2.5, -1.5, -0.5, -0.4, 0.5, 1.5, 2.5, 254.5, 7e4, 1e30]] * 2)
    limits = np.iinfo(dtype)
    whole = [-(10**30), -301, -3, -2, -1, 0, 1, 2, 3, 255, 70000, 10**30]
    expected = [[min(max(value, limits.min), limits.max) for value in whole]] * 2
    assert ndimage.shift(x, 0, dtype, order).tolist() == expected
    assert ndimage.zoom(x, 1, dtype, order).tolist() == expected
    assert ndimage.rotate(x, 0, output=dtype, order=order).tolist() == expected
    assert ndimage.map_coordinates(x, np.indices(x.shape), dtype, order).tolist() == expected
    for cval, stored in zip(x[0], expected[0], strict=True):
        for mode in "constant", "grid-constant":
            ones = np.ones((2, 2), dtype)
            assert ndimage.shift(ones, 9.5, None, order, mode, cval)[0, 0] == stored
            assert ndimage.map_coordinates(ones, [[9], [9]], None, order, mode, cval)[0] == stored


@pytest.mark.parametrize("dtype", REALS[:-2])
def test_halfway_between_integers_rounds_as_in_scipy(dtype, level):
    x = np.arange(-20, 20).astype(dtype).reshape(4, 10) // 2 * 3 % 101
    x -= 50 * (x.dtype.kind == "i")
    for name, where in ("shift", 0.5), ("map_coordinates", np.indices(x.shape) + 0.5):
        expected = getattr(scipy.ndimage, name)(x, where, order=1)
        assert_same_bits(getattr(ndimage, name)(x, where, order=1), expected)


@every_order
def test_a_boolean_result_is_truncated(order):
    mask = np.zeros((12, 13), bool)
    mask[2:9, 3:11] = True
    for name, where in ("shift", 0.25), ("rotate", 17), ("zoom", 1.5):
        values = getattr(scipy.ndimage, name)(mask, where, output=float, order=order, cval=1)
        result = getattr(ndimage, name)(mask, where, order=order, cval=1)
        assert_same_bits(result, np.abs(values).round(12) >= 1)
        assert result.any() and not result.all()


@pytest.mark.parametrize("dtype", ["i2", "i8", ">i4"])
def test_integer_coefficients_are_truncated_after_each_axis(dtype):
    x = np.random.default_rng(1).normal(size=(30, 31)) * 5
    expected = scipy.ndimage.spline_filter(x, output=np.dtype(dtype))
    result = ndimage.spline_filter(x, output=np.dtype(dtype))
    assert result.dtype == expected.dtype
    np.testing.assert_array_equal(result, expected)


@pytest.mark.kernels
@covering(every_order, cval=[np.nan, np.inf, -np.inf, -1024.3], dtype=["f4", "f8"])
def test_what_is_outside_is_exactly_cval(order, cval, dtype):
    x = random(np.random.default_rng(2), (5, 6, 7, 4), dtype)
    matrix = np.eye(4)
    matrix[:2, :2] = [[0.9, 0.3], [-0.3, 0.9]]
    for name, data, *where in [
        ("affine_transform", x, matrix, [0.01, 0.02, 1.3, -0.6]),
        ("shift", x, 1.3),
        ("rotate", x, 33),
        ("map_coordinates", x[0, 0, 0], [[-1, 0.4, 3.2]]),
    ]:
        ours, theirs = both(name, data, *where, order=order, cval=cval)
        outside = np.isnan(getattr(scipy.ndimage, name)(data, *where, order=0, cval=np.nan))
        np.testing.assert_array_equal(ours[outside], np.array(cval, dtype))
        assert_agrees(ours[~outside], theirs[~outside], data)


@pytest.mark.kernels
@covering(every_mode, every_order)
def test_wild_positions(mode, order, level):
    """They give cval in the constant modes, and else stay within the spline's range."""
    wild = np.array([np.nan, np.inf, -np.inf, 1e300, -1e300, 2.0**63, -(2.0**31)])
    expected = 7 if mode.endswith("constant") else 2
    options = {"order": order, "mode": mode, "cval": 7}
    for rank in 1, 2, 3:
        x = place(np.full((3,) * rank, 2.0))
        results = [ndimage.map_coordinates(x, [wild] * rank, **options)]
        for value in wild:
            results += [
                ndimage.shift(x, value, **options),
                ndimage.affine_transform(x, np.full(rank, 0.5), value, **options),
                ndimage.affine_transform(x, np.full((rank, rank), value), value, **options),
            ]
        np.testing.assert_allclose(np.concatenate(results, None), expected, rtol=1e-9)


CALLS = {
    "affine_transform": ([[0.9, 0.2, 0], [-0.2, 0.9, 0.1], [0, 0, 1.1]], 0.3),
    "map_coordinates": (np.indices((9, 20, 33)) * 0.9,),
    "rotate": (20, (0, 2), False),
    "shift": (0.3,),
    "spline_filter": (),
    "spline_filter1d": (),
    "zoom": (1.01,),
}


@pytest.mark.kernels
@covering(name=CALLS, dtype=["f4", ">f8", "i2", "c8"])
def test_in_place_and_on_any_number_of_threads(name, dtype, threads):
    x, function = (
        random(np.random.default_rng(3), (9, 20, 33), dtype[-2:]).astype(dtype),
        FUNCTIONS[name],
    )
    threads(1)
    expected = function(x, *CALLS[name], output=x.dtype)
    threads(3)
    assert function(x, *CALLS[name], output=x) is x
    assert_same_bits(x, expected)


@pytest.mark.kernels
@covering(order=[0, 1, 3], mode=["constant", "mirror", "wrap"], layout="CF")
def test_volumes_that_need_less_than_the_whole_sampler(order, mode, layout):
    """At this size the layouts of x and of the result matter to the order of the passes."""
    x = np.asarray(random(np.random.default_rng(4), (34, 31, 33), "i2") // 4, order=layout)
    rotation = [[0.875, 0, 0.25], [0, 1, 0], [-0.25, 0, 0.875]]
    whole = "copy" if mode == "constant" else "pick"
    for matrix, offset, engine in [
        (rotation, [0.25, 0, 1], "sampler"),
        (np.eye(3)[::-1], 1, whole),
        ([1, -1, 1], [2, 30, -3], whole),
    ]:
        positions = mapped(np.diag(matrix) if np.ndim(matrix) == 1 else matrix, offset, x.shape)
        with expecting(engine) as plans:
            result = ndimage.affine_transform(x, matrix, offset, order=order, mode=mode, cval=-3)
        assert plans[0].axes.count("mixed") == (2 if engine == "sampler" else 0)
        assert_agrees(result, exact(x, positions, order, mode, -3), x)
    with expecting("copy"):
        assert_agrees(*both("rotate", x, 90, (0, 2), order=order, mode=mode), x)


@pytest.mark.kernels
@covering(rank=[7, 12, 40], order=[0, 1, 3])
def test_many_axes(rank, order):
    """Axes of length 1 change nothing, and those that stay are channels."""
    x = random(np.random.default_rng(5), (3, 4, 2, 2, 3, 2, 2), "c16")
    more, options = (..., *[None] * (rank - 7)), {"order": order, "mode": "mirror"}
    expected = x
    for axis in range(x.ndim):
        expected = np.apply_along_axis(scipy.ndimage.shift, axis, expected, 0.6, **options)
    assert_agrees(ndimage.shift(x[more], 0.6, **options), expected[more], x)
    expected = scipy.ndimage.rotate(x, 25, (1, 4), **options)
    assert_agrees(ndimage.rotate(x[more], 25, (1, 4), **options), expected[more], x)
    expected = scipy.ndimage.spline_filter(x, 3, complex)
    assert_agrees(ndimage.spline_filter(x[more], 3, complex), expected[more], expected)


@pytest.mark.kernels
@covering(every_mode, order=[0, 1, 3])
def test_a_long_signal(mode, order):
    rng, options = np.random.default_rng(6), {"order": order, "mode": mode, "cval": 2}
    x = random(rng, 140_001, "f4")
    positions = rng.uniform(-9, len(x) + 9, (1, 999))
    assert_agrees(*both("map_coordinates", x, positions, **options), x)
    assert_agrees(*both("shift", x, -3.3, **options), x)
