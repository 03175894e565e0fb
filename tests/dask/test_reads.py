"""How much of the input a chunk reads, and a task holds."""

import math

import dask.array as da
import numpy as np
import pytest
from dask.core import get_dependencies

import cann_ops
import cann_ops.dask
from cann_ops._chunked.reader import Reader
from cann_ops.dask._tasks import Work
from tests.cases import covering
from tests.dask.support import (
    MODES,
    PADDINGS,
    SOURCES,
    Counted,
    assert_same,
    computed,
    rotation,
    shift,
)

SHAPE, CHUNK = (256, 256), 16
IMAGE = np.random.default_rng(0).random(SHAPE, np.float32)
each_source = pytest.mark.parametrize("source", SOURCES)


@pytest.fixture
def windows(monkeypatch):
    """The size of each window that any task holds."""
    sizes, read = [], Reader.read

    def spy(self, window):
        sizes.append(math.prod(stop - start for start, stop in window))
        return read(self, window)

    monkeypatch.setattr(Reader, "read", spy)
    return sizes


def most_blocks(array):
    """The most blocks of a `computed` input that one task depends on."""
    graph = dict(array.dask)
    needs = (get_dependencies(graph, key) for key in graph)
    return max(sum(key[0].startswith("copy") for key in keys) for keys in needs)


@each_source
def test_building_a_graph_reads_nothing_of_x(source):
    x, field = Counted(IMAGE), Counted(np.zeros((2, *SHAPE)))
    cann_ops.dask.warp(source(x, CHUNK), matrix=rotation(SHAPE), mode="spline")
    cann_ops.dask.warp(x, coordinates=field)
    cann_ops.dask.resize(source(x, CHUNK), (9, 9))
    assert field.boxes == []
    cann_ops.dask.warp(source(x, CHUNK), displacement=source(field, 64))
    assert x.boxes == []
    assert sum(field.sizes) == (field.array.size if source is computed else 0)


@covering(each_source, padding_mode=PADDINGS, by_field=[False, True])
def test_a_whole_shift_reads_one_chunk_for_one(source, padding_mode, by_field):
    x, field = Counted(IMAGE), da.full((2, *SHAPE), 32.0, chunks=CHUNK)
    where = {"displacement": field} if by_field else {"matrix": shift(32, 32)}
    result = cann_ops.dask.warp(source(x, CHUNK), **where, padding_mode=padding_mode)
    np.testing.assert_array_equal(result.blocks[1, 2].compute(), IMAGE[48:64, 64:80])
    assert x.boxes == [[(48, 64), (64, 80)]]


@covering(each_source, mode=MODES, padding_mode=["zeros", "hard", "extent"], by_field=[False, True])
def test_a_chunk_outside_reads_nothing(source, mode, padding_mode, by_field):
    # Just far enough that no pixel has any weight.
    gap = {"bicubic": 2, "spline": 16}.get(mode, 1) if padding_mode == "zeros" else 1
    x, step = Counted(IMAGE), 1.0 - CHUNK - gap
    field = da.full((2, *SHAPE), step, chunks=CHUNK)
    where = {"displacement": field} if by_field else {"matrix": shift(step, 0)}
    options = {"mode": mode, "padding_mode": padding_mode, "fill": 2}
    result = cann_ops.dask.warp(source(x, CHUNK), **where, **options)
    assert (result.blocks[0, 5].compute() == 2).all()
    assert x.boxes == []


@each_source
def test_a_spline_reads_a_halo_and_no_more(source):
    x, options = Counted(IMAGE), {"matrix": shift(0.5, 0.5), "mode": "spline"}
    block = cann_ops.dask.warp(source(x, CHUNK), **options).blocks[5, 5]
    assert_same(block, cann_ops.warp(IMAGE, **options)[80:96, 80:96], "spline", IMAGE)
    assert (CHUNK + 20) ** 2 < sum(x.sizes) <= (3 * CHUNK) ** 2


def test_a_large_fill_does_not_leak_through_the_halo():
    options = {"matrix": shift(0.5, 0.5), "mode": "spline", "fill": -1e9}
    result = cann_ops.dask.warp(computed(IMAGE, CHUNK), **options)[64:128, 64:128]
    assert_same(result, cann_ops.warp(IMAGE, **options)[64:128, 64:128], "spline", IMAGE)


@covering(
    each_source,
    mode=["nearest", "bilinear", "bicubic"],
    padding_mode=["wrap", "mirror", "reflection", "border"],
    by_field=[False, True],
)
def test_a_chunk_across_a_far_edge_reads_only_near_the_edges(source, mode, padding_mode, by_field):
    x, step = Counted(IMAGE), -3 * 256 - 7.5
    where = (
        {"displacement": np.full((2, *SHAPE), step)} if by_field else {"matrix": shift(step, step)}
    )
    options = {"mode": mode, "padding_mode": padding_mode, **where}
    block = cann_ops.dask.warp(source(x, CHUNK), **options).blocks[0, 0]
    assert_same(block, cann_ops.warp(IMAGE, **options)[:CHUNK, :CHUNK], mode, IMAGE)
    assert sum(x.sizes) <= 4 * CHUNK**2


@covering(
    each_source,
    padding_mode=["zeros", "wrap"],
    where=[
        {"matrix": rotation(SHAPE, 20, 16, (16, 16)), "output_shape": (16, 16)},
        {"matrix": rotation(SHAPE, 20, 1001.1, (64, 64)), "output_shape": (64, 64)},
        {"matrix": [[3, 1, 7], [1, 4, 9], [-0.04, 0.0031, 1]], "output_shape": (32, 32)},
        {"coordinates": np.random.default_rng(0).uniform(-9, 265, (2, 500))},
    ],
)
def test_no_task_of_a_warp_holds_much_of_the_input(source, padding_mode, where, windows):
    result = cann_ops.dask.warp(source(IMAGE, CHUNK), **where, padding_mode=padding_mode, chunks=64)
    assert_same(result, cann_ops.warp(IMAGE, **where, padding_mode=padding_mode), "linear", IMAGE)
    assert max(windows, default=0) <= 8 * CHUNK**2
    assert most_blocks(result) <= 20


@covering(
    each_source,
    pytest.mark.parametrize(
        ("mode", "antialias"),
        [("area", False), ("bicubic", True), ("linear", False), ("vote", False)],
    ),
    size=[(1, 1), (3, 2), (16, 16)],
)
def test_no_task_of_a_resize_holds_much_of_the_input(source, size, mode, antialias, windows):
    x = (IMAGE * 200).astype(np.uint8) if size == (3, 2) else IMAGE
    result = cann_ops.dask.resize(source(x, CHUNK), size, mode, antialias=antialias)
    assert_same(result, cann_ops.resize(x, size, mode, antialias=antialias), mode, x)
    assert max(windows) <= 8 * CHUNK**2
    assert most_blocks(result) <= 20


def test_each_item_of_a_stack_reads_its_own_place(windows):
    x = np.stack([IMAGE] * 4)
    options = {"matrix": [shift(70 * i, 70 * i) for i in range(4)], "output_shape": (16, 16)}
    result = cann_ops.dask.warp(computed(x, (4, CHUNK, CHUNK)), **options)
    assert_same(result, cann_ops.warp(x, **options), "nearest", x)
    assert windows == [CHUNK**2] * 4


@covering(
    each_source,
    padding_mode=["wrap", "border"],
    where=[
        {"matrix": rotation(SHAPE)},
        {"matrix": rotation(SHAPE, 20, 1001.1, (64, 64)), "output_shape": (64, 64)},
        {"matrix": [[3, 1, 7], [1, 4, 9], [-0.04, 0.0031, 1]], "output_shape": (32, 32)},
        {"displacement": da.random.default_rng(0).normal(0, 3, (2, *SHAPE), chunks=32)},
        {"coordinates": np.random.default_rng(0).uniform(-9, 265, (2, 500))},
    ],
)
def test_a_block_is_computed_once(source, padding_mode, where):
    x = Counted(IMAGE)
    cann_ops.dask.warp(source(x, 32), **where, padding_mode=padding_mode).compute()
    reads = np.zeros(SHAPE, int)
    for box in x.boxes:
        reads[*[slice(*span) for span in box]] += 1
    assert reads.max() == 1


def test_a_normalised_input_is_read_once():
    volume = np.random.default_rng(0).random((24, 24, 24))
    x, field = Counted(volume), np.random.default_rng(1).normal(size=(3, 24, 24, 24))
    lazy = da.from_array(x, 4, name=False)
    result = cann_ops.dask.warp((lazy - lazy.mean()) / lazy.std(), displacement=field)
    expected = cann_ops.warp((volume - volume.mean()) / volume.std(), displacement=field)
    assert_same(result, expected, "linear", expected)
    assert len(x.boxes) == 216


def test_a_series_is_surveyed_once_for_all_its_times(monkeypatch):
    tiles, survey = [], Work.survey
    monkeypatch.setattr(Work, "survey", lambda *given: tiles.append(given[1]) or survey(*given))
    x = np.random.default_rng(0).random((9, 32, 32))
    field = np.random.default_rng(1).normal(size=(2, 32, 32))
    result = cann_ops.dask.warp(computed(x, (1, 16, 16)), displacement=field)
    assert len(tiles) == 4
    assert_same(result, cann_ops.warp(x, displacement=field), "linear", x)


@pytest.mark.parametrize("lazy", [cann_ops.dask.warp, cann_ops.dask.resize])
@pytest.mark.parametrize("side", [4, 12])
@each_source
def test_a_graph_has_one_task_of_bounded_size_for_each_chunk(source, side, lazy):
    x = source(np.broadcast_to(np.float32(0), (side * 128,) * 3), 128)
    options = {"matrix": rotation(x.shape)} if lazy is cann_ops.dask.warp else {}
    result = lazy(x, output_shape=(side * 128 - 1,) * 3, **options, mode="spline")
    assert len(result.dask.layers[result.name]) <= side**3 + 2
    assert most_blocks(result) <= 27
