"""resize, tile by tile. A tile takes its own rows of the tables that the whole result would use."""

import math

import numpy as np

from .._core import Array, Shape
from . import _holes, _resize_tables
from ._arguments import DType
from ._holes import RIM, Missing, Sums
from ._masked import Masked, Pixels
from ._methods import FLOAT64
from ._resize import Part, Plan, resampler
from ._stores import Box, Reader
from ._tables import taps_of
from ._tiling import Job, halves, margin_of, within


class Resizing(Job):
    def __init__(self, plan: Plan, x_dtype: DType, chunk: Shape, missing: Missing) -> None:
        self.plan, self.missing = plan, missing
        margin = margin_of(plan.method, x_dtype, plan.dtype)
        super().__init__(plan.x_shape, x_dtype, chunk, plan.axes, margin)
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

    def write(self, x: Reader, tile: Box, out: Pixels, field: Array | None = None) -> None:
        divided, method = self.divide(np.array([tile])), self.plan.method
        assert divided is not None
        averages = (self.plan.antialias or method.filter == "area") and not method.ties
        for piece, window in zip(*divided[:2], strict=True):
            part, box = out[within(piece, tile)], window.tolist()
            if averages and self.cost(window) > self.budget:
                sums = self._sums(x, piece.tolist(), window, window, part)
                _holes.finish(sums, part, self.missing.skipna)
            else:
                job = resampler(self.plan, Part(piece.tolist(), box, box))
                _holes.run(job, x.read(box), None, self.missing, part)

    def _sums(self, x: Reader, tile: Box, window: Array, counted: Array, out: Pixels) -> Sums:
        """One result is the mean of more than can be held, so add up the parts of its window."""
        if self.cost(counted) > self.budget:
            axis = int(np.argmax((counted[:, 1] - counted[:, 0]) / self.chunk))
            parts = halves(counted[None], axis)[:, 0]
            return _holes.add(*[self._sums(x, tile, window, half, out) for half in parts])
        has_holes = self.missing.skipna or isinstance(out, Masked)
        rim = RIM if has_holes and self.plan.method.is_cubic else 0
        box = np.clip(counted + np.array([-rim, rim]), window[:, :1], window[:, 1:]).tolist()
        pixels, job = x.read(box), resampler(self.plan, Part(tile, box, counted.tolist()))
        _holes.check_mask(pixels, out)
        like = np.empty(out.shape, np.complex128 if out.dtype.kind == "c" else FLOAT64)
        if has_holes:
            return _holes.weigh(job, pixels, None, self.missing, like)
        assert isinstance(pixels, np.ndarray)
        job.apply(job.method, pixels, None, like)
        return Sums(like)
