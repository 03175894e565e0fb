"""What lies outside an input: one number, or one for each channel."""

import math
import numbers
from typing import Any

import numpy as np

from .._core import Array, Shape, is_float
from .._foreign.masks import refuse_masked
from . import arguments as args
from .arguments import DType

_LARGEST = float(np.finfo(np.float64).max)


def holds(dtype: DType, value: Any) -> bool:
    """Whether a real type has this number, or for a float type one near it."""
    if is_float(dtype):
        if not abs(value) < math.inf:
            return True
        with np.errstate(over="ignore"):
            return abs(value) <= _LARGEST and math.isfinite(np.array(float(value), dtype))
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return bool(low <= value <= high and value == int(value))


def _element(value: Any, dtype: DType) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if dtype.kind == "c" and isinstance(value, numbers.Complex):
        part = np.finfo(dtype).dtype
        return complex(_element(value.real, part), _element(value.imag, part))
    if not isinstance(value, numbers.Real):
        raise TypeError(f"fill must be a real number, or one for each channel, got {value!r}")
    if not holds(dtype, value):
        raise ValueError(
            f"fill must be a value that the result's type, {dtype}, can hold, got {value!r}"
        )
    return float(value) if is_float(dtype) else int(value)  # type: ignore[call-overload]


def fill_elements(fill: Any, dtype: DType, channels: Shape) -> Array | None:
    """The fill in the result's type, to broadcast over the channel axes; None for the default."""
    if type(fill) is int and fill == 0:
        return None
    if fill is None or isinstance(fill, numbers.Number | str | bytes):
        return np.array(_element(fill, dtype), dtype)
    refuse_masked("fill", fill, len(channels))
    # As objects, integers of any size stay exact.
    given = np.array(
        fill if isinstance(fill, list | tuple) else args.as_array("fill", fill), object
    )
    if given.ndim > len(channels) or any(
        length not in (1, full)
        for length, full in zip(given.shape[::-1], channels[::-1], strict=False)
    ):
        raise ValueError(
            f"fill must be one number, or one for each channel with a shape that broadcasts to "
            f"{channels}, got shape {given.shape}"
        )
    return np.array([_element(value, dtype) for value in given.flat], dtype).reshape(given.shape)
