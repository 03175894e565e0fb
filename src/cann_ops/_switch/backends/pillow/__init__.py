"""Serve Pillow's Image.resize, where it calls its C code.

Its checks, its `reducing_gap` and its premultiplying of alpha all come before that, so they stay.
"""

import inspect
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from PIL import Image

from cann_ops._core import Array, Table, is_below
from cann_ops._core.plan import Method, by_tables
from cann_ops._core.plan.exact import ByteWeights
from cann_ops._switch import patch, report
from cann_ops._switch.backends import tables
from cann_ops._switch.dynamo import never_compile
from cann_ops._switch.probes import probed
from cann_ops._switch.state import Undo

from .pixels import LONGEST_SIDE, NotInOneBlock, exported, pixel_bytes, strips

LABEL = "PIL.Image.resize"
SMALL_IMAGES = 12_000  # pixels of the input and the result, below which no call gains
SMALL_SAVING = 90_000  # nanoseconds
_MAX_ENTRIES, _MAX_TAPS, _MAX_FLOAT_TAPS = 1 << 17, 4096, 63
_BITS = 22
_NARROW = 16  # A shorter side leaves our vectors empty.
_FILTERS = {int(filter): filter.name for filter in Image.Resampling}
# For each mode of bytes, those that a pixel uses.
_KEPT = dict.fromkeys(["L", "RGBa", "RGBX", "CMYK"], 0xFFFFFFFF) | {"La": 0xFF0000FF}
_KEPT |= dict.fromkeys(["RGB", "YCbCr", "LAB", "HSV"], 0x00FFFFFF)
_PICKED = {*_KEPT, "1", "LA", "RGBA", "I", "F"}
_PICK, _BLEND = Method("nearest", "border"), Method("linear", "border", dialect="scipy")

Order = Callable[[int, int], bool]  # whether the rows go first, given what each side loses
_ORDERS: list[Order] = [lambda across, down: down > max(2 * across, 0), lambda across, down: False]


def serve(module: ModuleType, undo: Undo) -> None:
    function = inspect.unwrap(module.Image.resize)
    if not hasattr(module.Image, "__arrow_c_array__"):
        report.record(LABEL, "not served at all, since this version is older than 11.2")
    elif isinstance(function, FunctionType) and not patch.is_patched(function):
        handler, arguments = report.counted(LABEL, _handler), "size, resample, box"
        call = f"self.im.resize({arguments})"
        if not patch.prepend(function, handler, undo, call, f"self, {arguments}"):
            report.record(LABEL, patch.NO_SOURCE)


@never_compile
def _handler(image: Image.Image, size: Any, resample: Any, box: Any) -> Any:
    if len(size) != 2 or not all(isinstance(n, int | np.integer) for n in size):
        return "a bad or unusual size"
    mode = image.mode
    if int(size[0]) * int(size[1]) + image.width * image.height < SMALL_IMAGES:
        return "small call"
    filter = _FILTERS.get(resample) if isinstance(resample, int | np.integer) else None  # type: ignore[arg-type]
    if mode not in (_PICKED if filter == "NEAREST" else (*_KEPT, "F")):
        return f"mode {mode}"
    if filter not in (*tables.SUPPORTS, "NEAREST") or not _is_usual(image, size, box):
        return "a bad or unusual size, box or filter"
    size, box = (int(size[0]), int(size[1])), [float(edge) for edge in box]
    if SMALL_SAVING and _saving(mode, filter, size, box) < SMALL_SAVING:
        return "a small or narrow call"
    order = probed(_probe, mode, filter)
    if isinstance(order, str):
        return order
    try:
        result = _resized(image, size, filter, box, order)
    except NotInOneBlock:
        return "Pillow's block size or alignment"
    return result if isinstance(result, str) else result.im


def _saving(mode: str, filter: str, size: tuple[int, int], box: list[float]) -> float:
    """The nanoseconds that one core would save."""
    width, height = size
    if filter == "NEAREST":
        return width * height * (0.3 if pixel_bytes(mode) == 1 else 0.04) - 40 * (width + height)
    across, down = box[2] - box[0], box[3] - box[1]
    if min(width, height, across, down) < _NARROW:
        return 0
    window = 2 * tables.SUPPORTS[filter]
    taps = window * max(across, width), window * max(down, height)  # along a row and a column
    each = 0.25 if mode == "F" else 0.4 if mode == "L" else 0.7
    return float(each * (down * (taps[0] + width) + width * (taps[1] + height)) - 10 * sum(taps))


def _is_usual(image: Image.Image, size: Any, box: Any) -> bool:
    return (
        0 < min(map(int, size)) <= max(*map(int, size), *image.size) <= LONGEST_SIDE
        and (image.im.mode, image.im.size) == (image.mode, image.size)
        and isinstance(box, tuple | list)
        and len(box) == 4
        and all(isinstance(edge, int | float | np.integer | np.floating) for edge in box)
        and 0 <= box[0] < box[2]
        and 0 <= box[1] < box[3]
        and float(box[2]) <= image.width
        and float(box[3]) <= image.height
    )


def _resized(
    image: Image.Image, size: tuple[int, int], filter: str, box: Any, order: Order
) -> Image.Image | str:
    edges = np.array(box, np.float32)
    starts, spans = edges[1::-1].tolist(), (edges[2:] - edges[:2])[::-1].tolist()
    old, new = image.size[::-1], size[::-1]
    if spans == list(new) and all(start % 1 == 0 for start in starts):
        return "a box that only crops"
    found: list[Table | None] = []
    for length, count, start, span in zip(old, new, starts, spans, strict=True):
        taps = 2 * tables.SUPPORTS.get(filter, 0) * max(span / count, 1)
        most = _MAX_FLOAT_TAPS if image.mode == "F" else _MAX_TAPS
        if taps > most or taps * count > _MAX_ENTRIES or not span:
            return "a very wide filter"
        if length == count == span and not start:
            found.append(None)
        elif filter == "NEAREST":
            found.append(_nearest(length, count, start, span / count))
        else:
            found.append(tables.windowed(filter, length, count, start, span / count, False))
    if filter == "NEAREST" or image.mode == "F":
        return _by_tables(image, size, found, filter == "NEAREST")
    return _in_integers(image, size, found, order(old[1] - new[1], old[0] - new[0]))


def _nearest(length: int, count: int, start: float, step: float) -> Table:
    """Pillow adds up its steps one by one."""
    steps = np.full((count, 1), step)
    steps[0] = start + step * 0.5
    return np.minimum(steps.cumsum(0).astype(np.int64), length - 1), np.ones((count, 1))


def _by_tables(
    image: Image.Image, size: tuple[int, int], found: list[Table | None], picks: bool
) -> Image.Image | str:
    x = exported(image)
    out = None if x is None else exported(result := Image.new(image.mode, size, None))
    if x is None or out is None:
        return "floats or nearest, where an image is mapped or over 16 MB"
    dtype = f"u{x.shape[2]}" if picks else "f4"
    x, out = x.view(dtype), out.view(dtype)
    if not picks and not is_below(x, 1e30):
        return "NaN, infinity or a huge value"
    by_tables(_PICK if picks else _BLEND, 0, x.shape[:2], found).run(x, None, out)
    return result


def _in_integers(
    image: Image.Image, size: tuple[int, int], found: list[Table | None], rows_first: bool
) -> Image.Image | str:
    """Two passes, of which the first reads only the lines that the second needs."""
    axes = [axis for axis in ((0, 1) if rows_first else (1, 0)) if found[axis]]
    read, passes = [slice(0, image.height), slice(0, image.width)], []
    for axis in axes:
        index, weights = found[axis]  # type: ignore[misc]
        read[axis] = lines = slice(int(index[0, 0]), int(index[-1, -1]) + 1)
        passes.append(ByteWeights(index - lines.start, weights, lines.stop - lines.start, _BITS))
    if min(weights.clearance for weights in passes) < 4e-15:
        return "a weight whose rounding is a tie"
    result, kept = Image.new(image.mode, size, None), _KEPT[image.mode]
    x, out, other = exported(image), exported(result), 1 - axes[0]
    shape = [size[1], size[0], pixel_bytes(image.mode)]
    shape[other] = read[other].stop - read[other].start
    between: Array = out if out is not None and len(axes) == 1 else np.empty(shape, np.uint8)
    parts = strips(image, read, other, writes=False) if x is None else [(..., x[*read])]
    for part, pixels in parts:
        passes[0].run(pixels, between[part], axes[0], kept)
    if between is not out:
        whole = [slice(0, size[1]), slice(0, size[0])]
        parts = strips(result, whole, axes[0], writes=True) if out is None else [(..., out)]
        for part, pixels in parts:
            if len(axes) == 2:
                passes[1].run(between[part], pixels, other, kept)
            else:
                pixels[...] = between[part]
    return result


def _probe(mode: str, filter: str) -> Order | None:
    """The order of Pillow's passes, which differs between versions, or None if neither matches."""
    image = Image.new(mode, (45, 60))
    pixels = exported(image)
    assert pixels is not None
    pixels[...] = np.random.default_rng(0).integers(0, 256, pixels.shape)
    if mode == "F":
        pixels.view("f4")[...] = pixels[..., :1]
    whole = 0, 0, *image.size
    calls: list[Any] = [(s, whole) for s in [(35, 40), (35, 39), (70, 59), (30, 99), (18, 60)]]
    calls += [((27, 15), (0.1, 1.3, 40.6, 46.3)), ((63, 30), (3, 2.5, 45, 7.5))]
    theirs = [image.resize(size, Image.Resampling[filter], box) for size, box in calls]
    for order in _ORDERS:
        ours = [_resized(image, size, filter, box, order) for size, box in calls]
        errors = [np.asarray(a, float) - np.asarray(b) for a, b in zip(ours, theirs, strict=True)]
        if all(abs(error).max() <= 1e-4 * (mode == "F") for error in errors):
            return order
    return None
