"""resize."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._core import Array, Shape
from . import _arguments as args
from . import _resize_tables, _separable
from . import _sampling as sampling
from ._arguments import DType, Input, Output, Result
from ._memory import native
from ._methods import FLOAT32, FLOAT64, Method, computed_in, planes, prefiltered
from ._resampling import resample
from ._tables import AnyTable
from ._warp_plan import result_type

MODES = {
    "bilinear": Method("linear", "border"),
    "linear": Method("linear", "border"),
    "trilinear": Method("linear", "border"),
    "bicubic": Method("keys", "border"),
    "area": Method("area", "border"),
    "nearest": Method("nearest", "border"),
    "spline": Method("spline3", "reflection"),
    "vote": Method("linear", "border", ties="nearest"),
}


class Plan(NamedTuple):
    shape: Shape
    dtype: DType
    method: Method
    axes: range  # those that output_shape names
    align_corners: bool
    antialias: bool


@lru_cache(maxsize=256)
def plan(
    x_shape: Shape,
    x_dtype: DType,
    output_shape: Shape,
    mode: str,
    align_corners: bool,
    antialias: bool,
    channels_last: bool,
    dtype: DType | None,
) -> Plan:
    dtype, dims = result_type(x_dtype, dtype), len(output_shape)
    sampling.check_choice("mode", mode, MODES)
    method = MODES[mode]
    if method.ties and dtype.kind == "c":
        raise TypeError(f"x must hold real labels for mode {mode!r}, got {x_dtype}")
    if antialias and (method.ties or method.filter not in ("linear", "keys")):
        raise ValueError(f"antialias needs a linear mode or 'bicubic', got mode {mode!r}")
    if align_corners and mode == "area":
        raise ValueError("align_corners must be False for mode 'area', which has no positions")
    if not 1 <= dims <= 3:
        raise ValueError(f"output_shape must have one, two or three sizes, got {output_shape}")
    if min(output_shape) < 0:
        raise ValueError(f"output_shape must not be negative, got {output_shape}")
    first = len(x_shape) - channels_last - dims
    if first < 0:
        raise ValueError(
            f"x must have at least {dims + channels_last} axes for output_shape {output_shape}"
            f"{' with channels last' * channels_last}, got shape {x_shape}"
        )
    sampling.check_spatial(x_shape[first : first + dims], x_shape)
    shape = (*x_shape[:first], *output_shape, *x_shape[first + dims :])
    args.check_size(shape, dtype)
    if align_corners and method.is_spline:
        method = method._replace(edge="mirror")
    return Plan(shape, dtype, method, range(first, first + dims), align_corners, antialias)


def _vote(plan: Plan, x: Array, out: Array) -> None:
    """A vote is not separable, so the general sampler holds it."""
    dims = max(len(plan.axes), 2)
    if plan.axes.stop < x.ndim:
        x, out = np.moveaxis(x, -1, 0), np.moveaxis(out, -1, 0)
    if len(plan.axes) == 1:
        x, out = x[..., None, :], out[..., None, :]
    matrices = np.zeros((1, dims, dims + 1))
    for axis, (old, new) in enumerate(zip(x.shape[-dims:], out.shape[-dims:], strict=True)):
        step, offset, divisor = _resize_tables.position_terms(old, new, plan.align_corners)
        matrices[0, axis, axis], matrices[0, axis, dims] = step / divisor, offset / divisor
    resample(x, out, dims, plan.method, matrices)


def run(plan: Plan, x: Array, out: Array) -> None:
    method = plan.method
    if not out.size:
        return
    if method.ties:
        _vote(plan, x, out)
        return
    if x.dtype.kind == "c":
        x, out = planes(native(x), x.ndim), planes(out, out.ndim)
    real = _separable.computed_type(x.dtype, out.dtype)
    options = method.filter, method.edge, plan.align_corners, plan.antialias, real is FLOAT32
    changed = [axis for axis in plan.axes if x.shape[axis] != out.shape[axis]]
    if changed and method.is_spline:
        held = FLOAT64 if out.dtype == FLOAT64 else computed_in(x.dtype)
        x = prefiltered(x, changed, method, held, None, dense=False)
    tables: list[AnyTable | None] = [None] * x.ndim
    for axis in changed:
        *earlier, tables[axis] = _resize_tables.tables(x.shape[axis], out.shape[axis], *options)
        for table in earlier:
            x = _separable.along(x, axis, table, real)
    _separable.run(x, tables, None, out)


def resize(
    x: Input,
    output_shape: Sequence[int],
    mode: str = "bilinear",
    *,
    align_corners: bool = False,
    antialias: bool = False,
    channels_last: bool | None = None,
    dtype: Any = None,
    out: Output | None = None,
) -> Result:
    """Resize a signal, an image, a volume or a label map.

    Parameters
    ----------
    x : array_like or Tensor
        Floats, integers, bools or complex numbers.
    output_shape : sequence of int
        The new lengths of the last one, two or three axes. Any others are channels.
    mode : {"bilinear", "bicubic", "area", "nearest", "spline", "vote"}
        The first three are those of PyTorch's ``interpolate``, at every rank; "bilinear" is also
        "linear" or "trilinear". "nearest" is its "nearest-exact". "spline" is SciPy's cubic
        ``zoom``. "vote" gives the label with the largest summed linear weight, as in `warp`.
    align_corners : bool
        Whether the centres of the outermost pixels stay in place, rather than their outer edges.
        Not for "area".
    antialias : bool
        Whether to widen the filter when shrinking. Only for the linear modes and "bicubic".
    channels_last : bool, optional
        Whether the last axis of `x` and of the result holds channels. By default a Tensor's format
        decides.
    dtype : data-type, optional
        The result's type, by default that of `x`. Integers are rounded and saturate.
    out : ndarray or Tensor, optional
        Takes the result.

    Returns
    -------
    ndarray or Tensor

    Examples
    --------
    >>> resize([0.0, 4.0], (4,))
    array([0., 1., 3., 4.])
    >>> resize([[1, 3, 5, 7], [1, 3, 5, 7]], (1, 2), "area")
    array([[2, 6]])
    """
    array = args.as_array("x", x)
    planned = plan(
        array.shape,
        array.dtype,
        output_sizes(output_shape),
        args.text("mode", mode),
        args.flag("align_corners", align_corners),
        args.flag("antialias", antialias),
        args.is_channels_last(channels_last, x=x, out=out),
        args.optional_type(dtype),
    )
    resized = args.output("out", out, planned.shape, planned.dtype)
    run(planned, array, resized)
    return args.result(resized, out, x, like=x)


def output_sizes(output_shape: Sequence[int]) -> Shape:
    if type(output_shape) is not tuple and (
        isinstance(output_shape, str | bytes)
        or (not isinstance(output_shape, Sequence) and np.ndim(output_shape) != 1)
    ):
        raise TypeError(f"output_shape must be a sequence of integers, got {output_shape!r}")
    return tuple([args.integer("each size in output_shape", size) for size in output_shape])
