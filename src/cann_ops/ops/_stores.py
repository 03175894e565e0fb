"""Arrays that are read a box at a time: Zarr, HDF5 and Dask arrays, and nibabel's proxies."""

import itertools
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core import Array, Shape
from ..tensor._messages import comes_from
from ._arguments import DType
from ._channels import is_in_fortran_order
from ._holes import check_mask
from ._masked import Masked, Pixels, as_pixels, data_of, empty_like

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
        and not comes_from(x, "tifffile.")  # whose series are indexed by page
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
    part: Callable[[Shape, Slices], Pixels]  # gives a box of the block at an index

    def read(self, window: Box) -> Pixels:
        axes = [
            list(runs(start, stop, edges))
            for (start, stop), edges in zip(window, self.edges, strict=True)
        ]
        box: Pixels | None = None
        for meeting in itertools.product(*axes):
            index, source, target = zip(*meeting, strict=True)
            part = self.part(index, source)
            if box is None:
                shape = tuple([stop - start for start, stop in window])
                if part.shape == shape:
                    return part
                box = empty_like(part, shape)
            elif isinstance(part, Masked) and not isinstance(box, Masked):
                box = Masked(box, np.zeros_like(box, bool), part.fill_value)
            box[target] = part
        assert box is not None
        return box


class Store:
    """An array, with the type and the chunks that it really has."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape = array, tuple(map(int, array.shape))
        self.ndim = len(self.shape)
        self.dtype: DType = array.dtype
        in_memory = isinstance(array, np.ndarray | Masked)
        self.memory: Array | None = data_of(array) if in_memory else None
        self.sample: Pixels | None = None  # with no elements
        if any(hasattr(array, name) for name in ("is_proxy", "scale_factor", "mask")):
            # nibabel and netCDF name the type in the file, and scale and mask what they read.
            self.sample = self[(slice(0, 0),) * self.ndim]
            self.dtype = self.sample.dtype
        self.is_fortran = (
            is_in_fortran_order(array)
            if in_memory
            else getattr(array, "order", None) == "F" or hasattr(array, "is_proxy")
        )
        chunks = getattr(array, "chunks", None)
        self.chunks: Shape | None = None
        if isinstance(chunks, tuple | list) and len(chunks) == self.ndim:
            self.chunks = tuple(max(int(np.max(lengths)), 1) for lengths in chunks)

    def __getitem__(self, box: Slices) -> Pixels:
        part = self.array[box]
        return part if isinstance(part, Masked) else as_pixels("x", part)

    def check_mask(self, out: Pixels) -> None:
        """Raise MaskNeeded before anything is read, if that can be told."""
        if self.sample is not None:
            check_mask(self.sample, out)

    def reader(self) -> Reader:
        """Asks for each window as it is, whatever the chunks."""
        return Reader([(0, length) for length in self.shape], self._part)

    def _part(self, index: Shape, box: Slices) -> Pixels:
        return self[box]
