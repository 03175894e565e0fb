"""Making a result tile by tile, each from a window of the input that is small enough to hold.

A tile is a box of the result, and its window the box of the input that it reads. Many of either are
an int64 array [n, axis, start or stop], so that a whole graph is planned in a few passes of NumPy.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from .._core import Array, Shape
from ._arguments import DType
from ._holes import RIM, Missing
from ._masked import Pixels
from ._methods import FLOAT32, Method, computed_in
from ._stores import Box, Reader, Slices

_LARGEST_WINDOW = 128 << 20  # bytes, in the type of the computation
_CHUNKS_IN_A_WINDOW = 8  # a chunk that is turned any way spans at most 5.2
_SHARE_OF_THE_INPUT = 32  # a window of up to 1 / this is not worth cutting
# A cubic spline's prefilter forgets by a factor of 3.7 a pixel: over these, to 1e-7 and 1e-13.
_HALO_SINGLE, _HALO_DOUBLE, _FORGETTING = 12, 22, 3.7


def margin_of(method: Method, x_dtype: DType, dtype: DType, fill: Array | None = None) -> int:
    """How many pixels count towards a sample, beyond the two that its position lies between."""
    if not method.is_spline:
        return 1 + RIM if method.is_cubic else 0
    single = all(kind == np.complex64 or computed_in(kind) is FLOAT32 for kind in (x_dtype, dtype))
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


def within(piece: Box, tile: Box) -> Slices:
    """Where a piece of a tile lies in it."""
    pairs = zip(piece, tile, strict=True)
    return tuple([slice(start - origin, stop - origin) for (start, stop), (origin, _) in pairs])


def halves(boxes: Array, axes: Array | int) -> Array:
    """[2, n, axis, 2]: each box cut across its axis."""
    each, both = np.arange(len(boxes)), np.stack([boxes, boxes])
    both[0, each, axes, 1] = both[1, each, axes, 0] = boxes[each, axes].sum(axis=1) // 2
    return both


class Job(ABC):
    """An operator with all its arguments but the data."""

    missing: Missing
    has_windows = True  # or else only the positions themselves tell them, and `windows` cannot
    stack_axis: int | None = None  # an axis whose every index has a transform of its own

    def __init__(
        self, x_shape: Shape, x_dtype: DType, chunk: Shape, axes: range, margin: int
    ) -> None:
        """The axes are those of x that are spatial, and the margin is as `margin_of` gives it."""
        self.x_shape, self.axes, self.margin = x_shape, axes, margin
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
    def write(self, x: Reader, tile: Box, out: Pixels, field: Array | None = None) -> None:
        """Fill out with a tile that is not empty. A field is that tile's part of it."""

    def cost(self, windows: Array) -> Array:
        """In elements. A slice of a chunk costs the whole chunk."""
        lengths = windows[..., 1] - windows[..., 0]
        cost: Array = np.maximum(lengths, self.chunk).prod(axis=-1, dtype=float)
        return cost * lengths.all(axis=-1)

    def most_pieces(self, tiles: int) -> float:
        """More pieces than this mean that neighbouring points read places far apart."""
        return 64 * (tiles + math.prod(self.x_shape) / self.budget)

    def divide(self, tiles: Array, most: float = math.inf) -> tuple[Array, Array, Array] | None:
        """Halve tiles until each piece is within the budget, or is one element.

        Gives the pieces, their windows and the number of each one's tile; or None for too many.
        """
        owners, done, count = np.arange(len(tiles)), [], len(tiles)
        while count <= most:
            windows = self.windows(tiles)
            cut = (self.cost(windows) > self.budget) & (np.diff(tiles) > 1).any(axis=(1, 2))
            done.append((tiles[~cut], windows[~cut], owners[~cut]))
            if not cut.any():
                pieces, windows, owners = map(np.concatenate, zip(*done, strict=True))
                # In the order of their windows, so that neighbours find each other's chunks cached.
                order = np.lexsort([*(windows[..., 0] // self.chunk).T[::-1], owners])
                return pieces[order], windows[order], owners[order]
            count += int(cut.sum())
            tiles = np.concatenate(halves(tiles[cut], self._best_cuts(tiles[cut])))
            owners = np.tile(owners[cut], 2)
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
