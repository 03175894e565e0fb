"""Checks that accept only the SciPy arguments whose behaviour we reproduce exactly.

Each function raises NotServed for anything else, and never raises another exception. A bad argument
therefore reaches SciPy's own checks.
"""

from typing import Any

import numpy as np

from cann_ops._core import Array, DType, Shape, can_hold, is_below, native, overlap
from cann_ops._core.arrays import overlaps_itself
from cann_ops._core.plan import Method
from cann_ops.ndimage._arguments import BOUNDARIES, REALS, NotServed, method_of
from cann_ops.ndimage._gaussian import FILTER_BOUNDARIES

# SciPy passes other types through np.asarray too, but that may have side effects.
ARRAYS = np.ndarray, np.memmap
WARNS = "SciPy gives a warning"
FAR = 1e9  # pixels; far beyond this, SciPy's boundary remapping overflows

_INTEGERS = {int, np.int32, np.int64, np.longlong}
_REALS = {float, np.float32, np.float64, *_INTEGERS}
_CHARS = REALS + "FD"
_SCALARS = {bool, complex, *_REALS, *(np.dtype(char).type for char in _CHARS)}
_TYPES: dict[object, DType] = {scalar: np.dtype(scalar) for scalar in _SCALARS}
_TYPES |= {
    name: dtype
    for dtype in _TYPES.values()
    for name in (dtype.name, dtype.char, dtype.str, dtype.str[1:])
    if dtype.kind != "b"
}
_METHODS = {
    (order, mode, prefilter): method_of(order, mode, prefilter).replace(dialect="scipy")
    for order in range(6)
    for mode in BOUNDARIES
    for prefilter in (False, True)
}
# Next to a larger value, the terms that our prefilter truncates would be visible.
_LARGEST_BLENDED = 1e15
# With larger values, a sum's rounding error could change which integer it rounds to.
_LARGEST_ROUNDED = 2.0**24


def _unusual(name: str) -> NotServed:
    return NotServed(f"a bad or unusual {name}")


def _is_sequence(given: Any) -> bool:
    return isinstance(given, list | tuple) or (type(given) is np.ndarray and given.ndim == 1)


def flag(name: str, given: Any) -> bool:
    if type(given) not in (bool, np.bool_, int):
        raise _unusual(name)
    return bool(given)


def method(order: Any, mode: Any, prefilter: Any = True) -> Method:
    if isinstance(order, int | np.integer) and isinstance(mode, str):  # or an enum, as in MONAI
        found = _METHODS.get((int(order), str.__str__(mode), flag("prefilter", prefilter)))
        if found:
            return found
    raise _unusual("order or mode")


def numbers(name: str, given: Any, count: int, whole: bool = False) -> list[Any]:
    """One number of magnitude below FAR for each of `count` axes, with its type unchanged."""
    if type(given) in _REALS:
        given = [given] * count
    elif not _is_sequence(given):
        raise _unusual(name)
    if len(given) != count:
        raise _unusual(name)
    values, types = list(given), _INTEGERS if whole else _REALS
    for value in values:
        if not (type(value) in types and -FAR < value < FAR):
            raise _unusual(name)
    return values


def lengths(name: str, given: Any) -> Shape:
    if not _is_sequence(given):
        raise _unusual(name)
    shape = tuple(map(int, numbers(name, given, len(given), whole=True)))
    if not shape or min(shape) < 0:
        raise _unusual(name)
    return shape


def axis(name: str, given: Any, rank: int) -> int:
    if not (type(given) in _INTEGERS and -rank <= given < rank):
        raise _unusual(name)
    return int(given % rank)


def matrix(given: Any, rank: int, out_rank: int) -> Array:
    """Convert to float64, in one of the forms that `matrix_rows` takes."""
    rows = given.tolist() if type(given) in (np.ndarray, np.matrix) else given
    if not (isinstance(rows, list | tuple) and rows):
        raise _unusual("matrix")
    if type(rows[0]) in _REALS:
        steps = np.array(numbers("matrix", rows, rank), np.float64)
        if out_rank != rank or abs(steps).min() <= 1 / FAR:  # SciPy divides by them.
            raise _unusual("matrix")
        return steps
    if not all(map(_is_sequence, rows)):
        raise _unusual("matrix")
    has_offsets = out_rank == rank == len(rows[0]) - 1
    rows = [numbers("matrix", row, out_rank + has_offsets) for row in rows]
    is_homogeneous = has_offsets and rows[rank:] == [[0] * rank + [1]]
    if len(rows) != rank + is_homogeneous or out_rank == rank + 1:
        raise _unusual("matrix")
    return np.array(rows, np.float64)


def coordinate_rows(given: Any, rank: int) -> Shape:
    """Check an array of coordinates, or a list of such, and return the shape of its points."""
    if type(given) in ARRAYS and given.ndim > 1:
        shape, is_even = given.shape[1:], True
    elif type(given) in (list, tuple) and given and type(given[0]) in ARRAYS and given[0].ndim:
        shape = given[0].shape
        is_even = all(type(row) in ARRAYS and row.shape == shape for row in given)
        is_even = is_even and all(row.dtype.char in REALS for row in given)
    else:
        raise NotServed("coordinates that are not NumPy arrays")
    if not is_even or len(given) != rank:
        raise _unusual("array of coordinates")
    return tuple(shape)


def result_type(x: Array, output: Any, shape: Shape) -> DType:
    if x.dtype.char not in _CHARS:
        raise NotServed(f"input of {x.dtype}")
    dtype: DType | None = None
    if output is None:
        dtype = np.dtype(x.dtype.name)
    elif type(output) in (type, str):
        dtype = _TYPES.get(output)
    elif isinstance(output, np.dtype):
        dtype = output
    elif type(output) in ARRAYS and output.shape == shape and output.flags.writeable:
        dtype = None if overlaps_itself(output) else output.dtype
    if dtype is None or dtype.char not in _CHARS or (dtype.kind == "c") != (x.dtype.kind == "c"):
        raise _unusual("output")
    return dtype


def check_apart(output: Any, read: Array) -> None:
    if type(output) in ARRAYS and overlap(output, read):
        raise NotServed("an output that SciPy would overwrite as it reads")


def check_prefilter(shape: Shape, order: int, boundary: str) -> None:
    if boundary == "reflection" and any(1 < length < 4 * order + 4 for length in shape):
        raise NotServed("a short axis, on which SciPy's reflecting prefilter is inexact")


def check_gaussian(
    sigma: Any, order: Any, mode: Any, radius: Any, truncate: Any, size: int
) -> None:
    """The numbers are already known to be real, and whole where they should be."""
    reach = truncate * float(sigma) if radius is None else radius
    # At a smaller sigma, the weights may underflow with a warning.
    is_usual = 0 <= order <= 4 and (sigma == 0 or reach <= 20 * sigma) and 0 <= reach <= size
    if not (is_usual and type(mode) is str and mode in FILTER_BOUNDARIES and sigma >= 0):
        raise _unusual("Gaussian")


def _limit(dtype: DType, blends: bool) -> float:
    """The bound on magnitudes for which a result of this type matches SciPy's."""
    if blends:
        return _LARGEST_ROUNDED if dtype.kind in "iu" else _LARGEST_BLENDED
    return 2.0**53


def needs_scan(x: DType, blends: bool) -> bool:
    return x.itemsize > 2 if blends else x.kind in "iu" and x.itemsize == 8


def checked_values(x: Array, dtype: DType, blends: bool) -> Array:
    """Return x in native byte order, after checking for values that SciPy treats differently."""
    if dtype.kind == "b" and (blends or x.dtype.kind != "b"):
        raise NotServed("a boolean result, which SciPy truncates")
    if dtype.kind in "iu" and x.dtype.kind == "f" and not blends:
        raise NotServed("floats picked into integers")
    x = native(np.asarray(x))
    if needs_scan(x.dtype, blends):
        for part in (x.real, x.imag) if x.dtype.kind == "c" else (x,):
            if not is_below(part, _limit(dtype, blends)):
                raise NotServed("NaN, infinity or a huge value in the input")
    return x


def fill(cval: Any, x: Array, dtype: DType, method: Method) -> complex:
    is_complex = x.dtype.kind == "c"
    if type(cval) not in _SCALARS or (isinstance(cval, complex | np.complex64) and not is_complex):
        raise _unusual("cval")
    if type(cval) is int and abs(cval) >= 2**63:
        raise _unusual("cval")
    value = complex(cval)
    parts = (value.real, value.imag) if is_complex else (value.real,)
    if method.boundary in ("zeros", "hard"):
        blends = method.boundary == "zeros" and method.filter != "nearest"
        # SciPy pads with the input's own type.
        is_padding = blends and method.is_spline and method.prefilters
        for part in parts:
            if (
                ((blends or dtype.kind in "iu") and not abs(part) < _limit(dtype, blends))
                or (is_padding and not _holds_exactly(x.real.dtype, part))
                or (dtype.kind == "b" and part not in (0, 1))
            ):
                raise NotServed("a cval that SciPy would spread, round or overflow")
    return value if is_complex else value.real


def _holds_exactly(dtype: DType, value: float) -> bool:
    return float(dtype.type(value)) == value if dtype.kind == "f" else can_hold(dtype, value)
