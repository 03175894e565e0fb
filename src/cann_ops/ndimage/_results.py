"""Adapting SciPy's `output` and `cval` to the arrays that the kernels take."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import FLOAT64, Array, DType, native_type, write_back
from .._core.plan import Method
from .._core.plan.planner import convert
from ._arguments import as_numbers, check_types, working_type

# SciPy truncates to store a boolean. Here a 1 that rounding has lowered is still true.
_TRUE_FROM = 1 - 1e-12


def stored(cval: complex, dtype: DType) -> Array:
    """Convert the fill to a result's type."""
    if dtype.kind == "b":
        return np.array(abs(cval) >= 1)
    value = np.empty((), native_type(dtype))
    convert(np.array(cval), value)
    return value


def _fill(cval: complex, x: Array, out: Array, method: Method) -> Array | None:
    if cval == 0 or method.boundary not in ("zeros", "hard"):
        return None
    if method.boundary == "hard" or method.filter == "nearest":
        return stored(cval, out.dtype)
    return stored(cval, working_type(x))


def produce(
    serve: Callable[..., None], x: Array, out: Array, method: Method, cval: complex, *where: Any
) -> Array:
    """Fill out by calling `serve(x, target, method, fill, *where)` with a native-endian target."""
    check_types(x, out)
    if not out.size:
        return out
    if not x.size:
        if method.boundary not in ("zeros", "hard"):
            raise ValueError(f"only a constant mode can extend an empty input, of shape {x.shape}")
        out[...] = stored(cval, out.dtype)
        return out
    truncates = out.dtype.kind == "b" and (x.dtype.kind != "b" or method.filter != "nearest")
    target, x = out if truncates else as_numbers(out), as_numbers(x)
    if truncates or not out.dtype.isnative:
        target = np.empty_like(out, FLOAT64 if truncates else native_type(out.dtype))
    elif out.dtype.kind == "b":
        cval = abs(cval) >= 1
    fill = _fill(cval, x, target, method)
    if (finite := method.with_fill(fill)) is not method:
        method, fill = finite, _fill(cval, x, target, finite)
    serve(x, target, method, fill, *where)
    if truncates:
        np.greater_equal(np.abs(target, out=target), _TRUE_FROM, out=out)
    elif not out.dtype.isnative:
        write_back(out, target)
    return out
