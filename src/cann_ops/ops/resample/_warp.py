"""warp."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..._chunked.reader import Reader
from ..._chunked.warp_tiles import TiledWarp
from ..._core import Array, write_back
from ..._foreign.stores import Store, as_store, unwrap_xarray
from ..._inputs import holes
from ..._inputs.arguments import Input, Output, Result
from ..._inputs.checks import Checked, is_in_fortran_order
from ..._inputs.masked import Masked, Pixels, as_numpy, as_pixels, data_of, produce
from ..._inputs.resampling import stated_layout
from ..._inputs.warp_checks import check_warp, plain_warp

# Holes need a copy of the input. From this many elements, it pays to copy only the region read.
_WORTH_CROPPING = 1 << 18


def _write_by_boxes(
    job: TiledWarp, x: Store | Array, field: Array | None, is_new: bool, out: Pixels
) -> None:
    holes.check_mask(as_pixels("x", x.sample if isinstance(x, Store) else x), out)
    # Write to a temporary, since a store may return views of out's memory, or fail halfway.
    data = data_of(out)
    separate = data if is_new else np.empty_like(data)
    target = Masked(separate, out.mask, out.fill_value) if isinstance(out, Masked) else separate
    job.write_all(Reader.of(x), target, field)
    write_back(data, separate)


def _writer(checked: Checked, x: Pixels | Store, is_new: bool) -> Callable[[Pixels], None]:
    call, unchunked = checked.call, (1,) * x.ndim
    if isinstance(x, Store):
        job = TiledWarp(call, x.dtype, x.chunks or unchunked)
        return partial(_write_by_boxes, job, x, checked.field, is_new)
    has_holes = call.missing.skipna or isinstance(x, Masked)
    if has_holes and x.size > max(_WORTH_CROPPING, 4 * math.prod(call.shape)):
        job = TiledWarp(call, x.dtype, unchunked)
        return partial(_write_by_boxes, job, as_numpy(x), checked.field, is_new)
    return partial(holes.run, checked.resampler(), x, call.fill, call.missing)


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
    result = plain_warp(
        x, matrix, displacement, coordinates, output_shape, mode, padding_mode, fill, skipna,
        channels_last, dtype, out,
    )  # fmt: skip
    if result is not None:
        return result
    array = as_store(unwrap_xarray(x)) or as_pixels("x", x)
    is_fortran = (
        array.is_fortran if isinstance(array, Store) else is_in_fortran_order(data_of(array))
    )
    checked = check_warp(
        array, is_fortran, matrix, displacement, coordinates, output_shape, mode, padding_mode,
        fill, skipna, stated_layout(x, out, channels_last, mode), dtype, None,
    )  # fmt: skip
    is_fortran = is_fortran and (isinstance(array, Store) or data_of(array).flags.f_contiguous)
    call = checked.call
    return produce(_writer(checked, array, out is None), call.shape, call.dtype, x, out, is_fortran)
