"""The Gaussian filters."""

import operator
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._core import Array, copy_into, native, native_type, overlap, write_back
from .._core.plan.exact import correlate
from . import _arguments as args

FILTER_BOUNDARIES = args.BOUNDARIES | {"constant": "zeros", "wrap": "wrap"}
LEAST_SIGMA = 1e-15  # gaussian_filter leaves an axis alone up to this.
_MAX_RADIUS = 1 << 24


class Pass(NamedTuple):
    axis: int
    weights: Array  # as `correlate` takes them
    is_odd: bool
    boundary: str


def _pass(axis: int, sigma: Any, order: Any, mode: Any, radius: Any, truncate: Any) -> Pass:
    reach = truncate * float(sigma) + 0.5
    radius = int(reach) if radius is None else radius
    if not isinstance(radius, Integral) or not 0 <= int(radius) <= _MAX_RADIUS:
        raise ValueError(
            f"Radius must be a nonnegative integer of at most {_MAX_RADIUS}, got {radius!r}; "
            "by default it is truncate times sigma"
        )
    order = operator.index(order) if order != 0 else 0
    sigma = int(sigma) if isinstance(sigma, np.integer) else sigma  # A narrow type would overflow.
    if order < 0:
        raise ValueError(f"order must not be negative, got {order}")
    args.boundary_mode(mode)
    variance, offsets = sigma * sigma, np.arange(int(radius), -int(radius) - 1, -1)
    bell = np.exp(-0.5 / variance * offsets**2)
    # Each derivative multiplies the bell by the next Hermite polynomial.
    before, weights, slope = 0.0, bell / bell.sum(), -1 / np.float64(variance)
    for k in range(order):
        before, weights = weights, offsets * slope * weights + k * slope * before
    half = np.array(weights[: int(radius) + 1], np.float64)
    return Pass(axis, half, order % 2 == 1, FILTER_BOUNDARIES[mode])


def passes_of(
    axes: Iterable[int], sigmas: list[Any], orders: list[Any], modes: Sequence[Any],
    radii: list[Any], truncate: Any,
) -> list[Pass]:  # fmt: skip
    settings = zip(axes, sigmas, orders, modes, radii, strict=True)
    return [_pass(*each, truncate) for each in settings if each[1] > LEAST_SIGMA]


def smooth(x: Array, out: Array, passes: list[Pass], cval: complex) -> Array:
    """As in SciPy, each pass stores its result in the output's type."""
    args.check_types(x, out)
    if not passes:
        copy_into(out, x)
    if not (passes and out.size):
        return out
    x, target = native(args.as_numbers(x)), out
    if not out.dtype.isnative or (x.dtype.kind == "c" and overlap(x, out)):
        target = np.empty_like(out, native_type(out.dtype))
    parts = [(x.real, args.as_numbers(target.real), cval.real)]
    if x.dtype.kind == "c":
        parts.append((x.imag, target.imag, cval.imag))
    for source, written, fill in parts:
        for axis, weights, is_odd, boundary in passes:
            correlate(source, written, axis, weights, is_odd, boundary, fill)
            source = written
    write_back(out, target)
    return out


def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Array:
    """Blur an array with a Gaussian, or with one of its derivatives.

    The axes are filtered in turn, and each result is stored in the output's type. Integers are
    therefore truncated once for each axis.

    Parameters
    ----------
    input : array_like
        Of any rank.
    sigma : float or sequence
        The standard deviation in pixels. An axis for which it is 0 is left alone.
    order : int or sequence
        Which derivative of the Gaussian to use.
    output : ndarray or dtype, optional
        The array to fill, which may be the input, or the result's type. By default the input's.
    mode : str or sequence
        As in `affine_transform`, except that "constant" acts as "grid-constant", and "wrap" as
        "grid-wrap".
    cval : scalar
        The value outside, under a constant mode.
    truncate : float
        How many standard deviations the filter reaches to each side.
    radius : int or sequence, optional
        How many pixels it reaches instead.
    axes : int or sequence, optional
        The axes to filter, by default all. The other sequences have one value for each of these.

    Returns
    -------
    ndarray
        Of the input's shape.

    Examples
    --------
    >>> from cann_ops import ndimage
    >>> ndimage.gaussian_filter([[0, 0, 90], [0, 0, 90]], 1)
    array([[ 5, 26, 57],
           [ 5, 26, 57]])
    """
    x = args.input_array(input)
    if axes is None:
        axes = range(x.ndim)
    elif not np.iterable(axes) and not np.isscalar(axes):
        raise ValueError(f"axes must be an integer, a sequence of integers or None, got {axes!r}")
    given = [operator.index(axis) for axis in (axes if np.iterable(axes) else [axes])]
    if not all(-x.ndim <= axis < x.ndim for axis in given):
        raise np.exceptions.AxisError(
            f"an axis in {given} is out of range for the input's {x.ndim}"
        )
    chosen = [axis % x.ndim for axis in given]
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"axes must be unique, got {given}")
    settings = {"sigma": sigma, "order": order, "mode": mode, "radius": radius}
    sigmas, orders, modes, radii = (args.for_each_axis(*s, len(chosen)) for s in settings.items())
    passes = passes_of(chosen, sigmas, orders, modes, radii, truncate)
    return smooth(x, args.output_array(output, x, x.shape), passes, args.fill_value(cval, x))


def gaussian_filter1d(
    input: Any,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Array:
    """`gaussian_filter` along one axis.

    Parameters
    ----------
    input : array_like
        Of any rank.
    sigma : float
        The standard deviation in pixels, which must not be 0.
    axis : int
    order, output, mode, cval, truncate, radius
        As in `gaussian_filter`, but not sequences.

    Returns
    -------
    ndarray
        Of the input's shape.

    Examples
    --------
    >>> from cann_ops import ndimage
    >>> ndimage.gaussian_filter1d([0.0, 0.0, 1.0], 1).round(2)
    array([0.06, 0.3 , 0.64])
    """
    x = args.input_array(input)
    axis = normalize_axis_index(operator.index(axis), x.ndim)
    passes = [_pass(axis, sigma, order, mode, radius, truncate)]
    return smooth(x, args.output_array(output, x, x.shape), passes, args.fill_value(cval, x))
