"""Paths that only some sizes take, reached with real arrays on both sides of each threshold.

The sizes follow the library's constants, so a change to one of those needs a change here.
"""

import numpy as np
import pytest

from tests import reference
from tests.ops.calls import (
    Col2im,
    Deform,
    DeformBackward,
    DeformLayer,
    GridSample,
    GridSampleBackward,
    Im2col,
    Pack,
    Warp,
)
from tests.support import (
    BFLOAT16,
    LAYOUTS,
    WRITABLE_LAYOUTS,
    assert_close,
    assert_nothing_written_around,
    assert_same_bits,
    place,
    poisoned,
)

pytestmark = pytest.mark.usefixtures("level")


def verify_into(call, layouts=("dense",), **changes):
    """Check a new result and `out`, where no earlier result can pass for one never written."""
    result = call.run(**changes)
    outs = [WRITABLE_LAYOUTS[name](poisoned(result.shape, result.dtype)) for name in layouts]
    call.check(result)
    for out in outs:
        assert_same_bits(call.run(**changes, out=out), result)
        assert_nothing_written_around(out)


def smooth_grid(call):
    """Return the call with a grid that goes evenly over the input, so tiles touch parts of it."""
    grid = call["grid"]
    axes = [np.round(np.linspace(-1.1, 1.1, size) * 256) / 256 for size in grid.shape[1:-1]]
    even = np.stack(np.meshgrid(*axes, indexing="ij")[::-1], axis=-1)
    return call.replace(grid=(even + grid / 32).astype(grid.dtype))


# Repacking in grid_sample


@pytest.mark.parametrize(
    ("shape", "points", "dtype", "mode"),
    [
        pytest.param((1, 32, 127, 129), (32, 64), "f4", "bilinear", id="under 2 MiB"),
        pytest.param((1, 32, 128, 128), (23, 89), "f4", "bilinear", id="too few points"),
        pytest.param((1, 31, 92, 92), (23, 46), "f8", "bilinear", id="too few channels"),
        pytest.param((2, 32, 128, 128), (32, 64), "f4", "bilinear", id="two blocks"),
        pytest.param((2, 33, 90, 89), (25, 41), "f8", "bicubic", id="one channel over"),
        pytest.param((1, 47, 150, 149), (53, 53), "f2", "nearest", id="15 channels over"),
        pytest.param((2, 51, 21, 22, 23), (9, 11, 14), "f4", "bilinear", id="volumes"),
        pytest.param((2, 1030, 32, 32), (8, 16), BFLOAT16, "bilinear", id="one tile a block"),
    ],
)
def test_a_large_image_is_repacked_in_blocks_of_16_channels(shape, points, dtype, mode, threads):
    threads(3)
    verify_into(GridSample(shape, points, dtype, mode, reach=1.125))


@pytest.mark.parametrize("layout", ["fortran", "strided", "reversed", "unaligned", "swapped"])
def test_blocks_from_and_into_any_layout(layout):
    call = GridSample((2, 35, 87, 87), (31, 31), np.float64, reach=1.125)
    verify_into(call, WRITABLE_LAYOUTS, x=LAYOUTS[layout](call["x"]))


def test_blocks_from_planes_that_are_viewed_with_channels_last():
    call = GridSample((2, 35, 87, 87), (31, 31), np.float64, reach=1.125)
    result = call.run(x=np.moveaxis(call["x"], 1, -1), channels_last=True)
    call.check(call.channels_first(result))


@pytest.mark.parametrize(
    ("shape", "points", "order"),
    [
        pytest.param((2, 16, 128, 128), (32, 64), "C", id="one part"),
        pytest.param((3, 16, 128, 128), (32, 64), "C", id="a shorter last part"),
        pytest.param((2, 16, 128, 257), (32, 129), "C", id="an image larger than a part"),
        pytest.param((3, 1, 420, 420), (300, 294), "F", id="transposed"),
    ],
)
def test_a_batch_is_repacked_4_mib_at_a_time(shape, points, order):
    call = GridSample(shape, points, np.float64, reach=1.125)
    verify_into(call, x=np.asarray(call["x"], order=order))


@pytest.mark.parametrize(
    ("shape", "points", "dtype"),
    [
        pytest.param((1, 4, 40, 50), (127, 258), "f4", id="under 2**17 results"),
        pytest.param((1, 4, 40, 50), (128, 256), "f4", id="2**17 results"),
        pytest.param((2, 3, 9, 10, 11), (27, 28, 29), "f2", id="volumes"),
        pytest.param((1, 15, 512, 546), (384, 365), "f4", id="under 16 MiB"),
        pytest.param((1, 15, 512, 547), (384, 365), "f4", id="over 16 MiB"),
    ],
)
def test_a_few_channels_are_interleaved_for_many_points(shape, points, dtype):
    verify_into(GridSample(shape, points, dtype, reach=1.125))


# Tiles of points: 512 in a sampler, and 256 in its gradients


@pytest.mark.parametrize("make", [GridSample, GridSampleBackward])
@pytest.mark.parametrize("points", [(12, 257), (13, 257), (25, 513), (2, 13, 513), (3, 205, 31)])
@pytest.mark.parametrize("count", [1, 3])
def test_tiles_are_visited_in_bands_of_12(make, points, count, threads):
    threads(count)
    make((2, 2, *(5, 6, 7)[-len(points) :]), points, reach=1.125).verify()


@pytest.mark.parametrize("source", Warp.SOURCES)
@pytest.mark.parametrize("size", [(12, 257), (13, 257), (2, 25, 513)], ids=str)
def test_a_warp_knows_its_place_in_each_band(source, size, threads):
    threads(3)
    verify_into(Warp(size, size, source))


@pytest.mark.parametrize("points", [(7, 300), (16, 129), (17, 129), (64, 33), (417, 17)], ids=str)
def test_a_transposed_field_is_read_in_square_tiles(points, threads):
    threads(3)
    for make in GridSample, GridSampleBackward:
        call = make((2, 9, 6, 7), points, reach=1.125)
        call = call.map(np.asfortranarray, ["grid"])
        call.check(call.run(), call.map(LAYOUTS["channels-last"], call.with_channels).run())
    for source in "displacement", "both", "coordinates":
        call = Warp((2, *points), points, source)
        verify_into(call.map(np.asfortranarray, ["displacement", "coordinates"]))


@pytest.mark.parametrize(("make", "most"), [(GridSample, 128), (GridSampleBackward, 16)])
def test_a_task_of_as_many_tiles_as_it_may_have(make, most, threads):
    threads(1)
    make((8 * most + 9, 1, 3, 4), (2, 3)).verify()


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


# Axes too long for positions in float32


@pytest.mark.parametrize(("length", "error"), [(2048, 1e-4), (2049, 1e-6)])
def test_displacements_are_added_in_float64_beyond_2048_pixels(length, error):
    # A triangle wave of slope 1, so that an error in position is the same error in value.
    call = Warp((1, length), (1, length), "displacement")
    field = np.random.default_rng(0).uniform(-1, 1, (2, 1, length)).astype(np.float32)
    call = call.replace(x=np.float32([np.arange(length) % 2]), displacement=field)
    assert_close(call.run(), call.define(), error)


@pytest.mark.parametrize(("length", "precision"), [(2**23, np.float32), (2**23 + 1, np.float64)])
def test_a_grid_is_scaled_in_float64_beyond_2_to_the_23_pixels(length, precision):
    x = np.zeros((1, 1, 1, length), np.float32)
    x[..., 1::2] = 1
    grid = np.zeros((1, 1, 99, 2), np.float32)
    grid[..., 0] = np.random.default_rng(0).uniform(-0.01, 0.01, 99)
    call = GridSample((1, 1, 1, 1), (1, 1), align_corners=True).replace(x=x, grid=grid)
    exact = reference.grid_sample(x, grid, align_corners=True, precision=precision)
    assert_close(call.run(), exact, 1e-6)


@pytest.mark.parametrize(("length", "shift"), [(2**23, 0.5), (2**23 + 1, 0.125)])
def test_offsets_are_added_in_float64_beyond_2_to_the_23_pixels(length, shift):
    x = np.zeros((1, 1, 1, length), np.float32)
    x[..., -2:] = 8, 16
    offset = np.float32([0, 0, shift, shift]).reshape(1, 2, 1, 2)
    Deform((1, 1, 1, 2), 1, (1, 1)).replace(x=x, offset=offset, stride=length - 2).verify()


# Deformable convolution


def verify_with_columns(call):
    geometry = call["weight"].shape[2:], 1, 0, 1
    exact = reference.deform_columns(call["x"], call["offset"], *geometry, call["mask"])
    eps, x, _, mask = call.sizes()
    columns = place(poisoned(exact.shape, call["x"].dtype))
    call.verify()
    verify_into(call, columns_out=columns)
    assert_close(columns, exact, 8 * eps * x * mask)
    assert_nothing_written_around(columns)


@pytest.mark.parametrize("band", [288, 289, 577])
@pytest.mark.parametrize("depthwise", [False, True])
@pytest.mark.parametrize("stride", [1, 4], ids=["repacked", "in place"])
def test_a_band_is_sampled_288_channels_at_a_time(band, depthwise, stride, threads):
    threads(3)
    outputs, groups = (2 * band, 2 * band) if depthwise else (6, 2)
    for dtype in np.float16, np.float64:
        call = Deform((2, 2 * band, 4, 8), outputs, (1, 2), dtype, groups, 2, stride=stride)
        if stride == 1:
            verify_with_columns(call)
        else:
            call.verify()


@pytest.mark.parametrize("outputs", [512, 513, 1025])
@pytest.mark.parametrize("count", [1, 7])
def test_a_task_has_at_most_512_outputs(outputs, count, threads):
    threads(count)
    for dtype in np.float32, np.float64:
        verify_with_columns(Deform((1, 18, 5, 7), 2 * outputs, (2, 2), dtype, groups=2))
    DeformLayer((1, 3, 11, 11), outputs, (2, 2)).verify()


@pytest.mark.parametrize("make", [Deform, DeformLayer, DeformBackward])
@pytest.mark.parametrize("width", [16, 17], ids=["repacked", "in place"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_x_is_repacked_from_one_sample_in_four_pixels(make, width, dtype):
    for channels, groups in (9, 1), (40, 2), (33, 33):
        make((2, channels, 8, width), 2 * groups, (2, 2), dtype, groups, stride=4).verify()


@pytest.mark.parametrize("channels", [24, 40, 47, 48, 49, 64, 72, 80, 97, 120])
def test_gradients_in_bands_of_every_width(channels, threads):
    threads(1)
    DeformBackward((1, channels, 5, 6), 5, padding=1).verify()


@pytest.mark.parametrize(
    ("channels", "outputs", "pixels"),
    [
        pytest.param(3, 1365, 97, id="outputs of a whole tile"),
        pytest.param(3, 1366, 97, id="outputs of a shorter tile"),
        pytest.param(1365, 3, 97, id="channels of a whole tile"),
        pytest.param(1366, 3, 97, id="channels of a shorter tile"),
        pytest.param(1, 2**17 + 1, 2, id="more than fit one pixel"),
        pytest.param(511, 256, 5, id="weights of one task"),
        pytest.param(513, 256, 5, id="weights of two tasks"),
    ],
)
def test_a_tile_of_gradients_has_at_most_1_mib(channels, outputs, pixels, threads):
    threads(1)
    DeformBackward((1, channels, 1, pixels), outputs, (1, 1), np.float64).verify()


# im2col and col2im


@pytest.mark.parametrize("over", [0, 1])
@pytest.mark.parametrize(
    ("channels", "windows", "kernel", "geometry", "layout"),
    [
        pytest.param(1, 16384, 3, {"padding": 1}, "dense", id="shifted"),
        pytest.param(1, 16384, 3, {"padding": 1, "stride": 2}, "dense", id="strided"),
        pytest.param(1, 4096, 4, {"stride": 4}, "dense", id="patches"),
        pytest.param(9, 2048, 3, {"padding": 1}, "channels-last", id="channels-last"),
    ],
)
def test_im2col_cuts_rows_of_over_128_kib(channels, windows, kernel, geometry, layout, over):
    width = (windows + over - 1) * geometry.get("stride", 1) + kernel
    width -= 2 * geometry.get("padding", 0)
    call = Im2col((1, channels, kernel + 1, width), kernel, np.float64, **geometry)
    verify_into(call, x=LAYOUTS[layout](call["x"]))


@pytest.mark.parametrize("height", [128, 129, 257])
def test_im2col_cuts_planes_of_over_128_kib(height, threads):
    threads(3)
    verify_into(Im2col((2, 2, height, 128), 3, np.float64, padding=1))
    verify_into(Im2col((1, 1, 4 * height - 2, 128), 4, np.float64, stride=4, padding=(1, 0)))


@pytest.mark.parametrize("width", [511, 512, 513])
def test_rows_and_margins_of_2_kib(width):
    verify_into(Im2col((1, 2, 3, width), 1, padding=(1, 0)))
    verify_into(Im2col((1, 2, 3, width), 1, padding=(0, width)))
    verify_into(Pack([(3, width), (3, 1), (3, width)], axis=1))


@pytest.mark.parametrize(
    ("height", "layout", "out"),
    [
        pytest.param(383, "dense", "dense", id="under 24 MiB"),
        pytest.param(384, "dense", "unaligned", id="24 MiB"),
        pytest.param(384, "channels-last", "dense", id="channels-last"),
        pytest.param(384, "dense", "gaps-between-rows", id="gaps in out"),
        pytest.param(683, "dense", "dense", id="a new result of 32 MiB"),
    ],
)
def test_a_large_im2col_bypasses_the_cache(height, layout, out, threads):
    threads(3)
    call = Im2col((1, 2, height, 512), (1, 3), np.complex128, padding=(0, 1))
    verify_into(call, [out], x=LAYOUTS[layout](call["x"]))


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
@pytest.mark.parametrize("width", [2047, 2048, 4096, 4097, 8195])
def test_col2im_cuts_rows_of_over_4096_pixels(width, dtype, threads):
    threads(3)
    # The last stride leaves a block with the most room unused between its columns.
    for stride in 1, 2, 3, 300, min(width, 4096) - 1:
        geometry = {"stride": (1, stride), "padding": (1, 3), "dilation": (1, 2)}
        verify_into(Col2im((1, 2, 3, width), (2, 3), dtype, **geometry))


@pytest.mark.parametrize("shape", [(2, 64, 64), (2, 65, 64), (8, 8, 64), (9, 8, 64), (700, 2, 3)])
@pytest.mark.parametrize("stride", [1, 2])
def test_col2im_cuts_images_of_over_4096_pixels(shape, stride):
    verify_into(Col2im((2, *shape), 3, stride=stride, padding=1), ["dense", "channels-last"])


# pack


@pytest.mark.parametrize(
    ("rows", "widths"),
    [
        pytest.param(17, [3, 5] * 8, id="one block of narrow strips"),
        pytest.param(17, [3, 5] * 8 + [1], id="two blocks"),
        pytest.param(35, [1, 2, 3, 70, 5] * 60, id="strips across blocks"),
        pytest.param(3, [127, 128], id="under 512 bytes a strip"),
        pytest.param(3, [128, 128], id="512 bytes a strip"),
        pytest.param(3, [2**15, 2**15], id="one block of wide strips"),
        pytest.param(3, [2**15, 2**15 + 1], id="two wide blocks"),
    ],
)
def test_pack_cuts_rows_into_blocks(rows, widths, threads):
    threads(3)
    verify_into(Pack([(rows, width) for width in widths], axis=1))


@pytest.mark.parametrize(
    "shape",
    [
        pytest.param((8, 8, 64), id="16 KiB"),
        pytest.param((8, 8, 65), id="over 16 KiB, in runs of over 256 bytes"),
        pytest.param((9, 8, 64), id="over 16 KiB, in runs of 256 bytes"),
        pytest.param((2, 2, 4097), id="runs longer than a block"),
        pytest.param((2, 2, 2**16 + 1), id="runs longer than a task"),
    ],
)
def test_pack_copies_a_large_awkward_input_in_place(shape, threads):
    threads(3)
    call = Pack([shape, shape], axis=0)
    call = call.replace(array1=call["array1"].astype(np.float16).astype(np.float32))
    for awkward in (
        place(call["array1"], steps=(3, 2, 1)),
        LAYOUTS["fortran"](call["array1"]),
        LAYOUTS["swapped"](call["array1"]),
        call["array1"].astype(np.float16),
        LAYOUTS["fortran"](call["array1"].astype(np.float16)),
    ):
        verify_into(call, array1=awkward)


@pytest.mark.parametrize(
    ("rows", "widths"),
    [
        pytest.param(1535, [512, 512], id="under 12 MiB"),
        pytest.param(1536, [512, 512], id="rows that fit a piece"),
        pytest.param(768, [512, 513, 1024], id="strips of 4 KiB and over"),
        pytest.param(2**19, [1, 1, 1], id="interleaved"),
        pytest.param(24_576, [1] * 64, id="transposed"),
        pytest.param(24_198, [1] * 65, id="transposed in two blocks"),
        pytest.param(1, [2**21, 2**21], id="a new result of 32 MiB"),
    ],
)
def test_a_large_pack_bypasses_the_cache(rows, widths, threads):
    threads(3)
    verify_into(Pack([(rows, width) for width in widths], np.int64, axis=1), ["unaligned"])
