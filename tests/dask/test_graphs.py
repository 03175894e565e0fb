"""A graph holds its arguments as they were, its keys have one meaning, and its size is bounded."""

import dask
import dask.array as da
import numpy as np
import pytest
import zarr

import cann_ops
import cann_ops.dask
from cann_ops.dask import _functions, _graph, _inputs
from tests.dask.support import Counted, assert_same, computed, rotation, shift
from tests.support import run_python

SHAPE = (40, 50)
IMAGE = np.random.default_rng(0).random(SHAPE)
FIELD = np.random.default_rng(1).normal(size=(2, *SHAPE))


def mapped(array, path):
    np.save(path / "x.npy", array)
    return np.load(path / "x.npy", mmap_mode="r+")


@pytest.mark.parametrize(
    "hold",
    [
        lambda x, path: x.copy(),
        lambda x, path: np.ma.MaskedArray(x.copy(), np.zeros(x.shape)),
        lambda x, path: da.from_array(x, 16),
        lambda x, path: computed(x, 16),
        mapped,
    ],
)
def test_later_edits_change_nothing(hold, tmp_path):
    x, field, matrix, fill = hold(IMAGE, tmp_path), FIELD.copy(), rotation(SHAPE), np.array(2.0)
    options = {"displacement": field, "matrix": matrix, "fill": fill}
    expected = cann_ops.warp(IMAGE, **options), cann_ops.resize(IMAGE, (9, 9))
    lazy = cann_ops.dask.warp(x, **options), cann_ops.dask.resize(x, (9, 9))
    x[:] = np.ma.masked if np.ma.isMaskedArray(x) else 0
    for array in field, matrix, fill:
        array += 1
    for result, wanted in zip(dask.compute(*lazy), expected, strict=True):
        assert_same(np.ma.filled(result, -1), wanted, "linear", IMAGE)


def test_neither_a_broadcast_nor_a_large_file_is_copied(tmp_path, monkeypatch):
    huge = np.broadcast_to(np.float32(3), (10**6, 10**6))
    assert (cann_ops.dask.warp(huge, matrix=shift(5, 5), output_shape=(2, 2)) == 3).all()
    monkeypatch.setattr(_inputs, "CACHED_BYTES", 100)
    x = mapped(IMAGE, tmp_path)
    assert np.shares_memory(_inputs.Operand("x", x).source, x)


@pytest.mark.parametrize("where", [{"matrix": rotation(SHAPE)}, {"displacement": FIELD}])
def test_a_store_and_its_persisted_blocks_in_one_graph(where):
    x = da.from_zarr(zarr.create_array({}, data=IMAGE, chunks=(16, 16)))
    where = {name: da.from_array(value) for name, value in where.items()}
    lazy = [cann_ops.dask.warp(each, **where) for each in (x, x.persist())]
    assert not set(lazy[0].dask.layers[lazy[0].name]) & set(lazy[1].dask.layers[lazy[1].name])
    for result in dask.compute(*lazy):
        assert_same(result, cann_ops.warp(IMAGE, **where), "linear", IMAGE)


@pytest.mark.parametrize("reach", [0, 40])
def test_a_field_that_changes_after_its_survey_is_refused(reach):
    field = np.random.default_rng(0).uniform(0, reach, (2, 8, 8))
    lazy = cann_ops.dask.warp(computed(IMAGE, 4), coordinates=Counted(field))
    field[...] = 30
    with pytest.raises(RuntimeError, match="field has changed"):
        lazy.compute()


def test_default_chunks_grow_to_keep_a_graph_small(monkeypatch):
    monkeypatch.setattr(_functions, "_MANY_CHUNKS", 1000)
    x = zarr.create_array({}, shape=(2000,) * 3, chunks=(8, 8, 8), dtype="u1")
    for lazy in cann_ops.dask.warp(x, matrix=rotation(x.shape)), cann_ops.dask.resize(x, x.shape):
        assert lazy.chunksize == (256, 256, 256)


@pytest.mark.parametrize(
    ("shape", "chunks"), [((10**12,), 1), ((10**5, 10**5), (9, 9)), ((10**9, 10**9), None)]
)
def test_a_graph_that_would_be_too_large_is_refused(shape, chunks):
    with pytest.raises(ValueError, match="larger chunks"):
        cann_ops.dask.resize(da.zeros(SHAPE, chunks=9), shape, chunks=chunks)


def test_too_many_blocks_or_pieces_are_refused(monkeypatch):
    with pytest.raises(ValueError, match="blocks of x"):
        cann_ops.dask.resize(da.zeros((10**5, 10**5), chunks=10), (9, 9))
    monkeypatch.setattr(_graph, "MAX_TASKS", 9)
    with pytest.raises(ValueError, match="store it first"):
        cann_ops.dask.warp(computed(IMAGE, 4), coordinates=FIELD * 20 + 20, chunks=-1)


def test_query_planning_is_named(monkeypatch):
    monkeypatch.setenv("DASK_ARRAY__QUERY_PLANNING", "True")
    script = """
import dask.array as da, cann_ops
x, matrix = da.ones((4, 4), chunks=2), [[1, 0, 0], [0, 1, 0]]
print(cann_ops.warp(x, matrix=matrix).sum(), cann_ops.resize(x, (2, 2)).sum())
try:
    cann_ops.dask.warp(x, matrix=matrix)
except RuntimeError as error:
    print(error)"""
    printed = run_python("-c", script)
    assert printed.startswith("16.0 4.0") and "array.query-planning" in printed
