"""warp."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..._chunked.reader import Reader
from ..._chunked.warp_tiles import Warping, sample
from ..._core import Array
from ..._foreign.stores import Store, as_store, unlabelled
from ..._inputs import arguments as args
from ..._inputs.arguments import Input, Output, Result
from ..._inputs.channels import is_in_fortran_order, stated_layout
from ..._inputs.holes import Missing, check_mask
from ..._inputs.masked import Masked, Pixels, as_numpy, as_pixels, data_of, produce
from .._memory import deliver
from .._warp_plan import Plan, channels_first, checked, field_of

# Holes cost a copy of the input. From this many elements, it pays to find the box that is read.
_WORTH_CROPPING = 1 << 18


def _run(
    plan: Plan,
    x: Pixels | Store,
    matrices: Array | None,
    field: Array | None,
    displaces: bool,
    fill: Array | None,
    missing: Missing,
    is_new: bool,
    out: Pixels,
) -> None:
    """The field holds displacements or coordinates."""
    if not isinstance(x, Store) and not (
        (missing.skipna or isinstance(x, Masked)) and x.size > max(_WORTH_CROPPING, 4 * out.size)
    ):
        x, out = channels_first(plan, x), channels_first(plan, out)
        sample(plan.dims, plan.method, x, matrices, field, displaces, fill, missing, out)
        return
    source, chunk = (x, x.chunks) if isinstance(x, Store) else (as_numpy(x), None)
    check_mask(as_pixels("x", x.sample) if isinstance(x, Store) else x, out)
    job = Warping(
        plan, x.shape, x.dtype, chunk or (1,) * x.ndim, matrices, displaces, fill, missing
    )
    # A store may give views of out's memory, and may fail halfway.
    data = data_of(out)
    apart = data if is_new else np.empty_like(data)
    target = Masked(apart, out.mask, out.fill_value) if isinstance(out, Masked) else apart
    job.write_all(Reader.of(source), target, field)
    deliver(data, apart)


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
    skipna: bool = False,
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
        channels. A stored or lazy array, as of Zarr, HDF5 or Dask, is asked only for the box that
        the positions reach. The masked pixels of a masked array enter no result.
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
        What lies outside the input under "zeros", "hard" and "extent". It may be one a channel,
        or ``numpy.ma.masked``.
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
        In Fortran order if `x` is, and masked if `x` is.

    Examples
    --------
    >>> warp([[0, 10, 20]], matrix=[[1, 0, 0], [0, 1, 0.5]], padding_mode="border")
    array([[ 5, 15, 20]])
    """
    name, given = field_of(matrix, displacement, coordinates)
    array = x if type(x) is np.ndarray else as_store(unlabelled(x)) or as_pixels("x", x)
    field = None if given is None else args.as_real_array(name, given, kinds="iuf")
    last = stated_layout(x, out, channels_last, mode)
    is_fortran = array.is_fortran if isinstance(array, Store) else is_in_fortran_order(array)
    options = output_shape, mode, padding_mode, fill, last, is_fortran, dtype, skipna
    plan, matrices, elements, missing = checked(array, matrix, field, name, *options)
    fortran = is_fortran and (isinstance(array, Store) or data_of(array).flags.f_contiguous)
    place = matrices, field, displacement is not None
    run = partial(_run, plan, array, *place, elements, missing, out is None)
    return produce(run, plan.shape, plan.dtype, x, out, fortran)
