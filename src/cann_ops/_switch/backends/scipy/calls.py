"""SciPy's functions, for the calls where we reproduce its results.

Each takes a `Check` of the cost, followed by the parameters of its SciPy namesake. It raises
NotServed, or returns a function that does the work. Nothing is written until that is called.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special  # type: ignore[import-untyped]

from cann_ops._core import Array, DType, Shape, can_hold, is_below, native
from cann_ops._core.plan import Method
from cann_ops._core.plan.planner import count_mixed_axes
from cann_ops.ndimage import _gaussian
from cann_ops.ndimage import _geometry as geometry
from cann_ops.ndimage._arguments import REALS, NotServed, matrix_rows
from cann_ops.ndimage._filters import filter_into, prefilter_boundary
from cann_ops.ndimage._results import produce

from . import arguments as given
from .costs import FIELD, FILTER, GAUSSIAN, MATRIX, TABLES, Check

Work = Callable[[], Array]
_LINEAR = Method("linear", "border")


def _result(output: Any, shape: Shape, dtype: DType) -> Array:
    return np.asarray(output) if type(output) in given.ARRAYS else np.empty(shape, dtype)


def _resampling(
    x: Array, output: Any, shape: Shape, method: Method, cval: Any, filtered: Shape, *route: Any
) -> Work:
    """`route` is a function of `geometry`, followed by its last arguments."""
    dtype, picks = given.result_type(x, output, shape), method.filter == "nearest"
    fill = given.fill(cval, x, dtype, method)
    prefilters = method.is_spline and method.prefilters
    if prefilters:
        given.check_prefilter(filtered, int(method.filter[-1]), method.boundary)
    if not (prefilters and output is x):
        given.check_apart(output, x)
    values = given.checked_values(x, dtype, not picks)

    def work() -> Array:
        out = produce(route[0], values, _result(output, shape, dtype), method, fill, *route[1:])
        if picks and x.dtype.kind in "fc":
            out += 0  # SciPy adds each picked value to 0, which loses the sign of a zero.
        return out

    return work


def affine_transform(
    check: Check, input: Any, matrix: Any, offset: Any, output_shape: Any, output: Any, order: Any,
    mode: Any, cval: Any, prefilter: Any,
) -> Work:  # fmt: skip
    method, rank = given.method(order, mode, prefilter), input.ndim
    if output_shape is None:
        shape = output.shape if type(output) in given.ARRAYS else input.shape
    else:
        shape = given.lengths("output_shape", output_shape)
    check(MATRIX, input, shape, rank, order, method)
    matrix = given.matrix(matrix, rank, len(shape))
    offsets = given.numbers("offset", offset, rank) if matrix.shape[-1] == len(shape) else 0
    rows = geometry.squared(matrix_rows(matrix, offsets, rank, len(shape)))
    route: tuple[Any, ...] = geometry.through_matrix, rows
    if matrix.ndim == 1:
        route = geometry.along_axes, geometry.diagonal(rows)
    if not count_mixed_axes(rows):
        check(TABLES, input, shape, rank, order, method)
    return _resampling(input, output, shape, method, cval, input.shape, *route)


def map_coordinates(
    check: Check, input: Any, coordinates: Any, output: Any, order: Any, mode: Any, cval: Any,
    prefilter: Any,
) -> Work:  # fmt: skip
    method = given.method(order, mode, prefilter)
    shape = given.coordinate_rows(coordinates, input.ndim)
    check(FIELD, input, shape, input.ndim, order, method)
    if input.ndim > 3:
        raise NotServed("coordinates in more than three axes")
    field = np.asarray(coordinates)
    if field.dtype.char not in REALS or field.dtype.kind == "b":
        raise NotServed(f"coordinates of {field.dtype}")
    given.check_apart(output, field)
    field = native(field)
    if method.boundary != "hard" and not is_below(field, given.FAR):
        raise NotServed("NaN, infinity or a huge value in the coordinates")
    route = geometry.at_coordinates, field
    return _resampling(input, output, shape, method, cval, input.shape, *route)


def rotate(
    check: Check, input: Any, angle: Any, axes: Any, reshape: Any, output: Any, order: Any,
    mode: Any, cval: Any, prefilter: Any,
) -> Work:  # fmt: skip
    method = given.method(order, mode, prefilter)
    check(MATRIX, input, input.shape, 2, order, method)
    is_pair = isinstance(axes, list | tuple) and len(axes) == 2
    if not is_pair or isinstance(angle, list | tuple | np.ndarray):
        raise NotServed("a bad or unusual angle or plane")
    plane = tuple(sorted(given.axis("axis", axis, input.ndim) for axis in axes))
    if plane[0] == plane[1]:
        raise NotServed("a bad or unusual angle or plane")
    (angle,) = given.numbers("angle", angle, 1)
    cosine, sine = float(special.cosdg(angle)), float(special.sindg(angle))
    shape, rows = geometry.rotated(input.shape, plane, cosine, sine, given.flag("reshape", reshape))
    filtered = tuple(input.shape[axis] for axis in plane)
    route = geometry.in_planes, plane, rows
    return _resampling(input, output, shape, method, cval, filtered, *route)


def shift(
    check: Check, input: Any, shift: Any, output: Any, order: Any, mode: Any, cval: Any,
    prefilter: Any,
) -> Work:  # fmt: skip
    method, shape = given.method(order, mode, prefilter), input.shape
    check(TABLES, input, shape, len(shape), order, method)
    distances = given.numbers("shift", shift, len(shape))
    lines = [geometry.Affine1D(offset=-float(distance)) for distance in distances]
    return _resampling(input, output, shape, method, cval, shape, geometry.along_axes, lines)


def zoom(
    check: Check, input: Any, zoom: Any, output: Any, order: Any, mode: Any, cval: Any,
    prefilter: Any, grid_mode: Any,
) -> Work:  # fmt: skip
    method, factors = given.method(order, mode, prefilter), given.numbers("zoom", zoom, input.ndim)
    shape = geometry.zoomed(input.shape, factors)
    check(TABLES, input, shape, len(shape), order, method)
    between_edges = given.flag("grid_mode", grid_mode)
    if min(factors) <= 0:
        raise NotServed("a bad or unusual zoom")
    if prefilter and all(factor == 1 for factor in factors):
        raise NotServed("a zoom by 1, which only copies")
    if between_edges and mode in ("constant", "wrap"):
        raise NotServed(given.WARNS)
    if between_edges and input.dtype.kind == "c":
        raise NotServed("SciPy ignores grid_mode for complex data")
    lines = [
        geometry.stretch(*pair, between_edges) for pair in zip(input.shape, shape, strict=True)
    ]
    return _resampling(input, output, shape, method, cval, input.shape, geometry.along_axes, lines)


def _filtering(check: Check, x: Array, axes: Shape, order: Any, output: Any, mode: Any) -> Work:
    method, order = given.method(order, mode), int(order)
    lengths = tuple([x.shape[axis] for axis in axes])
    check(FILTER, x, lengths, len(axes), order, method)
    dtype = given.result_type(x, output, x.shape)
    if order < 2 or dtype.kind not in "fc":
        raise NotServed("a prefilter that copies or truncates")
    given.check_prefilter(lengths, order, prefilter_boundary(method.boundary))
    if output is not x:
        given.check_apart(output, x)
    values, boundary = given.checked_values(x, dtype, blends=True), method.boundary
    return lambda: filter_into(values, _result(output, x.shape, dtype), axes, order, boundary)


def spline_filter(check: Check, input: Any, order: Any, output: Any, mode: Any) -> Work:
    return _filtering(check, input, tuple(range(input.ndim)), order, output, mode)


def spline_filter1d(
    check: Check, input: Any, order: Any, axis: Any, output: Any, mode: Any
) -> Work:
    return _filtering(check, input, (given.axis("axis", axis, input.ndim),), order, output, mode)


def gaussian_filter(
    check: Check, input: Any, sigma: Any, order: Any, output: Any, mode: Any, cval: Any,
    truncate: Any, radius: Any, axes: Any,
) -> Work:  # fmt: skip
    if not isinstance(axes, list | tuple):
        axes = [*range(input.ndim)] if axes is None else [axes]
    count = len(axes)
    check(GAUSSIAN, input, input.shape, count, 0, _LINEAR)
    axes = [given.axis("axis", axis, input.ndim) for axis in axes]
    sigmas = given.numbers("sigma", sigma, count)
    orders = given.numbers("order", order, count, whole=True)
    radii = [None] * count if radius is None else given.numbers("radius", radius, count, True)
    (truncate,) = given.numbers("truncate", [truncate], 1)
    modes = mode if isinstance(mode, list | tuple) else [mode] * count
    if not (len(set(axes)) == len(modes) == count > 0 and max(sigmas) > _gaussian.LEAST_SIGMA):
        raise NotServed("bad or unusual axes, or a sigma of 0")
    for each in zip(sigmas, orders, modes, radii, strict=True):
        given.check_gaussian(*each, truncate, input.size)
    dtype = given.result_type(input, output, input.shape)
    if output is not input:
        given.check_apart(output, input)
    fill = given.fill(cval, input, dtype, _LINEAR)
    whole = dtype.kind in "iu" and np.can_cast(input.dtype, dtype) and can_hold(dtype, fill.real)
    if dtype.kind not in "fc" and (not whole or any(orders)):
        raise NotServed("a boolean result, or integers that may overflow")
    values = given.checked_values(input, dtype, True) if whole else native(np.asarray(input))
    passes = _gaussian.passes_of(axes, sigmas, orders, modes, radii, truncate)
    return lambda: _gaussian.smooth(values, _result(output, input.shape, dtype), passes, fill)


def gaussian_filter1d(
    check: Check, input: Any, sigma: Any, axis: Any, order: Any, output: Any, mode: Any, cval: Any,
    truncate: Any, radius: Any,
) -> Work:  # fmt: skip
    radii = None if radius is None else [radius]
    return gaussian_filter(
        check, input, [sigma], [order], output, [mode], cval, truncate, radii, [axis]
    )


_ALL = affine_transform, map_coordinates, rotate, shift, spline_filter, spline_filter1d, zoom
CALLS: dict[str, Callable[..., Work]] = {
    call.__name__: call for call in (*_ALL, gaussian_filter, gaussian_filter1d)
}
