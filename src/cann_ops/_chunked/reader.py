"""Reading a region of an array that is stored in blocks."""

import itertools
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core import Array, Shape
from .._foreign.stores import Slices, Store
from .._inputs.masked import Masked, Pixels, as_pixels, data_of, empty_like

# A start and a stop for each axis. A region of an input may run past the end, and then wraps.
Box: TypeAlias = Sequence[Sequence[int]]
# For each axis, the start of each block, followed by the axis's length.
BlockBounds: TypeAlias = Sequence[Sequence[int]]


def slices(box: Box) -> Slices:
    return tuple([slice(start, stop) for start, stop in box])


class Run(NamedTuple):
    """The part of a region that lies in one block, along one axis."""

    block: int
    source: slice  # in the block
    target: slice  # in the region


def runs(start: int, stop: int, bounds: Sequence[int]) -> Iterator[Run]:
    at = start
    while at < stop:
        pixel = at % bounds[-1]
        block = bisect_right(bounds, pixel) - 1
        length, first = min(bounds[block + 1] - pixel, stop - at), pixel - bounds[block]
        yield Run(block, slice(first, first + length), slice(at - start, at - start + length))
        at += length


def _only_block(array: Store | Array, indices: Sequence[Shape]) -> list[Any]:
    return [array] * len(indices)


def _able_to_hold(box: Pixels, part: Pixels) -> Pixels:
    """Widen the box's type, or add a mask, since blocks need not agree in either."""
    data = data_of(box)
    if not np.can_cast(part.dtype, data.dtype):
        with np.errstate(invalid="ignore"):  # of what is yet to be written
            data = data.astype(np.promote_types(part.dtype, data.dtype))
    if isinstance(box, Masked):
        return Masked(data, box.mask, box.fill_value)
    if isinstance(part, Masked):
        return Masked(data, np.zeros_like(data, bool), part.fill_value)
    return data


class Reader(NamedTuple):
    bounds: BlockBounds
    blocks: Callable[[Sequence[Shape]], Iterable[Any]]  # returns the blocks at these indices

    @staticmethod
    def of(array: Store | Array) -> "Reader":
        """A reader that slices each region directly from the array, ignoring its chunks."""
        return Reader([(0, length) for length in array.shape], partial(_only_block, array))

    def read(self, region: Box) -> Pixels:
        axes = [runs(a, b, bounds) for (a, b), bounds in zip(region, self.bounds, strict=True)]
        overlaps = [tuple(zip(*each, strict=True)) for each in itertools.product(*axes)]
        blocks = self.blocks([index for index, _, _ in overlaps])
        box: Pixels | None = None
        for (index, source, target), block in zip(overlaps, blocks, strict=True):
            shape = tuple([e[i + 1] - e[i] for e, i in zip(self.bounds, index, strict=True)])
            if block.shape != shape:
                raise ValueError(
                    f"block {index} of x must have shape {shape}, as its chunks say, "
                    f"got {block.shape}"
                )
            part = as_pixels("x", block[source])
            if len(overlaps) == 1:
                return part
            if box is None:
                box = empty_like(part, tuple([stop - start for start, stop in region]))
            box = _able_to_hold(box, part)
            box[target] = part
        assert box is not None
        return box
