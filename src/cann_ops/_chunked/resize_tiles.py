"""resize, tile by tile. Each tile uses its own rows of the whole result's tables."""

import functools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from .._core import FLOAT64, Array, DType, Shape
from .._core.plan import by_scales
from .._core.plan.planner import position_terms
from .._inputs import holes
from .._inputs.holes import RIM, Sums
from .._inputs.masked import Masked, Pixels
from .._inputs.resampling import Call
from .reader import Box
from .tiling import Piece, PieceResult, TiledOp, halves


class TiledResize(TiledOp):
    def __init__(self, call: Call, x_dtype: DType, chunk: Shape) -> None:
        super().__init__(call, x_dtype, chunk)
        self.changed = [a for a in self.axes if call.shape[a] != call.x_shape[a]]
        if call.antialias and call.method.ties and 0 not in call.shape:
            pixels = math.prod(-(-call.x_shape[a] // call.shape[a]) for a in self.changed)
            if pixels > max(self.largest, self.budget):
                raise ValueError(
                    f"a lazy vote by area holds the pixels of a result together, at most "
                    f"{self.largest}, got {pixels}; shrink in two steps"
                )

    def regions(self, tiles: Array) -> Array:
        call, regions, filter = self.call, tiles.copy(), self.call.method.filter
        for axis in self.changed:
            length = self.x_shape[axis]
            step, offset, divisor = position_terms(length, call.shape[axis], call.align_corners)
            # Scaled by the divisor, a region's bounds are integers, so rounding cannot move them.
            start, stop = tiles[:, axis].T * float(step)
            if filter == "area":
                pass
            elif call.antialias:
                beyond = (max(step, divisor) * call.method.taps - step) / 2
                beyond += RIM * divisor * call.method.is_cubic
                start, stop = start - beyond, stop + beyond
            else:
                start = start + offset - self.margin * divisor
                stop = stop - step + offset + (self.margin + 1) * divisor
            regions[:, axis, 0] = np.floor(start / divisor).clip(0, length - 1)
            regions[:, axis, 1] = np.ceil(stop / divisor).clip(1, length)
        return regions

    def pieces(self, tile: Box, field: Array | None) -> Iterator[Piece]:
        divided, method = self.divide(np.array(tile)), self.call.method
        assert divided is not None
        averages = (self.call.antialias or method.filter == "area") and not method.ties
        for box, region in zip(*divided, strict=True):
            if averages and self.cost(region) > self.budget:
                yield from self._summands(box, region, region)
            else:
                yield Piece(box, region)

    def _summands(self, box: Array, region: Array, counted: Array) -> Iterator[Piece]:
        """Split one result's region, which exceeds the budget, into parts that are summed."""
        rim = np.array([-RIM, RIM]) * self.call.method.is_cubic
        read = np.clip(counted + rim, region[:, :1], region[:, 1:])
        if self.cost(read) <= self.budget:
            yield Piece(box, read, subset=counted)
            return
        axis = int(np.argmax((counted[:, 1] - counted[:, 0]) / self.chunk))
        for half in halves(counted[None], axis)[:, 0]:
            yield from self._summands(box, region, half)

    def evaluate(self, piece: Piece, x: Pixels | None, out: Pixels) -> Sums | None:
        assert x is not None
        counted = piece.region if piece.subset is None else piece.subset
        call, boxes = self.call, [box.tolist() for box in (piece.tile, piece.region, counted)]
        options = call.align_corners, call.antialias
        op = by_scales(call.method, call.leading, call.spatial, call.points, *options, boxes)
        if piece.subset is None:
            holes.run(op, x, None, self.call.missing, out)
            return None
        holes.check_mask(x, out)
        like = np.empty(out.shape, np.complex128 if out.dtype.kind == "c" else FLOAT64)
        # Any piece may have holes, so all must produce the sums in the same form.
        if isinstance(x, Masked) or self.call.missing.skipna or op.method.is_cubic:
            return holes.weigh(op, x, None, self.call.missing, like)
        op.run(x, None, like)
        return Sums(like)

    def merge(self, shares: Iterable[tuple[Piece, PieceResult]], out: Pixels) -> None:
        sums = functools.reduce(holes.add, (Sums._make(share) for _, share in shares))  # type: ignore[arg-type]
        holes.finish(sums, out, self.call.missing.skipna)
