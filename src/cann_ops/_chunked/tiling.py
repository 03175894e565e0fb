"""Computing a result tile by tile, each from a region of the input that fits in memory.

A tile is a box of the result, and its region is the box of the input that it reads. A list of boxes
is an int64 array [n, axis, start or stop], so that NumPy plans a whole graph in a few passes.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from .._core import FLOAT32, Array, DType, Shape, computed_type
from .._core.plan import Method
from .._foreign.stores import Slices
from .._inputs.holes import RIM, Sums
from .._inputs.masked import Masked, Pixels, data_of
from .._inputs.resampling import Call
from .reader import Box, Reader

_MAX_REGION_BYTES = 128 << 20  # bytes, in the compute type
_CHUNKS_PER_REGION = 8  # a chunk under any rotation spans at most 5.2
_SHARE_OF_THE_INPUT = 32  # a region of up to 1 / this is not worth splitting
# A cubic prefilter's response falls by 3.7 a pixel, so over these halos to 1e-7 and 1e-13.
_HALO_SINGLE, _HALO_DOUBLE, _DECAY = 12, 22, 3.7


def _margin_of(method: Method, x_dtype: DType, dtype: DType, fill: Array | None) -> int:
    """How many pixels affect a sample on each side, beyond the two around its position."""
    if not method.is_spline:
        return (method.taps - 1) // 2 + RIM if method.is_cubic else 0
    single = computed_type(x_dtype, dtype) is FLOAT32
    # The prefilter assumes the fill beyond every side of a region, so that must decay too.
    largest = 1.0
    if fill is not None and method.boundary == "zeros":
        sizes = np.abs(fill.astype(np.complex128))
        largest = sizes.max(initial=1, where=np.isfinite(sizes))
    return 1 + (_HALO_SINGLE if single else _HALO_DOUBLE) + math.ceil(math.log(largest, _DECAY))


def whole(shape: Shape) -> list[list[int]]:
    return [[0, length] for length in shape]


def within(piece: Box | Array, tile: Box | Array) -> Slices:
    """The slices that select a piece within its tile."""
    pairs = zip(piece, tile, strict=True)
    return tuple([slice(start - origin, stop - origin) for (start, stop), (origin, _) in pairs])


def halves(boxes: Array, axes: Array | int) -> Array:
    """Split each box in two along its axis, giving [2, n, axis, 2]."""
    each, both = np.arange(len(boxes)), np.stack([boxes, boxes])
    both[0, each, axes, 1] = both[1, each, axes, 0] = boxes[each, axes].sum(axis=1) // 2
    return both


class Piece(NamedTuple):
    """The part of a tile's work that one region serves."""

    tile: Array  # the box of the result that the piece computes
    region: Array
    matrices: Array | None = None  # from the box to the region
    positions: Array | None = None  # instead of matrices: [axis, point] in the region
    # If several pieces share the box: the indices of this one's points, or the pixels that it sums.
    subset: Array | None = None


PieceResult: TypeAlias = Pixels | Sums  # the result of one piece


def _check_type(x: Pixels, stated: DType) -> None:
    """Raise if x's values do not fit its declared type, which the result has been given."""
    data = data_of(x)
    if np.can_cast(data.dtype, stated, "safe" if stated.kind in "biu" else "same_kind"):
        return
    with np.errstate(invalid="ignore"):
        lost = data.real.astype(stated) != data
    if (lost & ~x.mask if isinstance(x, Masked) else lost).any():
        raise TypeError(
            f"x states the type {stated}, which cannot hold the {data.dtype} values that it "
            f"gives; pass dtype='{data.dtype}'"
        )


class TiledOp(ABC):
    """An operator with all its arguments but the data."""

    has_regions = True  # whether `regions` works; if not, only the positions reveal them
    stack_axis: int | None = None  # an axis with a separate transform for each index

    def __init__(self, call: Call, x_dtype: DType, chunk: Shape) -> None:
        self.call, self.method = call, call.method.with_fill(call.fill)
        self.stated_type = x_dtype if call.infers_type else None
        self.x_shape = x_shape = call.x_shape
        self.axes = axes = range(call.leading, call.leading + call.dims)  # x's spatial axes
        self.point_axes = slice(call.leading, call.leading + len(call.points))  # the result's
        self.margin = margin = _margin_of(self.method, x_dtype, call.dtype, call.fill)
        self.chunk = np.maximum(np.minimum(chunk, x_shape), 1)
        padded = self.chunk.copy()
        padded[axes] += 2 * margin + 1
        self.largest = _MAX_REGION_BYTES // max(x_dtype.itemsize, 4)
        usual = max(
            _CHUNKS_PER_REGION * self.chunk.prod(dtype=float),
            math.prod(x_shape) / _SHARE_OF_THE_INPUT,
        )
        least = 2 * np.minimum(padded, x_shape).prod(dtype=float)
        self.budget = float(max(min(usual, self.largest), least, 1))  # for a region's `cost`

    @abstractmethod
    def regions(self, tiles: Array) -> Array:
        """The region that each tile reads, which is empty if it reads nothing."""

    @abstractmethod
    def pieces(self, tile: Box, field: Array | None) -> Iterator[Piece]:
        """Split a non-empty tile into pieces. `field` is the tile's part of the field."""

    @abstractmethod
    def evaluate(self, piece: Piece, x: Pixels | None, out: Pixels) -> PieceResult | None:
        """Compute a piece's box, out, from its region. With a `subset`, return a partial result."""

    @abstractmethod
    def merge(self, shares: Iterable[tuple[Piece, PieceResult]], out: Pixels) -> None:
        """Combine the partial results of pieces that share one box."""

    def read(self, x: Reader, region: Array) -> Pixels | None:
        if not self.cost(region):
            return None
        pixels = x.read(region.tolist())
        if self.stated_type is not None:
            _check_type(pixels, self.stated_type)
        return pixels

    def write(self, x: Reader, tile: Box, out: Pixels, field: Array | None = None) -> None:
        def shares() -> Iterator[tuple[Piece, PieceResult]]:
            for piece in self.pieces(tile, field):
                box = out[within(piece.tile, tile)] if out.ndim else out
                if (share := self.evaluate(piece, self.read(x, piece.region), box)) is not None:
                    yield piece, share

        self.join(tile, shares(), out)

    def join(self, tile: Box, shares: Iterable[tuple[Piece, PieceResult]], out: Pixels) -> None:
        """Assemble results in the order of `pieces`. One without a `subset` is a whole box."""
        for box, group in itertools.groupby(shares, lambda each: each[0].tile.tolist()):
            piece, share = next(group)
            if piece.subset is None:
                out[within(box, tile)] = share  # type: ignore[assignment]
            else:
                self.merge(itertools.chain([(piece, share)], group), out[within(box, tile)])  # noqa: B031

    def at_first_channel(self, tiles: Array) -> tuple[Array, Array]:
        """Shift tiles to channel 0. Also return the shifts that move their regions back."""
        starts = tiles[..., :1].copy()
        starts[:, self.point_axes] = 0
        points = self.point_axes
        if self.stack_axis is not None:
            starts[:, self.stack_axis] = 0
        spatial = np.zeros((len(tiles), len(self.axes), 1), np.int64)
        shifts = np.concatenate([starts[:, : points.start], spatial, starts[:, points.stop :]], 1)
        return tiles - starts, shifts

    def cost(self, regions: Array) -> Array:
        """The elements read for each region. Part of a chunk costs the whole chunk."""
        lengths = regions[..., 1] - regions[..., 0]
        cost: Array = np.maximum(lengths, self.chunk).prod(axis=-1, dtype=float)
        return cost * lengths.all(axis=-1)

    def divide(self, tile: Array, most: float = math.inf) -> tuple[Array, Array] | None:
        """Halve a tile until each box's region is within the budget, or the box is one element.

        Return the boxes and their regions, or None if there would be more than `most`.
        """
        tiles, done, count = tile[None], [], 1
        while count <= most:
            regions = self.regions(tiles)
            cut = (self.cost(regions) > self.budget) & (np.diff(tiles) > 1).any(axis=(1, 2))
            done.append((tiles[~cut], regions[~cut]))
            if not cut.any():
                boxes, regions = map(np.concatenate, zip(*done, strict=True))
                # Sort by region, so that consecutive boxes find their chunks in the cache.
                order = np.lexsort((regions[..., 0] // self.chunk).T[::-1])
                return boxes[order], regions[order]
            count += int(cut.sum())
            tiles = np.concatenate(halves(tiles[cut], self._best_cuts(tiles[cut])))
        return None

    def _best_cuts(self, tiles: Array) -> Array:
        """For each tile, the axis whose halves cost least. A tie goes to the longest axis."""
        lengths = tiles[..., 1] - tiles[..., 0]
        costs = np.full(lengths.shape, np.inf)
        for axis, can in enumerate(lengths.T > 1):
            if can.any():
                regions = self.regions(np.concatenate(halves(tiles[can], axis)))
                costs[can, axis] = self.cost(regions).reshape(2, -1).sum(axis=0)
        if self.stack_axis is not None:
            # Only a cut along this axis removes the gaps between the items' regions.
            costs[lengths[:, self.stack_axis] > 1, self.stack_axis] = -1
        best: Array = np.argmax(lengths * (costs == costs.min(axis=1, keepdims=True)), axis=1)
        return best
