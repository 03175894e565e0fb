"""Reading a window of an array that comes in blocks."""

import itertools
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core import Array, Shape
from .._foreign.stores import Slices, Store
from .._inputs.masked import Masked, Pixels, as_pixels, data_of, empty_like

# A start and a stop for each axis. A window of an input may run past its end, and then wraps.
Box: TypeAlias = Sequence[Sequence[int]]
# Along each axis, where each block begins, and then the axis's length.
Edges: TypeAlias = Sequence[Sequence[int]]


def slices(box: Box) -> Slices:
    return tuple([slice(start, stop) for start, stop in box])


class Run(NamedTuple):
    """The part of a window that lies in one block, along one axis."""

    block: int
    source: slice  # in the block
    target: slice  # in the window


def runs(start: int, stop: int, edges: Sequence[int]) -> Iterator[Run]:
    at = start
    while at < stop:
        pixel = at % edges[-1]
        block = bisect_right(edges, pixel) - 1
        length, first = min(edges[block + 1] - pixel, stop - at), pixel - edges[block]
        yield Run(block, slice(first, first + length), slice(at - start, at - start + length))
        at += length


def _only_block(array: Store | Array, indices: Sequence[Shape]) -> list[Any]:
    return [array] * len(indices)


def _able_to_hold(box: Pixels, part: Pixels) -> Pixels:
    """Blocks need not agree in their type, or in having a mask."""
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
    edges: Edges
    blocks: Callable[[Sequence[Shape]], Iterable[Any]]  # gives those at some indices, to be sliced

    @staticmethod
    def of(array: Store | Array) -> "Reader":
        """Asks for each window as it is, whatever the chunks."""
        return Reader([(0, length) for length in array.shape], partial(_only_block, array))

    def read(self, window: Box) -> Pixels:
        axes = [runs(a, b, edges) for (a, b), edges in zip(window, self.edges, strict=True)]
        meetings = [tuple(zip(*each, strict=True)) for each in itertools.product(*axes)]
        blocks = self.blocks([index for index, _, _ in meetings])
        box: Pixels | None = None
        for (index, source, target), block in zip(meetings, blocks, strict=True):
            shape = tuple([e[i + 1] - e[i] for e, i in zip(self.edges, index, strict=True)])
            if block.shape != shape:
                raise ValueError(
                    f"block {index} of x must have shape {shape}, as its chunks say, "
                    f"got {block.shape}"
                )
            part = as_pixels("x", block[source])
            if len(meetings) == 1:
                return part
            if box is None:
                box = empty_like(part, tuple([stop - start for start, stop in window]))
            box = _able_to_hold(box, part)
            box[target] = part
        assert box is not None
        return box
