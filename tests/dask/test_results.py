"""Whatever the chunks, the result is that of the function on arrays in memory."""

import numpy as np
import pytest

import cann_ops
import cann_ops.dask
from cann_ops._chunked import tiling, warp_tiles
from tests.cases import seeded
from tests.dask.support import (
    MODES,
    PADDINGS,
    PICKING,
    SOURCES,
    Counted,
    assert_same,
    computed,
    rotation,
    shift,
    stored,
)
from tests.support import HUGE, NON_FINITE, fractions, pick, random, sprinkle


def draw_chunks(rng, shape):
    """Up to three uneven chunks along each axis."""
    cuts = [np.unique([0, length, *rng.integers(0, length + 1, 2)]) for length in shape]
    return tuple(tuple(np.diff(edges).tolist()) for edges in cuts)


def draw_data(rng, mode, dims):
    """Gives x, its spatial and channel shapes, and the options for its layout and type."""
    spatial = tuple(rng.integers(1, 12, dims).tolist())
    if rng.random() < 0.6:  # longer than a spline's halo
        spatial = tuple(rng.permutation([*spatial[1:], rng.integers(60, 120)]).tolist())
    before, after = pick(rng, [((), ()), ((), ()), ((3,), ()), ((), (2,)), ((2,), (3,))])
    shape = before + spatial + after
    if mode in PICKING:
        x, dtype = rng.integers(0, 4, shape).astype(pick(rng, ["u1", "i8", "f4"])), None
    else:
        kind, dtype = pick(
            rng, [("f4", None), (">f8", None), ("u1", None), ("i2", "f4"), ("c8", None)]
        )
        x = random(rng, shape, np.dtype(kind).newbyteorder("=")).astype(kind)
    return x, spatial, before + after, {"channels_last": bool(after), "dtype": dtype}


def draw_matrix(rng, spatial, points, perspective):
    dims = len(spatial)
    matrix = rotation(spatial, rng.uniform(0, 360), rng.uniform(0.3, 3), points)
    match rng.integers(4):
        case 0:  # tenths, which make many ties that binary cannot hold
            matrix = matrix.round(1)
        case 1:  # flips and zooms
            matrix = shift(*rng.integers(-40, 160, dims) / 2)
            matrix[range(dims), range(dims)] = rng.choice([1, 1, -1, 0.5, 2, 1 / 3, 0], dims)
        case 2:
            matrix[:, -1] += rng.uniform(-2, 2, dims) * spatial
    if not perspective:
        return matrix
    slopes = rng.uniform(-1.5, 1.5, dims) / points
    # A divisor near 0 would magnify its own rounding without limit, so this one has none.
    return np.vstack([matrix, [*(slopes * 32).round() / 32, 1]])


def draw_warp(rng, mode, source):
    dims = pick(rng, [2, 3])
    x, spatial, channels, options = draw_data(rng, mode, dims)
    points = tuple(rng.integers(1, 14, dims).tolist())
    options |= {"mode": mode, "padding_mode": pick(rng, PADDINGS)}
    fills = [0, 3, rng.integers(0, 4, channels), np.nan if x.dtype.kind == "f" else 1]
    options["fill"] = pick(rng, fills)
    if "matrix" in source:
        perspective, count = rng.random() < 0.3, channels[:1] if rng.random() < 0.5 else ()
        matrices = [draw_matrix(rng, spatial, points, perspective) for _ in np.ndindex(count)]
        options |= {"matrix": np.array(matrices) if count else matrices[0], "output_shape": points}
    if source == "coordinates":
        points = points[: rng.integers(dims + 1)]
    if source != "matrix":
        centre = (rng.uniform(-1, 2, dims) * spatial).round().reshape(-1, *[1] * len(points))
        reach = pick(rng, [1, 4, 200])
        field = fractions(rng, (dims, *points), -reach, reach, 4) + centre * (rng.random() < 0.7)
        if rng.random() < 0.3:
            field = sprinkle(rng, field, NON_FINITE + HUGE * ("matrix" not in source))
        options[source.split()[-1]] = field.astype(pick(rng, ["f4", "f8"]))
    return x, options


@pytest.fixture(params=["usual", "tight"])
def budget(request, monkeypatch):
    """A tight one has even small tiles cut into pieces."""
    if request.param == "tight":
        monkeypatch.setattr(tiling, "_MAX_REGION_BYTES", 0)
        monkeypatch.setattr(warp_tiles, "MAX_POINTS", 200)


POSITIONS = ["matrix", "displacement", "matrix and displacement", "coordinates"]


@pytest.mark.parametrize("positions", POSITIONS)
@seeded(15)
def test_lazy_warp(budget, positions, rng):
    x, options = draw_warp(rng, pick(rng, MODES), positions)
    expected = cann_ops.warp(x, **options)
    for name in {"displacement", "coordinates"} & set(options):
        if source := pick(rng, [stored, computed, None]):
            options[name] = source(options[name], draw_chunks(rng, options[name].shape))
    lazy = pick(rng, SOURCES)(x, pick(rng, [draw_chunks(rng, x.shape), 7]))
    result = cann_ops.dask.warp(lazy, **options, chunks=draw_chunks(rng, expected.shape))
    assert_same(result, expected, options["mode"], x)


@pytest.mark.parametrize("positions", POSITIONS)
@seeded(20)
def test_warp_of_a_store(budget, positions, rng):
    x, options = draw_warp(rng, pick(rng, MODES), positions)
    result = cann_ops.warp(Counted(x), **options)
    assert_same(result, cann_ops.warp(x, **options), options["mode"], x)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "area", "nearest", "spline", "vote"])
@seeded(20)
def test_lazy_resize(mode, rng):
    x, spatial, _, options = draw_data(rng, mode, rng.integers(1, 4))
    size = [pick(rng, [1, 2, n, 2 * n, -(-n // 2), rng.integers(1, 30)]) for n in spatial]
    options["align_corners"] = mode != "area" and rng.random() < 0.5
    options["antialias"] = mode in ("bilinear", "bicubic") and rng.random() < 0.6
    expected = cann_ops.resize(x, size, mode, **options)
    lazy = pick(rng, SOURCES)(x, pick(rng, [draw_chunks(rng, x.shape), 4]))
    result = cann_ops.dask.resize(
        lazy, size, mode, **options, chunks=draw_chunks(rng, expected.shape)
    )
    assert_same(result, expected, mode, x)
