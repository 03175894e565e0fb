"""Values are what a slice gives, whatever an object says of itself."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import dask
import dask.array as da
import numpy as np
import pytest
import tensorstore
import xarray
import zarr

import cann_ops
import cann_ops.dask
from cann_ops._foreign.stores import as_store
from tests.dask.support import Counted, assert_same, rotation, shift
from tests.stores.files import AXES, CHUNK, KINDS, RAW, SHAPE, write
from tests.support import run_python

FIELD = np.random.default_rng(1).normal(size=(3, *SHAPE))
CALLS = [
    ("warp", {"matrix": rotation(SHAPE)}),
    ("warp", {"displacement": FIELD}),
    ("resize", {"output_shape": (9, 40, 11)}),
]
WRAPPERS = {
    "bare": lambda x: x,
    "from_array": lambda x: da.from_array(x, 12, name=False),
    "inlined": lambda x: da.from_array(x, 12, name=False, inline_array=True),
    "locked": lambda x: da.from_array(x, 12, name=False, lock=True),
    "rechunked": lambda x: da.from_array(x, 12, name=False, lock=True).rechunk(16),
    "stacked": lambda x: da.stack([da.from_array(x, 12, name=False, lock=True)] * 2)[1],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write(folder := tmp_path_factory.mktemp("files"))
    return folder


@pytest.fixture
def opened(folder):
    with ExitStack() as stack:
        yield lambda kind: KINDS[kind][0](folder, stack)


def assert_values(result, expected):
    np.testing.assert_array_equal(np.ma.getmaskarray(result), np.ma.getmaskarray(expected))
    expected = np.ma.filled(expected, 0)
    assert_same(np.ma.filled(result, 0), expected, "linear", expected)


@pytest.mark.parametrize(
    ("kind", "wrapper"),
    [
        (kind, wrapper)
        for kind in KINDS
        for wrapper in WRAPPERS
        if wrapper == "bare" or not kind.startswith(("xarray", "tensorstore"))
    ],
)
def test_plain_and_lazy_calls_give_the_result_in_memory(opened, kind, wrapper):
    x = WRAPPERS[wrapper](opened(kind))
    for name, options in CALLS:
        expected = getattr(cann_ops, name)(KINDS[kind][1], **options)
        assert_values(getattr(cann_ops, name)(x, **options), expected)
        lazy = getattr(cann_ops.dask, name)(x, **options, chunks=12)
        assert lazy.dtype == expected.dtype
        assert_values(lazy.compute(scheduler="threads", num_workers=8), expected)


@pytest.mark.parametrize("kind", ["zarr", "nifti", "xarray", "xarray in chunks", "tensorstore"])
def test_on_a_cluster(opened, client, kind):
    for name, options in CALLS:
        with dask.config.set(scheduler=client.get):
            result = getattr(cann_ops.dask, name)(opened(kind), **options, chunks=16).compute()
        assert_values(result, getattr(cann_ops, name)(KINDS[kind][1], **options))


@pytest.mark.parametrize("engine", ["netcdf", "h5py"])
def test_on_a_cluster_whose_tasks_open_the_file(folder, client, engine):
    kind = "netcdf scaled" if engine == "netcdf" else engine
    opener, values = KINDS[kind]

    def read(block_info):
        with ExitStack() as stack:
            box = [slice(*span) for span in block_info[None]["array-location"]]
            return opener(folder, stack)[*box]

    x = da.map_blocks(read, chunks=da.zeros(SHAPE, chunks=CHUNK).chunks, meta=values[:0, :0, :0])
    with dask.config.set(scheduler=client.get):
        result = cann_ops.dask.warp(x, displacement=FIELD).compute()
    assert_values(result, cann_ops.warp(values, displacement=FIELD))


def test_a_type_that_nothing_can_foresee_is_refused_with_the_cure():
    x = da.from_array(RAW, CHUNK).map_blocks(lambda block: block / 1000, dtype=RAW.dtype)
    for call in cann_ops.warp, cann_ops.dask.warp:
        with pytest.raises(TypeError, match="pass dtype='float64'"):
            np.asarray(call(x, matrix=rotation(SHAPE)))
        result = np.asarray(call(x, matrix=rotation(SHAPE), dtype="f8"))
        assert_values(result, cann_ops.warp(RAW / 1000, matrix=rotation(SHAPE)))


def test_blocks_may_differ_in_type():
    def halve_later_ones(block, block_id):
        return block / 2 if block_id[0] else block

    x = da.from_array(RAW, CHUNK).map_blocks(halve_later_ones, dtype="f8")
    expected = cann_ops.warp(np.concatenate([RAW[:8], RAW[8:] / 2]), matrix=shift(0.5, 0, 0))
    assert_values(cann_ops.dask.warp(x, matrix=shift(0.5, 0, 0)).compute(), expected)


def test_a_block_of_the_wrong_shape_is_refused():
    x = da.from_array(RAW, CHUNK).map_blocks(lambda block: block[:1], dtype=RAW.dtype)
    with pytest.raises(ValueError, match="as its chunks say"):
        cann_ops.dask.warp(x, matrix=rotation(SHAPE)).compute()


def test_padding_a_scaled_file_keeps_its_values(opened):
    x, values = np.pad(WRAPPERS["from_array"](opened("nifti")), 2), np.pad(KINDS["nifti"][1], 2)
    for name, options in CALLS[::2]:
        for module in cann_ops, cann_ops.dask:
            result = np.asarray(getattr(module, name)(x, **options))
            assert_values(result, getattr(cann_ops, name)(values, **options))
    labels = (x > 0.5).astype(np.int16).rechunk(9)
    assert cann_ops.dask.resize(labels, (4, 4, 4)).dtype == np.int16


def test_netcdf_is_read_under_xarrays_lock(opened):
    lock, store = xarray.backends.netCDF4_.NETCDF4_PYTHON_LOCK, as_store(opened("netcdf scaled"))
    store.locks.append(lock)  # which must not be taken twice
    for _ in range(2):
        with store._locked():
            assert all(part.locked() for part in lock.locks)
        store.locks.clear()


@pytest.mark.parametrize("wrapper", ["bare", "from_array", "inlined", "locked", "rechunked"])
def test_an_unknown_library_has_one_reader_at_a_time(wrapper):
    readers, most = set(), []

    class Unsafe(Counted):
        def __getitem__(self, box):
            readers.add(threading.get_ident())
            time.sleep(0.001)
            most.append(len(readers))
            readers.remove(threading.get_ident())
            return self.array[box]

    x, field = WRAPPERS[wrapper](Unsafe(RAW)), Unsafe(FIELD)
    cann_ops.dask.warp(x, displacement=field, chunks=8).compute(num_workers=8)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: cann_ops.resize(x, (n, n)), range(1, 9)))
    assert max(most) == 1


def test_netcdf_survives_many_threads(folder):
    script = f"""
import dask, netCDF4, numpy as np, cann_ops
file, matrix = netCDF4.Dataset({str(folder / "x.nc")!r}), {rotation(SHAPE).tolist()}
for _ in range(5):
    lazy = [cann_ops.dask.warp(x, matrix=matrix, chunks=8) for x in file.variables.values()]
    for result, x in zip(dask.compute(*lazy, num_workers=16), file.variables.values()):
        assert np.ma.allclose(result, cann_ops.warp(x[:], matrix=matrix), atol=1)
print("done")"""
    assert run_python("-c", script).strip() == "done"


def test_a_huge_tensorstore_is_sliced():
    spec = {"driver": "zarr3", "kvstore": {"driver": "memory"}}
    options = {"dtype": "uint8", "shape": (10**5,) * 3, "fill_value": 7, "create": True}
    x = tensorstore.open(spec, **options).result()
    where = {"matrix": shift(500.5, 9, 70_000), "output_shape": (4, 4, 4)}
    assert (cann_ops.warp(x, **where) == 7).all() and (cann_ops.dask.warp(x, **where) == 7).all()


@pytest.mark.parametrize("wrap", [lambda x: xarray.DataArray(x, dims=AXES), Counted])
def test_out_may_be_the_memory_of_x(wrap):
    x = RAW.astype(float)
    cann_ops.warp(wrap(x), displacement=FIELD, out=x)
    assert_values(x, cann_ops.warp(RAW.astype(float), displacement=FIELD))


@pytest.mark.parametrize("in_file", [False, True])
def test_a_data_array_is_held_as_it_was(opened, in_file):
    x = opened("xarray") if in_file else xarray.DataArray(RAW + 0.25, dims=AXES)
    lazy = cann_ops.dask.warp(x, matrix=rotation(SHAPE))
    x[:] = 0
    assert_values(lazy.compute(), cann_ops.warp(RAW + 0.25, matrix=rotation(SHAPE)))


@pytest.mark.parametrize("wrapper", ["bare", "from_array", "rechunked"])
def test_a_read_that_fails_raises_the_stores_own_error(tmp_path, client, wrapper):
    store = zarr.create_array(tmp_path, data=RAW, chunks=CHUNK)
    chunk = tmp_path / "c" / "1" / "1" / "1"
    whole, x = chunk.read_bytes(), WRAPPERS[wrapper](store)
    chunk.write_bytes(b"broken")
    with pytest.raises(Exception) as own:
        store[:]
    for name, options in CALLS:
        lazy = getattr(cann_ops.dask, name)(x, **options)
        for call in (
            lambda: getattr(cann_ops, name)(x, **options),  # noqa: B023
            lambda: lazy.compute(num_workers=8),  # noqa: B023
            lambda: lazy.compute(scheduler=client.get),  # noqa: B023
        ):
            with pytest.raises(own.type) as ours:
                call()
            assert str(ours.value) == str(own.value)
    chunk.write_bytes(whole)
    assert_values(lazy.compute(), cann_ops.resize(RAW, **options))
