"""Checking SciPy's arguments, with its exception types, and converting them for the planner."""

import math
import operator
import os
import sys
import warnings
from typing import Any

import numpy as np

from .._core import Array, DType, Shape, check_writable, native_type
from .._core.plan import Method
from .._foreign.arrays import not_numbers

_FILTERS = ("nearest", "linear", "spline2", "spline3", "spline4", "spline5")
BOUNDARIES = {
    "constant": "hard",
    "grid-constant": "zeros",
    "nearest": "border",
    "mirror": "mirror",
    "reflect": "reflection",
    "grid-mirror": "reflection",
    "wrap": "loop",
    "grid-wrap": "wrap",
}
# By dtype.char.
REALS, _COMPLEX, _LONG = "?bBhHiIlLqQfd", "FD", "gG"


class NotServed(Exception):
    """SciPy must handle this call. The message is the reason, as a noun phrase."""


def warn(message: str) -> None:
    """Issue a warning, attributed to the first caller outside this library."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("cann_ops."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def input_array(given: Any) -> Array:
    if not isinstance(given, np.ndarray | list | tuple) and os.environ.get("SCIPY_ARRAY_API"):
        raise NotServed("another library's array under SCIPY_ARRAY_API")
    x = np.asarray(given)
    if x.dtype.char in _LONG:
        raise NotServed("longdouble data")
    if x.dtype.kind == "O" and not isinstance(given, np.ndarray):
        raise RuntimeError(*not_numbers("input", given, x).args)
    return x


def check_rank(x: Array, shape: Shape) -> None:
    if not x.ndim or not shape:
        raise RuntimeError(
            f"the input and the result must each have an axis, got shapes {x.shape} and {shape}"
        )


def check_types(x: Array, out: Array) -> None:
    for name, dtype in ("input", x.dtype), ("output", out.dtype):
        if dtype.char not in REALS + _COMPLEX:
            raise RuntimeError(
                f"{name} must hold booleans, integers, float32, float64, complex64 or complex128, "
                f"got {dtype}"
            )
    if out.dtype.kind == "c" and x.dtype.kind != "c":
        raise RuntimeError(f"output must be real for an input of {x.dtype}, got {out.dtype}")


def output_array(output: Any, x: Array, shape: Shape) -> Array:
    """The caller's array, or a new one in C order."""
    if output is None:
        if x.dtype.kind in "SU":
            raise TypeError(f"input must hold numbers, got {x.dtype}")
        return np.empty(shape, native_type(x.dtype))
    is_type = isinstance(output, type | np.dtype | str)
    given = np.empty(0, output) if is_type else np.asarray(output)
    dtype = given.dtype
    if dtype.char in _LONG:
        raise NotServed("a longdouble result")
    if isinstance(output, str) and dtype.kind not in "iufc":
        raise RuntimeError(f"output must name a type of number, got {output!r}")
    if x.dtype.kind == "c" and dtype.kind != "c":
        if isinstance(output, str) or not is_type:
            raise RuntimeError(f"output must be complex for an input of {x.dtype}, got {dtype}")
        warn("promoting specified output dtype to complex")
        dtype = np.promote_types(dtype, np.complex64)
    if is_type:
        return np.empty(shape, dtype)
    if given.shape != shape:
        raise RuntimeError(f"output must have shape {shape}, got {given.shape}")
    check_writable("output", given)
    return given


def spline_order(order: Any, lowest: int = 0) -> int:
    if not lowest <= order <= 5:
        raise RuntimeError(f"order must be from {lowest} to 5, got {order}")
    return operator.index(order)


def boundary_mode(mode: Any) -> str:
    if not isinstance(mode, str) or mode not in BOUNDARIES:
        raise RuntimeError(f"mode must be one of {', '.join(map(repr, BOUNDARIES))}, got {mode!r}")
    return BOUNDARIES[mode]


def method_of(order: Any, mode: Any, prefilter: Any) -> Method:
    order, boundary = spline_order(order), boundary_mode(mode)
    return Method(_FILTERS[order], boundary, None, order < 2 or bool(prefilter), "ndimage")


def real_number(name: str, value: Any) -> float:
    """As float(), but rejects strings."""
    try:
        return math.ldexp(value, 0)
    except TypeError:
        raise TypeError(f"{name} must be a real number, got {value!r}") from None


def fill_value(cval: Any, x: Array) -> complex:
    if x.dtype.kind == "c":
        return complex(real_number("cval", np.real(cval)), real_number("cval", np.imag(cval)))
    return real_number("cval", cval)


def for_each_axis(name: str, value: Any, rank: int) -> list[Any]:
    """Expand one value for all axes, or check that there is one for each."""
    if isinstance(value, float | int | str) or not np.iterable(value):
        return [value] * rank
    values = list(value)
    if len(values) != rank:
        raise RuntimeError(
            f"{name} must be one number, or one for each of the input's {rank} axes, "
            f"got {len(values)}"
        )
    return values


def matrix_rows(matrix: Array, offset: Any, rank: int, out_rank: int) -> list[list[float]]:
    """Convert any of affine_transform's forms to one row for each input axis, offset last."""
    rows: list[Any] = matrix.tolist()
    if matrix.ndim == 2 and matrix.shape in ((rank, rank + 1), (rank + 1, rank + 1)):
        if len(rows) > rank and (last := rows.pop()) != [0] * rank + [1]:
            raise ValueError(f"a homogeneous matrix must end in {[0] * rank + [1]}, got {last}")
        if out_rank != rank:
            raise RuntimeError(
                f"a matrix of shape {matrix.shape} holds its offsets, so the result must have "
                f"{rank} axes, got {out_rank}"
            )
        return rows
    if matrix.shape == (rank, out_rank) or matrix.shape == (rank,) == (out_rank,):
        offsets = np.array(for_each_axis("offset", offset, rank), np.float64)
        if offsets.ndim != 1:
            raise RuntimeError(f"offset must have shape ({rank},), got {offsets.shape}")
        rows = np.diag(matrix).tolist() if matrix.ndim == 1 else rows
        return [[*row, start] for row, start in zip(rows, offsets.tolist(), strict=True)]
    shapes = f"({rank}, {out_rank})"
    if rank == out_rank:
        shapes += f", ({rank},), ({rank}, {rank + 1}) or ({rank + 1}, {rank + 1})"
    raise RuntimeError(
        f"matrix must have shape {shapes} for an input of {rank} axes and a result of {out_rank}, "
        f"got {matrix.shape}"
    )


def rotation_plane(axes: Any, rank: int) -> tuple[int, int]:
    """The two axes, counted from the front, the lower first."""
    given = list(axes)
    if len(given) != 2 or not all(float(axis).is_integer() for axis in given):
        raise ValueError(f"axes must be two integers, got {axes!r}")
    first, second = sorted(int(axis) + rank * int(axis < 0) for axis in given)
    if not 0 <= first < second < rank:
        raise ValueError(f"axes must be two different axes of the input's {rank}, got {axes!r}")
    return first, second


def working_type(x: Array) -> DType:
    """The type in which x is blended."""
    return np.dtype(np.complex128 if x.dtype.kind == "c" else np.float64)


def as_numbers(x: Array) -> Array:
    """View booleans as bytes, as SciPy does. Some libraries' masks hold 255 for true."""
    return x.view(np.uint8) if x.dtype.kind == "b" else x
