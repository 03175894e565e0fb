"""resize, tile by tile. A tile takes its own rows of the tables that the whole result would use."""

from collections.abc import Sequence

import numpy as np

from .._core import Array, Shape
from .._core.contracts import Table
from . import _resize_tables, _separable
from ._arguments import DType
from ._memory import native
from ._methods import FLOAT32, FLOAT64, computed_in, planes, prefiltered
from ._resampling import resample
from ._resize import Plan
from ._stores import Box, Reader
from ._tables import AnyTable, LongTable, taps_of
from ._tiling import Job, halves, margin_of, within


def _rows(table: AnyTable, start: int, stop: int) -> Table:
    if isinstance(table, LongTable):
        return table.piece(start, stop)
    return Table(*[column[start:stop] for column in table])


def _cropped(table: Table, start: int, stop: int) -> Table:
    """The table of a window of its input. Taps outside that are dropped."""
    index = table.index.clip(start, stop - 1)
    return Table(index - start, np.where(index == table.index, table.weights, -0.0), table.missing)


def _chain(tables: Sequence[AnyTable], results: Array, window: Array) -> list[Table]:
    """Of tables that are applied in turn, what leads from a window to these results."""
    chain: list[Table] = []
    start, stop = results.tolist()
    for number in reversed(range(len(tables))):
        table = _rows(tables[number], start, stop)
        start, stop = (int(table.index.min()), int(table.index.max()) + 1) if number else window
        chain.insert(0, _cropped(table, start, stop))
    return chain


class Resizing(Job):
    def __init__(self, plan: Plan, x_shape: Shape, x_dtype: DType, chunk: Shape) -> None:
        self.plan = plan
        self.changed = [axis for axis in plan.axes if x_shape[axis] != plan.shape[axis]]
        margin = margin_of(plan.method, x_dtype, plan.dtype)
        super().__init__(x_shape, x_dtype, chunk, plan.axes, margin)

    def _terms(self, axis: int) -> tuple[int, int, int]:
        old, new = self.x_shape[axis], self.plan.shape[axis]
        return _resize_tables.position_terms(old, new, self.plan.align_corners)

    def windows(self, tiles: Array) -> Array:
        windows, filter = tiles.copy(), self.plan.method.filter
        for axis in self.changed:
            step, offset, divisor = self._terms(axis)
            # Times the divisor, a window's bounds are whole numbers, so no rounding moves them.
            start, stop = tiles[:, axis].T * float(step)
            if self.plan.antialias:
                beyond = (max(step, divisor) * taps_of(filter) - step) / 2
                start, stop = start - beyond, stop + beyond
            elif filter != "area":
                start = start + offset - self.margin * divisor
                stop = stop - step + offset + (self.margin + 1) * divisor
            length = self.x_shape[axis]
            windows[:, axis, 0] = np.floor(start / divisor).clip(0, length - 1)
            windows[:, axis, 1] = np.ceil(stop / divisor).clip(1, length)
        return windows

    def write(self, x: Reader, tile: Box, out: Array, field: Array | None = None) -> None:
        divided = self.divide(np.array([tile]))
        assert divided is not None
        for piece, window in zip(*divided[:2], strict=True):
            part = out[within(piece, tile)]
            if self.plan.method.ties:
                self._vote(x.read(window.tolist()), piece, window, part)
            else:
                self._blend(x, piece, window, part)

    def _vote(self, box: Array, tile: Array, window: Array, out: Array) -> None:
        dims, last = len(self.axes), range(-len(self.axes), 0)
        box, out = np.moveaxis(box, self.axes, last), np.moveaxis(out, self.axes, last)
        if dims == 1:
            dims, box, out = 2, box[..., None, :], out[..., None, :]
        matrices = np.zeros((1, dims, dims + 1))
        for row, axis in zip(last, self.axes, strict=True):
            step, offset, divisor = self._terms(axis)
            origin = offset + step * int(tile[axis, 0]) - divisor * int(window[axis, 0])
            matrices[0, row, row - 1], matrices[0, row, dims] = step / divisor, origin / divisor
        resample(box, out, dims, self.plan.method, matrices)

    def _blend(self, x: Reader, tile: Array, window: Array, out: Array) -> None:
        plan, method = self.plan, self.plan.method
        if (plan.antialias or method.filter == "area") and self.cost(window) > self.budget:
            # One result is the mean of more than can be held, so add up the parts of its window.
            axis = int(np.argmax((window[:, 1] - window[:, 0]) / self.chunk))
            parts = np.empty((2, *out.shape), np.complex128 if out.dtype.kind == "c" else FLOAT64)
            for half, part in zip(halves(window[None], axis)[:, 0], parts, strict=True):
                self._blend(x, tile, half, part)
            with np.errstate(invalid="ignore", over="ignore"):
                box, changed = parts[0] + parts[1], []
        else:
            box, changed = native(x.read(window.tolist())), self.changed
        if box.dtype.kind == "c":
            box, out = planes(box, box.ndim), planes(out, out.ndim)
        real = _separable.computed_type(box.dtype, out.dtype)
        if changed and method.is_spline:
            held = FLOAT64 if out.dtype == FLOAT64 else computed_in(box.dtype)
            box = prefiltered(box, changed, method, held, None, dense=False)
        options = method.filter, method.edge, plan.align_corners, plan.antialias, real is FLOAT32
        tables: list[AnyTable | None] = [None] * box.ndim
        for axis in changed:
            full = _resize_tables.tables(self.x_shape[axis], plan.shape[axis], *options)
            *earlier, tables[axis] = _chain(full, tile[axis], window[axis])
            for table in earlier:
                box = _separable.along(box, axis, table, real)
        _separable.run(box, tables, None, out)
