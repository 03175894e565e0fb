"""Paths of grid_sample that only some sizes take, on both sides of each threshold.

The sizes follow the library's constants, so a change to one of those needs a change here.
"""

from contextlib import contextmanager

import numpy as np
import pytest

from cann_ops._core import kernels
from tests import reference
from tests.cases import covering
from tests.ops.calls import (
    DeformBackward,
    GridSample,
    GridSampleBackward,
)
from tests.routes import calls_of
from tests.support import (
    BFLOAT16,
    LAYOUTS,
    WRITABLE_LAYOUTS,
    assert_close,
)

pytestmark = pytest.mark.usefixtures("level")


@contextmanager
def repacked_parts(x):
    """Gives the (items, channels) of each copy of a part of x that the kernel has sampled."""
    parts = []
    with calls_of(kernels.sample, "sample") as calls:
        yield parts
    parts += [part.shape[:2] for part, *_ in calls if not np.may_share_memory(part, x)]


def verify_repacked(call, expected):
    with repacked_parts(call["x"]) as parts:
        call.verify_into()
    assert parts == expected * 2  # for a new result, and for `out`


def smooth_grid(call):
    """Return the call with a grid that goes evenly over the input, so tiles touch parts of it."""
    grid = call["grid"]
    axes = [np.round(np.linspace(-1.1, 1.1, size) * 256) / 256 for size in grid.shape[1:-1]]
    even = np.stack(np.meshgrid(*axes, indexing="ij")[::-1], axis=-1)
    return call.replace(grid=(even + grid / 32).astype(grid.dtype))


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("shape", "points", "dtype", "mode", "parts"),
    [
        pytest.param((1, 32, 127, 129), (32, 64), "f4", "bilinear", [(1, 32)], id="under 2 MiB"),
        pytest.param((1, 32, 128, 128), (23, 89), "f4", "bilinear", [], id="too few points"),
        pytest.param((1, 31, 92, 92), (23, 46), "f8", "bilinear", [(1, 31)], id="too few channels"),
        pytest.param((2, 32, 128, 128), (32, 64), "f4", "bilinear", [(2, 16)] * 2, id="two blocks"),
        pytest.param(
            (2, 33, 90, 89), (25, 41), "f8", "bicubic", [(2, 16), (1, 1)] * 2, id="one channel over"
        ),
        pytest.param(
            (1, 47, 150, 149), (53, 53), "f2", "nearest", [(2, 16), (1, 15)], id="15 channels over"
        ),
        pytest.param(
            (2, 51, 21, 22, 23), (9, 11, 14), "f4", "bilinear", [(3, 16), (1, 3)] * 2, id="volumes"
        ),
        pytest.param(
            (2, 1030, 32, 32),
            (8, 16),
            BFLOAT16,
            "bilinear",
            [(64, 16), (1, 6)] * 2,
            id="one tile a block",
        ),
    ],
)
def test_a_large_image_is_repacked_in_blocks_of_16_channels(
    shape, points, dtype, mode, parts, threads
):
    threads(3)
    verify_repacked(GridSample(shape, points, dtype, mode, reach=1.125), parts)


@pytest.mark.parametrize("layout", ["fortran", "strided", "reversed", "unaligned", "swapped"])
def test_blocks_from_and_into_any_layout(layout):
    call = GridSample((2, 35, 87, 87), (31, 31), np.float64, reach=1.125)
    with repacked_parts(x := LAYOUTS[layout](call["x"])) as parts:
        call.verify_into(WRITABLE_LAYOUTS, x=x)
    assert set(parts) == {(2, 16), (1, 3)}


@pytest.mark.kernels
def test_blocks_from_planes_that_are_viewed_with_channels_last():
    call = GridSample((2, 35, 87, 87), (31, 31), np.float64, reach=1.125)
    with repacked_parts(call["x"]) as parts:
        result = call.run(x=np.moveaxis(call["x"], 1, -1), channels_last=True)
    assert parts == [(2, 16), (1, 3)] * 2
    call.check(call.channels_first(result))


@pytest.mark.parametrize(
    ("shape", "points", "order", "parts"),
    [
        pytest.param((2, 16, 128, 128), (32, 64), "C", [(2, 16)], id="one part"),
        pytest.param(
            (3, 16, 128, 128), (32, 64), "C", [(2, 16), (1, 16)], id="a shorter last part"
        ),
        pytest.param(
            (2, 16, 128, 257), (32, 129), "C", [(1, 16)] * 2, id="an image larger than a part"
        ),
        pytest.param((3, 1, 420, 420), (300, 294), "F", [(2, 1), (1, 1)], id="transposed"),
    ],
)
def test_a_batch_is_repacked_4_mib_at_a_time(shape, points, order, parts):
    call = GridSample(shape, points, np.float64, reach=1.125)
    verify_repacked(call.replace(x=np.asarray(call["x"], order=order)), parts)


@pytest.mark.parametrize(
    ("shape", "points", "dtype", "parts"),
    [
        pytest.param((1, 4, 40, 50), (127, 258), "f4", [], id="under 2**17 results"),
        pytest.param((1, 4, 40, 50), (128, 256), "f4", [(1, 4)], id="2**17 results"),
        pytest.param((2, 3, 9, 10, 11), (27, 28, 29), "f2", [(2, 3)], id="volumes"),
        pytest.param((1, 15, 512, 546), (384, 365), "f4", [(1, 15)], id="under 16 MiB"),
        pytest.param((1, 15, 512, 547), (384, 365), "f4", [], id="over 16 MiB"),
    ],
)
def test_a_few_channels_are_interleaved_for_many_points(shape, points, dtype, parts):
    verify_repacked(GridSample(shape, points, dtype, reach=1.125), parts)


@pytest.mark.kernels
@covering(
    make=[GridSample, GridSampleBackward],
    points=[(12, 257), (13, 257), (25, 513), (2, 13, 513), (3, 205, 31)],
    count=[1, 3],
)
def test_tiles_are_visited_in_bands_of_12(make, points, count, threads):
    threads(count)
    make((2, 2, *(5, 6, 7)[-len(points) :]), points, reach=1.125).verify()


@pytest.mark.kernels
@pytest.mark.parametrize("points", [(7, 300), (16, 129), (17, 129), (64, 33), (417, 17)], ids=str)
def test_a_transposed_field_is_read_in_square_tiles(points, threads):
    threads(3)
    for make in GridSample, GridSampleBackward:
        call = make((2, 9, 6, 7), points, reach=1.125)
        call = call.map(np.asfortranarray, ["grid"])
        call.check(call.run(), call.map(LAYOUTS["channels-last"], call.with_channels).run())


@pytest.mark.parametrize(("make", "most"), [(GridSample, 128), (GridSampleBackward, 16)])
def test_a_task_of_as_many_tiles_as_it_may_have(make, most, threads):
    threads(1)
    make((8 * most + 9, 1, 3, 4), (2, 3)).verify()


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("batch", "count", "channels"),
    [
        pytest.param(1, 2, 17, id="two slabs"),
        pytest.param(1, 3, 17, id="three slabs"),
        pytest.param(2, 7, 2, id="four slabs of planes"),
        pytest.param(2, 7, 17, id="four slabs of pixels"),
        pytest.param(7, 2, 1, id="two slabs to even out a batch"),
        pytest.param(9, 2, 1, id="images enough for one slab"),
    ],
)
def test_the_gradient_of_x_is_summed_in_slabs(batch, count, channels, threads):
    # From three slabs, each skips the tiles that do not reach it.
    threads(count)
    for size, mode in ((23, 27), "bicubic"), ((11, 7, 9), "bilinear"), ((1, 2), "nearest"):
        points = (11, 7, 9) if len(size) == 3 else (25, 31)
        smooth_grid(GridSampleBackward((batch, channels, *size), points, mode=mode)).verify()
    DeformBackward((batch, channels, 13, 9), 3, padding=1).verify()


@pytest.mark.parametrize(("length", "precision"), [(2**23, np.float32), (2**23 + 1, np.float64)])
def test_a_grid_is_scaled_in_float64_beyond_2_to_the_23_pixels(length, precision):
    x = np.zeros((1, 1, 1, length), np.float32)
    x[..., 1::2] = 1
    grid = np.zeros((1, 1, 99, 2), np.float32)
    grid[..., 0] = np.random.default_rng(0).uniform(-0.01, 0.01, 99)
    call = GridSample((1, 1, 1, 1), (1, 1), align_corners=True).replace(x=x, grid=grid)
    exact = reference.grid_sample(x, grid, align_corners=True, precision=precision)
    assert_close(call.run(), exact, 1e-6)
