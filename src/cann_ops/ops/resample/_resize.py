"""resize."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ..._foreign.stores import as_store, unwrap_xarray
from ..._inputs import holes
from ..._inputs.arguments import Input, Output, Result
from ..._inputs.checks import is_in_fortran_order
from ..._inputs.masked import as_pixels, data_of, produce
from ..._inputs.resampling import stated_layout
from ..._inputs.resize_checks import check_resize, plain_resize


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
    mode : {"bilinear", "bicubic", "area", "lanczos", "nearest", "spline", "vote"}
        The first three are those of PyTorch's ``interpolate``, at every rank; "bilinear" is also
        "linear" or "trilinear". "nearest" is its "nearest-exact". "lanczos" is the three-lobed
        window, and "spline" SciPy's cubic ``zoom``. "vote" gives the label with the largest summed
        linear weight, as in `warp`.
    align_corners : bool
        Whether the centres of the outermost pixels stay in place, rather than their outer edges.
        Not for "area", nor for "vote" with `antialias`.
    antialias : bool
        Whether to widen the linear, bicubic or Lanczos filter when shrinking. "area" then weighs
        pixels by their overlap with a result, and "vote" gives the label that covers most of it.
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
    result = plain_resize(
        x, output_shape, mode, align_corners, antialias, skipna, channels_last, dtype, out
    )
    if result is not None:
        return result
    store = as_store(unwrap_xarray(x))
    array = as_pixels("x", store.whole() if store else x)
    is_fortran = is_in_fortran_order(data_of(array)) or bool(store and store.is_fortran)
    last = stated_layout(x, out, channels_last, mode)
    checked = check_resize(
        array, is_fortran, output_shape, mode, align_corners, antialias, skipna, last, dtype
    )
    call = checked.call
    write = partial(holes.run, checked.resampler(), array, None, call.missing)
    return produce(write, call.shape, call.dtype, x, out)
