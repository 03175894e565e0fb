"""Scratch memory, and the layout of the operators' arrays."""

import math

import numpy as np

from .._core import Array, DType, Shape, copy_into, kernels
from .._core.arrays import bytes_to_cache_line

_CACHE_LINE = 64
# From this many bytes read and written, too little stays in the last-level cache to matter.
_STREAM_FROM = 24 << 20
# The portable level has no non-temporal stores, so their buffer would only be a detour.
_PORTABLE_STREAM_FROM = math.inf
# The allocator maps fresh pages for an array this large, and the system zeroes them in the cache.
_MAPPED_FROM = 32 << 20


def scratch_bytes(shape: Shape, dtype: DType) -> int:
    """The workspace bytes that `Scratch.take` needs for this array."""
    return math.prod(shape) * dtype.itemsize + _CACHE_LINE


class Scratch:
    """Allocates cache-line-aligned arrays, from the caller's workspace until that runs out."""

    def __init__(self, workspace: Array | None = None) -> None:
        self._left = workspace

    def take(self, shape: Shape, dtype: DType) -> Array:
        size = scratch_bytes(shape, dtype)
        if self._left is not None and self._left.size >= size:
            memory, self._left = self._left[:size], self._left[size:]
        elif size < 1024:
            return np.empty(shape, dtype)
        else:
            memory = np.empty(size, np.uint8)
        return np.ndarray(shape, dtype, memory, bytes_to_cache_line(memory))

    def copy(self, source: Array, dtype: DType) -> Array:
        copy = self.take(source.shape, dtype)
        copy_into(copy, source)
        return copy


def streams(bytes_read: int, out: Array, is_new: bool) -> bool:
    """Whether to write a result with non-temporal stores."""
    size = out.nbytes
    least = _PORTABLE_STREAM_FROM if kernels.level == "portable" else _STREAM_FROM
    return bytes_read + size >= least and not (is_new and size >= _MAPPED_FROM)


def channels_first(array: Array) -> Array:
    """View [N, ..., C] as [N, C, ...]."""
    return array.transpose((0, 3, 1, 2) if array.ndim == 4 else (0, 4, 1, 2, 3))


def channels_to_end(array: Array) -> Array:
    """View [N, C, ...] as [N, ..., C]."""
    return array.transpose((0, 2, 3, 1) if array.ndim == 4 else (0, 2, 3, 4, 1))
