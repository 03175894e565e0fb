"""What stands between SciPy's `output` and `cval` and the arrays that the kernels take."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import FLOAT64, Array, DType, deliver, native_type
from .._core.plan import Method
from .._core.plan.planner import convert
from ._arguments import as_numbers, check_types, working_type

# SciPy stores a boolean by truncating, but a 1 less its rounding error is still true.
_TRUE_FROM = 1 - 1e-12


def stored(cval: complex, dtype: DType) -> Array:
    """The fill as a result of this type holds it."""
    if dtype.kind == "b":
        return np.array(abs(cval) >= 1)
    value = np.empty((), native_type(dtype))
    convert(np.array(cval), value)
    return value


def _fill(cval: complex, x: Array, out: Array, method: Method) -> Array | None:
    if cval == 0 or method.edge not in ("zeros", "hard"):
        return None
    if method.edge == "hard" or method.filter == "nearest":
        return stored(cval, out.dtype)
    return stored(cval, working_type(x))


def produce(
    serve: Callable[..., None], x: Array, out: Array, method: Method, cval: complex, *where: Any
) -> Array:
    """Fill out through `serve(x, target, method, fill, *where)`, whose target is native."""
    check_types(x, out)
    if not out.size:
        return out
    if not x.size:
        if method.edge not in ("zeros", "hard"):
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
        deliver(out, target)
    return out
