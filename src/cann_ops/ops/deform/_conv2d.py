"""deform_conv2d."""

from ..._core import Array, copy_into, kernels, overlap, safe_output, threads_for, write_back
from ..._inputs import arguments as args
from ..._inputs.arguments import Input, Output, PaddingLike, PairLike, Result
from .._memory import Scratch, channels_first
from . import _conv2d_layouts as layouts
from ._conv2d_plan import Plan, as_optional, packed_shape, plan_call


def pack_weight(plan: Plan, weight: Array, scratch: Scratch) -> Array:
    """Put the weights in the order in which the kernel reads them: band, tap, then channel."""
    outputs, inputs, height, width = plan.weight_shape
    band, groups = plan.band, plan.groups
    shape = packed_shape(plan)
    packed = scratch.take(shape, plan.computed)
    if plan.channels_last:
        weight = channels_first(weight)
    if plan.depthwise:
        source = weight.reshape(-1, band, height, width).transpose(0, 2, 3, 1)
        copy_into(packed.reshape(source.shape), source)
    else:
        source = weight.reshape(groups, outputs // groups, inputs // band, band, height, width)
        panels = packed.reshape(*shape[:2], inputs // band, height, width, band, shape[3])
        layouts.fill_panels(panels, source.transpose(0, 2, 4, 5, 3, 1), axis=1)
    return packed


def run_packed(
    plan: Plan,
    x: Array,
    offset: Array,
    packed: Array,
    bias: Array | None,
    mask: Array | None,
    out: Array,
    columns_out: Array | None,
    scratch: Scratch,
) -> None:
    """The result must not be empty, and the bias must be a copy in the compute type."""
    # The kernel steps through all the pixels of an output image with one stride.
    row = 1 if plan.channels_last else 2
    usable = out.flags.c_contiguous or out.strides[row] == out.shape[row + 1] * out.strides[row + 1]
    target = safe_output(out, x, offset, mask, usable=usable)
    columns = None
    if columns_out is not None:
        columns = safe_output(columns_out, x, offset, mask, usable=columns_out.flags.c_contiguous)
    wide = kernels.deform.is_wide_band(plan.band, plan.computed.itemsize, True)
    kernels.deform.convolve_all(
        *layouts.read_bands(plan, x, plan.band, wide, scratch),
        layouts.read_params(plan, offset, mask, len(packed)),
        packed,
        bias,
        layouts.as_rows(target, plan.channels_last),
        None if columns is None else columns.reshape(*columns.shape[:2], -1).transpose(0, 2, 1),
        threads_for(plan.nanoseconds),
    )
    write_back(out, target)
    if columns_out is not None and columns is not None:
        write_back(columns_out, columns)


def run(
    plan: Plan,
    x: Array,
    offset: Array,
    weight: Array,
    bias: Array | None,
    mask: Array | None,
    out: Array,
    columns_out: Array | None,
    workspace: Array | None = None,
) -> None:
    if not out.size:
        if columns_out is not None and columns_out.size:
            raise ValueError("columns_out needs a weight with an output channel, got none")
        return
    scratch = Scratch(workspace)
    packed = pack_weight(plan, weight, scratch)
    bias = None if bias is None else bias.astype(plan.computed)
    run_packed(plan, x, offset, packed, bias, mask, out, columns_out, scratch)


def deform_conv2d(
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
    out: Output | None = None,
    columns_out: Output | None = None,
) -> Result:
    """Convolve with taps that move by an offset, as torchvision's ``deform_conv2d`` does.

    Groups and offset groups (G) follow from the shapes. To use one weight many times, see
    `DeformConv2d`.

    Parameters
    ----------
    x : array_like or Tensor
        ``(N, Cin, H, W)``, of a float type.
    offset : array_like or Tensor
        ``(N, 2 * G * kh * kw, Ho, Wo)``: (dy, dx) in pixels for each tap, taps row by row.
    weight : array_like or Tensor
        ``(Cout, Cin / groups, kh, kw)``.
    bias : array_like or Tensor, optional
        ``(Cout,)``.
    stride, padding, dilation : int or (int, int)
        As for a plain convolution. Padding may also be ``((top, bottom), (left, right))``.
    mask : array_like or Tensor, optional
        ``(N, G * kh * kw, Ho, Wo)``: a factor on each sample.
    channels_last : bool, optional
        Whether `x`, `offset`, `weight`, `mask` and the result have their second axis last. By
        default a Tensor's format decides.
    out : ndarray or Tensor, optional
        Takes the result.
    columns_out : ndarray or Tensor, optional
        Takes the samples, mask applied: ``(N, Ho * Wo, kh * kw, Cin)``, of `x`'s type.

    Returns
    -------
    ndarray or Tensor
        ``(N, Cout, Ho, Wo)``, of `x`'s type.

    Examples
    --------
    >>> half_right = [[[[0.0, 0.0]], [[0.5, 0.5]]]]
    >>> deform_conv2d([[[[2.0, 4.0]]]], half_right, [[[[1.0]]]])
    array([[[[3., 2.]]]])
    """
    array, offsets = args.as_array("x", x), args.as_real_array("offset", offset, kinds="iuf")
    weights = args.as_real_array("weight", weight)
    biases, masks = as_optional("bias", bias), as_optional("mask", mask)
    last = args.is_channels_last(
        channels_last, x=x, offset=offset, weight=weight, mask=mask, out=out
    )
    planned = plan_call(array, offsets, weights, biases, masks, stride, padding, dilation, last)
    result = args.output("out", out, planned.shape, planned.dtype)
    columns = None
    if columns_out is not None:
        columns = args.output("columns_out", columns_out, planned.columns_shape, planned.dtype)
        if out is not None and overlap(
            args.as_array("out", out), args.as_array("out", columns_out)
        ):
            raise ValueError("columns_out must not overlap out, but they share memory")
    run(planned, array, offsets, weights, biases, masks, result, columns)
    if columns is not None:
        args.result(columns, columns_out, x)
    return args.result(result, out, x, like=x)
