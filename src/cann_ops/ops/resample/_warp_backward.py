"""The gradients of a linear warp."""

import math
from typing import NamedTuple

import numpy as np

from ..._core import Array, computed_type, copy_into, kernels, native, readable, threads_for
from ..._core.contracts import Coords, SampleParams
from ..._core.plan import Method, by_transform
from ..._inputs import arguments as args
from ..._inputs import sampling
from ..._inputs.arguments import Input
from ..._inputs.warp_checks import check_warp_shapes, fill_elements


class WarpGradients(NamedTuple):
    x: Array | None
    matrix: Array | None
    displacement: Array | None


def _less_fill(x: Array, fill: Array | None, dims: int) -> Array:
    """Subtract a finite fill, so that slopes against zero padding equal those against the fill."""
    if fill is None or not (fill := np.where(np.isfinite(fill), fill, 0)).any():
        return native(x)
    with np.errstate(over="ignore"):
        lowered: Array = np.subtract(x, fill[..., *[None] * dims], dtype=computed_type(x.dtype))
    return lowered


def _with_fill_nans(incoming: Array, x: Array, coords: Coords, fill: Array | None) -> Array:
    """The incoming gradient, set to NaN where it is nonzero and a non-finite fill has weight."""
    if fill is None or (finite := np.isfinite(fill)).all():
        return incoming
    dims, reached = x.ndim - 2, np.empty((len(x), 1, *incoming.shape[2:]), x.dtype)
    field = None if coords.field is None else coords.field[0]
    zeros, nan = np.broadcast_to(x.dtype.type(0), (len(x), 1, *x.shape[2:])), np.array(np.nan)
    by_transform(Method("linear"), 2, dims, coords.matrices, field, True).run(zeros, nan, reached)
    is_nan = np.isnan(reached) & ~finite[..., *[None] * dims] & (incoming != 0)
    return np.where(is_nan, np.array(np.nan, computed_type(incoming.dtype)), incoming)


def _input_gradient(grad_output: Array, x: Array, coords: Coords, params: SampleParams) -> Array:
    sums = np.empty(x.shape, computed_type(x.dtype))
    threads = threads_for(6 * grad_output.size + sums.nbytes / 16)
    kernels.sample_backward.input_gradient(grad_output, sums, coords, params, threads)
    return sums


def _position_gradients(
    grad_output: Array, x: Array, coords: Coords, params: SampleParams, wants_field: bool
) -> tuple[Array, Array | None]:
    """The gradients of the matrices, and of the displacement that all batch items share."""
    threads, dims = threads_for(4 * grad_output.size), x.ndim - 2
    run = kernels.sample_backward.transform_gradient
    if not wants_field:
        return run(grad_output, x, coords, None, params, threads).sum(axis=1), None
    matrices = np.empty((len(x), dims, dims + 1))
    part = total = np.empty((1, dims, *grad_output.shape[2:]), computed_type(x.dtype))
    for n in range(len(x)):
        item = slice(n, n + 1)
        own = coords if coords.matrices is None else coords._replace(matrices=coords.matrices[item])
        part = np.empty_like(total) if n == 1 else part
        matrices[n] = run(grad_output[item], x[item], own, part, params, threads).sum(axis=1)
        if n:
            total += part
    return matrices, total[0]


def _in_type_of(array: Array, gradient: Array) -> Array:
    gradient = gradient.reshape(array.shape)
    if gradient.dtype == array.dtype:
        return gradient
    result = args.gradient_like(array, gradient.dtype)
    copy_into(result, gradient)
    return result


def warp_backward(
    grad_output: Array,
    x: Array,
    *,
    matrix: Array | None = None,
    displacement: Array | None = None,
    padding_mode: str = "zeros",
    fill: Input = 0,
    wanted: tuple[bool, bool, bool] = (True, True, True),
) -> WarpGradients:
    """Channels are first, and the matrix is affine without its last row, or a stack of such.

    A gradient is None if it is not wanted or its argument is absent. The matrix's is float64.
    """
    args.float_type("x", x.dtype)
    sampling.check_choice("padding_mode", padding_mode, sampling.PADDINGS)
    if matrix is None and displacement is None:
        raise ValueError("give matrix, displacement or both; got neither")
    if matrix is not None and (matrix.ndim < 2 or matrix.shape[-2] != matrix.shape[-1] - 1):
        raise ValueError(f"matrix must have shape (..., k, k + 1), got {matrix.shape}")
    forward = check_warp_shapes(
        x.shape,
        x.dtype,
        None if matrix is None else matrix.shape,
        None if displacement is None else displacement.shape,
        None if matrix is None else grad_output.shape[-matrix.shape[-2] :],
        padding_mode,
    )
    args.check_shape("grad_output", grad_output.shape, forward.shape, " like the forward result")
    elements = fill_elements(fill, forward.dtype, forward.channels)
    wants_matrix = wanted[1] and matrix is not None
    wants_field = wanted[2] and displacement is not None
    dims, batch = forward.dims, len(matrix) if matrix is not None and matrix.ndim == 3 else 1
    grad_x = grad_matrix = grad_field = None
    if grad_output.size:
        items = batch, math.prod(forward.channels) // batch
        incoming = readable(grad_output).reshape(*items, *forward.points)
        coords = Coords(
            None if displacement is None else readable(displacement)[None],
            order=(*range(dims),),
            matrices=None if matrix is None else np.array(matrix, np.float64, order="C", ndmin=3),
        )
        params = SampleParams("linear", padding_mode, double_positions=True, exact_weights=True)
        if wanted[0]:
            grad_x = _input_gradient(incoming, x.reshape(*items, *forward.spatial), coords, params)
        if wants_matrix or wants_field:
            outside = None
            if elements.any() and padding_mode == "zeros":
                outside = np.broadcast_to(elements, forward.channels).reshape(items)
            lowered = _less_fill(x.reshape(*items, *forward.spatial), outside, dims)
            grad_matrix, grad_field = _position_gradients(
                _with_fill_nans(incoming, lowered, coords, outside),
                lowered,
                coords,
                params,
                wants_field,
            )

    def finished(is_wanted: bool, array: Array | None, gradient: Array | None) -> Array | None:
        if array is None or not is_wanted:
            return None
        return _in_type_of(array, np.zeros(array.shape) if gradient is None else gradient)

    return WarpGradients(
        finished(wanted[0], x, grad_x),
        finished(wants_matrix, None if matrix is None else np.empty(matrix.shape), grad_matrix),
        finished(wants_field, displacement, grad_field),
    )
