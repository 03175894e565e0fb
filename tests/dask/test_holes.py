"""Missing values and votes by area give the result in memory, whatever the chunks."""

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import cann_ops.dask
from tests.cases import scaled
from tests.dask.support import MODES, PADDINGS, rotation, stored
from tests.inputs.test_holes import holes_in
from tests.ops.resample.resizing import OPTIONS

VOTES = [{"mode": "vote"}, {"mode": "vote", "antialias": True}]


def unannounced(x, chunks):
    """Nothing tells of the mask until a block is computed, and clean blocks have none."""
    meta = np.empty((0,) * x.ndim, x.dtype)
    blocks = da.from_array(x, chunks)
    return blocks.map_blocks(lambda b: b if np.ma.is_masked(b) else np.asarray(b), meta=meta)


SOURCES = st.sampled_from([stored, da.from_array, unannounced, lambda x, chunks: x])
KINDS = st.sampled_from(["masked", "skipna", "nan"])


def with_holes(rng, shape, kind, dtype):
    x, holes = rng.integers(0, 4, shape).astype(dtype), holes_in(rng, shape)
    if kind == "nan":
        holes &= rng.random(shape) < rng.choice([0.02, 1])
    x[holes] = np.nan
    return np.ma.MaskedArray(x, holes, fill_value=-9) if kind == "masked" else x


def assert_same(lazy, expected):
    result = lazy.compute(scheduler="synchronous")
    assert result.dtype == expected.dtype
    assert_array_equal(np.ma.getmaskarray(result), np.ma.getmaskarray(expected))
    tolerance = 2e-5 if expected.dtype == np.float32 else 1e-10
    assert_allclose(np.ma.filled(result, 0), np.ma.filled(expected, 0), 0, tolerance)


@settings(max_examples=scaled(30))
@given(
    seed=st.integers(0, 999),
    source=SOURCES,
    kind=KINDS,
    dtype=st.sampled_from(["f4", "f8"]),
    mode=st.sampled_from(MODES),
    edge=st.sampled_from(PADDINGS),
    fill=st.sampled_from([0, np.nan, (1, np.nan), np.ma.masked]),
    by_field=st.booleans(),
)
def test_warp(seed, source, kind, dtype, mode, edge, fill, by_field):
    rng = np.random.default_rng(seed)
    x = with_holes(rng, (2, 70, 90), kind, dtype)
    options = {"mode": mode, "padding_mode": edge, "fill": fill, "skipna": kind == "skipna"}
    options["matrix"] = rotation((70, 90), rng.choice([0, 25]), rng.choice([1, 1.37]))
    if by_field:
        options["displacement"] = rng.normal(0, rng.choice([1, 30]), (2, 70, 90))
    chunks = (2, *rng.integers(10, 40, 2))
    lazy = cann_ops.dask.warp(source(x, chunks), chunks=chunks, **options)
    assert_same(lazy, cann_ops.warp(x, **options))


@settings(max_examples=scaled(30))
@given(
    seed=st.integers(0, 999),
    source=SOURCES,
    kind=KINDS,
    dtype=st.sampled_from(["f4", "f8"]),
    options=st.sampled_from(OPTIONS + VOTES),
    shape=st.sampled_from([(200,), (70, 90), (20, 30, 25)]),
)
def test_resize(seed, source, kind, dtype, options, shape):
    rng = np.random.default_rng(seed)
    x = with_holes(rng, shape, kind, dtype)
    new = rng.integers(1, rng.choice([3, 50]), len(shape)).tolist()
    options = options | {"skipna": kind == "skipna"}
    lazy = cann_ops.dask.resize(source(x, int(rng.integers(7, 20))), new, chunks=11, **options)
    assert_same(lazy, cann_ops.resize(x, new, **options))


def test_a_masked_array_gives_one_even_where_nothing_is_read():
    x = da.ma.masked_equal(da.from_array(np.array([[1.0, -9999], [1, 1]]), 1), -9999)
    options = {"matrix": [[1, 0, 0], [0, 1, 0.5]], "output_shape": (2, 6), "fill": 1}
    lazy = cann_ops.dask.warp(x, **options)
    assert np.ma.isMaskedArray(lazy._meta) and np.ma.isMaskedArray(lazy[:, 4:].compute())
    for result in lazy.compute(), cann_ops.warp(x, **options):
        assert np.ma.isMaskedArray(result) and (result == 1).all()
    assert cann_ops.resize(x, (2, 2)).mask.tolist() == [[False, True], [False, False]]


@pytest.mark.parametrize("source", [stored, da.from_array])
def test_a_masked_field_is_refused(source):
    field = np.ma.masked_equal(np.arange(32.0).reshape(2, 4, 4), 3)
    with dask.config.set(scheduler="synchronous"), pytest.raises(ValueError, match="filled"):
        cann_ops.dask.warp(np.ones((4, 4)), displacement=source(field, 2)).compute()


def test_a_vote_over_more_than_can_be_held_is_refused_at_once():
    with pytest.raises(ValueError, match="two steps"):
        cann_ops.dask.resize(da.zeros((9000, 9000), chunks=1000), (1, 1), "vote", antialias=True)
