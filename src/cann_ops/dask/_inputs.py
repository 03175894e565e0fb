"""The caller's arrays, captured as they were at the time of the call."""

import itertools
import math
import mmap
import operator
import uuid
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks
from dask.base import tokenize

from cann_ops._chunked.reader import BlockBounds, Reader
from cann_ops._core import Array, Shape
from cann_ops._foreign.stores import (
    Slices,
    Store,
    as_store,
    is_dask_array,
    stores_under,
    unwrap_xarray,
)
from cann_ops._inputs import arguments as args
from cann_ops._inputs.checks import is_in_fortran_order
from cann_ops._inputs.masked import Masked, as_numpy, as_pixels, data_of
from cann_ops.dask._cache import CACHED_BYTES, Blocks

Chunks = tuple[Shape, ...]


def bounds_of(chunks: Chunks) -> list[list[int]]:
    return [[0, *itertools.accumulate(lengths)] for lengths in chunks]


def _snapshot(array: Array) -> Array:
    """Copy an array without expanding broadcasts. A large memory map is not copied."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap) and array.nbytes > CACHED_BYTES:
        return array
    distinct = array[..., *[slice(None if step else 1) for step in array.strides]]
    return np.broadcast_to(distinct.copy("K"), array.shape)


def _cached(store: Store, bounds: BlockBounds, bytes_each: int) -> Reader:
    return Reader(bounds, Blocks(store, bounds, bytes_each))


class Operand:
    """An array's shape, type and chunks, and where tasks get its data."""

    def __init__(self, name: str, value: Any, keeps_mask: bool = False) -> None:
        value = unwrap_xarray(value)
        lazy = value if is_dask_array(value) else None
        if lazy is not None and any(map(math.isnan, lazy.shape)):
            raise ValueError(f"{name} must have known chunk sizes; call compute_chunk_sizes()")
        self.source: Store | Array
        if (store := as_store(value)) is None:
            pixels = as_pixels(name, value) if keeps_mask else args.as_array(name, value)
            self.is_fortran = is_in_fortran_order(data_of(pixels))
            copy = pixels.view(_snapshot) if isinstance(pixels, Masked) else _snapshot(pixels)
            self.source = self.sample = as_numpy(copy)
        else:
            self.source, self.sample, self.is_fortran = store, store.sample, store.is_fortran
        self.shape, self.dtype = self.source.shape, args.number_type(name, self.sample.dtype)
        # Hashing an array that Dask has not named would read all of it, so use a random name.
        self.name = uuid.uuid4().hex if lazy is None else lazy.name
        self.stored = None if store is None else store.chunks
        self.has_chunks = lazy is not None
        usual = self.stored or ("auto" if math.prod(self.shape) else -1)
        self.chunks: Chunks = self._normal(usual) if lazy is None else lazy.chunks
        # The Dask array whose blocks arrive through the graph, or None if tasks read the source.
        self.blocks: da.Array | None = None
        if store is not None and is_dask_array(store.array):
            self.blocks = store.array
        elif self.stored and self._bytes(self.stored) > CACHED_BYTES // 2:
            self.blocks = self.in_chunks(self._normal(self.stored))

    def _normal(self, chunks: Any) -> Chunks:
        return normalize_chunks(chunks, self.shape, dtype=self.dtype)  # type: ignore[no-any-return]

    def _bytes(self, chunk: Shape) -> int:
        itemsize = self.dtype.itemsize + isinstance(as_pixels("x", self.sample), Masked)
        return math.prod(map(min, chunk, self.shape)) * itemsize

    @property
    def chunk(self) -> Shape:
        """The largest block that a task may have to hold."""
        return tuple(map(max, self.chunks if self.blocks is None else self.blocks.chunks))

    def in_chunks(self, chunks: Chunks) -> da.Array:
        if self.blocks is not None:
            return self.blocks.rechunk(chunks)  # type: ignore[no-any-return]
        read = chunks
        if self.stored and 0 not in self.shape:  # Align reads, so that no chunk is decoded twice.
            sizes = zip(map(max, chunks), self.stored, strict=True)
            read = self._normal([-(-wanted // size) * size for wanted, size in sizes])
        name, meta = f"read-{tokenize(self.name, read)}", np.empty((0,) * len(read), self.dtype)
        array = da.from_array(_Opaque(self.source), read, name, getitem=operator.getitem, meta=meta)
        return array.rechunk(chunks)  # type: ignore[no-any-return]

    def respect_locks(self, other: "Operand") -> None:
        """Also take the locks under which Dask reads the other operand from the same library."""
        if isinstance(self.source, Store) and self.source.library and other.blocks is not None:
            for store in stores_under(other.blocks):
                self.source.locks += store.locks * (store.library == self.source.library)

    def reader(self) -> tuple[Any, ...]:
        """A function that makes a Reader of the source, and its arguments."""
        if self.stored and 0 not in self.shape:
            bounds = bounds_of(self._normal(self.stored))
            return _cached, self.source, bounds, self._bytes(self.stored)
        if self.has_chunks and 0 < self._bytes(self.chunk) <= CACHED_BYTES // 8:
            return _cached, self.source, bounds_of(self.chunks), self._bytes(self.chunk)
        return Reader.of, self.source


class _Opaque:
    """Keeps `from_array` from copying an array again."""

    def __init__(self, array: Store | Array) -> None:
        self.array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, array.ndim

    def __getitem__(self, box: Slices) -> Array:
        return self.array[box]
