"""resize, tile by tile. A tile takes its own rows of the tables that the whole result would use."""

import functools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from .._core import Array, Shape
from .._inputs import holes
from .._inputs.arguments import DType
from .._inputs.holes import RIM, Missing, Sums
from .._inputs.masked import Masked, Pixels
from ..ops import _resize_tables
from ..ops._methods import FLOAT64
from ..ops._tables import taps_of
from ..ops.resample._resize import Part, Plan, resampler
from .reader import Box
from .tiling import Job, Piece, Share, halves, margin_of


class Resizing(Job):
    def __init__(self, plan: Plan, x_dtype: DType, chunk: Shape, missing: Missing) -> None:
        self.plan, self.missing = plan, missing
        margin = margin_of(plan.method, x_dtype, plan.dtype)
        super().__init__(plan.x_shape, x_dtype, chunk, plan.axes, margin, plan.infers_type)
        self.point_axes = slice(plan.axes.start, plan.axes.stop)
        if plan.antialias and plan.method.ties and 0 not in plan.shape:
            pixels = math.prod(-(-plan.x_shape[a] // plan.shape[a]) for a in plan.changed)
            if pixels > max(self.largest, self.budget):
                raise ValueError(
                    f"a lazy vote by area holds the pixels of a result together, at most "
                    f"{self.largest}, got {pixels}; shrink in two steps"
                )

    def windows(self, tiles: Array) -> Array:
        plan, windows, filter = self.plan, tiles.copy(), self.plan.method.filter
        for axis in plan.changed:
            length = self.x_shape[axis]
            terms = _resize_tables.position_terms(length, plan.shape[axis], plan.align_corners)
            step, offset, divisor = terms
            # Times the divisor, a window's bounds are whole numbers, so no rounding moves them.
            start, stop = tiles[:, axis].T * float(step)
            if filter == "area":
                pass
            elif plan.antialias:
                beyond = (max(step, divisor) * taps_of(filter) - step) / 2
                beyond += RIM * divisor * plan.method.is_cubic
                start, stop = start - beyond, stop + beyond
            else:
                start = start + offset - self.margin * divisor
                stop = stop - step + offset + (self.margin + 1) * divisor
            windows[:, axis, 0] = np.floor(start / divisor).clip(0, length - 1)
            windows[:, axis, 1] = np.ceil(stop / divisor).clip(1, length)
        return windows

    def pieces(self, tile: Box, field: Array | None) -> Iterator[Piece]:
        divided, method = self.divide(np.array(tile)), self.plan.method
        assert divided is not None
        averages = (self.plan.antialias or method.filter == "area") and not method.ties
        for box, window in zip(*divided, strict=True):
            if averages and self.cost(window) > self.budget:
                yield from self._summands(box, window, window)
            else:
                yield Piece(box, window)

    def _summands(self, box: Array, window: Array, counted: Array) -> Iterator[Piece]:
        """One result is the mean of more than can be held, so add up the parts of its window."""
        rim = np.array([-RIM, RIM]) * self.plan.method.is_cubic
        read = np.clip(counted + rim, window[:, :1], window[:, 1:])
        if self.cost(read) <= self.budget:
            yield Piece(box, read, chosen=counted)
            return
        axis = int(np.argmax((counted[:, 1] - counted[:, 0]) / self.chunk))
        for half in halves(counted[None], axis)[:, 0]:
            yield from self._summands(box, window, half)

    def evaluate(self, piece: Piece, x: Pixels | None, out: Pixels) -> Sums | None:
        assert x is not None
        counted = piece.window if piece.chosen is None else piece.chosen
        part = Part(piece.tile.tolist(), piece.window.tolist(), counted.tolist())
        job = resampler(self.plan, part)
        if piece.chosen is None:
            holes.run(job, x, None, self.missing, out)
            return None
        holes.check_mask(x, out)
        like = np.empty(out.shape, np.complex128 if out.dtype.kind == "c" else FLOAT64)
        # A cubic's sums have another form with holes, and some other piece may have one.
        if isinstance(x, Masked) or self.missing.skipna or job.method.is_cubic:
            return holes.weigh(job, x, None, self.missing, like)
        job.apply(job.method, x, None, like)
        return Sums(like)

    def merge(self, shares: Iterable[tuple[Piece, Share]], out: Pixels) -> None:
        sums = functools.reduce(holes.add, (Sums._make(share) for _, share in shares))  # type: ignore[arg-type]
        holes.finish(sums, out, self.missing.skipna)
