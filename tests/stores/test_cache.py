"""What a process keeps of its stores, and how it asks for it."""

import gc
import itertools

import dask
import dask.array as da
import numpy as np
import pytest
import xarray
import zarr
from hypothesis import given
from hypothesis import strategies as st

import cann_ops
import cann_ops.dask
from cann_ops.dask import _cache, _inputs
from tests.dask.support import assert_same, rotation, shift

SHAPE = (64, 64, 64)
VOLUME = np.random.default_rng(0).random(SHAPE, np.float32)


def caches():
    return [each for each in gc.get_objects() if type(each) is _cache.Blocks]


@pytest.mark.parametrize("wrap", [lambda x: x, da.from_zarr])
def test_many_warps_share_one_budget(tmp_path, monkeypatch, wrap):
    store = zarr.create_array(tmp_path, data=VOLUME, chunks=(16, 16, 16))
    alive, kept, fetch = set(), [], _cache.Blocks._fetch

    def spy(self, indices):
        alive.add(self)
        with _cache._budget.lock:
            kept.append(sum(len(each.kept) for each in list(alive)) * 16**3 * 4)
        return fetch(self, indices)

    monkeypatch.setattr(_cache, "CACHED_BYTES", VOLUME.nbytes // 2)
    monkeypatch.setattr(_cache.Blocks, "_fetch", spy)
    matrices = [rotation(SHAPE, degrees) for degrees in range(4)]
    results = dask.compute(*[cann_ops.dask.warp(wrap(store), matrix=m) for m in matrices])
    assert max(kept) == VOLUME.nbytes // 2
    for result, matrix in zip(results, matrices, strict=True):
        assert_same(result, cann_ops.warp(VOLUME, matrix=matrix), "linear", VOLUME)


def test_nothing_is_kept_after_a_computation():
    lazy = cann_ops.dask.warp(zarr.create_array({}, data=VOLUME), matrix=rotation(SHAPE))
    before = caches()
    lazy.compute()
    assert set(caches()) <= set(before)


def test_the_chunks_of_a_window_are_asked_for_at_once(tmp_path, fetched):
    store = zarr.create_array(tmp_path, data=VOLUME, chunks=(8, 8, 8))
    lazy = cann_ops.dask.warp(da.from_zarr(store, chunks=32), matrix=shift(0.5, 0.5, 0.5))
    fetched.clear()
    fetched.most_at_once = 0
    lazy.compute(scheduler="synchronous")
    assert list(fetched.values()) == [1] * 512
    assert fetched.most_at_once == zarr.config.get("async.concurrency")


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: da.from_zarr(x, chunks=16)])
@pytest.mark.parametrize(
    "where", [{"matrix": rotation(SHAPE)}, {"displacement": np.ones((3, *SHAPE))}]
)
def test_a_chunk_too_large_to_keep_is_read_once(tmp_path, fetched, monkeypatch, wrap, where):
    store = zarr.create_array(tmp_path, data=VOLUME, chunks=(32, 64, 64))
    for module in _cache, _inputs:
        monkeypatch.setattr(module, "CACHED_BYTES", VOLUME.nbytes // 3)
    fetched.clear()
    result = cann_ops.dask.warp(wrap(store), **where, chunks=16)
    assert_same(result, cann_ops.warp(VOLUME, **where), "linear", VOLUME)
    assert list(fetched.values()) == [1, 1]


def test_a_stored_field_is_decoded_once(tmp_path, fetched):
    field = zarr.create_array(tmp_path, data=np.ones((3, *SHAPE)), chunks=(1, 64, 64, 32))
    fetched.clear()
    cann_ops.dask.warp(VOLUME, displacement=field, chunks=20).compute()
    assert list(fetched.values()) == [1] * 6


def test_xarray_tells_its_stored_chunks(tmp_path, fetched):
    zarr.open_group(tmp_path).create_array(
        "v", data=VOLUME, chunks=(32,) * 3, dimension_names=list("zyx")
    )
    x = xarray.open_dataset(tmp_path, engine="zarr", consolidated=False).v
    fetched.clear()
    cann_ops.dask.warp(x, matrix=rotation(SHAPE), chunks=16).compute()
    assert list(fetched.values()) == [1] * 8


@given(st.sets(st.tuples(*[st.integers(0, 2)] * 3)))
def test_boxes_cover_each_index_once(indices):
    boxes = _cache._covering_boxes(list(indices))
    assert sorted(index for box in boxes for index in itertools.product(*box)) == sorted(indices)
