"""warp."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import Array
from . import _arguments as args
from ._arguments import Input, Output, Result
from ._memory import deliver, stand_in
from ._resampling import resample
from ._stores import Store, is_store
from ._warp_plan import Plan, channels_first, checked, field_of
from ._warp_tiles import MOST_POINTS, Warping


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
    x, out = channels_first(plan, x), channels_first(plan, out)
    resample(x, out, plan.dims, plan.method, matrices, field, displaces, fill)


def _run_on_store(
    plan: Plan,
    x: Store,
    matrices: Array | None,
    field: Array | None,
    displaces: bool,
    fill: Array | None,
    out: Array,
) -> None:
    """As `run`, but reads only what the positions reach."""
    size = math.prod(x.shape) * x.dtype.itemsize
    if field is not None and math.prod(plan.points) > MOST_POINTS and size <= field.nbytes:
        # Finding the box would cost more than reading everything.
        run(plan, x[(slice(None),) * x.ndim], matrices, field, displaces, fill, out)
        return
    job = Warping(plan, x.shape, x.dtype, x.chunks or (1,) * x.ndim, matrices, displaces, fill)
    written = stand_in(out, field)
    job.write_all(x.reader(), written, field)
    deliver(out, written)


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
        channels. A Zarr, HDF5 or Dask array, or a nibabel proxy, is asked only for the box that
        the positions reach.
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
    name, given = field_of(matrix, displacement, coordinates)
    array = Store(x) if type(x) is not np.ndarray and is_store(x) else args.as_array("x", x)
    field = None if given is None else args.as_real_array(name, given, kinds="iuf")
    last = args.is_channels_last(channels_last, x=x, out=out)
    plan, matrices, elements = checked(
        array, matrix, field, name, output_shape, mode, padding_mode, fill, last, dtype
    )
    fortran = array.is_fortran if isinstance(array, Store) else array.flags.fnc
    if out is None and fortran:
        warped = np.empty(plan.shape, plan.dtype, order="F")
    else:
        warped = args.output("out", out, plan.shape, plan.dtype)
    if isinstance(array, Store):
        _run_on_store(plan, array, matrices, field, displacement is not None, elements, warped)
    else:
        run(plan, array, matrices, field, displacement is not None, elements, warped)
    return args.result(warped, out, x, like=x)
