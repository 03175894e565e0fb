"""Arrays that are read a box at a time: Zarr, HDF5 and Dask arrays, and nibabel's proxies."""

import itertools
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core import Array, Shape
from ..tensor._foreign import read_array
from ._arguments import DType

# A start and a stop for each axis. A window of an input may run past its end, and then wraps.
Box: TypeAlias = Sequence[Sequence[int]]
Slices: TypeAlias = tuple[slice, ...]


def is_store(x: Any) -> bool:
    """Whether x can be sliced as an array can, but does not offer its memory."""
    return (
        not hasattr(x, "__array_interface__")
        and not hasattr(x, "__dlpack__")
        and hasattr(x, "__getitem__")
        and isinstance(getattr(x, "dtype", None), np.dtype)
        and isinstance(getattr(x, "shape", None), tuple)
        and all(isinstance(length, int | np.integer) for length in x.shape)
    )


def slices(box: Box) -> Slices:
    return tuple([slice(start, stop) for start, stop in box])


class Run(NamedTuple):
    """The part of a window that lies in one block, along one axis."""

    block: int
    source: slice  # in the block
    target: slice  # in the window


def runs(start: int, stop: int, edges: Sequence[int]) -> Iterator[Run]:
    """The edges are where each block begins, and then the axis's length."""
    at = start
    while at < stop:
        pixel = at % edges[-1]
        block = bisect_right(edges, pixel) - 1
        length, first = min(edges[block + 1] - pixel, stop - at), pixel - edges[block]
        yield Run(block, slice(first, first + length), slice(at - start, at - start + length))
        at += length


class Reader(NamedTuple):
    """An array in blocks, of which any window can be read."""

    edges: Sequence[Sequence[int]]  # of each axis, as `runs` takes them
    part: Callable[[Shape, Slices], Array]  # gives a box of the block at an index

    def read(self, window: Box) -> Array:
        axes = [
            list(runs(start, stop, edges))
            for (start, stop), edges in zip(window, self.edges, strict=True)
        ]
        box = None
        for meeting in itertools.product(*axes):
            index, source, target = zip(*meeting, strict=True)
            part = self.part(index, source)
            if box is None:
                shape = tuple([stop - start for start, stop in window])
                if part.shape == shape:
                    return part
                box = np.empty_like(part, shape=shape)
            box[target] = part
        assert box is not None
        return box


class Store:
    """An array, with the type and the chunks that it really has."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape = array, tuple(map(int, array.shape))
        self.ndim = len(self.shape)
        self.dtype: DType = array.dtype
        if hasattr(array, "is_proxy") or hasattr(array, "scale_factor"):
            # nibabel and netCDF name the type in the file, and scale what they read.
            self.dtype = self[(slice(0, 0),) * self.ndim].dtype
        self.is_fortran = getattr(array, "order", None) == "F"
        chunks = getattr(array, "chunks", None)
        self.chunks: Shape | None = None
        if isinstance(chunks, tuple | list) and len(chunks) == self.ndim:
            self.chunks = tuple(max(int(np.max(lengths)), 1) for lengths in chunks)

    def __getitem__(self, box: Slices) -> Array:
        return read_array("x", self.array[box])

    def reader(self) -> Reader:
        """Asks for each window as it is, whatever the chunks."""
        return Reader([(0, length) for length in self.shape], self._part)

    def _part(self, index: Shape, box: Slices) -> Array:
        return self[box]
