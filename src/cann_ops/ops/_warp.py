"""warp."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import Array
from . import _arguments as args
from ._arguments import Input, Output, Result
from ._fills import fill_elements
from ._resampling import resample
from ._warp_plan import Plan, matrix_stack, plan


def run(
    plan: Plan,
    x: Array,
    matrices: Array | None,
    field: Array | None,
    displaces: bool,
    fill: Array | None,
    out: Array,
) -> None:
    """The field holds displacements or coordinates."""
    if len(plan.channels) > plan.leading:
        x, out = (
            array.transpose(*range(plan.leading), -1, *range(plan.leading, array.ndim - 1))
            for array in (x, out)
        )
    resample(x, out, plan.dims, plan.method, matrices, field, displaces, fill)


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
    fill: Input = 0,
    channels_last: bool | None = None,
    dtype: Any = None,
    out: Output | None = None,
) -> Result:
    """Resample an image, a volume or a label map in pixel units, without building a grid.

    Output pixel ``p`` reads the input at ``matrix @ [p + displacement[:, p], 1]``, or at
    ``coordinates[:, p]``. Positions are in array-axis order, as in SciPy. There are k = 2 or 3
    spatial axes.

    Parameters
    ----------
    x : array_like or Tensor
        Floats, integers, bools or complex numbers. The last k axes are spatial; any others are
        channels.
    matrix : array_like, optional
        ``(k, k + 1)``, or ``(k + 1, k + 1)`` whose last row gives a divisor for perspective. A
        stack of them has one for each index of the first axis of `x` that is not spatial.
    displacement : array_like or Tensor, optional
        ``(k, *output_shape)``.
    coordinates : array_like or Tensor, optional
        ``(k, ...)``: the positions themselves, instead of the two above.
    output_shape : sequence of int, optional
        The result's spatial shape. By default that of the field, or else of `x`.
    mode : {"bilinear", "nearest", "spline", "bicubic", "vote", "label"}
        "bilinear", also "linear" or "trilinear", is linear along each axis. "spline" is SciPy's
        ``order=3``, and "bicubic" the cubic of OpenCV and PyTorch. "vote" gives the label with the
        largest summed linear weight, and on a tie the nearest pixel's; "label" the smallest.
    padding_mode : {"zeros", "border", "reflection", "mirror", "wrap", "hard", "extent"}
        SciPy's "grid-constant", "nearest", "reflect", "mirror", "grid-wrap" and "constant", and
        ITK's rule.
    fill : number or array_like
        What lies outside the input under "zeros", "hard" and "extent". It may be one a channel.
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
        In Fortran order if `x` is.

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
        name,
        None if output_shape is None else _sizes(output_shape),
        args.text("mode", mode),
        args.text("padding_mode", padding_mode),
        args.is_channels_last(channels_last, x=x, out=out),
        args.optional_type(dtype),
    )
    matrices = None if affine is None else matrix_stack(affine, planned)
    elements = fill_elements(fill, planned.dtype, planned.channels)
    if out is None and array.flags.fnc:
        warped = np.empty(planned.shape, planned.dtype, order="F")
    else:
        warped = args.output("out", out, planned.shape, planned.dtype)
    run(planned, array, matrices, field, displaces, elements, warped)
    return args.result(warped, out, x, like=x)
