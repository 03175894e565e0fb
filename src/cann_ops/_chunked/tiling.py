"""Making a result tile by tile, each from a window of the input that is small enough to hold.

A tile is a box of the result, and its window the box of the input that it reads. Many of either are
an int64 array [n, axis, start or stop], so that a whole graph is planned in a few passes of NumPy.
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

_LARGEST_WINDOW = 128 << 20  # bytes, in the type of the computation
_CHUNKS_IN_A_WINDOW = 8  # a chunk that is turned any way spans at most 5.2
_SHARE_OF_THE_INPUT = 32  # a window of up to 1 / this is not worth cutting
# A cubic spline's prefilter forgets by a factor of 3.7 a pixel: over these, to 1e-7 and 1e-13.
_HALO_SINGLE, _HALO_DOUBLE, _FORGETTING = 12, 22, 3.7


def _margin_of(method: Method, x_dtype: DType, dtype: DType, fill: Array | None) -> int:
    """How many pixels count towards a sample, beyond the two that its position lies between."""
    if not method.is_spline:
        return 1 + RIM if method.is_cubic else 0
    single = computed_type(x_dtype, dtype) is FLOAT32
    # The prefilter takes the fill to lie beyond a window's every side, and must forget that too.
    largest = 1.0
    if fill is not None and method.edge == "zeros":
        sizes = np.abs(fill.astype(np.complex128))
        largest = sizes.max(initial=1, where=np.isfinite(sizes))
    return (
        1 + (_HALO_SINGLE if single else _HALO_DOUBLE) + math.ceil(math.log(largest, _FORGETTING))
    )


def whole(shape: Shape) -> list[list[int]]:
    return [[0, length] for length in shape]


def within(piece: Box | Array, tile: Box | Array) -> Slices:
    """Where a piece of a tile lies in it."""
    pairs = zip(piece, tile, strict=True)
    return tuple([slice(start - origin, stop - origin) for (start, stop), (origin, _) in pairs])


def halves(boxes: Array, axes: Array | int) -> Array:
    """[2, n, axis, 2]: each box cut across its axis."""
    each, both = np.arange(len(boxes)), np.stack([boxes, boxes])
    both[0, each, axes, 1] = both[1, each, axes, 0] = boxes[each, axes].sum(axis=1) // 2
    return both


class Piece(NamedTuple):
    """As much of a tile's work as one window serves."""

    tile: Array  # the box of the result that it is for
    window: Array
    matrices: Array | None = None  # from the box to the window, or else:
    positions: Array | None = None  # [axis, point] in the window
    # If several pieces share the box: the numbers of this one's points, or the pixels that it sums.
    chosen: Array | None = None


Share: TypeAlias = Pixels | Sums  # what a piece gives


def _check_type(x: Pixels, stated: DType) -> None:
    """A result has the type that x stated, so that must hold what x then gives."""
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


class Job(ABC):
    """An operator with all its arguments but the data."""

    has_windows = True  # or else only the positions themselves tell them, and `windows` cannot
    stack_axis: int | None = None  # an axis whose every index has a transform of its own

    def __init__(self, call: Call, x_dtype: DType, chunk: Shape) -> None:
        self.call, self.method = call, call.method.with_fill(call.fill)
        self.stated_type = x_dtype if call.infers_type else None
        self.x_shape = x_shape = call.x_shape
        self.axes = axes = range(call.leading, call.leading + call.dims)  # x's spatial ones
        self.point_axes = slice(call.leading, call.leading + len(call.points))  # and the result's
        self.margin = margin = _margin_of(self.method, x_dtype, call.dtype, call.fill)
        self.chunk = np.maximum(np.minimum(chunk, x_shape), 1)
        padded = self.chunk.copy()
        padded[axes] += 2 * margin + 1
        self.largest = _LARGEST_WINDOW // max(x_dtype.itemsize, 4)
        usual = max(
            _CHUNKS_IN_A_WINDOW * self.chunk.prod(dtype=float),
            math.prod(x_shape) / _SHARE_OF_THE_INPUT,
        )
        least = 2 * np.minimum(padded, x_shape).prod(dtype=float)
        self.budget = float(max(min(usual, self.largest), least, 1))  # for a window's `cost`

    @abstractmethod
    def windows(self, tiles: Array) -> Array:
        """A tile that reads nothing has an empty window."""

    @abstractmethod
    def pieces(self, tile: Box, field: Array | None) -> Iterator[Piece]:
        """Of a tile that is not empty. A field is that tile's part of it."""

    @abstractmethod
    def evaluate(self, piece: Piece, x: Pixels | None, out: Pixels) -> Share | None:
        """Fill out, the piece's box, from its window. If it has `chosen`, return its share."""

    @abstractmethod
    def merge(self, shares: Iterable[tuple[Piece, Share]], out: Pixels) -> None:
        """Fill the box that these pieces share."""

    def read(self, x: Reader, window: Array) -> Pixels | None:
        if not self.cost(window):
            return None
        pixels = x.read(window.tolist())
        if self.stated_type is not None:
            _check_type(pixels, self.stated_type)
        return pixels

    def write(self, x: Reader, tile: Box, out: Pixels, field: Array | None = None) -> None:
        def shares() -> Iterator[tuple[Piece, Share]]:
            for piece in self.pieces(tile, field):
                box = out[within(piece.tile, tile)] if out.ndim else out
                if (share := self.evaluate(piece, self.read(x, piece.window), box)) is not None:
                    yield piece, share

        self.join(tile, shares(), out)

    def join(self, tile: Box, shares: Iterable[tuple[Piece, Share]], out: Pixels) -> None:
        """The shares are in the order of `pieces`. That of a piece with no `chosen` is its box."""
        for box, group in itertools.groupby(shares, lambda each: each[0].tile.tolist()):
            piece, share = next(group)
            if piece.chosen is None:
                out[within(box, tile)] = share  # type: ignore[assignment]
            else:
                self.merge(itertools.chain([(piece, share)], group), out[within(box, tile)])  # noqa: B031

    def at_first_channel(self, tiles: Array) -> tuple[Array, Array]:
        """Tiles whose windows are those of these, less the shifts that come second."""
        starts = tiles[..., :1].copy()
        starts[:, self.point_axes] = 0
        points = self.point_axes
        if self.stack_axis is not None:
            starts[:, self.stack_axis] = 0
        spatial = np.zeros((len(tiles), len(self.axes), 1), np.int64)
        shifts = np.concatenate([starts[:, : points.start], spatial, starts[:, points.stop :]], 1)
        return tiles - starts, shifts

    def cost(self, windows: Array) -> Array:
        """In elements. A slice of a chunk costs the whole chunk."""
        lengths = windows[..., 1] - windows[..., 0]
        cost: Array = np.maximum(lengths, self.chunk).prod(axis=-1, dtype=float)
        return cost * lengths.all(axis=-1)

    def divide(self, tile: Array, most: float = math.inf) -> tuple[Array, Array] | None:
        """Halve a tile until each box's window is within the budget, or it is one element.

        Gives the boxes and their windows, or None for too many.
        """
        tiles, done, count = tile[None], [], 1
        while count <= most:
            windows = self.windows(tiles)
            cut = (self.cost(windows) > self.budget) & (np.diff(tiles) > 1).any(axis=(1, 2))
            done.append((tiles[~cut], windows[~cut]))
            if not cut.any():
                boxes, windows = map(np.concatenate, zip(*done, strict=True))
                # In the order of their windows, so that neighbours find each other's chunks cached.
                order = np.lexsort((windows[..., 0] // self.chunk).T[::-1])
                return boxes[order], windows[order]
            count += int(cut.sum())
            tiles = np.concatenate(halves(tiles[cut], self._best_cuts(tiles[cut])))
        return None

    def _best_cuts(self, tiles: Array) -> Array:
        """The axis of each tile whose halves cost least; of those that tie, the longest."""
        lengths = tiles[..., 1] - tiles[..., 0]
        costs = np.full(lengths.shape, np.inf)
        for axis, can in enumerate(lengths.T > 1):
            if can.any():
                windows = self.windows(np.concatenate(halves(tiles[can], axis)))
                costs[can, axis] = self.cost(windows).reshape(2, -1).sum(axis=0)
        if self.stack_axis is not None:
            # No other cut closes the gaps between the items' windows.
            costs[lengths[:, self.stack_axis] > 1, self.stack_axis] = -1
        best: Array = np.argmax(lengths * (costs == costs.min(axis=1, keepdims=True)), axis=1)
        return best
