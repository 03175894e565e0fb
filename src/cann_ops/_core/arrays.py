"""What every layer above needs to know about NumPy arrays, and the compiled copy between two."""

from typing import Any, Literal

import numpy as np

from . import kernels
from .contracts import Array
from .mappings import share_file_bytes
from .runtime.threads import threads_for

_NUMPY_FLOATS = np.float32, np.float64, np.float16
_COMPILED_FROM = 2048  # bytes; NumPy starts a smaller copy faster
_CONVERTED_AT_ONCE = 1 << 20  # elements; NumPy looks for no signal during a conversion
_MOST_WORK = 100_000  # for NumPy's search for a shared element


def bfloat16() -> np.dtype[Any]:
    """The bfloat16 type. Its package is slow to import, so that waits until here."""
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def is_float(dtype: np.dtype[Any]) -> bool:
    """Whether this is float16, bfloat16, float32 or float64."""
    return dtype.type in _NUMPY_FLOATS or dtype.type.__name__ == "bfloat16"


def overlap(a: Array, b: Array) -> bool:
    """Whether two arrays share an element, or might and are too intricate to tell quickly."""
    if np.may_share_memory(a, b, max_work=_MOST_WORK):  # type: ignore[arg-type]
        return True
    suspects = kernels.strided.map_suspects(a, (b,))
    return suspects is not None and share_file_bytes(suspects, _MOST_WORK)


def overlaps_itself(array: Array) -> bool:
    flags = array.flags
    if flags.c_contiguous or flags.f_contiguous:
        return False
    # Two elements that overlap differ first on some axis; any axes before it may as well be 0.
    while array.ndim:
        if overlap(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False


def check_writable(name: str, array: Array) -> None:
    """Refuse an output that is read-only, or in which two elements share memory."""
    if not array.flags.writeable:
        raise ValueError(f"{name} must be writable, got a read-only array")
    if overlaps_itself(array):
        raise ValueError(
            f"{name} must not overlap itself, got shape {array.shape} with strides {array.strides}"
        )


def copy_into(destination: Array, source: Array) -> None:
    """Copy between arrays of one shape, with any strides, types and overlap."""
    if destination.shape != source.shape:
        raise ValueError(f"source must have shape {destination.shape}, got {source.shape}")
    size = destination.nbytes
    change: Literal["nothing", "cast", "swap"] | None
    if destination.dtype == source.dtype:
        change = "nothing" if size >= _COMPILED_FROM else None
    elif _fits_float32(destination) and _fits_float32(source):
        change = "cast" if size else None
    else:
        change = "swap" if size >= _COMPILED_FROM and _swaps_words(destination, source) else None
    if kernels.strided.meets_any(destination, (source,)):
        source = duplicate(source)
    if change is not None:
        kernels.strided.copy(destination, source, change, threads_for(size / 8))
    elif destination.size > _CONVERTED_AT_ONCE:
        _convert_in_halves(destination, source)
    elif source.dtype.kind == "b" and destination.dtype.kind != "b":
        destination[...] = source.view(np.uint8) != 0  # ml_dtypes would convert the byte.
    else:
        destination[...] = source  # NumPy knows every other conversion.


def is_below(array: Array, limit: float) -> bool:
    """Whether every magnitude in a native array of reals is below the limit. NaN is not."""
    return not array.size or kernels.strided.is_below(array, limit, threads_for(array.nbytes / 16))


def duplicate(array: Array) -> Array:
    """A dense copy. Unlike NumPy's, it uses the threads and can be interrupted."""
    copy = np.empty(array.shape, array.dtype)
    copy_into(copy, array)
    return copy


def clear(array: Array) -> None:
    """Set every byte of every element to 0."""
    zero = np.ndarray(array.shape, array.dtype, bytes(array.itemsize), 0, (0,) * array.ndim)
    copy_into(array, zero)


def _convert_in_halves(destination: Array, source: Array) -> None:
    axes = [axis for axis, length in enumerate(destination.shape) if length > 1]
    slowest = max(axes, key=lambda axis: abs(destination.strides[axis]))
    middle = destination.shape[slowest] // 2
    for half in slice(middle), slice(middle, None):
        index = (*[slice(None)] * slowest, half)
        copy_into(destination[index], source[index])


def _fits_float32(array: Array) -> bool:
    return array.itemsize <= 4 and array.dtype.isnative and is_float(array.dtype)


def _swaps_words(a: Array, b: Array) -> bool:
    """Whether two types are the same integer or float in opposite byte orders."""
    return a.dtype.kind in "iuf" and a.itemsize in (2, 4, 8) and a.dtype.newbyteorder() == b.dtype
