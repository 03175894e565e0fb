"""The prefilter, which turns samples into the coefficients of the B-spline through them."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._core import Array, Shape, copy_into, is_below, kernels, threads_for
from .._core.layouts import LONGEST_LINE, NOT_FINITE, NOT_TINY, Extent, Sweep
from .._inputs.arguments import DType
from ._extents import continues, memory_order, merged
from ._memory import Scratch, readable
from ._spline_edges import POLES, REACH, extended, starting_states
from ._spline_edges import tails as tails

_ENOUGH_LINES = 24  # to fill most of a strip
_CACHED_SLICE = 1 << 18  # elements
_ENOUGH_SLICES = 8  # to share among threads
_PIECE = 1024  # of a line that is too long for the kernel
_PIECES_AT_ONCE = 256
# Rows a multiple of this many bytes apart fall into few sets of the cache.
_ALIASING, _LINE = 512, 64


class _Call(NamedTuple):
    slices: tuple[Extent, ...]
    sweeps: tuple[Sweep, ...]


def _arrange(extents: list[Extent], place: int) -> tuple[list[Extent], Extent, Extent, int]:
    """The slices, lines, axis and ways of a sweep along one of the extents, slowest first."""
    along, ways = extents[place], 1
    slower, faster = merged(extents[:place]), merged(extents[place + 1 :])
    others = slower + faster
    if not others:
        return [], Extent(), along, ways
    chosen = max(range(len(others)), key=lambda k: (min(others[k].length, _ENOUGH_LINES), k))
    if chosen < len(slower) and len(faster) == 1 and continues(along, faster[0]):
        length = along.length * faster[0].length
        if length <= LONGEST_LINE:
            along, ways = faster[0]._replace(length=length), others.pop().length
    lines = others.pop(chosen)
    return others, lines, along, ways


@lru_cache(maxsize=256)
def _plan(
    shape: Shape,
    x_strides: Shape,
    out_strides: Shape,
    axes: Shape,
    order: int,
    edge: str,
    dtype: DType,
) -> tuple[_Call, ...]:
    """The first call reads x, and the rest work in place."""
    ordered = memory_order(shape, out_strides)
    calls: list[_Call] = []
    for axis in sorted(axes, key=ordered.index, reverse=True):
        strides = out_strides if calls else x_strides
        extents = [Extent(shape[a], strides[a], out_strides[a]) for a in ordered]
        slices, lines, along, ways = _arrange(extents, ordered.index(axis))
        sweep = Sweep(lines, along, ways, *starting_states(order, edge, shape[axis], dtype))
        if calls and _can_join(calls[-1], slices, lines.length * along.length):
            calls[-1] = _Call(calls[-1].slices, (*calls[-1].sweeps, sweep))
        else:
            calls.append(_Call(tuple(slices), (sweep,)))
    return tuple(calls)


def _can_join(call: _Call, slices: list[Extent], size: int) -> bool:
    """Whether a sweep over slices of this size should follow the call's, slice by slice."""
    return (
        len(call.sweeps) == 1
        and [(e.length, e.out) for e in call.slices] == [(e.length, e.out) for e in slices]
        and size <= _CACHED_SLICE
        and (math.prod(e.length for e in slices) >= _ENOUGH_SLICES or size <= _CACHED_SLICE // 16)
    )


def _filter_in_pieces(array: Array, order: int, edge: str, fill: float) -> int:
    """Filter a very long last axis in place, as many short lines that overlap."""
    *others, length = array.shape
    lines = math.prod(others)
    if lines > _PIECES_AT_ONCE:
        slowest = max(range(len(others)), key=lambda a: abs(array.strides[a]) * (others[a] > 1))
        first, second = np.array_split(array, 2, slowest)
        seen = _filter_in_pieces(first, order, edge, fill)
        return seen | _filter_in_pieces(second, order, edge, fill)
    outside = extended(np.r_[-REACH:0, length : length + REACH], length, edge)
    margins = np.where(outside < length, array[..., outside % length], array.dtype.type(fill))
    pieces = min(_PIECES_AT_ONCE // lines, -(-length // _PIECE))
    span = pieces * _PIECE
    samples = np.zeros_like(array, shape=(*others, span + 2 * REACH))
    windows = sliding_window_view(samples, _PIECE + 2 * REACH, -1)[..., ::_PIECE, :]
    filtered = np.empty_like(windows)
    samples[..., span : span + REACH] = margins[..., :REACH]
    finite, seen = np.ones(others, bool), 0
    for start in range(0, length, span):
        # The samples before this span have been overwritten, except in the last round's copy.
        samples[..., :REACH] = samples[..., span : span + REACH]
        ahead = array[..., start : start + span + REACH]
        copy_into(samples[..., REACH : REACH + ahead.shape[-1]], ahead)
        beyond = samples[..., REACH + ahead.shape[-1] :][..., :REACH]
        beyond[...] = margins[..., REACH : REACH + beyond.shape[-1]]
        seen |= prefilter(windows, filtered, [filtered.ndim - 1], order, "border")
        finite &= np.isfinite(filtered[..., 0]).all(axis=-1)
        target = array[..., start : start + span]
        copy_into(target, filtered[..., REACH:-REACH].reshape(*others, span)[..., : length - start])
    array[~finite] = np.nan
    return seen


def _can_read(x: Array, out: Array) -> bool:
    """Whether the first sweep can read x where it is, and will find it in a good order."""
    if x is out or (x.size < 4096 and not kernels.strided.meets_any(out, (x,))):
        return True
    fastest = [memory_order(x.shape, array.strides)[-1] for array in (x, out)]
    return fastest[0] == fastest[1] and not kernels.strided.meets_any(out, (x,))


def prefilter(
    x: Array, out: Array, axes: Iterable[int], order: int, edge: str, fill: float = 0.0
) -> int:
    """Filter x along distinct axes into out, of float32 or float64, which may overlap it.

    The order is 2 to 5. The signal goes on for ever by the edge rule: "mirror", "reflection",
    "wrap", "border", or "zeros" with a finite fill; `_spline_edges` has two more.
    Return what was seen: NOT_FINITE, NOT_TINY, both or neither.
    """
    if not out.size:
        return NOT_TINY
    shape = out.shape
    # Repeating one element gives a constant, which is its own coefficient.
    moving = [axis % out.ndim for axis in axes if shape[axis] > 1 or edge.endswith("zeros")]
    short = tuple(axis for axis in moving if shape[axis] <= LONGEST_LINE)
    if x is not out and not (short and _can_read(x := readable(x), out)):
        with np.errstate(over="ignore"):
            copy_into(out, x)
        x = out
    fill = fill if edge.endswith("zeros") else 0.0
    threads = threads_for(out.size * len(short) / 4)
    seen = 0 if moving else NOT_TINY if is_below(out, np.inf) else NOT_FINITE
    for call in _plan(shape, x.strides, out.strides, short, order, edge, out.dtype):
        seen |= kernels.prefilter.sweep(x, out, *call, POLES[order], fill, threads)
        x = out
    for axis in moving:
        if axis not in short:
            seen |= _filter_in_pieces(np.moveaxis(out, axis, -1), order, edge, fill)
    return seen


def empty_coefficients(x: Array, axes: Iterable[int], dtype: DType) -> Array:
    """A new array in x's memory order, with pitches that suit the cache."""
    axes, dtype = [axis % x.ndim for axis in axes], np.dtype(dtype)
    strides, size = [0] * x.ndim, dtype.itemsize
    for axis in reversed(memory_order(x.shape, x.strides)):
        if axis in axes and x.shape[axis] > 1 and size % _ALIASING == 0:
            size += _LINE
        strides[axis] = size
        size *= x.shape[axis]
    memory = Scratch().take((size // dtype.itemsize,), dtype)
    return np.ndarray(x.shape, dtype, memory, 0, strides)
