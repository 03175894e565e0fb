"""The gradients of deform_conv2d."""

import math
from collections.abc import Collection
from typing import NamedTuple

from ..._core import Array, Shape, clear, copy_into, kernels, threads_for
from ..._inputs import arguments as args
from ..._inputs.arguments import Input, PaddingLike, PairLike, Result
from .._memory import Scratch, channels_first, scratch_bytes
from . import _conv2d_layouts as layouts
from ._conv2d_plan import Plan, as_optional, plan_call


class DeformConv2dGradients(NamedTuple):
    x: Result
    offset: Result
    weight: Result
    bias: Result
    mask: Result


class BackwardPlan(NamedTuple):
    """Its `wide` depends on the CPU level, so unlike the forward plan it is not cached."""

    forward: Plan
    band: int  # channels
    wide: bool  # whether a band has enough channels to vectorise over them

    def packed_shape(self, channel_lanes: bool) -> Shape:
        """[groups, bands of a group, kh, kw, panels of a band, Cout / groups, panel width]."""
        plan, band = self.forward, self.band
        outputs, inputs, height, width = plan.weight_shape
        panel = kernels.deform.panel_width(band, plan.computed.itemsize) if channel_lanes else band
        panels = -(-band // panel)
        return plan.groups, inputs // band, height, width, panels, outputs // plan.groups, panel

    @property
    def workspace(self) -> int:
        """The bytes for the weights in both packings, x's gradient and the repacked x."""
        plan = self.forward
        shapes = self.packed_shape(False), self.packed_shape(True), plan.x_shape
        return sum(scratch_bytes(shape, plan.computed) for shape in shapes) + plan.repacked_bytes


def plan_backward(plan: Plan) -> BackwardPlan:
    # Narrow bands give more parallel tasks, but each band computes the sampling positions again.
    shared = math.gcd(plan.weight_shape[1], plan.x_shape[1] // plan.offset_groups)
    band = next((band for band in (32, 48, 16, 40, 24) if shared % band == 0), shared)
    wide = kernels.deform.is_wide_band(band, plan.computed.itemsize, False)
    return BackwardPlan(plan, band, wide)


def _pack_transposed(plan: BackwardPlan, weight: Array, lanes: bool, scratch: Scratch) -> Array:
    """Pack the weights as [bands, taps, panels of a band, Cout / groups, panel width]."""
    packed = scratch.take(plan.packed_shape(lanes), plan.forward.computed)
    groups, bands, height, width, _, outputs, _ = packed.shape
    source = weight.reshape(groups, outputs, bands, plan.band, height, width)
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
    """Fill `results`, which is keyed by gradient name. They must not overlap any other array."""
    if not grad_output.size:
        for array in results.values():
            clear(array)
        return
    kernel, last, backward = kernels.deform_backward, plan.channels_last, plan_backward(plan)
    band, wide = backward.band, backward.wide
    params = layouts.read_params(plan, offset, mask, plan.groups)
    threads = threads_for(plan.nanoseconds)
    incoming = layouts.read_rows(plan, grad_output)
    rows = {
        name: layouts.as_rows(results[name], last)
        for name in ("offset", "weight", "mask")
        if name in results
    }
    if last:
        weight = channels_first(weight)
    packed, scratch = None, Scratch(workspace)

    if "bias" in results:
        kernel.bias_gradient(incoming, results["bias"], threads_for(incoming.size / 2))
    if rows:
        bands, channel_lanes = layouts.read_bands(plan, x, band, wide, scratch)
        if "weight" in rows:
            kernel.weight_gradient(incoming, bands, channel_lanes, params, rows["weight"], threads)
        if "offset" in rows or "mask" in rows:
            packed = _pack_transposed(backward, weight, channel_lanes, scratch)
            wanted = rows.get("offset"), rows.get("mask")
            kernel.offset_gradients(
                incoming, bands, channel_lanes, params, packed, *wanted, threads
            )
            if channel_lanes != wide:  # The input gradient needs the other packing.
                packed = None
        del bands
    if "x" in results:
        if packed is None:
            packed = _pack_transposed(backward, weight, wide, scratch)
        grad_x = channels_first(results["x"]) if last else results["x"]
        result = layouts.as_bands(grad_x, band)
        if wide:
            sums = scratch.take(result.shape, plan.computed)
        else:
            sums = layouts.as_bands(scratch.take(plan.x_shape, plan.computed), band)
        kernel.input_gradient(incoming, sums, wide, params, packed, threads)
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
