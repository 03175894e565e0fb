"""CANN's data types and their NumPy counterparts."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from .._foreign.messages import wrong_type

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class DataType(IntEnum):
    """An element type, with the name and number it has in CANN's ``aclDataType``.

    Only the types that NumPy or ml_dtypes store in whole bytes can hold data.

    Examples
    --------
    >>> DataType.BF16
    <DataType.BF16: 27>
    """

    UNDEFINED = -1
    FLOAT = 0
    FLOAT16 = 1
    INT8 = 2
    INT32 = 3
    UINT8 = 4
    INT16 = 6
    UINT16 = 7
    UINT32 = 8
    INT64 = 9
    UINT64 = 10
    DOUBLE = 11
    BOOL = 12
    STRING = 13
    COMPLEX64 = 16
    COMPLEX128 = 17
    BF16 = 27
    INT4 = 29
    UINT1 = 30
    COMPLEX32 = 33
    HIFLOAT8 = 34
    FLOAT8_E5M2 = 35
    FLOAT8_E4M3FN = 36
    FLOAT8_E8M0 = 37
    FLOAT6_E3M2 = 38
    FLOAT6_E2M3 = 39
    FLOAT4_E2M1 = 40
    FLOAT4_E1M2 = 41


_NUMPY_DTYPES: dict[DataType, np.dtype[Any]] = {
    DataType.BOOL: np.dtype(np.bool_),
    DataType.INT8: np.dtype(np.int8),
    DataType.INT16: np.dtype(np.int16),
    DataType.INT32: np.dtype(np.int32),
    DataType.INT64: np.dtype(np.int64),
    DataType.UINT8: np.dtype(np.uint8),
    DataType.UINT16: np.dtype(np.uint16),
    DataType.UINT32: np.dtype(np.uint32),
    DataType.UINT64: np.dtype(np.uint64),
    DataType.FLOAT16: np.dtype(np.float16),
    DataType.FLOAT: np.dtype(np.float32),
    DataType.DOUBLE: np.dtype(np.float64),
    DataType.COMPLEX64: np.dtype(np.complex64),
    DataType.COMPLEX128: np.dtype(np.complex128),
}
# These are listed by name, because ml_dtypes is slow to import.
_ML_DTYPES = {
    DataType.BF16: "bfloat16",
    DataType.FLOAT8_E5M2: "float8_e5m2",
    DataType.FLOAT8_E4M3FN: "float8_e4m3fn",
    DataType.FLOAT8_E8M0: "float8_e8m0fnu",
}
_BY_NUMPY_DTYPE = {dtype: member for member, dtype in _NUMPY_DTYPES.items()}
_BY_ML_NAME = {name: member for member, name in _ML_DTYPES.items()}

STORABLE = frozenset({*_NUMPY_DTYPES, *_ML_DTYPES})
FLOATING = frozenset(
    {DataType.DOUBLE, DataType.BF16} | {member for member in DataType if "FLOAT" in member.name}
)
INTEGERS = frozenset(member for member, dtype in _NUMPY_DTYPES.items() if dtype.kind in "iu")
COMPLEX = frozenset({DataType.COMPLEX32, DataType.COMPLEX64, DataType.COMPLEX128})


def data_type(dtype: int | DTypeLike) -> DataType:
    """Return the member that a CANN number or a NumPy dtype stands for."""
    if isinstance(dtype, int | np.integer):
        return DataType(int(dtype))
    if dtype is None:  # NumPy would read it as float64.
        raise TypeError("dtype must be a DataType or a NumPy dtype, got None")
    try:
        resolved = np.dtype(dtype)
    except TypeError as error:
        advice = f"in place of {dtype!r}, pass one such as DataType.FLOAT or numpy.float32"
        raise wrong_type("dtype", "a DataType or a NumPy dtype", dtype, advice) from error
    if resolved in _BY_NUMPY_DTYPE:
        return _BY_NUMPY_DTYPE[resolved]
    if resolved.isnative and resolved.name in _BY_ML_NAME:
        return _BY_ML_NAME[resolved.name]
    raise TypeError(f"dtype must be one of CANN's types in native byte order, got {resolved}")


def numpy_dtype(dtype: DataType) -> np.dtype[Any]:
    """Return the NumPy dtype that stores `dtype`."""
    if dtype in _NUMPY_DTYPES:
        return _NUMPY_DTYPES[dtype]
    if dtype not in _ML_DTYPES:
        raise TypeError(f"dtype must be a type that NumPy or ml_dtypes stores, got {dtype.name}")
    import ml_dtypes

    stored: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _ML_DTYPES[dtype]))
    return stored
