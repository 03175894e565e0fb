"""What a caller passes as an array, and how a task reads from it what no graph can foresee."""

import itertools
import math
import threading
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache, partial
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import getter, getter_nofancy, normalize_chunks
from dask.base import is_dask_collection
from dask.local import get_sync
from dask.optimization import cull

from cann_ops._core import Array, Shape
from cann_ops.ops import _arguments as args
from cann_ops.ops._masked import Pixels, as_numpy, as_pixels
from cann_ops.ops._stores import Reader, Slices, Store, is_store

Chunks = tuple[Shape, ...]
_CACHED_BYTES = 128 << 20


def edges_of(chunks: Chunks) -> list[list[int]]:
    return [[0, *itertools.accumulate(lengths)] for lengths in chunks]


def _store_under(x: da.Array) -> Any:
    """What `from_array` or `from_zarr` made x of, if it reads that plainly, with no lock."""
    layers, original = x.dask.layers, f"original-{x.name}"
    task = getattr(layers.get(x.name), "task", None)
    if original not in layers or task is None or task.func not in (getter, getter_nofancy):
        return None
    store = layers[original][original]
    return store if not task.kwargs.get("lock") and is_store(store) else None


def _unmasked(store: Store, box: Slices, **options: object) -> Array:
    return args.as_array("the field", as_numpy(store[box]))


class Operand:
    """An array's shape, type and chunks, with a store to slice or a Dask array or both."""

    def __init__(self, name: str, value: Any, keeps_mask: bool = False) -> None:
        if is_dask_collection(value) and isinstance(getattr(value, "data", None), da.Array):
            value = value.data  # of an xarray.DataArray
        self.lazy: da.Array | None = None
        self.store: Store | None = None
        if isinstance(value, da.Array):
            if any(map(math.isnan, value.shape)):
                raise ValueError(f"{name} must have known chunk sizes; call compute_chunk_sizes()")
            self.lazy, self.shape, self.dtype = value, value.shape, value.dtype
            self.chunks: Chunks = value.chunks
            if (store := _store_under(value)) is not None:
                self.store = Store(store)
                self.dtype = self.store.dtype
            return
        if not is_store(value):
            value = as_pixels(name, value) if keeps_mask else args.as_array(name, value)
        self.store = Store(value)
        self.shape, self.dtype = self.store.shape, args.number_type(name, self.store.dtype)
        chunk = self.store.chunks or ("auto" if math.prod(self.shape) else -1)
        self.chunks = normalize_chunks(chunk, self.shape, dtype=self.dtype)

    @property
    def is_fortran(self) -> bool:
        return self.store is not None and self.store.is_fortran

    @property
    def sample(self) -> Pixels | None:
        """With no elements, but with a mask if the array is known to have one."""
        if self.store is not None and self.store.sample is not None:
            return self.store.sample
        if self.lazy is not None and isinstance(self.lazy._meta, np.ndarray):
            return as_pixels("x", self.lazy._meta)
        return None

    @property
    def chunk(self) -> Shape:
        return tuple(max(lengths) for lengths in self.chunks)

    def in_chunks(self, chunks: Chunks) -> da.Array:
        if self.store is not None:
            meta = np.empty((0,) * len(self.shape), self.dtype)
            return da.from_array(self.store, chunks, name=False, meta=meta, getitem=_unmasked)  # type: ignore[no-any-return]
        assert self.lazy is not None
        return self.lazy.rechunk(chunks)  # type: ignore[no-any-return]


def is_tied_to_cluster(x: da.Array) -> bool:
    """Whether x holds futures or a peer-to-peer shuffle, which no one task can compute."""
    graph = x.dask
    layers = graph.layers.values()
    if any(type(layer).__module__.startswith("distributed") for layer in layers):
        return True
    nodes = dict(graph)
    needs = (getattr(node, "dependencies", ()) for node in nodes.values())
    return any(type(node).__module__.startswith("distributed") for node in nodes.values()) or any(
        key not in nodes for keys in needs for key in keys
    )


class _Slot:
    """A block that the first thread to need it loads, while the others wait."""

    def __init__(self, index: Shape) -> None:
        self.lock = threading.Lock()
        self.block: Pixels = np.empty(0)


class Blocks:
    """Loads blocks on demand, and keeps the latest, since neighbouring tiles share most of theirs.

    A task makes this, so the cache lasts for one computation. It never travels between workers.
    """

    def __init__(self, source: Store | da.Array) -> None:
        self.source = source
        if isinstance(source, Store):
            chunks = normalize_chunks(source.chunks, source.shape)
        else:
            chunks = source.chunks
        self.edges = edges_of(chunks)
        size = math.prod(map(max, chunks)) * source.dtype.itemsize
        self._slot: Callable[[Shape], _Slot] = lru_cache(_CACHED_BYTES // max(size, 4096))(_Slot)

    def __reduce__(self) -> tuple[Any, ...]:
        return Blocks, (self.source,)

    @cached_property
    def _graph(self) -> dict[Any, Any]:
        assert isinstance(self.source, da.Array)
        return dict(self.source.dask)

    def _load(self, index: Shape) -> Pixels:
        if isinstance(self.source, Store):
            spans = zip(self.edges, index, strict=True)
            return self.source[tuple([slice(*edges[i : i + 2]) for edges, i in spans])]
        key = (self.source.name, *index)
        return as_pixels("x", get_sync(cull(self._graph, [key])[0], key))

    def part(self, index: Shape, box: Slices) -> Pixels:
        slot = self._slot(index)
        with slot.lock:
            if not slot.block.size:
                slot.block = self._load(index)
        return slot.block[box]


def _part_of(blocks: Mapping[Shape, Any], index: Shape, box: Slices) -> Pixels:
    return as_pixels("x", blocks[index][box])


def held(edges: list[list[int]], indices: list[Any], *blocks: Any) -> Reader:
    """Reads blocks that the scheduler has brought: one for each combination of the indices."""
    by_index = dict(zip(itertools.product(*indices), blocks, strict=True))
    return Reader(edges, partial(_part_of, by_index))


def on_demand(source: Store | da.Array) -> Reader:
    if isinstance(source, Store) and source.chunks is None:
        return source.reader()
    blocks = Blocks(source)
    return Reader(blocks.edges, blocks.part)
