"""The gradients of deform_conv2d."""

import math
from collections.abc import Collection
from typing import NamedTuple

from ..._core import Array, Shape, clear, copy_into, kernels, threads_for
from ..._inputs import arguments as args
from ..._inputs.arguments import Input, PaddingLike, PairLike, Result
from .._memory import Scratch, channels_first, scratch_bytes
from . import _conv2d_layouts as layouts
from ._conv2d_plan import Plan, as_optional, is_wide, plan_call


class DeformConv2dGradients(NamedTuple):
    x: Result
    offset: Result
    weight: Result
    bias: Result
    mask: Result


def _band(plan: Plan) -> int:
    """Bands own the sums, so narrow ones make more tasks; but each repeats the geometry."""
    shared = math.gcd(plan.weight_shape[1], plan.x_shape[1] // plan.offset_groups)
    return next((band for band in (32, 48, 16, 40, 24) if shared % band == 0), shared)


def _packed_shape(plan: Plan, band: int, channel_lanes: bool) -> Shape:
    outputs, inputs, height, width = plan.weight_shape
    groups, each = plan.groups, outputs // plan.groups
    columns = kernels.deform.panel_width(band, plan.computed.itemsize) if channel_lanes else band
    return groups, inputs // band, height, width, -(-band // columns), each, columns


def workspace_for(plan: Plan) -> int:
    """For the weights in both orders, x's repacked copy, and the sums of its gradient."""
    shapes = [_packed_shape(plan, _band(plan), lanes) for lanes in (False, True)]
    size = sum(scratch_bytes(shape, plan.computed) for shape in [*shapes, plan.x_shape])
    return size + plan.repacked_bytes


def _pack_transposed(
    plan: Plan, weight: Array, band: int, channel_lanes: bool, scratch: Scratch
) -> Array:
    """The weights as [bands, taps, panels of the band, Cout / groups, NR]."""
    outputs, inputs, height, width = plan.weight_shape
    groups, each = plan.groups, outputs // plan.groups
    packed = scratch.take(_packed_shape(plan, band, channel_lanes), plan.computed)
    source = weight.reshape(groups, each, inputs // band, band, height, width)
    layouts.fill_panels(packed, source.transpose(0, 2, 4, 5, 1, 3), axis=4)
    return packed.reshape(-1, height * width, *packed.shape[4:])


def run(
    plan: Plan,
    grad_output: Array,
    x: Array,
    offset: Array,
    weight: Array,
    mask: Array | None,
    results: dict[str, Array],
    workspace: Array | None = None,
) -> None:
    """Fill the results, which are named as the gradients are and meet no other array."""
    if not grad_output.size:
        for array in results.values():
            clear(array)
        return
    kernel, last, band = kernels.deform_backward, plan.channels_last, _band(plan)
    taps = layouts.read_taps(plan, offset, mask, plan.groups)
    threads = threads_for(plan.nanoseconds)
    incoming = layouts.read_rows(plan, grad_output)
    rows = {
        name: layouts.as_rows(results[name], last)
        for name in ("offset", "weight", "mask")
        if name in results
    }
    if last:
        weight = channels_first(weight)
    wide = is_wide(band, plan.computed, forward=False)
    packed, scratch = None, Scratch(workspace)

    if "bias" in results:
        kernel.bias_gradient(incoming, results["bias"], threads_for(incoming.size / 2))
    if rows:
        bands = layouts.read_bands(plan, x, band, scratch, forward=False)
        if "weight" in rows:
            kernel.weight_gradient(incoming, bands, taps, rows["weight"], threads)
        if "offset" in rows or "mask" in rows:
            channel_lanes = wide and bands.strides[4] == bands.itemsize
            packed = _pack_transposed(plan, weight, band, channel_lanes, scratch)
            wanted = rows.get("offset"), rows.get("mask")
            kernel.offset_gradients(incoming, bands, taps, packed, *wanted, threads)
            if channel_lanes != wide:
                packed = None
        del bands
    if "x" in results:
        if packed is None:
            packed = _pack_transposed(plan, weight, band, wide, scratch)
        grad_x = channels_first(results["x"]) if last else results["x"]
        result = layouts.as_bands(grad_x, band)
        if wide:
            sums = scratch.take(result.shape, plan.computed)
        else:
            sums = layouts.as_bands(scratch.take(plan.x_shape, plan.computed), band)
        kernel.input_gradient(incoming, sums, taps, packed, threads)
        copy_into(result, sums)


def deform_conv2d_backward(
    grad_output: Input,
    x: Input,
    offset: Input,
    weight: Input,
    bias: Input | None = None,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    mask: Input | None = None,
    *,
    channels_last: bool | None = None,
    wrt: Collection[str] | None = None,
) -> DeformConv2dGradients:
    """Compute the gradients of `deform_conv2d`.

    Parameters
    ----------
    grad_output : array_like or Tensor
        The gradient of the result, with its shape.
    x, offset, weight, bias, stride, padding, dilation, mask, channels_last
        As for `deform_conv2d`.
    wrt : collection of {"x", "offset", "weight", "bias", "mask"}, optional
        The gradients to compute; all by default.

    Returns
    -------
    named tuple (x, offset, weight, bias, mask)
        Each has its input's shape and type, or is None if it was not asked for or has no input.

    Examples
    --------
    >>> x, offset, weight = [[[[2.0, 4.0]]]], [[[[0.0, 0.0]], [[0.5, 0.5]]]], [[[[1.0]]]]
    >>> deform_conv2d_backward([[[[1.0, 1.0]]]], x, offset, weight, wrt=["weight"]).weight
    array([[[[5.]]]])
    """
    incoming = args.as_real_array("grad_output", grad_output)
    array, offsets = args.as_array("x", x), args.as_real_array("offset", offset, kinds="iuf")
    weights = args.as_real_array("weight", weight)
    biases, masks = as_optional("bias", bias), as_optional("mask", mask)
    last = args.is_channels_last(
        channels_last, x=x, offset=offset, weight=weight, mask=mask, grad_output=grad_output
    )
    names = DeformConv2dGradients._fields
    wanted = args.wanted_fields(wrt, names)
    plan = plan_call(array, offsets, weights, biases, masks, stride, padding, dilation, last)
    args.check_shape("grad_output", incoming.shape, plan.shape, " like the forward result")
    results = {
        name: args.gradient_like(value, plan.computed)
        for name, value in zip(names, (array, offsets, weights, biases, masks), strict=True)
        if value is not None and name in wanted
    }
    run(plan, incoming, array, offsets, weights, masks, results)
    return DeformConv2dGradients._make(
        args.result(results[name], None, grad_output, like) if name in results else None
        for name, like in zip(names, (x, offset, weight, bias, mask), strict=True)
    )
