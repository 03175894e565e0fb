"""Parsing shapes and strides, and making bounds-checked views of borrowed memory."""

import math
from typing import Any

import numpy as np

from cann_ops._core import Array, Shape, integer

from .._foreign.masks import refuse_masked
from .._foreign.messages import conversion, wrong_type

_MAX_AXES = 64  # NumPy's limit.


def integers(name: str, values: Any) -> Shape:
    """Return a sequence that has one entry for each axis, as Python integers."""
    try:
        if len(values) > _MAX_AXES:
            raise ValueError(f"{name} must have at most {_MAX_AXES} entries, got {len(values)}")
        return tuple([integer(name, value) for value in values])
    except TypeError:
        raise TypeError(f"{name} must be a sequence of integers, got {values!r}") from None


def sizes(name: str, values: Any) -> Shape:
    """Return a shape as Python integers."""
    shape = integers(name, values)
    if any(size < 0 for size in shape):
        raise ValueError(f"{name} must have no negative size, got {shape}")
    return shape


def axes(name: str, values: Any, rank: int) -> Shape:
    """Return axis numbers, with negative ones normalised."""
    given = integers(name, values)
    if not all(-rank <= axis < rank for axis in given):
        raise ValueError(f"{name} must be from {-rank} to {rank - 1}, got {given}")
    return tuple(axis % rank for axis in given)


def row_major(shape: Shape) -> Shape:
    """Return the strides, in elements, of a contiguous tensor."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def strides_for(shape: Shape, strides: Any) -> Shape:
    """Return the strides of a view, which are row-major for None."""
    if strides is None:
        return row_major(shape)
    steps = integers("strides", strides)
    if len(steps) != len(shape):
        raise ValueError(f"strides must have one entry for each axis of {shape}, got {steps}")
    return steps


def offset_bounds(shape: Shape, strides: Shape) -> tuple[int, int]:
    """Return the lowest and highest element of a non-empty view, counted from its first."""
    spans = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(span for span in spans if span < 0), sum(span for span in spans if span > 0)


def as_bytes(name: str, buffer: Any) -> Array:
    """View a C-contiguous buffer as bytes."""
    try:
        # An ndarray bypasses the buffer protocol, which has no format for bfloat16.
        array = np.asarray(buffer if isinstance(buffer, np.ndarray) else memoryview(buffer))
    except TypeError:
        advice = (
            "pass cann_ops.Tensor.from_dlpack(it).numpy(), which shares its memory"
            if hasattr(buffer, "__dlpack__")
            else conversion(buffer)
        )
        raise wrong_type(name, "a buffer", buffer, advice) from None
    if array.dtype.hasobject:
        raise TypeError(f"{name} must hold plain data, got Python objects")
    if not array.flags.c_contiguous:
        raise ValueError(f"{name} must be C-contiguous, got byte strides {array.strides}")
    if array is not buffer:
        refuse_masked(name, buffer)
    return array.reshape(-1).view(np.uint8)


def strided_view(
    storage: Array, dtype: np.dtype[Any], shape: Shape, strides: Shape, offset: int
) -> Array:
    """View `storage`, with a bounds check. Strides and offset count elements."""
    if 0 in shape:
        return np.ndarray(shape, dtype, storage)
    lowest, highest = offset_bounds(shape, strides)
    count = storage.size // dtype.itemsize
    if offset + lowest < 0 or offset + highest >= count:
        raise ValueError(
            f"a view of shape {shape} with strides {strides} and offset {offset} must stay inside "
            f"its {count} elements, but runs from {offset + lowest} to {offset + highest}"
        )
    # The stride of an axis of one element is never used, and need not fit in 64 bits.
    steps = [
        stride * dtype.itemsize if size > 1 else dtype.itemsize
        for size, stride in zip(shape, strides, strict=True)
    ]
    return np.ndarray(shape, dtype, storage, offset * dtype.itemsize, steps)
