"""Resampling in which each axis moves by itself, as a table or a list of indices says."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from .._core import Array, copy_into, kernels, threads_for
from .._core.contracts import Table
from .._core.layouts import Route
from . import _separable_plan as plans
from ._arguments import DType
from ._memory import deliver, readable, stand_in
from ._methods import FLOAT32, FLOAT64, computed_in
from ._shortcuts import rounded
from ._tables import MOST_ENTRIES, AnyTable, LongTable


@lru_cache
def computed_type(x: DType, out: DType) -> DType:
    """float32, if that holds every value of both these real types."""
    return FLOAT32 if computed_in(x) is computed_in(out) is FLOAT32 else FLOAT64


def _in_one_order(x: Array, out: Array) -> tuple[Array, Array]:
    """The arrays for a kernel: the smaller is replaced if they go through memory very differently."""
    if not plans.disagree(x.shape, x.strides, out.shape, out.strides):
        return x, stand_in(out, x)
    if x.nbytes > out.nbytes:
        return x, np.empty_like(x, out.dtype, shape=out.shape)
    copy = np.empty_like(out, x.dtype, shape=x.shape)
    copy_into(copy, x)
    return copy, out


def _paint(out: Array, axis: int, where: slice | Array, fill: Array) -> None:
    out[(*[slice(None)] * axis, where)] = fill


def _sum(
    x: Array, tables: Sequence[Table | None], fill: Array | None, out: Array, real: DType
) -> None:
    """Take as many runs of the kernel as the tables need."""
    fill_strides = (0,) * out.ndim
    if fill is not None and fill.size > 1:
        fill_strides = np.broadcast_to(fill, out.shape).strides
    taps = tuple([table.index.shape[1] if table else 0 for table in tables])
    route = plans.route(x.shape, x.strides, x.itemsize, out.shape, out.strides, fill_strides, taps)
    if isinstance(route, Route):
        threads = threads_for(out.size * sum(taps) / 8 + min(x.size, out.size * 64) / 16)
        kernels.separable.resample(x, tables, fill, out, route, real is FLOAT64, threads)
        return
    shape = [(out if axis in route else x).shape[axis] for axis in range(x.ndim)]
    between = np.empty_like(x, real, shape=shape)
    _sum(x, [t if axis in route else None for axis, t in enumerate(tables)], fill, between, real)
    _sum(between, [None if axis in route else t for axis, t in enumerate(tables)], fill, out, real)


def _blend(x: Array, tables: Sequence[Table | None], fill: Array | None, out: Array) -> None:
    x, written = _in_one_order(x, out)
    fill = None if fill is None else fill.astype(np.float64)
    _sum(x, tables, fill, written, computed_type(x.dtype, out.dtype))
    deliver(out, written)
    # Later passes have blended the fill with itself, which only two taps do without error.
    if fill is not None and any(table and table.index.shape[1] > 2 for table in tables):
        for axis, table in enumerate(tables):
            if table and (outside := np.flatnonzero(~table.weights.any(axis=1))).size:
                _paint(out, axis, outside, rounded(fill, out.dtype))


def _pick(x: Array, indices: Sequence[Array | None], fill: Array | None, out: Array) -> None:
    """Copy bits by an int64 index for each axis, or None to leave one as it is.

    An index of -1 takes the fill.
    """
    inside, kept = out, list(indices)
    outside: list[tuple[int, slice | Array]] = []
    for axis, index in enumerate(indices):
        if index is None:
            continue
        before = (slice(None),) * axis
        start, stop, holes, counts = kernels.pick.survey(index)
        if stop - start < len(index):
            outside += (axis, slice(start)), (axis, slice(stop, None))
            inside, index = inside[(*before, slice(start, stop))], index[start:stop]
        if holes:
            outside.append((axis, start + np.flatnonzero(index < 0)))
            index = np.maximum(index, 0)
        kept[axis] = index
        if counts and start < stop:
            x, kept[axis] = x[(*before, slice(index[0], index[-1] + 1))], None
    indexed = tuple([index is not None for index in kept])
    if not any(indexed):
        copy_into(inside, x)
    elif inside.size:
        x, written = _in_one_order(x, inside)
        picking = plans.picking(x.strides, x.itemsize, written.shape, written.strides, indexed)
        kernels.pick.pick(x, kept, written, picking, threads_for(written.nbytes / 8))
        deliver(inside, written)
    for axis, where in outside:
        _paint(out, axis, where, np.zeros((), out.dtype) if fill is None else rounded(fill, out.dtype))


def _in_pieces(
    x: Array, tables: list[AnyTable | None], axis: int, fill: Array | None, out: Array
) -> None:
    """Make a long table piece by piece, and give each only the part of x that it reads."""
    table, before, written = tables[axis], (slice(None),) * axis, stand_in(out, x)
    assert isinstance(table, LongTable)
    step = MOST_ENTRIES // table.taps
    for start in range(0, table.results, step):
        piece = table.piece(start, min(start + step, table.results))
        low, high = piece.index.min(), piece.index.max()
        tables[axis] = piece._replace(index=piece.index - low)
        run(x[*before, low : high + 1], tables, fill, written[*before, start : start + step])
    deliver(out, written)


def run(x: Array, tables: Sequence[AnyTable | None], fill: Array | None, out: Array) -> None:
    """Resample x by a table for each axis, or None to leave one as it is.

    Both arrays are of any real type and may overlap; neither is empty. A table of one tap only
    picks. The fill broadcasts to out along the untouched axes alone; None is 0.
    """
    x, whole, picks = readable(x), [], True
    for axis, table in enumerate(tables):
        if isinstance(table, LongTable):
            _in_pieces(x, list(tables), axis, fill, out)
            return
        whole.append(table)
        picks = picks and (table is None or table.index.shape[1] == 1)
    if picks and x.dtype == out.dtype:
        _pick(x, [t and np.where(t.missing, -1, t.index[:, 0]) for t in whole], fill, out)
    else:
        _blend(x, whole, fill, out)


def along(x: Array, axis: int, table: AnyTable, dtype: DType) -> Array:
    """One pass, with no fill, into a new array."""
    length = table.results if isinstance(table, LongTable) else len(table.index)
    out = np.empty_like(x, dtype, shape=(*x.shape[:axis], length, *x.shape[axis + 1 :]))
    run(x, [table if each == axis else None for each in range(x.ndim)], None, out)
    return out
