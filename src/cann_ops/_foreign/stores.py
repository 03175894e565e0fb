"""Stores: lazy arrays that are read a slice at a time, such as Zarr, HDF5, netCDF and Dask arrays.

Their `dtype` is not trusted: nibabel and netCDF4 report the type on disk but return scaled values,
so the type is taken from an actual read. Only libraries known to be thread-safe are read unlocked.
"""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from cann_ops._core import Array, Shape, register_at_fork

from .messages import comes_from, type_name

Slices: TypeAlias = tuple[slice, ...]

_RELIABLE_DTYPE = "zarr.", "h5py.", "tensorstore.", "xarray."
_THREAD_SAFE = *_RELIABLE_DTYPE, "nibabel.arrayproxy.", "dask."
_NOT_SLICED_BY_PIXEL = "tifffile.", "pandas.", "scipy.sparse."

# One for each library, since netCDF's C library keeps state that all its files share.
_LOCKS: dict[str, threading.RLock] = {}
register_at_fork(after_in_child=_LOCKS.clear)


def is_dask_array(x: object) -> bool:
    return hasattr(type(x), "__dask_graph__") and hasattr(type(x), "numblocks")


def unwrap_xarray(x: Any) -> Any:
    """Unwrap an xarray object. Data that has not been loaded stays lazy, as a Variable."""
    if not (hasattr(type(x), "dims") and hasattr(type(x), "dtype") and comes_from(x, "xarray.")):
        return x
    variable = getattr(x, "variable", x)
    if variable.chunks is not None or variable._in_memory:
        return variable.data
    return variable[...]  # a new Variable, which later assignments to x do not affect


def _is_store(x: Any) -> bool:
    return (
        isinstance(getattr(x, "shape", None), tuple)
        and not hasattr(x, "__array_interface__")
        and not hasattr(x, "__dlpack__")
        and hasattr(x, "__getitem__")
        and (isinstance(getattr(x, "dtype", None), np.dtype) or comes_from(x, "tensorstore."))
        and all(isinstance(length, int | np.integer) for length in x.shape)
        and not comes_from(x, _NOT_SLICED_BY_PIXEL)
    )


def _store_of_layer(layers: Any, name: str) -> "Store | None":
    """The store that this layer of a Dask graph slices, if `from_array` or `from_zarr` made it."""
    from dask.array.core import getter, getter_nofancy

    task = getattr(layers.get(name), "task", None)
    if task is None or task.func not in (getter, getter_nofancy):
        return None
    original = f"original-{name}"
    array = layers[original][original] if original in layers else layers[name].indices[0][0]
    if not _is_store(array):
        return None
    return Store(array, [lock] if (lock := task.kwargs.get("lock")) else [])


def _layers(x: Any) -> Any:
    return getattr(x.dask, "layers", {}) if hasattr(x, "__dask_layers__") else {}


def stores_under(x: Any, skip_prefix: str | tuple[str, ...] = ()) -> Iterator["Store"]:
    """Yield the stores that a Dask array reads, skipping layers whose names have the prefix."""
    layers, left, seen = _layers(x), [x.name], {x.name}
    while layers and left:
        if not (name := left.pop()).startswith(skip_prefix):
            yield from filter(None, [_store_of_layer(layers, name)])
            left += (unseen := x.dask.dependencies.get(name, set()) - seen)
            seen |= unseen


def _with_actual_dtype(x: Any) -> Any:
    """Cast a Dask array whose integer dtype came from a store that actually returns another."""
    dtype = x.dtype
    for store in stores_under(x, skip_prefix="astype-") if dtype.kind in "iu" else ():
        if not comes_from(store.array, _RELIABLE_DTYPE) and store.dtype != store.array.dtype:
            is_same = store.array.dtype == dtype and store.dtype.itemsize == dtype.itemsize
            dtype = store.dtype if is_same else np.promote_types(dtype, store.dtype)
    return x if dtype.newbyteorder("=") == x.dtype.newbyteorder("=") else x.astype(dtype)


def as_store(x: Any) -> "Store | None":
    """Return a Store if x can be sliced like an array but does not expose its memory."""
    if not _is_store(x):
        return None
    if is_dask_array(x):
        return _store_of_layer(_layers(x), x.name) or Store(_with_actual_dtype(x))
    return Store(x)


def _stored_chunks(array: Any) -> Any:
    if comes_from(array, "netCDF4.") and hasattr(type(array), "chunking"):
        return array.chunking()
    if comes_from(array, "tensorstore."):
        return array.chunk_layout.read_chunk.shape
    if preferred := comes_from(array, "xarray.") and getattr(array, "encoding", {}).get(
        "preferred_chunks"
    ):
        return [preferred.get(dim) for dim in array.dims]
    return getattr(array, "chunks", None)


class Store:
    def __init__(self, array: Any, locks: Sequence[Any] = ()) -> None:
        """The locks are those that the user gave to Dask."""
        if comes_from(array, "tensorstore."):
            array = array.translate_to[0]  # Its indices may start anywhere.
        self.array, self.locks = array, list(locks)
        self.shape, self.ndim = tuple(map(int, array.shape)), len(array.shape)
        self.library = None
        if not comes_from(array, _THREAD_SAFE):
            self.library = type(array).__module__.partition(".")[0]

    @property
    def is_fortran(self) -> bool:
        array = self.array
        return comes_from(array, "nibabel.") or (comes_from(array, "zarr.") and array.order == "F")

    @cached_property
    def chunks(self) -> Shape | None:
        """The shape of the largest piece that is decoded as a whole."""
        with self._locked():
            chunks = _stored_chunks(self.array)
        if not isinstance(chunks, tuple | list) or len(chunks) != self.ndim or None in chunks:
            return None
        return tuple(max(int(np.max(lengths)), 1) for lengths in chunks)

    @cached_property
    def sample(self) -> Array:
        """An empty or one-element read, which shows the dtype and whether reads are masked."""
        if is_dask_array(self.array):
            meta = self.array._meta
            return meta if isinstance(meta, np.ndarray) else np.empty(0, self.array.dtype)
        try:
            return self[(slice(0, 0),) * self.ndim]
        except Exception:  # Some stores refuse an empty slice.
            return self[(slice(0, 1),) * self.ndim]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.sample.dtype

    @contextmanager
    def _locked(self) -> Iterator[None]:
        locks = self.locks
        if self.library == "netCDF4" and (backend := sys.modules.get("xarray.backends.netCDF4_")):
            locks = [backend.NETCDF4_PYTHON_LOCK, *locks]
        # Take each lock once: xarray combines several, and Dask's may be copies with one token.
        parts = [part for lock in locks for part in getattr(lock, "locks", [lock])]
        with ExitStack() as held:
            if self.library is not None:
                held.enter_context(_LOCKS.setdefault(self.library, threading.RLock()))
            for part in {getattr(part, "token", id(part)): part for part in parts}.values():
                part.acquire()
                held.callback(part.release)
            yield

    def __getitem__(self, box: Slices) -> Array:
        """Read a slice as a NumPy array, which may be masked."""
        with self._locked():
            part = self.array[box]
            # Dask's own conversion would drop a mask.
            array: Array = np.asanyarray(part.compute() if is_dask_array(part) else part)
        shape = tuple([len(range(n)[span]) for n, span in zip(self.shape, box, strict=True)])
        if array.shape != shape:
            raise ValueError(
                f"a slice of this {type_name(self.array)} must have shape {shape}, "
                f"got {array.shape} of {array.dtype}"
            )
        return array

    def whole(self) -> Array:
        return self[(slice(None),) * self.ndim]
