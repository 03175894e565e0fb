"""Series of `warp` and `resize` on images, and on small items."""

from functools import partial

from benchmarks.cases import Resize, Warp
from benchmarks.cases.series.base import Series, vary
from benchmarks.helpers import transforms

IMAGE = (360, 480)
CHANNELS = (1, 2, 3, 4, 5, 8, 16)
TYPES = ("uint8", "uint16", "float32")
ZOOMS = (0.125, 0.25, 0.5, 0.7, 1.5, 2, 4)
SIDES = (4, 8, 16, 28, 64)
BATCH_PIXELS = 2**17
# Zooms by 3 put no point halfway between two pixels, where libraries round differently.
TRANSFORMS = {
    "turn": transforms.turn,
    "turn by 45": partial(transforms.turn, degrees=45),
    "quarter turn": partial(transforms.quarter_turns, count=1),
    "half turn": partial(transforms.quarter_turns, count=2),
    "whole shift": transforms.shift,
    "part shift": partial(transforms.shift, pixels=5.3),
    "zoom out": partial(transforms.zoom, factor=1 / 3),
    "zoom in": partial(transforms.zoom, factor=3),
    "perspective": transforms.perspective,
}


def pixels(channels, dtype):
    """Return the arguments for an image with its channels last, or with one, no such axis."""
    layout = {"channels": channels, "layout": "channels-last"} if channels > 1 else {}
    return {"dtype": dtype, **layout}


KINDS = {
    "uint8": pixels(1, "uint8"),
    "uint8 RGB": pixels(3, "uint8"),
    "uint16": pixels(1, "uint16"),
    "float32": pixels(1, "float32"),
}


def by_transform(title, **options):
    return Series(
        f"transform, {title}",
        TRANSFORMS,
        lambda name: Warp(IMAGE, transform=TRANSFORMS[name], **options),
    )


def by_channels(kind, title, dtype, **options):
    return Series(
        f"channels, {title}", CHANNELS, lambda n: kind(IMAGE, **pixels(n, dtype), **options)
    )


def zoomed(factor):
    """Return an input's shape and its output's, the smaller of them about that of a thumbnail."""
    shape = tuple(8 * round(size / 16 / min(factor, 1)) for size in IMAGE)
    return shape, transforms.zoom(shape, factor)[1]


def warp_zooms(kind):
    def make(factor):
        transform = partial(transforms.zoom, factor=factor)
        return Warp(zoomed(factor)[0], transform=transform, **KINDS[kind])

    return Series(f"zoom, {kind}", ZOOMS, make)


def resize_zooms(title, kind, factors=ZOOMS, **options):
    return Series(
        f"{title}, {kind}",
        factors,
        lambda factor: Resize(*zoomed(factor), **KINDS[kind], **options),
    )


def small_warps(title, each=False, **options):
    def make(side):
        count = BATCH_PIXELS // side**2
        transform = partial(transforms.stack, count=count) if each else transforms.turn
        return Warp((side, side), count, transform, **options)

    return Series(f"side, in a large batch, {title}", SIDES, make)


def small_resizes(title, sides, batched=False, **options):
    def make(side):
        batch = {"channels": BATCH_PIXELS // side**2} if batched else {}
        return Resize((side, side), (3 * side // 2,) * 2, **batch, **options)

    return Series(f"side, {title}", sides, make)


GROUPS = {
    "image": [
        *(by_transform(kind, **options) for kind, options in KINDS.items()),
        *(by_channels(Warp, dtype, dtype) for dtype in TYPES),
        *(warp_zooms(kind) for kind in ("uint8", "uint8 RGB", "float32")),
        vary("type, field", Warp, "dtype", TYPES, shape=IMAGE, field=True),
        small_warps("float32"),
        small_warps("uint8", dtype="uint8"),
        small_warps("a matrix each", each=True),
    ],
    "image-nearest": [
        by_transform("uint8", mode="nearest", **pixels(1, "uint8")),
        by_transform("uint8 RGBA", mode="nearest", **pixels(4, "uint8")),
        *(by_channels(Warp, dtype, dtype, mode="nearest") for dtype in TYPES),
        small_warps("float32", mode="nearest"),
    ],
    "resize": [
        *(resize_zooms("zoom", kind) for kind in ("uint8", "uint8 RGB", "float32")),
        resize_zooms("antialiased", "uint8 RGB", ZOOMS[:4], antialias=True),
        resize_zooms("bicubic", "float32", (0.25, 0.7, 2), mode="bicubic"),
        resize_zooms("area", "uint8 RGB", ZOOMS[:3], mode="area"),
        resize_zooms("nearest", "uint8 RGB", (0.25, 2, 3), mode="nearest"),
        *(by_channels(Resize, dtype, dtype, output_shape=(224, 224)) for dtype in TYPES),
        small_resizes("one uint8 RGB image", (32, 64, 128, 256, 512), **KINDS["uint8 RGB"]),
        small_resizes("one float32 image", (32, 64, 128, 256, 512)),
        small_resizes("in a large batch", SIDES, batched=True),
    ],
}
