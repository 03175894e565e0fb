"""The spline prefilter as public functions."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._core import Array, copy_into, write_back
from .._core.plan import Method, planner
from . import _arguments as args


def prefilter_boundary(boundary: str) -> str:
    """The boundary mode of the prefilter alone, for which SciPy has only three."""
    if boundary in ("border", "reflection"):
        return "reflection"
    return "wrap" if boundary == "wrap" else "mirror"


def _filtered(x: Array, output: Any, axes: Sequence[int], order: int, mode: Any) -> Array:
    boundary = args.boundary_mode(mode)
    return filter_into(x, args.output_array(output, x, x.shape), axes, order, boundary)


def filter_into(x: Array, out: Array, axes: Sequence[int], order: int, boundary: str) -> Array:
    args.check_types(x, out)
    x, working = args.as_numbers(x), args.working_type(x)
    method = Method(f"spline{order}", prefilter_boundary(boundary), dialect="ndimage")
    if out.dtype.kind in "fc":
        target = out if out.dtype == working else np.empty_like(out, working)
        planner.spline_filter(method, x, axes, target)
        with np.errstate(over="ignore", under="ignore"):
            write_back(out, target)
        return out
    # As SciPy documents, each axis's result is stored in the output's type.
    exact = np.empty(x.shape)
    for axis in axes:
        planner.spline_filter(method, x, [axis], exact)
        with np.errstate(invalid="ignore"):
            out[...] = np.trunc(exact, out=exact)
        x = out
    return out


def _copied(x: Array, output: Any) -> Array:
    out = args.output_array(output, x, x.shape)
    copy_into(out, x)
    return out


def spline_filter(
    input: Any, order: int = 3, output: Any = np.float64, mode: str = "mirror"
) -> Array:
    """The coefficients of the B-spline through an array's elements, for `prefilter=False`.

    Parameters
    ----------
    input : array_like
        Of any rank.
    order : int
        The spline's degree, from 2 to 5.
    output : ndarray or dtype
        The array to fill, which may be the input, or the result's type.
    mode : str
        As in `affine_transform`, except that "nearest" acts as "reflect", and "constant",
        "grid-constant" and "wrap" as "mirror".

    Returns
    -------
    ndarray
        Of the input's shape.

    Examples
    --------
    >>> from cann_ops import ndimage
    >>> ndimage.spline_filter([[0, 1], [2, 3]]).round(6)
    array([[-3.,  0.],
           [ 3.,  6.]])
    """
    order, x = args.spline_order(order, lowest=2), args.input_array(input)
    return _filtered(x, output, range(x.ndim), order, mode) if x.ndim else _copied(x, output)


def spline_filter1d(
    input: Any, order: int = 3, axis: int = -1, output: Any = np.float64, mode: str = "mirror"
) -> Array:
    """`spline_filter` along one axis.

    Parameters
    ----------
    input : array_like
        Of any rank.
    order : int
        The spline's degree, up to 5. At 0 and 1 the result is a copy.
    axis : int
    output, mode
        As in `spline_filter`.

    Returns
    -------
    ndarray
        Of the input's shape.

    Examples
    --------
    >>> from cann_ops import ndimage
    >>> ndimage.spline_filter1d([1, 4, 1], mode="grid-wrap").round(6) + 0
    array([0., 6., 0.])
    """
    order, x = args.spline_order(order), args.input_array(input)
    if order < 2:
        return _copied(x, output)
    return _filtered(x, output, [normalize_axis_index(operator.index(axis), x.ndim)], order, mode)
