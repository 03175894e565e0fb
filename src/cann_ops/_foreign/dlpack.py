"""DLPack for every type that a tensor stores.

NumPy does the exchange and owns the memory's lifetime, but knows neither bfloat16 nor the 8-bit
floats. Those pass through it as unsigned integers: only the capsule's type code is rewritten.
"""

import ctypes
from typing import Any

import numpy as np

from cann_ops._core import Array

_UNSIGNED = 1
# DLPack's (type code, bits) for the types of ml_dtypes, which NumPy refuses.
_TYPE_CODES = {
    "bfloat16": (4, 16),
    "float8_e4m3fn": (10, 8),
    "float8_e5m2": (12, 8),
    "float8_e8m0fnu": (14, 8),
}
_BY_TYPE_CODE = {type_code: name for name, type_code in _TYPE_CODES.items()}
# The CPU, and the pinned and managed memory of CUDA and ROCm, which the CPU can address.
_HOST_DEVICES = 1, 3, 11, 13


class _DLTensor(ctypes.Structure):
    """Only the leading fields. A legacy DLManagedTensor starts with the same ones."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _DLManagedTensorVersioned(ctypes.Structure):
    """Only the leading fields."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("description", _DLTensor),
    )


# Our own prototypes, since the attributes of ctypes.pythonapi are shared with other libraries.
_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_content = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Producer:
    """Hands NumPy a capsule that has been made already."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule


def from_producer(source: Any) -> Array:
    """View the memory of an object that has ``__dlpack__``."""
    if getattr(source, "is_neg", bool)():
        raise BufferError("PyTorch has yet to negate its memory; pass tensor.resolve_neg()")
    try:
        capsule = source.__dlpack__(max_version=(1, 0))
    except TypeError:  # A producer from before DLPack 1.0.
        capsule = source.__dlpack__()
    description = _description(capsule)
    if description.device_type not in _HOST_DEVICES:
        raise BufferError(
            f"its memory is on DLPack device type {description.device_type}; copy it to the CPU"
        )
    if not description.data and getattr(source, "numel", int)():
        raise BufferError("it has elements but no memory; pass a plain tensor, or its clone()")
    code = description.code
    name = _BY_TYPE_CODE.get((code, description.bits))
    if name is None:
        return np.from_dlpack(_Producer(capsule))
    description.code = _UNSIGNED
    try:
        bits = np.from_dlpack(_Producer(capsule))
    finally:
        # Restore the producer's DLTensor, which `bits` or the unconsumed capsule keeps alive.
        description.code = code
    import ml_dtypes  # Imported late, because it is slow to import.

    values: Array = bits.view(getattr(ml_dtypes, name))
    return values


def to_capsule(array: Array, **options: Any) -> Any:
    """Export an array. The options are those of ``__dlpack__``."""
    type_code = _TYPE_CODES.get(array.dtype.type.__name__)
    if type_code is None:
        return array.__dlpack__(**options)
    capsule = array.view(f"u{array.itemsize}").__dlpack__(**options)
    _description(capsule).code = type_code[0]
    return capsule


def _description(capsule: object) -> Any:
    """View the DLTensor in a capsule, without consuming the capsule."""
    if _is_named(capsule, b"dltensor"):
        return _DLTensor.from_address(_content(capsule, b"dltensor"))
    if not _is_named(capsule, b"dltensor_versioned"):
        raise BufferError(f"its __dlpack__ must return an unused DLPack capsule, got {capsule!r}")
    managed = _DLManagedTensorVersioned.from_address(_content(capsule, b"dltensor_versioned"))
    if managed.major > 1:
        raise BufferError(f"its capsule must be of DLPack 1, got version {managed.major}")
    return managed.description
