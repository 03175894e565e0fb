"""The checks that CANN's operators share. Each fails with 161002 unless it says otherwise."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from cann_ops._core import Shape
from cann_ops.tensor import DataType, Format, Tensor
from cann_ops.tensor._formats import BLOCKED
from cann_ops.tensor._types import STORABLE
from cann_ops.tensor._views import integers

from . import _constants as c
from ._status import require
from ._tensors import live_tensor

Tensors = dict[str, Tensor]

FLOATS = frozenset({DataType.FLOAT16, DataType.BF16, DataType.FLOAT, DataType.DOUBLE})
NPU_FLOATS = FLOATS - {DataType.DOUBLE}


def not_null(**pointers: object) -> None:
    """Fail with 161001 at the first null pointer."""
    require(c.ACLNN_ERR_PARAM_NULLPTR, **pointers)


def operands(**arguments: object) -> Tensors:
    """Return tensor arguments by name, after the checks that every operator makes."""
    not_null(**arguments)
    tensors = {name: live_tensor(name, argument) for name, argument in arguments.items()}
    for name, tensor in tensors.items():
        if tensor.dtype not in STORABLE:
            raise TypeError(f"{name} must have a type that can hold data, got {tensor.dtype.name}")
        if any(size < 0 for size in (*tensor.view_shape, *tensor.storage_shape)):
            raise ValueError(f"{name} must have no negative size, got {tensor!r}")
        if tensor.storage_format in BLOCKED:
            raise ValueError(f"{name} must have a plain format, got {tensor.storage_format.name}")
    return tensors


def check_type(name: str, tensor: Tensor, allowed: Collection[DataType]) -> None:
    if tensor.dtype not in allowed:
        raise TypeError(f"{name} must have type {_listed(allowed)}, got {tensor.dtype.name}")


def check_one_type(tensors: Tensors, allowed: Collection[DataType]) -> None:
    """Check that the first tensor has an allowed type, and the others the same."""
    for name, tensor in tensors.items():
        check_type(name, tensor, allowed)
        allowed = [tensor.dtype]


def check_formats(tensors: Tensors, allowed: Collection[Format]) -> None:
    for name, tensor in tensors.items():
        if tensor.storage_format not in allowed:
            got = tensor.storage_format.name
            raise ValueError(f"{name} must have format {_listed(allowed)}, got {got}")


def check_shape(name: str, tensor: Tensor, shape: Shape) -> None:
    if tensor.view_shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {tensor.view_shape}")


def is_empty(tensor: Tensor) -> bool:
    return 0 in tensor.view_shape


def pair(name: str, values: Any) -> tuple[int, int]:
    """Return an aclIntArray that holds a height and a width."""
    given = integers(name, values)
    if len(given) != 2:
        raise ValueError(f"{name} must have 2 entries, (h, w), got {given}")
    return given


def pairs(arrays: Mapping[str, Any]) -> list[tuple[int, int]]:
    return [pair(name, values) for name, values in arrays.items()]


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, int | np.integer | np.bool_):
        raise TypeError(f"{name} must be a bool, got {value!r}")
    return bool(value)


def _listed(members: Collection[DataType] | Collection[Format]) -> str:
    return " or ".join(sorted(member.name for member in members))
