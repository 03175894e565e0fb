"""The checks of warp."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._core import Array, Shape, is_float
from .._foreign.masks import mask_of
from .._foreign.messages import comes_from, type_name
from .._inputs import arguments as args
from .._inputs import sampling
from .._inputs.arguments import DType, Input
from .._inputs.channels import check_one_reading
from .._inputs.fills import fill_elements
from .._inputs.holes import Missing
from .._inputs.masked import Pixels
from ._methods import Method

MODES = {
    "bilinear": Method("linear"),
    "linear": Method("linear"),
    "trilinear": Method("linear"),
    "nearest": Method("nearest"),
    "spline": Method("spline3"),
    "bicubic": Method("keys"),
    "vote": Method("linear", ties="nearest"),
    "label": Method("linear", ties="smallest"),
}
PADDINGS = (*sampling.PADDINGS, "mirror", "wrap", "hard", "extent")
_IN_XY_ORDER = "skimage.", "matplotlib.", "affine."  # packages whose transforms read as arrays


class Plan(NamedTuple):
    shape: Shape
    dtype: DType
    method: Method
    dims: int
    leading: int  # channel axes before the spatial ones
    channels: Shape  # the lengths of those, and of any after them
    spatial: Shape
    points: Shape
    infers_type: bool  # from that of x


def result_type(x_dtype: DType, dtype: DType | None) -> DType:
    def is_served(kind: DType) -> bool:
        return is_float(kind) or kind.kind in "biu" or kind.type in (np.complex64, np.complex128)

    kinds = "floats of up to 64 bits, integers or bools, or complex numbers"
    if not is_served(x_dtype):
        raise TypeError(f"x must hold {kinds}, got {x_dtype}")
    if dtype is None:
        return args.native_type(x_dtype)
    if not is_served(dtype):
        raise TypeError(f"dtype must be a type of {kinds}, got {dtype}")
    if (dtype.kind == "c") != (x_dtype.kind == "c"):
        raise TypeError(f"dtype must be complex exactly if x is, got {dtype} for {x_dtype}")
    return args.native_type(dtype)


def _count_dims(
    spatial_axes: int, matrix: Shape | None, field: Shape | None, name: str, output: Shape | None
) -> int:
    """k, the number of spatial axes."""
    if field is not None:
        if not field or field[0] not in (2, 3):
            raise ValueError(f"{name} must have shape (2, ...) or (3, ...), got {field}")
        return field[0]
    if matrix == (3, 3) and spatial_axes != 2 and (output is None or len(output) != 2):
        raise ValueError(
            "matrix of shape (3, 3) is ambiguous here. For a colour image whose last axis holds "
            "the channels, pass channels_last=True. For a 2-D transform of the last two spatial "
            "axes, pass its first two rows, shape (2, 3), or give output_shape. For a 3-D one, "
            "append the translation as a column, shape (3, 4)"
        )
    if matrix and len(matrix) <= 3 and matrix[-2:] in ((2, 3), (3, 3), (3, 4), (4, 4)):
        return matrix[-1] - 1
    raise ValueError(
        f"matrix must have shape (2, 3), (3, 3), (3, 4) or (4, 4), or be a stack of such, "
        f"got {matrix}"
    )


def _check_matrix(matrix: Shape, dims: int, channels: Shape) -> None:
    if len(matrix) > 3 or matrix[-2:] not in ((dims, dims + 1), (dims + 1, dims + 1)):
        raise ValueError(
            f"matrix must have shape {dims, dims + 1} or {dims + 1, dims + 1} "
            f"for a {dims}-D displacement, got {matrix}"
        )
    if len(matrix) == 3 and matrix[:1] != channels[:1]:
        raise ValueError(
            "a stack of matrices must have one for each index of x's first axis that is not "
            f"spatial, got {matrix[0]} for {channels[0] if channels else 'no such axis'}"
        )


@lru_cache(maxsize=256)
def plan(
    x_shape: Shape,
    x_dtype: DType,
    matrix: Shape | None,
    field: Shape | None,
    field_name: str,
    output_shape: Shape | None,
    mode: str,
    padding_mode: str,
    channels_last: bool | None,
    dtype: DType | None,
    is_fortran: bool = False,
) -> Plan:
    """The field is the displacement or the coordinates, as its name says."""
    infers_type, dtype = dtype is None, result_type(x_dtype, dtype)
    sampling.check_choice("mode", mode, MODES)
    sampling.check_choice("padding_mode", padding_mode, PADDINGS)
    if MODES[mode].ties and dtype.kind == "c":
        raise TypeError(f"x must hold real labels for mode {mode!r}, got {x_dtype}")
    dims = _count_dims(len(x_shape) - bool(channels_last), matrix, field, field_name, output_shape)
    if channels_last is None:
        check_one_reading(x_shape, dims, is_fortran)
    channels_last = bool(channels_last)
    leading = len(x_shape) - channels_last - dims
    if leading < 0:
        raise ValueError(
            f"x must have at least {dims + channels_last} axes for a {dims}-D transform"
            f"{' with channels last' * channels_last}, got shape {x_shape}"
        )
    spatial = x_shape[leading : leading + dims]
    channels = x_shape[:leading] + x_shape[leading + dims :]
    if matrix is not None:
        _check_matrix(matrix, dims, channels)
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
    args.check_size(shape, dtype)
    if (mode, padding_mode) == ("spline", "extent"):
        padding_mode = "extent-mirror"
    method = MODES[mode]._replace(edge=padding_mode)
    return Plan(shape, dtype, method, dims, leading, channels, spatial, points, infers_type)


def field_of(matrix: Input, displacement: Input, coordinates: Input) -> tuple[str, Input]:
    """The name and value of the field, which may be None."""
    if (coordinates is not None) == (displacement is not None or matrix is not None):
        raise ValueError(
            "give matrix, displacement or both, or else coordinates alone; "
            f"got {'none of them' if coordinates is None else 'coordinates and another'}"
        )
    return ("displacement", displacement) if coordinates is None else ("coordinates", coordinates)


def _sizes(output_shape: Sequence[int]) -> Shape:
    if not isinstance(output_shape, Sequence) and np.ndim(output_shape) != 1:
        raise TypeError(f"output_shape must be a sequence of integers, got {output_shape!r}")
    return tuple(args.integer("each size in output_shape", size) for size in output_shape)


def refuse_transforms(matrix: Input) -> None:
    """Refuse an object that would be read with its axes exchanged."""
    for each in matrix if isinstance(matrix, list | tuple) else [matrix]:
        if type(each) not in (list, np.ndarray) and comes_from(each, _IN_XY_ORDER):
            raise TypeError(
                f"matrix must be an array in the order of x's axes, got {type_name(each)}, which "
                "is in (x, y) order; for the 3x3 array m that maps the output to the input, pass "
                "m[[1, 0, 2]][:, [1, 0, 2]]"
            )


def _fill_and_missing(fill: Input, plan: Plan, skipna: bool) -> tuple[Array | None, Missing]:
    if mask_of(fill) is not None and fill is np.ma.masked:
        return np.zeros((), plan.dtype), Missing(skipna, np.ones((), bool), masks=True)
    elements = fill_elements(fill, plan.dtype, plan.channels)
    if not skipna or elements is None or not (outside := np.isnan(elements)).any():
        return elements, Missing(skipna)
    return np.where(outside, np.zeros((), plan.dtype), elements), Missing(True, np.asarray(outside))


def checked(
    x: Any,
    matrix: Input,
    field: Any,
    field_name: str,
    output_shape: Sequence[int] | None,
    mode: str,
    padding_mode: str,
    fill: Input,
    channels_last: bool | None,
    is_fortran: bool,
    dtype: Any,
    skipna: Any,
) -> tuple[Plan, Array | None, Array | None, Missing]:
    """The plan, matrices, fill and missing values. Of x and the field, no element is read."""
    refuse_transforms(matrix)
    given = None if matrix is None else args.as_real_array("matrix", matrix, kinds="iuf")
    planned = plan(
        x.shape,
        x.dtype,
        None if given is None else given.shape,
        None if field is None else field.shape,
        field_name,
        None if output_shape is None else _sizes(output_shape),
        args.text("mode", mode),
        args.text("padding_mode", padding_mode),
        channels_last,
        args.optional_type(dtype),
        is_fortran,
    )
    matrices = None if given is None else matrix_stack(given, planned)
    return planned, matrices, *_fill_and_missing(fill, planned, args.flag("skipna", skipna))


def channels_first(plan: Plan, array: Pixels) -> Pixels:
    """View x or the result with every channel axis before the others."""
    if len(plan.channels) == plan.leading:
        return array
    return array.transpose(*range(plan.leading), -1, *range(plan.leading, array.ndim - 1))


def matrix_stack(matrix: Array, plan: Plan) -> Array:
    """[1 or n, k, k + 1]; with perspective, another row for a divisor, positive at the centre."""
    dims = plan.dims
    stack = np.array(matrix, np.float64, order="C", ndmin=3)
    if stack.shape[1] == dims:
        return stack
    if stack[:, dims].tolist() == [[0] * dims + [1]] * len(stack):
        return stack[:, :dims].copy()
    with np.errstate(all="ignore"):
        # An inverse or a product of affine matrices may be a rounding away from exact.
        errors = np.abs(stack[:, dims] - np.eye(dims + 1)[dims])
        pixels = errors @ [*plan.points, 1] * max(plan.spatial)
        if errors.max() <= 1e-6 and pixels.max() <= 1e-3:
            return stack[:, :dims].copy()
        centre = stack[:, dims] @ [*((length - 1) / 2 for length in plan.points), 1]
        # A power of two rounds nothing.
        scale = np.ldexp(np.where(centre < 0, -1.0, 1.0), 1 - np.frexp(centre)[1])
        stack *= scale[:, None, None]
    return stack
