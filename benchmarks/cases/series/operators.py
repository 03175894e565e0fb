"""Series of the operators on feature maps: sampling, deformable layers, windows and joins."""

from functools import partial
from itertools import product

from benchmarks.cases import (
    Col2im,
    DeformConv,
    DeformStep,
    GridSample,
    GridSampleBackward,
    Im2col,
    Pack,
    Warp,
)
from benchmarks.cases.series.base import Series, vary, vary_shape
from benchmarks.helpers.inputs import FLOAT_TYPES

# Just below, at and above each multiple of a vector or a register tile.
CHANNELS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 127, 128, 130)
FEW_CHANNELS = (1, 2, 3, 4, 7, 8, 9, 16, 17, 33, 64, 130)
WIDTHS = (1, 2, 3, 5, 7, 9, 17, 31, 63, 64, 65, 255, 257)
ROW_LENGTHS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64)
BATCHES = (1, 2, 3, 10, 100, 1000)
SIDES = {2: (2, 4, 7, 8, 14, 28), 3: (2, 4, 7, 16)}
POINTS = 2**16  # in a large batch of small items
PADDINGS = ("zeros", "border", "reflection")
STRIDES = ("contiguous", "channels-last memory", "fortran", "permuted", "strided")
LAYOUTS = (*STRIDES, "channels-last")
ELEMENTS = ("uint8", "float16", "float32", "float64")


def sampling(kind, size, modes, channels):
    shape, small = (1, 4, *size), (6,) * len(size)
    by_channel = (1, None, *size)
    rules = [" ".join(pair) for pair in product(modes, PADDINGS)]

    def with_rule(rule):
        mode, padding_mode = rule.split()
        return kind(shape, mode=mode, padding_mode=padding_mode)

    def with_width(width):
        return kind((1, 4, *size[:-2], size[-2] * size[-1] // width, width))

    def with_side(side, **options):
        return kind((POINTS // side ** len(size), 1, *[side] * len(size)), **options)

    return [
        vary_shape("channels, smooth", kind, by_channel, channels),
        vary_shape("channels, scattered", kind, by_channel, FEW_CHANNELS, scattered=True),
        vary_shape("channels, channels last", kind, by_channel, channels, layout="channels-last"),
        Series("width", WIDTHS, with_width),
        vary_shape("batch", kind, (None, 3, *small), BATCHES),
        Series("side, in a large batch", SIDES[len(size)], with_side),
        Series(
            "side, in a large batch, nearest", SIDES[len(size)], partial(with_side, mode="nearest")
        ),
        vary_shape("channels, nearest", kind, by_channel, (1, 2, 3, 4, 8, 17, 64), mode="nearest"),
        Series("mode and padding", rules, with_rule),
        vary("type", kind, "dtype", FLOAT_TYPES, shape=shape),
        vary("layout", kind, "layout", LAYOUTS, shape=shape),
    ]


def few_points(count):
    """A large input with many channels, where a repack cannot pay until the points are many."""
    return GridSample((1, 32, 32, 48, 48), points=(1, 1, count), scattered=True)


def pack_rows(length, dtype):
    return Pack([(2**18 // length, length)] * 2, dtype)


VOLUME, IMAGE = (16, 24, 32), (96, 128)
LAYER, MAPS = (1, 32, 24, 24), (2, 16, 56, 56)
MODES = ("bilinear", "nearest")

GROUPS = {
    "sample3d": [
        *sampling(GridSample, VOLUME, MODES, CHANNELS),
        Series("points in a large volume", (10, 100, 1000, 10_000, 100_000), few_points),
    ],
    "sample2d": sampling(GridSample, IMAGE, (*MODES, "bicubic"), CHANNELS),
    "backward3d": sampling(GridSampleBackward, VOLUME, MODES, FEW_CHANNELS),
    "backward2d": sampling(GridSampleBackward, IMAGE, (*MODES, "bicubic"), FEW_CHANNELS),
    "deform": [
        vary_shape("channels", DeformConv, (1, None, 24, 24), CHANNELS),
        Series("depthwise channels", FEW_CHANNELS, lambda n: DeformConv((1, n, 24, 24), groups=n)),
        vary("groups", DeformConv, "groups", (1, 2, 4, 8, 16, 32), shape=LAYER),
        vary("offset groups", DeformConv, "offset_groups", (1, 2, 4, 8, 16, 32), shape=LAYER),
        vary("kernel", DeformConv, "kernel", (1, 3, 5, 7), shape=LAYER),
        vary_shape("width", DeformConv, (1, 16, 15, None), WIDTHS),
        vary_shape("batch", DeformConv, (None, 8, 5, 5), BATCHES),
        vary("type", DeformConv, "dtype", FLOAT_TYPES, shape=LAYER),
        vary("layout", DeformConv, "layout", LAYOUTS, shape=LAYER),
    ],
    "deform-step": [
        vary_shape("channels", DeformStep, (1, None, 16, 16), FEW_CHANNELS),
        vary("groups", DeformStep, "groups", (1, 4, 32), shape=LAYER),
        vary("offset groups", DeformStep, "offset_groups", (1, 4, 32), shape=LAYER),
        vary_shape("batch", DeformStep, (None, 4, 4, 4), BATCHES),
    ],
    "im2col": [
        vary_shape("channels", Im2col, (1, None, 56, 56), FEW_CHANNELS),
        vary_shape("width", Im2col, (2, 32, 32, None), WIDTHS),
        vary_shape("batch", Im2col, (None, 4, 9, 9), BATCHES),
        vary("kernel", Im2col, "kernel", (1, 2, 3, 5, 7), shape=MAPS),
        vary("stride", Im2col, "stride", (1, 2, 3, 4), shape=(2, 16, 112, 112)),
        vary("dilation", Im2col, "dilation", (1, 2, 4), shape=MAPS),
        vary("type", Im2col, "dtype", ELEMENTS, shape=MAPS),
        vary("layout", Im2col, "layout", STRIDES, shape=MAPS),
    ],
    "col2im": [
        vary_shape("channels", Col2im, (1, None, 56, 56), FEW_CHANNELS),
        vary_shape("width", Col2im, (2, 32, 32, None), WIDTHS),
        vary_shape("batch", Col2im, (None, 4, 9, 9), BATCHES),
        vary("stride", Col2im, "stride", (1, 2, 3, 4), shape=(2, 16, 112, 112)),
        vary("type", Col2im, "dtype", FLOAT_TYPES, shape=MAPS),
    ],
    "pack": [
        Series("row length, float32", ROW_LENGTHS, lambda n: pack_rows(n, "float32")),
        Series("row length, uint8", ROW_LENGTHS, lambda n: pack_rows(n, "uint8")),
        Series("small arrays", (10, 100, 1000, 10_000), lambda n: Pack([(4, 8)] * n)),
        Series("single columns", (2, 3, 4, 8, 17, 64), lambda n: Pack([(2**19 // n, 1)] * n)),
        vary("type", Pack, "dtype", ELEMENTS, shapes=[(2**17, 3), (2**17, 1)]),
        vary("layout", Pack, "layout", STRIDES, shapes=[MAPS] * 3),
    ],
    "warp": [
        vary("channels", Warp, "channels", FEW_CHANNELS, shape=VOLUME),
        vary("labels", Warp, "labels", (2, 5, 20, 100), shape=VOLUME),
        vary("type", Warp, "dtype", ("uint8", "int16", "float32"), shape=(48, 48, 48)),
        vary("layout, matrix", Warp, "layout", LAYOUTS, shape=(256, 256), channels=3),
        vary("layout, field", Warp, "layout", LAYOUTS, shape=(40, 40, 40), channels=2, field=True),
    ],
}
