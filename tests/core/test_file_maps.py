"""Two maps of one file overlap, although their addresses differ."""

import mmap
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import cann_ops
from cann_ops import Tensor, ndimage
from cann_ops._core import copy_into, mappings, may_alias_any, overlap
from tests.ops import calls
from tests.support import IS_WINDOWS, assert_same_bits

SIZE = 1 << 20
SHAPE = (300, 256)
ROTATION = np.array([[0.8, 0.6, -20], [-0.6, 0.8, 90]])
CALLS = {name: call for name, call in calls.one_of_each().items() if "backward" not in name}


@pytest.fixture(autouse=True, params=["listed", "unlisted"])
def mappings_are(request, monkeypatch):
    """Only Linux lists a process's mappings."""
    if request.param == "unlisted":
        monkeypatch.setattr(mappings, "list_mappings", list)


@pytest.fixture
def path(tmp_path):
    np.random.default_rng(0).random(SIZE, np.float32).tofile(tmp_path / "data")
    return tmp_path / "data"


def mapped(path, shape=SHAPE, dtype=np.float32, offset=0, mode="r+"):
    return np.memmap(path, dtype, mode, offset, shape)


def raw_map(path):
    with open(path, "r+b") as file:
        return mmap.mmap(file.fileno(), 0)


def assert_warps_as_if_read_first(x, out):
    expected = cann_ops.warp(np.array(x), matrix=ROTATION)
    cann_ops.warp(x, matrix=ROTATION, out=out)
    assert_same_bits(np.array(out), expected)


@pytest.mark.parametrize("copy_below", [0, mappings._COPY_BELOW])
@pytest.mark.parametrize("name", CALLS)
def test_out_over_each_input_of_each_operator(name, copy_below, path, monkeypatch):
    monkeypatch.setattr(mappings, "_COPY_BELOW", copy_below)
    call = CALLS[name]
    expected = call.run()
    for argument, array in call.arrays.items():
        given = mapped(path, array.shape, array.dtype)
        given[...] = array
        out = mapped(path, expected.shape, expected.dtype, offset=8)
        call.run(**{argument: given}, out=out)
        assert_same_bits(np.array(out), expected)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, out: cann_ops.warp(x, matrix=ROTATION, mode="spline", out=out),
        lambda x, out: cann_ops.warp(x, matrix=[[1, 0, -3], [0, 1, -2]], out=out),
        lambda x, out: cann_ops.warp(x, matrix=[[0.7, 0, 0], [0, 0.6, 0]], out=out),
        lambda x, out: ndimage.affine_transform(x, ROTATION, output=out, order=1),
        lambda x, out: ndimage.shift(x, 2.5, output=out, order=1),
        lambda x, out: ndimage.spline_filter(x[::-1], output=out),
    ],
)
def test_each_way_of_resampling(function, path):
    x, out, expected = mapped(path), mapped(path, offset=4000), np.empty(SHAPE, np.float32)
    function(np.array(x), expected)
    function(x, out)
    assert_same_bits(np.array(out), expected)


@pytest.mark.parametrize("mode", ["r", "r+", "c"])
@pytest.mark.parametrize(("x_at", "out_at"), [(0, 0), (100, 70_000), (70_000, 100)])
def test_offsets_and_modes(mode, x_at, out_at, path):
    assert_warps_as_if_read_first(mapped(path, offset=x_at, mode=mode), mapped(path, offset=out_at))


@pytest.mark.parametrize(
    "view",
    [
        np.asarray,
        np.flip,
        memoryview,
        lambda a: as_strided(a),
        lambda a: Tensor.from_numpy(a),
        lambda a: Tensor.from_dlpack(a),
    ],
)
def test_views_of_the_maps(view, path):
    assert_warps_as_if_read_first(view(mapped(path)), mapped(path))
    if view is not memoryview:
        assert_warps_as_if_read_first(mapped(path), view(mapped(path)))


def test_a_file_under_two_names(path):
    link = path.with_name("link")
    link.hardlink_to(path)
    assert_warps_as_if_read_first(mapped(path), mapped(link))


@pytest.mark.skipif(IS_WINDOWS, reason="Windows cannot delete a mapped file")
def test_a_file_that_has_been_deleted(path):
    x, out = mapped(path), mapped(path)
    path.unlink()
    assert_warps_as_if_read_first(x, out)


def test_maps_that_numpy_did_not_make(path):
    assert_warps_as_if_read_first(*(np.ndarray(SHAPE, "f4", raw_map(path)) for _ in range(2)))


def test_shared_memory_attached_twice(path):
    first = SharedMemory(create=True, size=SIZE)
    second = SharedMemory(first.name)
    first.unlink()
    first.buf[:SIZE] = path.read_bytes()[:SIZE]
    assert_warps_as_if_read_first(*(np.ndarray(SHAPE, "f4", m.buf) for m in (first, second)))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_copy_or_conversion(dtype, path):
    source, destination = mapped(path)[::-1], mapped(path, dtype=dtype)
    expected = np.array(source, dtype)
    copy_into(destination, source)
    assert_same_bits(np.array(destination), expected)


def test_pack_swaps_the_halves_of_a_file(path):
    x, out = mapped(path), mapped(path)
    expected = np.roll(np.array(x), 100, axis=0)
    cann_ops.pack([x[-100:], x[:-100]], out=out)
    assert_same_bits(np.array(out), expected)


def test_maps_that_are_apart_cost_no_copy(path):
    out, other = mapped(path), path.with_name("other")
    other.write_bytes(path.read_bytes())
    for x in mapped(other), mapped(path, offset=out.nbytes), np.zeros(SHAPE):
        assert not may_alias_any(out, (x,))
    assert may_alias_any(out, (mapped(path, offset=out.nbytes - 4),))


def test_interleaved_elements_are_told_from_shared_ones(path):
    a, b = mapped(path), mapped(path, offset=4)
    assert not overlap(a[:, ::2], b[:, ::2])
    assert overlap(a[:, ::2], b[:, 1::2])
