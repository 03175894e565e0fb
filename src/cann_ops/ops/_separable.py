"""Resampling in which each axis moves by itself, as a table or a list of indices says."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._core import Array, Index, copy_into, kernels, threads_for
from .._core.contracts import Table
from .._core.layouts import Route
from .._inputs.arguments import DType
from . import _separable_plan as plans
from ._memory import deliver, readable, stand_in
from ._methods import FLOAT32, FLOAT64, computed_in
from ._shortcuts import rounded
from ._tables import MOST_ENTRIES, AnyTable, LongTable

_WORTH_A_COPY = 1 << 14  # elements


class Arithmetic(NamedTuple):
    doubles: bool = False  # whether sums are in float64 whatever the types
    # A spline's float32 coefficients decay towards the slow denormals wherever the data is 0.
    flushes: bool = False


_PLAIN = Arithmetic()


@lru_cache
def computed_type(x: DType, out: DType) -> DType:
    """float32, if that holds every value of both these real types."""
    return FLOAT32 if computed_in(x) is computed_in(out) is FLOAT32 else FLOAT64


def _in_one_order(x: Array, out: Array) -> tuple[Array, Array]:
    """The arrays for a kernel. If their layouts differ greatly, the smaller is replaced."""
    if not plans.disagree(x.shape, x.strides, out.shape, out.strides):
        return x, stand_in(out, x)
    if x.nbytes > out.nbytes:
        return x, np.empty_like(x, out.dtype, shape=out.shape)
    copy = np.empty_like(out, x.dtype, shape=x.shape)
    copy_into(copy, x)
    return copy, out


def _paint(out: Array, axis: int, outside: Array, fill: Array | None) -> None:
    """Give the fill to the results that a mask marks along one axis."""
    value = np.zeros((), out.dtype) if fill is None else rounded(fill, out.dtype)
    before: Index = (slice(None),) * axis
    runs = np.flatnonzero(np.diff(outside, prepend=False, append=False)).reshape(-1, 2)
    if len(runs) * _WORTH_A_COPY > out.size:
        out[*before, outside] = value
        return
    for start, stop in runs.tolist():
        rim = out[*before, start:stop]
        copy_into(rim, np.broadcast_to(value, rim.shape))


def _cropped(x: Array, tables: Sequence[Table | None]) -> tuple[Array, list[Table | None]]:
    """Only the box of x that the tables read, and the tables for that."""
    box = [slice(t.index.min(), t.index.max() + 1) if t else slice(0, None) for t in tables]
    moved = [t and t._replace(index=t.index - s.start) for t, s in zip(tables, box, strict=True)]
    return x[*box], moved


def _sum(
    x: Array, tables: Sequence[Table | None], fill: Array | None, out: Array, how: Arithmetic
) -> None:
    """Take as many runs of the kernel as the tables need."""
    fill_strides = (0,) * out.ndim
    if fill is not None and fill.size > 1:
        fill_strides = np.broadcast_to(fill, out.shape).strides
    taps = tuple([table.index.shape[1] if table else 0 for table in tables])
    route = plans.route(x.shape, x.strides, x.itemsize, out.shape, out.strides, fill_strides, taps)
    if isinstance(route, Route):
        threads = threads_for(out.size * sum(taps) / 8 + min(x.size, out.size * 64) / 16)
        kernels.separable.resample(x, tables, fill, out, route, *how, threads)
        return
    x, tables = _cropped(x, tables)
    shape = [(out if axis in route else x).shape[axis] for axis in range(x.ndim)]
    between = np.empty_like(x, FLOAT64 if how.doubles else FLOAT32, shape=shape)
    _sum(x, [t if axis in route else None for axis, t in enumerate(tables)], fill, between, how)
    _sum(between, [None if axis in route else t for axis, t in enumerate(tables)], fill, out, how)


def _blend(
    x: Array, tables: Sequence[Table | None], fill: Array | None, out: Array, how: Arithmetic
) -> None:
    x, written = _in_one_order(x, out)
    _sum(x, tables, None if fill is None else fill.astype(np.float64), written, how)
    deliver(out, written)
    if fill is None:
        return
    # Passes have blended the fill with itself, which only two taps do without error.
    inexact = any(table and table.index.shape[1] > 2 for table in tables)
    if inexact or (out.dtype.kind in "iu" and out.itemsize == 8):
        for axis, table in enumerate(tables):
            if table and table.missing.any():
                _paint(out, axis, np.count_nonzero(table.weights, axis=1) == 0, fill)


def _pick(x: Array, tables: Sequence[Table | None], fill: Array | None, out: Array) -> None:
    """Copy bits by tables of one tap."""
    inside, indices = out, [table and table.index[:, 0] for table in tables]
    dropped = []
    for axis, table in enumerate(tables):
        if table is None:
            continue
        before, index = (slice(None),) * axis, table.index[:, 0]
        start, stop, drops, counts = kernels.pick.survey(index, table.missing)
        if drops:
            dropped.append((axis, table.missing != 0))
            inside, indices[axis] = inside[*before, start:stop], index[start:stop]
        if counts and start < stop:
            x, indices[axis] = x[*before, index[start] : index[stop - 1] + 1], None
    indexed = tuple([index is not None for index in indices])
    if not any(indexed):
        copy_into(inside, x)
    elif inside.size:
        x, written = _in_one_order(x, inside)
        picking = plans.picking(x.strides, x.itemsize, written.shape, written.strides, indexed)
        kernels.pick.pick(x, indices, written, picking, threads_for(written.nbytes / 8))
        deliver(inside, written)
    for axis, outside in dropped:
        _paint(out, axis, outside, fill)


def _in_pieces(
    x: Array,
    tables: list[AnyTable | None],
    axis: int,
    fill: Array | None,
    out: Array,
    how: Arithmetic,
) -> None:
    """Make a long table piece by piece, and give each only the part of x that it reads."""
    table, before, written = tables[axis], (slice(None),) * axis, stand_in(out, x)
    assert isinstance(table, LongTable)
    step = MOST_ENTRIES // table.taps
    for start in range(0, table.results, step):
        piece = table.piece(start, min(start + step, table.results))
        low, high = piece.index.min(), piece.index.max()
        tables[axis] = piece._replace(index=piece.index - low)
        part = written[*before, start : start + step]
        run(x[*before, low : high + 1], tables, fill, part, how)
    deliver(out, written)


def run(
    x: Array,
    tables: Sequence[AnyTable | None],
    fill: Array | None,
    out: Array,
    how: Arithmetic = _PLAIN,
) -> None:
    """Resample x by a table for each axis, or None to leave one as it is.

    Both arrays are of any real type and may overlap; neither is empty. A table of one tap only
    picks. The fill broadcasts to out along the untouched axes alone; None is 0.
    """
    x, whole, picks = readable(x), [], True
    for axis, table in enumerate(tables):
        if isinstance(table, LongTable):
            _in_pieces(x, list(tables), axis, fill, out, how)
            return
        whole.append(table)
        picks = picks and (table is None or table.index.shape[1] == 1)
    if picks and x.dtype == out.dtype:
        _pick(x, whole, fill, out)
    else:
        doubles = how.doubles or computed_type(x.dtype, out.dtype) is FLOAT64
        _blend(x, whole, fill, out, Arithmetic(doubles, how.flushes and not doubles))


def along(x: Array, axis: int, table: AnyTable, dtype: DType) -> Array:
    """One pass, with no fill, into a new array."""
    length = table.results if isinstance(table, LongTable) else len(table.index)
    out = np.empty_like(x, dtype, shape=(*x.shape[:axis], length, *x.shape[axis + 1 :]))
    run(x, [table if each == axis else None for each in range(x.ndim)], None, out)
    return out
