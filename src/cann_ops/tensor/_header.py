"""A tensor's metadata, and how it is derived from an array or from the arguments of Tensor."""

import math
from typing import Any, NamedTuple

from cann_ops._core import Array, Shape

from ._blocked import MATRICES, WEIGHTS, is_storage_of
from ._formats import BLOCKED, PERMUTED, Format, channels_first_shape
from ._types import DataType, data_type, numpy_dtype
from ._views import as_bytes, offset_bounds, row_major, strided_view


class Header(NamedTuple):
    view_shape: Shape
    storage_shape: Shape
    strides: Shape
    offset: int
    dtype: DataType
    view_format: Format
    storage_format: Format
    # True if the view shape is logical and the data is its blocked form. A tensor that merely has
    # a blocked label is an ordinary view, whose own axes are the blocked ones.
    converted: bool = False
    groups: int = 1


def header_of(array: Array, format: Format) -> Header:
    """Describe an array. Its storage is the range of memory that it spans."""
    dtype = data_type(array.dtype)
    shape = array.shape
    if array.flags.c_contiguous:
        return Header(shape, shape, row_major(shape), 0, dtype, format, format)
    if any(step % array.itemsize for step in array.strides):
        raise ValueError(
            f"array must have strides of whole {array.itemsize}-byte elements, got {array.strides}"
        )
    strides = tuple(step // array.itemsize for step in array.strides)
    lowest, highest = offset_bounds(shape, strides)
    return Header(shape, (highest - lowest + 1,), strides, -lowest, dtype, format, format)


def blocked_header(
    storage: Array, format: Format, view_shape: Shape, view_format: Format, groups: int
) -> Header:
    """Describe the blocked form of a logical shape."""
    dtype, strides = data_type(storage.dtype), row_major(view_shape)
    return Header(view_shape, storage.shape, strides, 0, dtype, view_format, format, True, groups)


def _infer_view_format(
    shape: Shape, format: Format, storage_shape: Shape | None, stated: Format | None, groups: int
) -> Format | None:
    """Return the view format for which the storage is the blocked form of `shape`, if any."""

    def fits(label: Format) -> bool:
        if label in PERMUTED and (format in MATRICES or len(PERMUTED[label]) != len(shape)):
            return False
        logical = shape if label == format else channels_first_shape(label, shape)
        return is_storage_of(format, logical, storage_shape or (), groups)

    # The axis order cannot be inferred for weights, or if the two shapes are equal.
    can_infer = stated is None and format not in WEIGHTS and shape != storage_shape
    if stated not in (None, format):
        if stated not in BLOCKED and fits(stated):
            return stated
    elif fits(format):
        return format
    elif can_infer and len(fitting := list(filter(fits, PERMUTED))) == 1:
        return fitting[0]
    elif groups == 1:
        return None
    raise ValueError(
        f"storage_shape must be the {format.name} form of shape {shape}, with view_format "
        f"{getattr(stated, 'name', None)} and groups {groups}, got {storage_shape}"
    )


def borrow(
    buffer: Any,
    shape: Shape,
    dtype: DataType,
    strides: Shape,
    offset: int,
    format: Format,
    storage_shape: Shape | None,
    view_format: Format | None,
    groups: int,
) -> tuple[Header, Array]:
    """Create a view of a buffer; return its header and the array that holds its data."""
    memory, element = as_bytes("buffer", buffer), numpy_dtype(dtype)
    dense = offset == 0 and strides == row_major(shape)
    label = None
    if format in BLOCKED or view_format not in (None, format) or groups != 1:
        label = _infer_view_format(shape, format, storage_shape, view_format, groups)
    converted, label = label is not None, format if label is None else label
    if storage_shape is None:
        storage_shape = shape if dense else (memory.size // element.itemsize,)
    header = Header(shape, storage_shape, strides, offset, dtype, label, format, converted, groups)

    needed = math.prod(storage_shape) * element.itemsize
    if needed > memory.size:
        raise ValueError(
            f"buffer must have {needed} bytes for {dtype.name} storage of shape {storage_shape}, "
            f"got {memory.size}"
        )
    if converted:
        if not dense:
            raise ValueError(
                f"a blocked tensor must have row-major strides and offset 0, got strides {strides} "
                f"and offset {offset}"
            )
        shape, strides = storage_shape, row_major(storage_shape)
    return header, strided_view(memory[:needed], element, shape, strides, offset)
