"""CANN's rules for combining data types."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._types import COMPLEX, FLOATING, INTEGERS, DataType, data_type

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

# Two of these types promote to the later one, except for the pairs in _WIDER_THAN_BOTH.
_PROMOTION_ORDER = (
    DataType.BOOL,
    DataType.UINT8,
    DataType.INT8,
    DataType.INT16,
    DataType.INT32,
    DataType.INT64,
    DataType.FLOAT16,
    DataType.BF16,
    DataType.FLOAT,
    DataType.DOUBLE,
    DataType.COMPLEX32,
    DataType.COMPLEX64,
    DataType.COMPLEX128,
)
_WIDER_THAN_BOTH = {
    (DataType.UINT8, DataType.INT8): DataType.INT16,
    (DataType.FLOAT16, DataType.BF16): DataType.FLOAT,
    (DataType.BF16, DataType.COMPLEX32): DataType.COMPLEX64,
    (DataType.FLOAT, DataType.COMPLEX32): DataType.COMPLEX64,
    (DataType.DOUBLE, DataType.COMPLEX32): DataType.COMPLEX128,
    (DataType.DOUBLE, DataType.COMPLEX64): DataType.COMPLEX128,
}
# CANN defines these only with the operands in this order.
_ONE_WAY = {
    (DataType.UINT16, DataType.COMPLEX64): DataType.COMPLEX64,
    (DataType.UINT32, DataType.COMPLEX64): DataType.COMPLEX64,
    (DataType.UINT64, DataType.COMPLEX64): DataType.COMPLEX128,
    (DataType.UINT16, DataType.COMPLEX128): DataType.COMPLEX128,
    (DataType.UINT32, DataType.COMPLEX128): DataType.COMPLEX128,
    (DataType.UINT64, DataType.COMPLEX128): DataType.COMPLEX128,
}


def can_cast(source: DataType, target: DataType) -> bool:
    """Tell whether CANN lets an operator write a `source` result to a `target` output."""
    return not (
        (source in COMPLEX and target not in COMPLEX)
        or (source in FLOATING and target in INTEGERS)
        or (source != DataType.BOOL and target == DataType.BOOL)
    )


def promote_types(a: int | DTypeLike, b: int | DTypeLike) -> DataType:
    """Return the type in which CANN combines two tensors.

    Unlike in NumPy, a float is never widened to hold an integer.

    Parameters
    ----------
    a, b : DataType or NumPy dtype

    Returns
    -------
    DataType
        ``UNDEFINED`` if CANN has no rule for the pair.

    Examples
    --------
    >>> promote_types(DataType.INT64, DataType.FLOAT16).name
    'FLOAT16'
    >>> promote_types(DataType.UINT32, DataType.INT8).name
    'UNDEFINED'
    """
    first, second = data_type(a), data_type(b)
    if first == second:
        return first
    if first not in _PROMOTION_ORDER or second not in _PROMOTION_ORDER:
        return _ONE_WAY.get((first, second), DataType.UNDEFINED)
    lower, higher = sorted((first, second), key=_PROMOTION_ORDER.index)
    return _WIDER_THAN_BOTH.get((lower, higher), higher)


def combine_categories(higher: int | DTypeLike, lower: int | DTypeLike) -> DataType:
    """Return the result type of two operands of unequal priority, such as a tensor and a scalar.

    `lower` counts only if it is floating and `higher` is not, or if `higher` is ``BOOL`` or
    ``UNDEFINED``. As in CANN, complex types are not floating.

    Parameters
    ----------
    higher, lower : DataType or NumPy dtype

    Returns
    -------
    DataType

    Examples
    --------
    >>> combine_categories(DataType.INT8, DataType.INT64).name
    'INT8'
    >>> combine_categories(DataType.INT8, DataType.DOUBLE).name
    'DOUBLE'
    """
    leading, other = data_type(higher), data_type(lower)
    if leading in FLOATING:
        return leading
    if other in FLOATING or leading == DataType.BOOL:
        return promote_types(leading, other)
    return other if leading == DataType.UNDEFINED else leading
