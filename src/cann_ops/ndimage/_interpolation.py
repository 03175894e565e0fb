"""The five functions that resample. Each checks its arguments and says where the results read."""

import math
import operator
from typing import Any

import numpy as np

from .._core import Array, copy_into
from . import _arguments as args
from . import _geometry as geometry
from ._geometry import Affine1D
from ._results import produce


def affine_transform(
    input: Any,
    matrix: Any,
    offset: Any = 0.0,
    output_shape: Any = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Array:
    """Resample so that the result at index `i` is the input at `matrix @ i + offset`.

    Parameters
    ----------
    input : array_like
        Of n axes: booleans, integers, float32, float64 or their complex types.
    matrix : array_like
        `(n, n)`, or `(n,)` for a diagonal, or `(n, m)` for a result of m axes. `(n, n + 1)` and the
        homogeneous `(n + 1, n + 1)` hold the offset as their last column.
    offset : float or sequence of n floats
        Ignored if the matrix holds one.
    output_shape : sequence of ints, optional
        By default that of an `output` array, or else of the input.
    output : ndarray or dtype, optional
        The array to fill, or the result's type. By default the input's type.
    order : int
        The B-spline's degree, from 0 (the nearest pixel) and 1 (linear) to 5.
    mode : str
        What lies outside: "constant", "grid-constant", "nearest", "mirror", "reflect" or
        "grid-mirror", "wrap", or "grid-wrap".
    cval : scalar
        The value outside, in the two constant modes.
    prefilter : bool
        If false, the input is taken as the spline's coefficients: see `spline_filter`.

    Returns
    -------
    ndarray
        `output`, or a new array in C order.

    Examples
    --------
    >>> from cann_ops import ndimage
    >>> ndimage.affine_transform([[1, 2], [3, 4]], [[0, 1], [1, 0]])
    array([[1, 3],
           [2, 4]])
    """
    method, x = args.method_of(order, mode, prefilter), args.input_array(input)
    if output_shape is None:
        shape = output.shape if isinstance(output, np.ndarray) else x.shape
    else:
        shape = tuple(map(operator.index, output_shape))
    args.check_rank(x, shape)
    matrix = np.asarray(matrix, np.float64)
    rows = geometry.squared(args.matrix_rows(matrix, offset, x.ndim, len(shape)))
    fill, out = args.fill_value(cval, x), args.output_array(output, x, shape)
    if matrix.ndim == 2:
        return produce(geometry.through_matrix, x, out, method, fill, rows)
    return produce(geometry.along_axes, x, out, method, fill, geometry.diagonal(rows))


def map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Array:
    """Read the input at given positions.

    Parameters
    ----------
    input : array_like
        Of n axes.
    coordinates : array_like
        `[n, *points]`, in pixels, in the order of the input's axes.
    output, order, mode, cval, prefilter
        As in `affine_transform`.

    Returns
    -------
    ndarray
        `[*points]`.

    Examples
    --------
    >>> from cann_ops import ndimage
    >>> ndimage.map_coordinates([[0.0, 1], [2, 3]], [[0.5, 1], [0.5, 2]], order=1, cval=-1)
    array([ 1.5, -1. ])
    """
    method, x = args.method_of(order, mode, prefilter), args.input_array(input)
    if x.ndim > 3:
        raise args.NotServed("coordinates in more than three axes")
    field = np.asarray(coordinates)
    if field.dtype.kind == "c":
        raise TypeError(f"coordinates must be real, got {field.dtype}")
    args.check_rank(x, field.shape[1:])
    if len(field) != x.ndim or field.dtype.char not in args.REALS:
        raise RuntimeError(
            f"coordinates must be integers, float32 or float64 of shape ({x.ndim}, ...), "
            f"got {field.dtype} of shape {field.shape}"
        )
    fill, out = args.fill_value(cval, x), args.output_array(output, x, field.shape[1:])
    return produce(geometry.at_coordinates, x, out, method, fill, field)


def shift(
    input: Any,
    shift: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Array:
    """Move an array's content toward higher indices.

    Parameters
    ----------
    input : array_like
        Of any rank.
    shift : float or sequence of floats
        In pixels, for all axes or for each.
    output, order, mode, cval, prefilter
        As in `affine_transform`.

    Returns
    -------
    ndarray
        Of the input's shape.

    Examples
    --------
    >>> from cann_ops import ndimage
    >>> ndimage.shift([2.0, 4, 8], 0.5, order=1, mode="nearest")
    array([2., 3., 6.])
    """
    method, x = args.method_of(order, mode, prefilter), args.input_array(input)
    args.check_rank(x, x.shape)
    lines = [
        Affine1D(offset=-args.real_number("shift", distance))
        for distance in args.for_each_axis("shift", shift, x.ndim)
    ]
    fill, out = args.fill_value(cval, x), args.output_array(output, x, x.shape)
    return produce(geometry.along_axes, x, out, method, fill, lines)


def zoom(
    input: Any,
    zoom: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> Array:
    """Resize by a factor.

    Parameters
    ----------
    input : array_like
        Of any rank.
    zoom : float or sequence of floats
        For all axes or for each. A length becomes `round(length * zoom)`.
    output, order, mode, cval, prefilter
        As in `affine_transform`.
    grid_mode : bool
        Whether the outer edges of the outermost pixels stay in place, or else their centres.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> from cann_ops import ndimage
    >>> ndimage.zoom([0, 1, 2], 3, order=0, mode="nearest", grid_mode=True)
    array([0, 0, 0, 1, 1, 1, 2, 2, 2])
    """
    method, x = args.method_of(order, mode, prefilter), args.input_array(input)
    args.check_rank(x, x.shape)
    factors = args.for_each_axis("zoom", zoom, x.ndim)
    shape = geometry.zoomed(x.shape, factors)
    fill, out = args.fill_value(cval, x), args.output_array(output, x, shape)
    if prefilter and all(factor == 1 for factor in factors):
        if out.dtype.kind not in "iu" or out.dtype == x.dtype:
            copy_into(out, x)
            return out
    elif grid_mode and mode in ("constant", "wrap"):
        args.warn(
            f"It is recommended to use mode = grid-{mode} instead of {mode} when grid_mode is True."
        )
    lines = [
        geometry.stretch(old, new, bool(grid_mode)) for old, new in zip(x.shape, shape, strict=True)
    ]
    return produce(geometry.along_axes, x, out, method, fill, lines)


def rotate(
    input: Any,
    angle: float,
    axes: Any = (1, 0),
    reshape: bool = True,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Array:
    """Rotate an array about its centre.

    Parameters
    ----------
    input : array_like
        Of two axes or more.
    angle : float
        In degrees; anticlockwise when the lower of `axes` points down and the higher to the right.
    axes : two ints
        The plane of the rotation, in either order.
    reshape : bool
        Whether the result is sized to hold all of the input, or else keeps its shape.
    output, order, mode, cval, prefilter
        As in `affine_transform`.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> from cann_ops import ndimage
    >>> ndimage.rotate([[1, 2, 3], [4, 5, 6]], 90)
    array([[3, 6],
           [2, 5],
           [1, 4]])
    """
    x = args.input_array(input)
    plane = args.rotation_plane(axes, x.ndim)
    method = args.method_of(order, mode, prefilter)
    if not isinstance(angle, float | int) and np.ndim(angle):
        raise ValueError(f"angle must be one number, got shape {np.shape(angle)}")
    cosine, sine = geometry.cosine_and_sine(args.real_number("angle", angle))
    if reshape and math.isnan(cosine):
        raise ValueError(f"angle must be finite, got {angle}")
    shape, rows = geometry.rotated(x.shape, plane, cosine, sine, bool(reshape))
    fill, out = args.fill_value(cval, x), args.output_array(output, x, shape)
    return produce(geometry.in_planes, x, out, method, fill, plane, rows)
