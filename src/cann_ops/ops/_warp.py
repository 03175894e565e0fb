"""warp."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._core import Array, Shape, kernels, threads_for
from .._core.contracts import Source
from . import _arguments as args
from ._arguments import Input, Output, Result
from ._memory import deliver, native, readable, stand_in
from ._warp_plan import Plan, affine_rows, fill_element, plan


class _Views(NamedTuple):
    """The transpositions that give the kernel its arrays."""

    x: Shape
    out: Shape
    field: Shape
    points: Shape  # the order in which to go through their axes
    new_axes: tuple[None, ...]  # to make up two channel axes
    outer_axes: int  # or how many there are beyond two


@lru_cache(maxsize=256)
def _arrange(
    x_shape: Shape,
    x_strides: Shape,
    out_shape: Shape,
    out_strides: Shape,
    field_strides: Shape | None,
    leading: int,
    channels_last: bool,
) -> _Views:
    def slowest_first(shape: Shape, strides: Shape, axes: Iterable[int]) -> list[int]:
        return sorted(axes, key=lambda axis: -abs(strides[axis]) if shape[axis] > 1 else -math.inf)

    stop = -1 if channels_last else None
    points = out_shape[leading:stop]
    order = slowest_first(points, out_strides[leading:], range(len(points)))
    # A tile spans the last two axes, so the field's fastest should be one of them too.
    if field_strides is not None and len(order) == 3:
        fastest = slowest_first(points, field_strides[1:], order)[-1]
        if fastest == order[0]:
            order[:2] = order[1], order[0]
    # The kernel takes two channel axes, and shares a tile's geometry along the second.
    channels = slowest_first(x_shape, x_strides, [*range(leading), *[-1] * channels_last])
    return _Views(
        x=(*channels, *range(len(x_shape))[leading:stop]),
        out=(*channels, *[axis + leading for axis in order]),
        field=(0, *[axis + 1 for axis in order]),
        points=tuple(order),
        new_axes=(None,) * (2 - len(channels)),
        outer_axes=len(channels[:-2]),
    )


def run(
    plan: Plan,
    x: Array,
    rows: list[list[float]] | None,
    field: Array | None,
    fill: Array | None,
    out: Array,
) -> None:
    """The field holds displacements or coordinates; the rows are the matrix's."""
    if not out.size:
        return
    leading, many_axes = plan.leading, len(plan.points) > 3
    written = target = stand_in(out, x, field, usable=not many_axes or out.flags.c_contiguous)
    x, field_strides = native(x), None
    if field is not None:
        field = readable(field)
        if many_axes:
            field = field.reshape(plan.dims, -1)
            target = target.reshape(*x.shape[:leading], -1, *x.shape[leading + plan.dims :])
        field_strides = field.strides
    views = _arrange(
        x.shape, x.strides, target.shape, target.strides, field_strides, leading, plan.channels_last
    )
    x, target = x.transpose(views.x)[views.new_axes], target.transpose(views.out)[views.new_axes]
    if field is not None:
        field = field.transpose(views.field)[None]
    source = Source(field, "pixels", views.points if plan.maps_indices else None, rows)
    rules = plan.rules
    if field is None and rows and all(value.is_integer() for row in rows for value in row):
        # Every position is a whole pixel, so copying gives the same result, and keeps every bit.
        rules = rules._replace(filter="nearest", votes=False)
    parts = [(x, target)]
    for _ in range(views.outer_axes):
        parts = [pair for part in parts for pair in zip(*part, strict=True)]
    threads = threads_for(2 * out.size / len(parts))
    for image, part in parts:
        kernels.sample.sample(image, source, part, rules, threads, fill)
    deliver(out, written)


def _sizes(output_shape: Sequence[int]) -> tuple[int, ...]:
    if not isinstance(output_shape, Sequence) and np.ndim(output_shape) != 1:
        raise TypeError(f"output_shape must be a sequence of integers, got {output_shape!r}")
    return tuple(args.integer("each size in output_shape", size) for size in output_shape)


def warp(
    x: Input,
    *,
    matrix: Input | None = None,
    displacement: Input | None = None,
    coordinates: Input | None = None,
    output_shape: Sequence[int] | None = None,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    fill: float = 0,
    channels_last: bool | None = None,
    out: Output | None = None,
) -> Result:
    """Resample an image, a volume or a label map in pixel units, without building a grid.

    Output pixel ``p`` reads the input at ``matrix @ [p + displacement[:, p], 1]``, or at
    ``coordinates[:, p]``. Positions are in array-axis order, as in SciPy. There are k = 2 or 3
    spatial axes.

    Parameters
    ----------
    x : array_like or Tensor
        Floats, integers or bools. The last k axes are spatial; any others share the transform.
    matrix : array_like, optional
        ``(k, k + 1)``, or ``(k + 1, k + 1)`` with a last row of ``[0, ..., 0, 1]``.
    displacement : array_like or Tensor, optional
        ``(k, *output_shape)``.
    coordinates : array_like or Tensor, optional
        ``(k, ...)``: the positions themselves, instead of the two above.
    output_shape : sequence of int, optional
        The result's spatial shape. By default that of the field, or else of `x`.
    mode : {"bilinear", "nearest", "label"}
        "label" gives the value with the largest summed linear weight, the smallest on a tie.
    padding_mode : {"zeros", "border", "reflection"}
        SciPy's "grid-constant", "nearest" and "reflect".
    fill : number
        What lies outside the input under "zeros".
    channels_last : bool, optional
        Whether the last axis of `x` and of the result holds channels. By default a Tensor's format
        decides.
    out : ndarray or Tensor, optional
        Takes the result.

    Returns
    -------
    ndarray or Tensor
        Of `x`'s type, in Fortran order if `x` is.

    Examples
    --------
    >>> warp([[0, 10, 20]], matrix=[[1, 0, 0], [0, 1, 0.5]], padding_mode="border")
    array([[ 5, 15, 20]])
    """
    displaces = displacement is not None
    if (coordinates is not None) == (displaces or matrix is not None):
        raise ValueError(
            "give matrix, displacement or both, or else coordinates alone; "
            f"got {'none of them' if coordinates is None else 'coordinates and another'}"
        )
    array = args.as_array("x", x)
    affine = None if matrix is None else args.as_real_array("matrix", matrix, kinds="iuf")
    name, given = (
        ("displacement", displacement) if coordinates is None else ("coordinates", coordinates)
    )
    field = None if given is None else args.as_real_array(name, given, kinds="iuf")
    planned = plan(
        array.shape,
        array.dtype,
        None if affine is None else affine.shape,
        None if field is None else field.shape,
        None if field is None else field.dtype,
        name,
        None if output_shape is None else _sizes(output_shape),
        args.text("mode", mode),
        args.text("padding_mode", padding_mode),
        args.is_channels_last(channels_last, x=x, out=out),
    )
    rows = None if affine is None else affine_rows(affine, planned.dims)
    element = fill_element(fill, planned.dtype)
    if out is None and array.flags.fnc:
        warped = np.empty(planned.shape, planned.dtype, order="F")
    else:
        warped = args.output("out", out, planned.shape, planned.dtype)
    run(planned, array, rows, field, element, warped)
    return args.result(warped, out, x, like=x)
