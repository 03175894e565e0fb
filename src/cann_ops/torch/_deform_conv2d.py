"""The deform_conv2d operator."""

import operator
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

import cann_ops
from cann_ops.ops.deform import _conv2d_backward, _conv2d_plan
from cann_ops.torch import _dispatch, _library, _onnx, _private
from cann_ops.torch._dispatch import Pair, as_pair, fx_node, is_fx_traced, is_supported
from cann_ops.torch._memory import as_array, as_optional_array, as_result, empty, gradient_buffers
from cann_ops.torch._threads import pytorch_threads

_OPSET = 19  # The first that has DeformConv.


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | Pair = (1, 1),
    padding: int | Pair = (0, 0),
    dilation: int | Pair = (1, 1),
    mask: Tensor | None = None,
) -> Tensor:
    """Convolve with taps moved by offsets, as ``torchvision.ops.deform_conv2d`` does.

    Parameters
    ----------
    input : Tensor
        ``[N, Cin, H, W]``.
    offset : Tensor
        ``[N, 2*offset_groups*kh*kw, Ho, Wo]``: (dy, dx) in pixels for each tap.
    weight : Tensor
        ``[Cout, Cin/groups, kh, kw]``.
    bias : Tensor, optional
        ``[Cout]``.
    stride, padding, dilation : int or (int, int)
    mask : Tensor, optional
        ``[N, offset_groups*kh*kw, Ho, Wo]``: a factor for each tap.

    Returns
    -------
    Tensor
        ``[N, Cout, Ho, Wo]``, of `input`'s type.

    Examples
    --------
    >>> deform_conv2d(torch.ones(1, 1, 3, 3), torch.zeros(1, 18, 1, 1), torch.ones(1, 1, 3, 3))
    tensor([[[[9.]]]])
    """
    if is_fx_traced(input, offset, weight, bias, mask):
        return fx_node(deform_conv2d, input, offset, weight, bias, stride, padding, dilation, mask)
    tensors = (input, offset, weight, bias, mask)
    geometry = (as_pair(stride), as_pair(padding), as_pair(dilation))
    if not _private.falls_back():
        if _onnx.exporting():
            return _onnx_form(*tensors, *geometry)
        if is_supported(*tensors):
            return _operator(*tensors, *geometry)
        _dispatch.refuse_tangents(*tensors)

    import torchvision  # Only this fallback needs it to be installed.

    return cast(Tensor, torchvision.ops.deform_conv2d(input, offset, weight, bias, *geometry, mask))


def _fake(input: Tensor, offset: Tensor, weight: Tensor, *_: object) -> Tensor:
    return empty(input, *input.shape[:1], *weight.shape[:1], *offset.shape[2:])


def kernel(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    mask: Tensor | None,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
) -> Tensor:
    out = _fake(input, offset, weight)
    with pytorch_threads():
        cann_ops.deform_conv2d(
            as_array(input),
            as_array(offset),
            as_array(weight),
            as_optional_array(bias),
            stride,
            padding,
            dilation,
            as_optional_array(mask),
            out=as_result(out),
        )
    return out


def backward_kernel(
    grad_output: Tensor,
    wanted: Sequence[bool],
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    mask: Tensor | None,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
) -> tuple[Tensor, ...]:
    incoming, x, offsets, weights = map(as_array, (grad_output, input, offset, weight))
    biases, masks = as_optional_array(bias), as_optional_array(mask)
    plan = _conv2d_plan.plan_call(
        x, offsets, weights, biases, masks, stride, padding, dilation, False
    )
    inputs = input, offset, weight, bias, mask
    gradients, buffers = gradient_buffers(grad_output, plan.shape, wanted, *inputs)
    names = _conv2d_backward.DeformConv2dGradients._fields
    results = {name: out for name, out in zip(names, buffers, strict=True) if out is not None}
    with pytorch_threads():
        _conv2d_backward.run(plan, incoming, x, offsets, weights, masks, results)
    return gradients


def _onnx_form(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    mask: Tensor | None,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
) -> Tensor:
    _, group_channels, kernel_h, kernel_w = map(operator.index, weight.shape)
    attributes: dict[str, Any] = {
        "kernel_shape": [kernel_h, kernel_w],
        "strides": list(stride),
        "pads": [*padding, *padding],
        "dilations": list(dilation),
        "group": operator.index(input.shape[1]) // group_channels,
        "offset_group": operator.index(offset.shape[1]) // (2 * kernel_h * kernel_w),
    }
    given = input, weight, offset, bias, mask  # In the order of DeformConv's inputs.
    dtype = _onnx.common_dtype(*given)
    tensors = [t if t is None or t.dtype is dtype else t.to(dtype) for t in given]
    if _onnx.is_tracing():
        result = cast(Tensor, DeformConv.apply(*tensors, attributes))
    else:
        _onnx.check_opset("DeformConv", _OPSET, _onnx.requested_opset())
        shape = input.shape[0], weight.shape[0], *offset.shape[2:]
        result = torch.onnx.ops.symbolic(
            "DeformConv", tensors, attributes, dtype=dtype, shape=shape, version=_OPSET
        )
    return result if dtype is input.dtype else result.to(input.dtype)


class DeformConv(torch.autograd.Function):
    """For the TorchScript exporter. The arguments are the node's inputs, then its attributes."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        *tensors, attributes = arguments
        input, weight, offset, bias, mask = (t if t is None else t.cpu() for t in tensors)
        geometry = attributes["strides"], attributes["pads"][:2], attributes["dilations"]
        result = torch.ops.cann_ops.deform_conv2d(input, offset, weight, bias, mask, *geometry)
        return result.to(tensors[0].device)

    @staticmethod
    def symbolic(graph: Any, *arguments: Any) -> Any:
        _onnx.check_opset("DeformConv", _OPSET, graph.opset)
        *inputs, attributes = arguments
        absent = graph.op("prim::Constant").setType(torch.OptionalType.ofTensor())
        integers = {f"{name}_i": value for name, value in attributes.items()}
        return graph.op("DeformConv", *[absent if x is None else x for x in inputs], **integers)


_SCHEMA = (
    "Tensor input, Tensor offset, Tensor weight, Tensor? bias, Tensor? mask, "
    "int[2] stride, int[2] padding, int[2] dilation"
)
_backward = _library.define_backward("deform_conv2d_backward", _SCHEMA, backward_kernel)
_operator = _library.define("deform_conv2d", _SCHEMA, kernel, _fake, _backward, _onnx_form)
