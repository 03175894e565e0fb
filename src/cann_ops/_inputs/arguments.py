"""Converting the caller's arguments to NumPy arrays and plain values, and results back."""

import math
import sys
from collections.abc import Collection, Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from .._core import FLOAT32, Array, DType, Shape, check_writable, copy_into, is_float, native_type
from .._core import integer as integer
from .._foreign.arrays import read_array
from .._foreign.messages import wrapping, wrong_type
from ..tensor import Format, Tensor
from ..tensor._formats import BLOCKED

Pair: TypeAlias = tuple[int, int]
PairLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | Array
Padding: TypeAlias = tuple[int | Pair, int | Pair]  # for each axis: one pad, or (before, after)
PaddingLike: TypeAlias = PairLike | Sequence[PairLike]
Input: TypeAlias = Any  # whatever NumPy or DLPack takes, or a Tensor
Result: TypeAlias = Any  # a Tensor or a NumPy array, matching the arguments
Output: TypeAlias = Array | Tensor

_CHANNELS_LAST = {
    Format.NCL: False,
    Format.NCHW: False,
    Format.NCDHW: False,
    Format.NHWC: True,
    Format.NDHWC: True,
}


def as_array(name: str, value: Input, keeps_mask: bool = False) -> Array:
    """View the argument as a NumPy array, which may be in either byte order."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, Tensor):
        if value.storage_format in BLOCKED:
            raise ValueError(
                f"{name} must have a plain format, got the blocked {value.storage_format.name}; "
                "convert it with to_format"
            )
        return value.numpy()
    if value is None:
        raise TypeError(f"{name} must be an array, got None")
    return read_array(name, value, keeps_mask)


def as_real_array(name: str, value: Input, kinds: str = "biuf") -> Array:
    array = value if type(value) is np.ndarray else as_array(name, value)
    if array.dtype is not FLOAT32:
        check_real(name, array.dtype, kinds)
    return array


def check_real(name: str, dtype: DType, kinds: str) -> None:
    """`kinds` holds NumPy's kind codes. Of the extension types, only bfloat16 is accepted."""
    if not (is_float(dtype) or (dtype.kind in kinds and dtype.type.__module__ == "numpy")):
        raise TypeError(f"{name} must hold floats or integers, got {dtype}")


def float_type(name: str, dtype: DType) -> DType:
    if not is_float(dtype):
        raise TypeError(f"{name} must be float16, bfloat16, float32 or float64, got {dtype}")
    return native_type(dtype)


def number_type(name: str, dtype: DType) -> DType:
    if dtype.kind not in "biufc" and dtype.type.__module__ != "ml_dtypes":
        raise TypeError(f"{name} must hold numbers or bools, got {dtype}")
    return native_type(dtype)


def optional_type(dtype: Any) -> DType | None:
    """Parse a `dtype` argument."""
    try:
        return None if dtype is None else np.dtype(dtype)
    except (TypeError, ValueError) as error:
        raise TypeError(f"dtype must be a NumPy data type, got {dtype!r}") from error


def pair(name: str, value: Any) -> Pair:
    """An int, or an (h, w) pair, as two Python ints."""
    if type(value) is int:
        return value, value
    if type(value) is tuple and len(value) == 2 and type(value[0]) is type(value[1]) is int:
        return value
    if not isinstance(value, tuple | list) and not getattr(value, "ndim", 0):
        value = value, value
    if len(value) != 2:
        raise ValueError(f"{name} must be an integer or an (h, w) pair, got {value!r}")
    return integer(name, value[0]), integer(name, value[1])


def padding(value: Any) -> Padding:
    """As `pair`, or ((top, bottom), (left, right))."""
    if type(value) is int:
        return value, value
    if not isinstance(value, tuple | list) and not getattr(value, "ndim", 0):
        return pair("padding", value)
    if len(value) != 2:
        raise ValueError(
            "padding must be an integer, an (h, w) pair or ((top, bottom), (left, right)), "
            f"got {value!r}"
        )
    (top, bottom), (left, right) = pair("padding", value[0]), pair("padding", value[1])
    return top if top == bottom else (top, bottom), left if left == right else (left, right)


def flag(name: str, value: Any) -> bool:
    if value is True or value is False:
        return value
    if isinstance(value, int | np.integer | np.bool_) and value in (0, 1):
        return bool(value)
    raise TypeError(f"{name} must be True or False, got {value!r}")


def text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, got {value!r}")
    return value


def is_channels_last(channels_last: Any, **arguments: Input) -> bool:
    return bool(stated_layout(channels_last, **arguments))


def stated_layout(channels_last: Any, **arguments: Input) -> bool | None:
    """Whether channels are last, from the argument and any Tensor formats, which must agree."""
    last = None if channels_last is None else flag("channels_last", channels_last)
    for name, value in arguments.items():
        if not isinstance(value, Tensor) or value.view_format == Format.ND:
            continue
        said = _CHANNELS_LAST.get(value.view_format)
        if said is None or last not in (None, said):
            order = "first or last" if last is None else "last" if last else "first"
            raise ValueError(
                f"{name} must have format ND or one with channels {order} here, "
                f"got {value.view_format.name}"
            )
        last = said
    return last


def check_one_format(arguments: dict[str, Input]) -> None:
    """Refuse Tensors whose formats disagree. ND agrees with any."""
    agreed: Format | None = None
    for name, value in arguments.items():
        if isinstance(value, Tensor) and value.view_format != Format.ND:
            if agreed is not None and agreed != value.view_format:
                raise ValueError(
                    f"{name} must have format ND or {agreed.name} like those before it, "
                    f"got {value.view_format.name}"
                )
            agreed = value.view_format


def wanted_fields(wrt: Collection[str] | None, fields: tuple[str, ...]) -> Collection[str]:
    if wrt is None:
        return fields
    names = [wrt] if isinstance(wrt, str) else wrt
    if not isinstance(names, Collection):
        raise TypeError(f"wrt must be a collection of names from {fields}, got {wrt!r}")
    if not all(isinstance(name, str) and name in fields for name in names):
        raise ValueError(f"wrt must hold names from {fields}, got {wrt!r}")
    return names


def check_shape(name: str, shape: Shape, expected: Shape, reason: str = "") -> None:
    if shape != expected:
        raise ValueError(f"{name} must have shape {expected}{reason}, got {shape}")


def check_size(shape: Shape, dtype: DType) -> None:
    if math.prod(max(length, 1) for length in shape) * dtype.itemsize > sys.maxsize:
        raise ValueError(f"the result would have shape {shape}, which no array can hold")


def output(name: str, out: Output | None, shape: Shape, dtype: DType) -> Array:
    """Allocate a result, or check the caller's.

    A byte-swapped `out` is replaced by a temporary, which `result` copies back.
    """
    if out is None:
        return np.empty(shape, dtype)
    if not isinstance(out, np.ndarray | Tensor):
        advice = wrapping(out) if hasattr(out, "__dlpack__") else "pass numpy.empty(shape, dtype)"
        raise wrong_type(name, "a numpy.ndarray or a cann_ops.Tensor", out, advice)
    array = out if type(out) is np.ndarray else as_array(name, out)
    check_shape(name, array.shape, shape)
    if native_type(array.dtype) != dtype:
        raise TypeError(f"{name} must have type {dtype}, got {array.dtype}")
    check_writable(name, array)
    return array if array.dtype.isnative else np.empty_like(array, dtype)


def gradient_like(array: Array, fallback: DType) -> Array:
    """Allocate an array's gradient. That of an integer array has the fallback type."""
    dtype = array.dtype
    if dtype is not fallback:
        dtype = native_type(dtype) if is_float(dtype) else fallback
    return np.empty(array.shape, dtype)


def result(array: Array, out: Output | None, first: Input, like: Input = None) -> Result:
    """Return `out`, or the array: as a Tensor in the format of `like` if `first` is a Tensor."""
    if out is not None:
        if isinstance(out, np.ndarray) and not out.dtype.isnative:
            copy_into(np.asarray(out), array)
        return out
    if not isinstance(first, Tensor):
        return array
    keeps_format = isinstance(like, Tensor) and len(like.view_shape) == array.ndim
    return Tensor.from_numpy(array, like.view_format if keeps_format else Format.ND)
