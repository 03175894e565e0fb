"""Sampling from a copy of the input in a better layout, where that is worth the copy."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from .._core import Array, DType, Shape, copy_into
from ._memory import Scratch, channels_first

# From this many channels, it pays to interleave them and to use them as the lanes.
MANY_CHANNELS = 16
# Repacking the whole input pays from this many output points for each input pixel.
_REPACK_FROM = 0.5
_REPACK_MANY_CHANNELS_FROM = 0.125
# About this many bytes are repacked at a time, so that they are sampled from the cache.
_REPACK_BYTES = 4 << 20
# Fewer channels gain less from interleaving. It pays only from this many output values, and for an
# image, whose points have half as many corners as a volume's, only if it fits the cache.
_FEW_CHANNELS_FROM = 1 << 17
_FEW_CHANNELS_IMAGE_BYTES = 16 << 20


class Repacking(NamedTuple):
    shape: Shape  # of the batch items that are repacked at a time, channels first
    interleaves: bool  # whether the copy has interleaved channels, rather than C order
    in_blocks: bool  # whether one item is repacked as blocks of MANY_CHANNELS


def plan(x_shape: Shape, dtype: DType, points: int, linear: bool) -> Repacking | None:
    """Return None if each item has too few points to make repacking pay."""
    batch, channels, *spatial = x_shape
    density = _REPACK_MANY_CHANNELS_FROM if channels >= MANY_CHANNELS else _REPACK_FROM
    if not batch * channels or points < density * math.prod(spatial):
        return None
    item_bytes = channels * math.prod(spatial) * dtype.itemsize
    in_blocks = channels >= 2 * MANY_CHANNELS and item_bytes >= _REPACK_BYTES // 2
    items = 1 if in_blocks else min(batch, max(1, _REPACK_BYTES // item_bytes))
    interleaves = channels >= MANY_CHANNELS or (
        channels >= 3
        and linear
        and dtype.itemsize <= 4
        and batch * channels * points >= _FEW_CHANNELS_FROM
        and (len(spatial) == 3 or item_bytes <= _FEW_CHANNELS_IMAGE_BYTES)
    )
    return Repacking((items, channels, *spatial), interleaves, in_blocks)


def improves(plan: Repacking, x: Array) -> bool:
    """Whether x lacks the layout that its copy would have."""
    strides = x.strides
    if plan.interleaves and strides[1] != x.itemsize:
        return True
    return abs(strides[-1]) > abs(strides[-2]) and min(x.shape[-2:]) > 1


def _parts(plan: Repacking, x: Array, out: Array) -> Iterator[tuple[slice, Array, Array]]:
    """Yield the parts to repack. Blocks of channels are treated as items that share a grid.

    Each thread then tends to sample the blocks that it repacked itself, from its own cache.
    """
    whole = x.shape[1] // MANY_CHANNELS * MANY_CHANNELS
    for start in range(0, len(x), plan.shape[0]):
        items = slice(start, start + plan.shape[0])
        if not plan.in_blocks:
            yield items, x[items], out[items]
            continue
        source, target = (
            array[start, :whole].reshape(-1, MANY_CHANNELS, *array.shape[2:]) for array in (x, out)
        )
        yield items, source, target
        if whole < x.shape[1]:
            yield items, x[items, whole:], out[items, whole:]


def repacked(
    plan: Repacking, x: Array, out: Array, workspace: Array | None
) -> Iterator[tuple[slice, Array, Array]]:
    """Yield batch items, a temporary copy of their part of x, and their part of out."""
    buffer = Scratch(workspace).take((math.prod(plan.shape),), out.dtype)
    for items, source, target in _parts(plan, x, out):
        if plan.interleaves:
            copy = channels_first(buffer[: source.size].reshape(len(source), *x.shape[2:], -1))
        else:
            copy = buffer[: source.size].reshape(source.shape)
        copy_into(copy, source)
        yield items, copy, target
