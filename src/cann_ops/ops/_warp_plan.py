"""The checks of warp."""

import math
import numbers
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._core import Array, Shape, is_float
from .._core.contracts import Rules
from . import _arguments as args
from . import _sampling as sampling
from ._arguments import DType

# Up to this size, an index plus a displacement is good to 1e-4 pixel in float32.
_FLOAT32_SUMS = 2048
_LARGEST = float(np.finfo(np.float64).max)


class Plan(NamedTuple):
    shape: Shape
    dtype: DType
    rules: Rules
    dims: int
    leading: int  # channel axes before the spatial ones
    points: Shape
    channels_last: bool
    maps_indices: bool  # rather than reading coordinates


def _count_dims(
    spatial_axes: int, matrix: Shape | None, field: Shape | None, name: str, output: Shape | None
) -> int:
    """k, the number of spatial axes."""
    if field is not None:
        if not field or field[0] not in (2, 3):
            raise ValueError(f"{name} must have shape (2, ...) or (3, ...), got {field}")
        return field[0]
    if matrix in ((3, 4), (4, 4)):
        return 3
    if matrix == (3, 3) and spatial_axes != 2 and (output is None or len(output) != 2):
        raise ValueError(
            "matrix of shape (3, 3) is ambiguous here. For a 2-D transform of the last two "
            "spatial axes, pass its first two rows, shape (2, 3). For a 3-D one, append the "
            "translation as a column, shape (3, 4)"
        )
    if matrix in ((2, 3), (3, 3)):
        return 2
    raise ValueError(f"matrix must have shape (2, 3), (3, 3), (3, 4) or (4, 4), got {matrix}")


@lru_cache(maxsize=256)
def plan(
    x_shape: Shape,
    x_dtype: DType,
    matrix: Shape | None,
    field: Shape | None,
    field_dtype: DType | None,
    field_name: str,
    output_shape: Shape | None,
    mode: str,
    padding_mode: str,
    channels_last: bool,
) -> Plan:
    """The field is the displacement or the coordinates, as its name says."""
    if not is_float(x_dtype) and x_dtype.kind not in "biu":
        raise TypeError(f"x must hold floats of up to 64 bits, integers or bools, got {x_dtype}")
    sampling.check_choice("mode", mode, ("bilinear", "nearest", "label"))
    sampling.check_choice("padding_mode", padding_mode, sampling.PADDINGS)
    dims = _count_dims(len(x_shape) - channels_last, matrix, field, field_name, output_shape)
    if matrix not in (None, (dims, dims + 1), (dims + 1, dims + 1)):
        raise ValueError(
            f"matrix must have shape {dims, dims + 1} or {dims + 1, dims + 1} "
            f"for a {dims}-D displacement, got {matrix}"
        )
    leading = len(x_shape) - channels_last - dims
    if leading < 0:
        raise ValueError(
            f"x must have at least {dims + channels_last} axes for a {dims}-D transform"
            f"{' with channels last' * channels_last}, got shape {x_shape}"
        )
    spatial = x_shape[leading : leading + dims]
    sampling.check_spatial(spatial, x_shape)

    points = output_shape if output_shape is not None else spatial
    if field is not None:
        if output_shape is not None:
            args.check_shape(field_name, field, (dims, *output_shape), " for this output_shape")
        points = field[1:]
    if field_name != "coordinates" and len(points) != dims:
        if field is not None:
            raise ValueError(
                f"displacement must have {dims} axes after its first, got shape {field}"
            )
        raise ValueError(f"output_shape must have {dims} sizes like the matrix, got {output_shape}")
    if min(points, default=0) < 0:
        raise ValueError(f"output_shape must not be negative, got {output_shape}")
    shape = (*x_shape[:leading], *points, *x_shape[leading + dims :])
    dtype = args.native_type(x_dtype)
    args.check_size(shape, dtype)

    # Rounding a position, or reflecting it from afar, would show any bit lost in float32.
    doubles = (
        field_dtype is None
        or matrix is not None
        or mode != "bilinear"
        or padding_mode == "reflection"
        or sampling.needs_doubles(field_dtype, max(spatial))
        or (field_name == "displacement" and max(*spatial, *points) > _FLOAT32_SUMS)
    )
    filter = "nearest" if mode == "nearest" else "linear"
    rules = Rules(filter, padding_mode, doubles, votes=mode == "label", skips_zero_weights=True)
    return Plan(
        shape, dtype, rules, dims, leading, points, channels_last, field_name != "coordinates"
    )


def affine_rows(matrix: Array, dims: int) -> list[list[float]]:
    """The k rows of a matrix whose shape the plan accepted."""
    rows: list[list[float]] = matrix.astype(np.float64, copy=False).tolist()
    if len(rows) > dims:
        # An inverse or a product of affine matrices may be a rounding away from exact.
        expected = [0] * dims + [1]
        if not all(abs(a - b) <= 1e-6 for a, b in zip(rows[dims], expected, strict=True)):
            raise ValueError(f"matrix must have a last row of {expected}, got {rows[dims]}")
    return rows[:dims]


def fill_element(fill: Any, dtype: DType) -> Array | None:
    """The fill as one element of x's type, or None for the default."""
    if type(fill) is int and fill == 0:
        return None
    if isinstance(fill, np.generic | np.ndarray) and not fill.ndim:
        fill = fill.item()
    if not isinstance(fill, numbers.Real):
        raise TypeError(f"fill must be a real number, got {fill!r}")
    value: Any = fill
    if is_float(dtype):
        with np.errstate(over="ignore"):
            finite = abs(value) < math.inf
            element = np.array(
                math.inf if finite and abs(value) > _LARGEST else float(value), dtype
            )
        if math.isfinite(element) == finite:
            return element
    else:
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if low <= value <= high and value == int(value):
            return np.array(int(value), dtype)
    raise ValueError(f"fill must be a value that x's type, {dtype}, can hold, got {fill!r}")
