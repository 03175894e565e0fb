"""Giving the sampling kernel its arrays: two channel axes, and points in the order of memory."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._core import Array, Shape, copy_into, kernels, threads_for
from .._core.contracts import Rules, Source
from ._memory import Scratch

# Below this many results for each call of the kernel, it is cheaper to make the arrays dense.
_WORTH_A_CALL = 1 << 14


class _Views(NamedTuple):
    """The transpositions and shapes that give the kernel its arrays."""

    channels: Shape  # their order
    merged: Shape  # their lengths once joined: any to loop over, and then the kernel's two
    x: Shape
    out: Shape
    field: Shape
    points: Shape  # the order in which to go through their axes


def _slowest_first(shape: Shape, strides: Shape, axes: Iterable[int]) -> list[int]:
    return sorted(axes, key=lambda axis: -abs(strides[axis]) if shape[axis] > 1 else -math.inf)


def _channel_groups(
    channels: Shape, x_strides: Shape, out_strides: Shape, itemsize: int, stacked: bool
) -> list[list[int]]:
    """Runs of axes that are one axis in both arrays. The kernel takes the last two runs, shares a
    tile's geometry along the very last, and may have a matrix for each index of the one before.
    """
    groups: list[list[int]] = []
    for axis in _slowest_first(channels, x_strides, range(stacked, len(channels))):
        if groups and all(
            channels[groups[-1][-1]] == 1
            or strides[groups[-1][-1]] == channels[axis] * strides[axis]
            for strides in (x_strides, out_strides)
        ):
            groups[-1].append(axis)
        else:
            groups.append([axis])
    if len(groups) + stacked > 2:
        interleaved = [groups.pop()] if x_strides[groups[-1][-1]] == itemsize else []
        groups.sort(key=lambda group: math.prod(channels[axis] for axis in group))
        groups += interleaved
    groups = [[]] * (2 - stacked - len(groups)) + groups
    return [*groups[:-1], *[[0]] * stacked, groups[-1]]


@lru_cache(maxsize=256)
def _arrange(
    x_shape: Shape,
    x_strides: Shape,
    out_shape: Shape,
    out_strides: Shape,
    field_strides: Shape | None,
    dims: int,
    itemsize: int,
    stacked: bool,
) -> _Views:
    leading = len(x_shape) - dims
    points = out_shape[leading:]
    order = _slowest_first(points, out_strides[leading:], range(len(points)))
    # A tile spans the last two axes, so what is read should be consecutive along one of them too.
    read = field_strides[1:] if field_strides is not None else x_strides[leading:]
    if len(order) == 3 and _slowest_first(points, read, order)[-1] == order[0]:
        order[:2] = order[1], order[0]
    groups = _channel_groups(x_shape[:leading], x_strides, out_strides, itemsize, stacked)
    channels = tuple(axis for group in groups for axis in group)
    return _Views(
        channels=channels,
        merged=tuple(math.prod(x_shape[axis] for axis in group) for group in groups),
        x=(*channels, *range(leading, len(x_shape))),
        out=(*channels, *[axis + leading for axis in order]),
        field=(0, *[axis + 1 for axis in order]),
        points=tuple(order),
    )


def sample(
    x: Array,
    out: Array,
    dims: int,
    rules: Rules,
    matrices: Array | None,
    field: Array | None,
    displaces: bool,
    fill: Array | None,
) -> None:
    """As `_resampling.resample`, for real arrays that the kernel can read, and at most three axes
    of points. The fill has the type that the kernel asks for.
    """
    leading = x.ndim - dims
    stacked = matrices is not None and len(matrices) > 1
    field_strides = None if field is None else field.strides
    views = _arrange(
        x.shape, x.strides, out.shape, out.strides, field_strides, dims, x.itemsize, stacked
    )
    calls = math.prod(views.merged[:-2])
    if calls > 4 and (x.size + out.size) // calls < _WORTH_A_CALL:
        x, dense = Scratch().copy(x, x.dtype), np.empty(out.shape, out.dtype)
        sample(x, dense, dims, rules, matrices, field, displaces, fill)
        copy_into(out, dense)
        return
    if fill is not None:
        each = np.empty(views.merged, fill.dtype)
        in_order = each.reshape([x.shape[axis] for axis in views.channels])
        in_order.transpose([views.channels.index(axis) for axis in range(leading)])[...] = fill
        fill = each
    x, out = x.transpose(views.x), out.transpose(views.out)
    x = x.reshape(views.merged + x.shape[leading:])
    out = out.reshape(views.merged + out.shape[leading:], copy=False)
    if field is not None:
        field = field.transpose(views.field)[None]
    source = Source(field, "pixels", views.points if displaces or field is None else None, matrices)
    threads = threads_for(2 * out.size / calls)
    for index in np.ndindex(views.merged[:-2]) if len(views.merged) > 2 else [()]:
        part = None if fill is None else fill[index]
        kernels.sample.sample(x[index], source, out[index], rules, threads, part)
