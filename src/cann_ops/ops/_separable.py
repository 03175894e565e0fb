"""Resampling in which each axis moves by itself, as a table or a list of indices says."""

from collections.abc import Sequence

import numpy as np

from .._core import Array, copy_into, kernels, threads_for
from .._core.contracts import Table
from .._core.layouts import MOST_TAPS, Route
from . import _separable_plan as plans
from ._arguments import DType
from ._memory import deliver, native, readable, stand_in


def needs_doubles(dtype: DType) -> bool:
    """Whether float32 cannot hold every value of a real type."""
    return dtype.itemsize > (2 if dtype.kind in "iu" else 4)


def _dense(table: Table | None) -> Table | None:
    return table and Table(*map(np.ascontiguousarray, table))


def _in_two_steps(table: Table) -> tuple[Table, Table]:
    """A table of very many taps, as sums of a few each and then the sums of those."""
    count, taps = table.index.shape
    groups = -(-taps // MOST_TAPS)
    size = -(-taps // groups)
    padding = (0, 0), (0, groups * size - taps)
    index = np.pad(table.index, padding, "edge").reshape(-1, size)
    weights = np.pad(table.weights, padding, constant_values=-0.0).reshape(-1, size)
    parts = np.arange(count * groups).reshape(count, groups)
    return (
        Table(index, weights, np.zeros(len(index))),
        Table(parts, np.ones(parts.shape), table.missing),
    )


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


def _resample(
    x: Array, tables: Sequence[Table | None], fill: Array | None, out: Array, doubles: bool
) -> None:
    """Take as many runs of the kernel as the tables need."""
    fill_strides = (0,) * out.ndim
    if fill is not None and fill.size > 1:
        fill_strides = np.broadcast_to(fill, out.shape).strides
    while True:
        taps = tuple([table.index.shape[1] if table else 0 for table in tables])
        steps: list[tuple[Table | None, Table | None]]
        if max(taps, default=0) > MOST_TAPS:
            steps = [
                _in_two_steps(table) if table and count > MOST_TAPS else (None, table)
                for table, count in zip(tables, taps, strict=True)
            ]
        else:
            route = plans.route(
                x.shape, x.strides, x.itemsize, out.shape, out.strides, fill_strides, taps
            )
            if isinstance(route, Route):
                break
            steps = [(t, None) if axis in route else (None, t) for axis, t in enumerate(tables)]
        first, tables = zip(*steps, strict=True)
        shape = [len(t.index) if t else length for t, length in zip(first, x.shape, strict=True)]
        between = np.empty_like(x, np.float64 if doubles else np.float32, shape=shape)
        _resample(x, first, fill, between, doubles)
        x = between
    threads = threads_for(out.size * sum(taps) / 8 + min(x.size, out.size * 64) / 16)
    kernels.separable.resample(x, tables, fill, out, route, doubles, threads)


def run(x: Array, tables: Sequence[Table | None], fill: Array | None, out: Array) -> None:
    """Resample x by a table for each axis, or None to leave one as it is.

    Both arrays are of any real type, and may overlap. The fill is float64, and broadcasts to out
    along the untouched axes alone; None is 0.
    """
    if not out.size:
        return
    x, written = _in_one_order(readable(x), out)
    doubles = needs_doubles(x.dtype) or needs_doubles(out.dtype)
    _resample(x, [_dense(table) for table in tables], fill, written, doubles)
    deliver(out, written)
    if fill is None or out.dtype.kind in "biu":
        return
    # Later passes have blended the fill with itself, which only two taps do without error.
    if any(table and table.index.shape[1] > 2 for table in tables):
        for axis, table in enumerate(tables):
            if table and (outside := np.flatnonzero(table.missing == 1)).size:
                with np.errstate(over="ignore"):
                    _paint(out, axis, outside[~table.weights[outside].any(axis=1)], fill)


def pick(x: Array, indices: Sequence[Array | None], fill: Array | None, out: Array) -> None:
    """Copy bits by an int64 index for each axis, or None to leave one as it is.

    An index of -1 takes the fill, which has the type of both arrays and broadcasts as in `run`.
    """
    if not out.size:
        return
    x, inside, kept = native(x), out, list(indices)
    outside: list[tuple[int, slice | Array]] = []
    for axis, index in enumerate(indices):
        if index is None:
            continue
        index, before = np.ascontiguousarray(index), (slice(None),) * axis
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
        _paint(out, axis, where, np.zeros((), out.dtype) if fill is None else fill)
