"""resize."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..._chunked.reader import Box
from ..._core import Array, Shape
from ..._core.layouts import Scaling
from ..._foreign.stores import as_store
from ..._inputs import arguments as args
from ..._inputs import holes, sampling
from ..._inputs.arguments import DType, Input, Output, Result
from ..._inputs.channels import check_one_reading, is_in_fortran_order, stated_layout
from ..._inputs.holes import Missing, Resampler
from ..._inputs.masked import as_pixels, produce
from .. import _majority, _resize_tables, _separable
from .._memory import native
from .._methods import FLOAT32, FLOAT64, Method, computed_in, planes, prefiltered
from .._resampling import resample
from .._separable import Arithmetic
from .._tables import AnyTable
from .._warp_plan import result_type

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
    x_shape: Shape
    changed: tuple[int, ...]  # the axes that get another length
    infers_type: bool  # from that of x


class Part(NamedTuple):
    """Where the arrays lie, if they are boxes of the whole result and input."""

    out: Box
    x: Box
    counted: Box  # the pixels of x that are summed


@lru_cache(maxsize=256)
def plan(
    x_shape: Shape,
    x_dtype: DType,
    output_shape: Shape,
    mode: str,
    align_corners: bool,
    antialias: bool,
    channels_last: bool | None,
    dtype: DType | None,
    is_fortran: bool = False,
) -> Plan:
    infers_type, dtype, dims = dtype is None, result_type(x_dtype, dtype), len(output_shape)
    sampling.check_choice("mode", mode, MODES)
    method = MODES[mode]
    if method.ties and dtype.kind == "c":
        raise TypeError(f"x must hold real labels for mode {mode!r}, got {x_dtype}")
    if antialias and mode in ("nearest", "spline"):
        raise ValueError(
            f"antialias needs a linear mode, 'bicubic', 'area' or 'vote', got mode {mode!r}"
        )
    if antialias and method.ties:
        method = method._replace(filter="area")
    if align_corners and method.filter == "area":
        raise ValueError(
            f"align_corners must be False for mode {mode!r}{' with antialias' * antialias}, "
            "which has no positions"
        )
    if not 1 <= dims <= 3:
        raise ValueError(f"output_shape must have one, two or three sizes, got {output_shape}")
    if min(output_shape) < 0:
        raise ValueError(f"output_shape must not be negative, got {output_shape}")
    if channels_last is None:
        check_one_reading(x_shape, dims, is_fortran)
    channels_last = bool(channels_last)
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
    axes = range(first, first + dims)
    changed = tuple([axis for axis in axes if shape[axis] != x_shape[axis]])
    for axis in changed if antialias and method.ties else ():
        _majority.check_lengths(x_shape[axis], shape[axis])
    return Plan(shape, dtype, method, axes, align_corners, antialias, x_shape, changed, infers_type)


def _starts(part: Part | None, axis: int) -> tuple[int, int]:
    return (0, 0) if part is None else (part.out[axis][0], part.x[axis][0])


def _vote_by_area(plan: Plan, part: Part | None, method: Method, x: Array, out: Array) -> None:
    scalings = {}
    for axis in plan.changed:
        old, new = plan.x_shape[axis], plan.shape[axis]
        unit = math.gcd(old, new)
        scalings[axis] = Scaling(old // unit, new // unit, *_starts(part, axis))
    _majority.vote(x, out, scalings, method.abstainer)


def _vote(plan: Plan, part: Part | None, method: Method, x: Array, out: Array) -> None:
    """A vote is not separable, so the general sampler holds it."""
    dims, last = max(len(plan.axes), 2), range(-len(plan.axes), 0)
    x, out = np.moveaxis(x, plan.axes, last), np.moveaxis(out, plan.axes, last)
    if len(plan.axes) == 1:
        x, out = x[..., None, :], out[..., None, :]
    matrices = np.zeros((1, dims, dims + 1))
    for row, axis in zip(last, plan.axes, strict=True):
        lengths, (first, origin) = (plan.x_shape[axis], plan.shape[axis]), _starts(part, axis)
        step, offset, divisor = _resize_tables.position_terms(*lengths, plan.align_corners)
        offset += step * first - divisor * origin
        matrices[0, row, row - 1], matrices[0, row, dims] = step / divisor, offset / divisor
    resample(x, out, dims, method, matrices)


def _apply(
    plan: Plan, part: Part | None, method: Method, x: Array, fill: Array | None, out: Array
) -> None:
    if method.ties:
        (_vote_by_area if plan.antialias else _vote)(plan, part, method, x, out)
        return
    if x.dtype.kind == "c":
        x, out = planes(native(x), x.ndim), planes(out, out.ndim)
    real = _separable.computed_type(x.dtype, out.dtype)
    options = method.filter, method.edge, plan.align_corners, plan.antialias, real is FLOAT32
    if plan.changed and method.is_spline:
        held = FLOAT64 if out.dtype == FLOAT64 else computed_in(x.dtype)
        x = prefiltered(x, plan.changed, method, held, None, dense=False)
    tables: list[AnyTable | None] = [None] * x.ndim
    for axis in plan.changed:
        chain: Sequence[AnyTable]
        chain = _resize_tables.tables(plan.x_shape[axis], plan.shape[axis], *options)
        if part is not None:
            spans = part.out[axis], part.counted[axis], part.x[axis][0]
            chain = _resize_tables.for_part(chain, *spans)
        *earlier, tables[axis] = chain
        for table in earlier:
            x = _separable.along(x, axis, table, real)
    _separable.run(x, tables, None, out, Arithmetic(flushes=method.is_spline))


def resampler(plan: Plan, part: Part | None = None) -> Resampler:
    return Resampler(partial(_apply, plan, part), plan.method, plan.changed)


def resize(
    x: Input,
    output_shape: Sequence[int],
    mode: str = "bilinear",
    *,
    align_corners: bool = False,
    antialias: bool = False,
    skipna: bool = False,
    channels_last: bool | None = None,
    dtype: Any = None,
    out: Output | None = None,
) -> Result:
    """Resize a signal, an image, a volume or a label map.

    Parameters
    ----------
    x : array_like or Tensor
        Floats, integers, bools or complex numbers. The masked pixels of a masked array enter no
        result.
    output_shape : sequence of int
        The new lengths of the last one, two or three axes. Any others are channels.
    mode : {"bilinear", "bicubic", "area", "nearest", "spline", "vote"}
        The first three are those of PyTorch's ``interpolate``, at every rank; "bilinear" is also
        "linear" or "trilinear". "nearest" is its "nearest-exact". "spline" is SciPy's cubic
        ``zoom``. "vote" gives the label with the largest summed linear weight, as in `warp`.
    align_corners : bool
        Whether the centres of the outermost pixels stay in place, rather than their outer edges.
        Not for "area", nor for "vote" with `antialias`.
    antialias : bool
        Whether to widen the linear or bicubic filter when shrinking. "area" then weighs pixels by
        their overlap with a result, and "vote" gives the label that covers most of it.
    skipna : bool
        Whether NaN enters no result either. A result is then NaN only if over half its weight is.
    channels_last : bool, optional
        Whether the last axis of `x` and of the result holds channels. It is needed where `x` has
        two readings, as a colour image or a NIfTI series has. A Tensor's format or a Pillow
        image decides by itself.
    dtype : data-type, optional
        The result's type, by default that of `x`. Integers are rounded and saturate.
    out : ndarray or Tensor, optional
        Takes the result.

    Returns
    -------
    ndarray or Tensor
        Masked if `x` is.

    Examples
    --------
    >>> resize([0.0, 4.0], (4,))
    array([0., 1., 3., 4.])
    >>> resize([[1, 3, 5, 7], [1, 3, 5, 7]], (1, 2), "area")
    array([[2, 6]])
    >>> resize([0, 90, 0], (2,), "area", antialias=True)
    array([30, 30])
    """
    array, store = as_pixels("x", x), None if type(x) is np.ndarray else as_store(x)
    planned = plan(
        array.shape,
        array.dtype,
        output_sizes(output_shape),
        args.text("mode", mode),
        args.flag("align_corners", align_corners),
        args.flag("antialias", antialias),
        stated_layout(x, out, channels_last, mode),
        args.optional_type(dtype),
        is_in_fortran_order(array) or (store is not None and store.is_fortran),
    )
    run = partial(holes.run, resampler(planned), array, None, Missing(args.flag("skipna", skipna)))
    return produce(run, planned.shape, planned.dtype, x, out)


def output_sizes(output_shape: Sequence[int]) -> Shape:
    if type(output_shape) is not tuple and (
        isinstance(output_shape, str | bytes)
        or (not isinstance(output_shape, Sequence) and np.ndim(output_shape) != 1)
    ):
        raise TypeError(f"output_shape must be a sequence of integers, got {output_shape!r}")
    return tuple([args.integer("each size in output_shape", size) for size in output_shape])
