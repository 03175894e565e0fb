"""The order in which the separable kernel and the picking one go through their arrays."""

import math
from functools import lru_cache
from itertools import accumulate, groupby
from operator import mul

from .._core import Shape
from .._core.layouts import LONGEST_ROW, TURNED_ROW, Extent, Pass, Picking, Route
from ._extents import memory_order, merged

_MOST_CHANNELS = 128  # of a pixel; more make a row by themselves
_ENOUGH_LINES = 16  # to fill the lanes of a transposed group
_DETOUR = 2.5  # how much larger than both ends the data may grow between passes
_CACHED = 1 << 15  # elements, below which the order of memory does not matter
_LARGEST_PIXEL = 512  # bytes that are picked as one
_SHORT_ROW = 256  # bytes that do not repay finding a row


def _passes(order: list[int], shape: Shape, strides: tuple[Shape, ...], taps: Shape) -> list[Pass]:
    """The axes in this order, with untouched neighbours merged."""
    passes: list[Pass] = []
    for touched, axes in groupby(order, key=lambda axis: taps[axis] > 0):
        found = [Pass(Extent(shape[a], *(steps[a] for steps in strides)), a) for a in axes]
        passes += found if touched else map(Pass, merged(each.extent for each in found))
    return passes


def _first_axes(x_shape: Shape, shape: Shape, taps: Shape, axes: list[int], most: int) -> Shape:
    """Those to take in a run of their own, or none if one run should take all, slowest first."""
    by_growth = sorted(axes, key=lambda axis: shape[axis] / x_shape[axis])
    # Most of a long axis is never read if there are few results.
    growths = [shape[a] / min(x_shape[a], 4 * shape[a] * taps[a]) for a in axes]
    if len(axes) > most:
        return tuple(by_growth[:most])
    if max(accumulate(growths, mul), default=1) > _DETOUR * max(1, math.prod(growths)):
        return tuple(axis for axis in axes if shape[axis] < x_shape[axis])
    return ()


def _lines(loops: list[Extent]) -> Extent:
    """The untouched axis that is best taken as the rows, which must share one fill."""
    fit = [Extent(), *(extent for extent in loops if not extent.fill)]
    return max(reversed(fit), key=lambda extent: min(extent.length, _ENOUGH_LINES))


def _as_pixels(across: list[Pass], channels: Extent, x_shape: Shape) -> Extent | None:
    """The channels, if these axes are small and all but the first are dense over them."""
    if channels.length == 1:
        channels = across[-1].extent._replace(length=1)
    x_step, out_step, size = channels.length * channels.x, channels.length * channels.out, 1
    for extent, axis in reversed(across):
        assert axis is not None
        if axis != across[0].axis and (extent.x, extent.out) != (x_step, out_step):
            return None
        x_step, out_step = x_step * x_shape[axis], out_step * extent.length
        size *= max(x_shape[axis], extent.length)
    return channels if size * channels.length <= TURNED_ROW else None


@lru_cache(maxsize=256)
def route(
    x_shape: Shape,
    x_strides: Shape,
    itemsize: int,
    shape: Shape,
    out_strides: Shape,
    fill_strides: Shape,
    taps: Shape,
) -> Route | Shape:
    """The kernel's route, or else the axes to take first. An untouched axis has 0 taps."""
    strides = x_strides, out_strides, fill_strides
    passes = _passes(memory_order(x_shape, x_strides), shape, strides, taps)
    channels = passes.pop().extent if passes and passes[-1].axis is None else Extent()
    loops = [each.extent for each in passes if each.axis is None]
    down = [each for each in passes if each.axis is not None]
    axes = [each.axis for each in passes if each.axis is not None]
    crosses = axes and channels.length <= min(_MOST_CHANNELS, LONGEST_ROW // taps[axes[-1]])
    if first := _first_axes(x_shape, shape, taps, axes, 3 if crosses else 2):
        return first

    across = [down.pop() if crosses else Pass(channels)]
    channels = channels if crosses else Extent()
    for count in range(len(down) * bool(crosses), 0, -1):
        lines = down[-count - 1].extent if count < len(down) else _lines(loops)
        pixels = _as_pixels(down[-count:] + across, channels, x_shape)
        if pixels and lines.length >= _ENOUGH_LINES // 2:
            down, across, channels = down[:-count], down[-count:] + across, pixels
            break
    if channels.length == len(across) == 1:
        channels = Extent(1, itemsize)
    if not down:
        down = [Pass(_lines(loops))]
        if down[0].extent in loops:
            loops.remove(down[0].extent)
    return Route(tuple(loops), [Pass(), *down][-2], down[-1], tuple(across), channels)


@lru_cache(maxsize=256)
def disagree(x_shape: Shape, x_strides: Shape, shape: Shape, out_strides: Shape) -> bool:
    """Whether out's fastest axis is so slow in x that one of them should be copied."""
    if min(math.prod(x_shape), math.prod(shape)) < _CACHED or len(shape) < 3:
        return False
    fastest = memory_order(shape, out_strides)[-1]
    return x_shape[fastest] > 1 and fastest not in memory_order(x_shape, x_strides)[-2:]


@lru_cache(maxsize=256)
def picking(
    x_strides: Shape, itemsize: int, shape: Shape, out_strides: Shape, indexed: tuple[bool, ...]
) -> Picking:
    outer = _passes(memory_order(shape, out_strides), shape, (x_strides, out_strides), indexed)
    (last, axis), pixel = outer[-1], itemsize
    if axis is None and last.x == last.out == itemsize and last.length * pixel <= _LARGEST_PIXEL:
        pixel *= outer.pop().extent.length
    inner = [outer.pop()]
    while (
        outer
        and math.prod(each.extent.length for each in inner) * pixel < _SHORT_ROW
        and math.prod(each.extent.length for each in outer[:-1]) >= _ENOUGH_LINES
        and outer[-1].extent.out == inner[0].extent.length * inner[0].extent.out
    ):
        inner.insert(0, outer.pop())
    return Picking(tuple(outer), tuple(inner), pixel)
