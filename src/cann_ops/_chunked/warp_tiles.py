"""warp, tile by tile.

With only a matrix, a tile's corners bound its positions, and the kernel gets the matrix shifted to
the tile and its region. With a field, or a matrix that scatters its points widely, the positions
are computed explicitly and grouped by location.
"""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from .._core import Array, DType, Shape
from .._core.plan import by_transform
from .._core.plan.positions import snap_positions
from .._inputs import holes
from .._inputs.masked import Masked, Missing, Pixels, data_of, empty_like
from .._inputs.resampling import Call
from .reader import Box, Reader, slices
from .spans import Spans, bring_near, spans, ties_by_period
from .tiling import Piece, PieceResult, TiledOp, halves, whole, within

MAX_POINTS = 1 << 21  # points whose positions are computed at once
_MAX_POSITION = 2.0**30  # up to this position, the corners' rounding error is far below _SLACK
_SLACK = 1e-3  # pixels
_SURELY_SNAPPED = 5e-11  # from an integer; see Note [Exact positions] in coords/transforms.pxd


def _channels_first(call: Call, array: Pixels) -> Pixels:
    """View x or the result with every channel axis before the others."""
    if len(call.channels) == call.leading:
        return array
    return array.transpose(*range(call.leading), -1, *range(call.leading, array.ndim - 1))


def _fill(fill: Array | None, missing: Missing, channels: int, out: Pixels) -> None:
    """Write points that are all out of bounds. out starts with `channels` channel axes."""
    missing.check_mask(out)
    data, outside, points = data_of(out), missing.outside, (..., *[None] * (out.ndim - channels))
    data[...] = 0 if fill is None else fill[points]
    if outside is not None:
        np.copyto(data, holes.blank_for(out, missing.skipna), where=outside[points])
    if isinstance(out, Masked):
        out.mask[...] = False if outside is None else outside[points]


def _applied(matrices: Array, points: Array) -> Array:
    """Apply matrices to points, in a fixed order of summation, so that every process agrees."""
    terms = (matrices[..., j] * points[..., j, None] for j in range(points.shape[-1]))
    total: Array = sum(terms, matrices[..., -1])
    return total


@np.errstate(all="ignore")
def _bounds(matrices: Array, boxes: Array, fills: bool) -> tuple[Array, Array]:
    """The lowest and highest position on each axis, for each matrix and its box of points."""
    dims = boxes.shape[1]
    ends = itertools.product(*np.moveaxis(boxes - [0, 1], 0, -1))
    corners = np.array([_applied(matrices, np.stack(corner, -1)) for corner in ends])
    low, high = corners.min(axis=0), corners.max(axis=0)
    reach = _applied(np.abs(matrices), boxes[..., 1])
    if matrices.shape[1] == dims:
        # A bound on a whole pixel needs no slack, which would pull in the next chunk.
        near = np.rint([low, high])
        exact = np.abs(near - [low, high]) + reach * 2.0**-50 < _SURELY_SNAPPED
        low, high = np.where(exact, near, [low - _SLACK, high + _SLACK])
        return low, high
    noise = reach[:, dims:] * 2.0**-20
    least, most = low[:, dims:], high[:, dims:] + noise
    positions = corners[..., :dims] / corners[..., dims:]
    ahead = least > noise
    # Towards the horizon, positions tend to infinity with the sign of their numerator. Beyond it
    # they are NaN, which gives the fill if the boundary mode has one, and otherwise pixel 0.
    low, high = low[:, :dims], high[:, :dims]
    low = np.where(ahead, positions.min(axis=0), np.where(fills & (low > 0), low / most, -np.inf))
    high = np.where(ahead, positions.max(axis=0), np.where(fills & (high < 0), high / most, np.inf))
    slack = _SLACK + reach[:, :dims] * 2.0**-30 / np.where(ahead, least, most)
    behind = fills & (most <= 0)
    slack[(most <= 0)[:, 0]] = 0
    return np.where(behind, np.inf, low - slack), np.where(behind, -np.inf, high + slack)


class TiledWarp(TiledOp):
    def __init__(self, call: Call, x_dtype: DType, chunk: Shape) -> None:
        super().__init__(call, x_dtype, chunk)
        self.lengths, matrices = np.array(call.spatial), call.matrices
        self.has_regions = False
        if matrices is not None:
            if len(matrices) > 1:
                self.stack_axis = 0 if call.leading else call.dims
            with np.errstate(all="ignore"):
                reach = _applied(np.abs(matrices), np.array(call.points))
            self.has_regions = not call.displaces and bool((reach < _MAX_POSITION).all())

    def _spans(self, tiles: Array) -> Spans:
        assert self.call.matrices is not None
        boxes, fills = tiles[:, self.axes], self.method.has_fill
        if self.stack_axis is None:
            low, high = _bounds(self.call.matrices, boxes, fills)
        else:
            start, stop = tiles[:, self.stack_axis].T
            counts = stop - start
            firsts = counts.cumsum() - counts
            items = np.arange(counts.sum()) + np.repeat(start - firsts, counts)
            low, high = _bounds(self.call.matrices[items], np.repeat(boxes, counts, 0), fills)
            low, high = np.minimum.reduceat(low, firsts), np.maximum.reduceat(high, firsts)
        return spans(low, high, self.lengths, self.method, self.margin)

    def regions(self, tiles: Array) -> Array:
        regions = tiles.copy()
        regions[:, self.axes] = np.stack(self._spans(tiles)[:2], -1)
        return regions

    def pieces(self, tile: Box, field: Array | None) -> Iterator[Piece]:
        box = np.array(tile, np.int64).reshape(-1, 2)
        # Needing more boxes than this means that neighbouring points read far apart.
        most = 64 * (1 + math.prod(self.x_shape) / self.budget)
        divided = self.has_regions and self.divide(box, most)
        if not divided or self.cost(divided[1]).max() > self.budget:
            yield from self._by_points(box, field)
            return
        found = zip(*self._spans(divided[0]), strict=True)
        for box, span in zip(divided[0], map(Spans._make, found), strict=True):
            if (
                ties_by_period(self.method)
                and ((span.sign < 0) | (span.shift != -span.start)).any()
            ):
                yield from self._by_points(box, None)
            else:
                yield self._by_matrix(box, span)

    def _matrices_of(self, tile: Array) -> Array:
        assert self.call.matrices is not None
        items = slice(None) if self.stack_axis is None else slice(*tile[self.stack_axis])
        return self.call.matrices[items].copy()

    def _region_of(self, tile: Array, span: Spans) -> Array:
        points = self.point_axes
        return np.concatenate([tile[: points.start], np.transpose(span[:2]), tile[points.stop :]])

    def evaluate(self, piece: Piece, x: Pixels | None, out: Pixels) -> Pixels | None:
        channels = slices(np.delete(piece.region, self.axes, 0).tolist())
        out, positions = _channels_first(self.call, out), piece.positions
        if piece.subset is not None:
            out = empty_like(out, (*out.shape[: len(channels)], len(piece.subset)))
        if positions is not None:
            positions = positions.reshape(len(positions), *out.shape[len(channels) :])
        fill, outside = (
            np.broadcast_to(a, self.call.channels)[channels] if a is not None and a.ndim else a
            for a in (self.call.fill, self.call.missing.outside)
        )
        missing = self.call.missing._replace(outside=outside)
        if x is None:
            _fill(fill, missing, len(channels), out)
        else:
            op = by_transform(
                self.method, len(channels), self.call.dims, piece.matrices, positions, False
            )
            holes.run(op, _channels_first(self.call, x), fill, missing, out)
        return None if piece.subset is None else out

    def merge(self, shares: Iterable[tuple[Piece, PieceResult]], out: Pixels) -> None:
        out, channels = _channels_first(self.call, out), len(self.call.channels)
        flat = empty_like(out, (*out.shape[:channels], math.prod(out.shape[channels:])))
        for piece, share in shares:
            flat[..., piece.subset] = share  # type: ignore[assignment]
        out[...] = flat.reshape(out.shape)

    def _by_matrix(self, tile: Array, span: Spans) -> Piece:
        dims, matrices = self.call.dims, self._matrices_of(tile)
        matrices[..., dims] = _applied(matrices, tile[self.axes, 0])
        divisor = matrices[:, dims:] if matrices.shape[1] > dims else np.eye(dims + 1)[dims]
        matrices[:, :dims] = span.sign[:, None] * matrices[:, :dims] + span.shift[:, None] * divisor
        return Piece(tile, self._region_of(tile, span), matrices)

    def _by_points(self, tile: Array, field: Array | None) -> Iterator[Piece]:
        points, lengths = self.point_axes, tile[:, 1] - tile[:, 0]
        if self.stack_axis is not None and lengths[self.stack_axis] > 1:
            axis = self.stack_axis
        elif lengths[points].prod() > MAX_POINTS:
            axis = points.start + int(np.argmax(lengths[points]))
        else:
            positions = self._positions(tile, field).reshape(self.call.dims, -1)
            bring_near(positions, self.lengths, self.method, self.margin)
            yield from self._grouped(tile, positions, None)
            return
        for half in halves(tile[None], axis)[:, 0]:
            part = within(half, tile)[points]
            yield from self._by_points(half, None if field is None else field[:, *part])

    @np.errstate(all="ignore")
    def _positions(self, tile: Array, field: Array | None) -> Array:
        """The tile's positions, as a new float64 array [axis, *points]."""
        if field is not None and not self.call.displaces:
            return field.astype(np.float64, order="C")
        dims, box = self.call.dims, tile[self.axes]
        indices = np.ix_(*[np.arange(start, stop) for start, stop in box])
        moved = np.empty((dims, *(box[:, 1] - box[:, 0])))
        moved[...] = 0 if field is None else field
        for along, index in zip(moved, indices, strict=True):
            along += index
        if self.call.matrices is None:
            return moved
        matrix = self._matrices_of(tile)[0]
        positions = np.einsum("ij,j...->i...", matrix[:, :dims], moved)
        for along, constant in zip(positions, matrix[:, dims], strict=True):
            along += constant
        scale = (
            np.where(positions[dims] > 0, 1 / positions[dims], np.nan) if len(matrix) > dims else 1
        )
        snap_positions(np.multiply(positions[:dims], scale, out=moved))
        return moved

    def _grouped(self, tile: Array, positions: Array, subset: Array | None) -> Iterator[Piece]:
        """Bisect the points by position until each group's region is within the budget.

        The positions, [axis, point], come from `bring_near`, and are overwritten.
        """
        low = np.fmin.reduce(positions, axis=1, initial=np.inf)
        high = np.fmax.reduce(positions, axis=1, initial=-np.inf)
        span = spans(low, high, self.lengths, self.method, self.margin)
        region, spread = self._region_of(tile, span), (high - low) / self.chunk[self.axes]
        if self.cost(region) <= self.budget or spread.max() < 1:
            for along, sign, shift in zip(positions, span.sign, span.shift, strict=True):
                if sign < 0:
                    np.negative(along, out=along)
                along += shift
            yield Piece(tile, region, positions=positions, subset=subset)
            return
        axis = spread.argmax()
        below = positions[axis] < (low[axis] + high[axis]) / 2
        for half in np.flatnonzero(below), np.flatnonzero(~below):
            numbers = half if subset is None else subset[half]
            yield from self._grouped(tile, positions.take(half, 1), numbers)

    def write_all(self, x: Reader, out: Pixels, field: Array | None) -> None:
        """Compute the whole result. It is in memory anyway, so reads are as large as allowed."""
        self.budget = max(self.budget, 2.0 * self.largest)
        self.call.missing.check_mask(out)
        if not out.size:
            return
        call, points = self.call, math.prod(self.call.points)
        if field is not None and points > MAX_POINTS and math.prod(self.x_shape) <= field.size:
            # Finding the region would cost more than reading the whole input.
            pixels = self.read(x, np.array(whole(self.x_shape)))
            assert pixels is not None
            transform = call.matrices, field, call.displaces
            op = by_transform(self.method, call.leading, call.dims, *transform)
            holes.run(op, pixels, call.fill, call.missing, out)
        else:
            self.write(x, whole(out.shape), out, field)
