"""Real Zarr stores, HDF5 files and NIfTI images, through both the plain and the lazy functions."""

import dask.array as da
import h5py
import nibabel as nib
import numpy as np
import pytest
import zarr

import cann_ops
import cann_ops.dask
from tests.dask.support import MODES, Counted, assert_same, computed, rotation, shift

SHAPE, CHUNK = (48, 64, 64), (16, 16, 16)
VOLUME = np.random.default_rng(0).integers(0, 1000, SHAPE).astype(np.int16)
SMALL = {"matrix": shift(20.5, 20.25, 36.5), "output_shape": (8, 8, 8)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    zarr.create_array(folder / "x.zarr", data=VOLUME, chunks=CHUNK)
    zarr.create_array(folder / "sharded.zarr", data=VOLUME, chunks=CHUNK, shards=(48, 32, 32))
    with h5py.File(folder / "x.h5", "w") as file:
        file.create_dataset("chunked", data=VOLUME, chunks=CHUNK, compression="gzip")
        file.create_dataset("contiguous", data=VOLUME.astype(">i2"))
    image = nib.Nifti1Image(VOLUME, np.eye(4))
    nib.save(image, folder / "x.nii")
    image.header.set_slope_inter(0.5, -7)
    nib.save(image, folder / "scaled.nii.gz")
    np.save(folder / "x.npy", VOLUME)
    return folder


@pytest.fixture(
    params=["x.zarr", "sharded.zarr", "chunked", "contiguous", "x.nii", "scaled.nii.gz", "x.npy"]
)
def store(request, folder):
    name = request.param
    if name.endswith("zarr"):
        yield zarr.open_array(folder / name, mode="r")
    elif name.endswith("npy"):
        yield np.load(folder / name, mmap_mode="r")
    elif ".nii" in name:
        yield nib.load(folder / name).dataobj
    else:
        with h5py.File(folder / "x.h5") as file:
            yield file[name]


def test_every_kind_of_store_gives_the_result_in_memory(store):
    x, matrix = np.asarray(store), rotation(SHAPE)
    expected = cann_ops.warp(x, matrix=matrix)
    plain = cann_ops.warp(store, matrix=matrix)
    assert_same(plain, expected, "linear", x)
    assert plain.flags.f_contiguous == expected.flags.f_contiguous
    assert_same(cann_ops.dask.warp(store, matrix=matrix, chunks=32), expected, "linear", x)
    resized = cann_ops.dask.resize(store, (20, 30, 40), "area", chunks=20)
    assert_same(resized, cann_ops.resize(x, (20, 30, 40), "area"), "area", x)


def test_plain_warp_asks_for_one_box(store, monkeypatch):
    if isinstance(store, np.memmap):
        store = Counted(store)
    expected, asked, read = (
        cann_ops.warp(store[np.s_[:, :, :]], **SMALL),
        [],
        type(store).__getitem__,
    )
    monkeypatch.setattr(type(store), "__array__", None, raising=False)
    monkeypatch.setattr(
        type(store), "__getitem__", lambda x, box: asked.append(box) or read(x, box)
    )
    np.testing.assert_array_equal(cann_ops.warp(store, **SMALL), expected, strict=True)
    assert [box for box in asked if box[0].stop] == [np.s_[20:29, 20:29, 36:45]]


@pytest.mark.parametrize("mode", MODES)
def test_plain_warp_of_a_huge_store_reads_a_few_chunks(mode, tmp_path):
    huge = zarr.create_array(
        tmp_path, shape=(10**5,) * 3, chunks=(32,) * 3, dtype="u1", fill_value=7
    )
    x, points = Counted(huge), np.full((3, 2), 70_000.25)
    for where in (
        {"matrix": shift(*points[:, 0]), "output_shape": (8, 8, 8)},
        {"coordinates": points},
    ):
        assert (cann_ops.warp(x, **where, mode=mode) == 7).all()
    assert len(x.sizes) == 2 and max(x.sizes) <= 35**3


def test_plain_warp_computes_only_the_blocks_of_a_dask_array_that_it_needs():
    x, out = Counted(VOLUME), np.empty((8, 8, 8), np.int16)
    assert cann_ops.warp(computed(x, CHUNK), **SMALL, out=out) is out
    np.testing.assert_array_equal(out, cann_ops.warp(VOLUME, **SMALL))
    assert x.boxes == [[(16, 32), (16, 32), (32, 48)]]


def test_points_outside_do_not_widen_the_box():
    x, points = Counted(VOLUME), [[5.5, np.nan, 40, -1e9], [6, 60, 1e9, 60], [7, 60, 60, 60]]
    result = cann_ops.warp(x, coordinates=points, fill=9)
    np.testing.assert_array_equal(result, cann_ops.warp(VOLUME, coordinates=points, fill=9))
    assert x.boxes == [[(5, 7), (6, 7), (7, 8)]]


def test_a_series_is_read_from_a_proxy_with_a_matrix_for_each_time(tmp_path):
    series = np.stack([VOLUME, VOLUME + 1], -1)
    nib.save(nib.Nifti1Image(series, np.eye(4)), tmp_path / "series.nii")
    options = {
        "matrix": [rotation(SHAPE, 5), rotation(SHAPE, 9)],
        "channels_last": True,
        "mode": "vote",
    }
    proxy, expected = nib.load(tmp_path / "series.nii").dataobj, cann_ops.warp(series, **options)
    assert_same(cann_ops.warp(proxy, **options), expected, "vote", series)
    assert_same(cann_ops.dask.warp(proxy, **options, chunks=32), expected, "vote", series)


@pytest.mark.parametrize("as_dask", [False, True])
def test_zarr_to_zarr_fetches_each_chunk_once(folder, tmp_path, fetched, as_dask):
    options = {"matrix": rotation(SHAPE), "mode": "spline", "dtype": "f4"}
    x = zarr.open_array(folder / "x.zarr", mode="r")
    cann_ops.dask.warp(da.from_zarr(x) if as_dask else x, **options).to_zarr(tmp_path / "y.zarr")
    assert list(fetched.values()) == [1] * 48
    written = zarr.open_array(tmp_path / "y.zarr")
    assert written.chunks == CHUNK
    assert_same(written[:], cann_ops.warp(VOLUME, **options), "spline", VOLUME)


def test_a_store_that_changes_is_read_afresh():
    store = zarr.create_array({}, data=VOLUME, chunks=CHUNK)
    lazy = cann_ops.dask.warp(store, **SMALL)
    assert lazy.compute().any()
    store[:] = 0
    assert not lazy.compute().any()


def test_a_lock_is_respected():
    class Lock:
        held = False

        def acquire(self):
            Lock.held = True

        def release(self):
            Lock.held = False

    class Guarded(Counted):
        def __getitem__(self, box):
            assert Lock.held or not self.array[box].size
            return super().__getitem__(box)

    x = da.from_array(Guarded(VOLUME), CHUNK, name=False, lock=Lock())
    for where in SMALL, {"coordinates": [[3.5], [4], [5]]}:
        assert_same(
            cann_ops.dask.warp(x, **where), cann_ops.warp(VOLUME, **where), "linear", VOLUME
        )
