"""The unfold and fold operators. They are linear, and each is the other's derivative."""

import operator
from collections.abc import Callable, Sequence
from math import prod
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import functional

import cann_ops
from cann_ops.torch import _library, _onnx, _private
from cann_ops.torch._dispatch import Pair, as_pair, can_run_kernel, fx_node, is_fx_traced
from cann_ops.torch._memory import as_array, as_result, empty
from cann_ops.torch._threads import pytorch_threads


def unfold(
    input: Tensor,
    kernel_size: int | Pair,
    dilation: int | Pair = 1,
    padding: int | Pair = 0,
    stride: int | Pair = 1,
) -> Tensor:
    """Copy each sliding window into a column, as ``torch.nn.functional.unfold`` does.

    Parameters
    ----------
    input : Tensor
        ``[N, C, H, W]`` or ``[C, H, W]``.
    kernel_size, dilation, padding, stride : int or (int, int)

    Returns
    -------
    Tensor
        ``[N, C*kh*kw, Ho*Wo]``, without ``N`` if `input` has none.

    Examples
    --------
    >>> unfold(torch.ones(1, 3, 4, 4), 2).shape
    torch.Size([1, 12, 9])
    """
    if is_fx_traced(input, kernel_size, dilation, padding, stride):
        return fx_node(unfold, input, kernel_size, dilation, padding, stride)
    run: Callable[..., Tensor] = functional.unfold
    if not _private.falls_back():
        if _onnx.exporting():
            run = _unfold_onnx
        elif can_run_kernel(input):
            run = _unfold_operator
    return run(input, *map(as_pair, (kernel_size, dilation, padding, stride)))


def fold(
    input: Tensor,
    output_size: int | Pair,
    kernel_size: int | Pair,
    dilation: int | Pair = 1,
    padding: int | Pair = 0,
    stride: int | Pair = 1,
) -> Tensor:
    """Add columns back into their windows, as ``torch.nn.functional.fold`` does.

    Parameters
    ----------
    input : Tensor
        ``[N, C*kh*kw, Ho*Wo]`` or ``[C*kh*kw, Ho*Wo]``.
    output_size : int or (int, int)
        ``(H, W)``.
    kernel_size, dilation, padding, stride : int or (int, int)

    Returns
    -------
    Tensor
        ``[N, C, H, W]``, without ``N`` if `input` has none.

    Examples
    --------
    >>> fold(torch.ones(2, 2), (1, 3), (1, 2))
    tensor([[[1., 2., 1.]]])
    """
    geometry = (output_size, kernel_size, dilation, padding, stride)
    if is_fx_traced(input, *geometry):
        return fx_node(fold, input, *geometry)
    run: Callable[..., Tensor] = functional.fold
    if not _private.falls_back():
        if _onnx.exporting():
            run = _fold_onnx
        elif can_run_kernel(input):
            run = _fold_operator
    return run(input, *map(as_pair, geometry))


def _unfold_fake(
    input: Tensor, kernel: Pair, dilation: Pair, padding: Pair, stride: Pair
) -> Tensor:
    axes = zip(input.shape[-2:], kernel, dilation, padding, stride, strict=False)
    windows = [(size + 2 * p - d * (k - 1) - 1) // max(s, 1) + 1 for size, k, d, p, s in axes]
    rows = prod(input.shape[-3:-2]) * prod(kernel)
    return empty(input, *input.shape[:-3], rows, prod(max(count, 0) for count in windows))


def _fold_fake(input: Tensor, output_size: Pair, kernel_size: Pair, *_: object) -> Tensor:
    channels = prod(input.shape[-2:-1]) // max(prod(kernel_size), 1)
    return empty(input, *input.shape[:-2], channels, *output_size)


def unfold_kernel(
    input: Tensor, kernel_size: Pair, dilation: Pair, padding: Pair, stride: Pair
) -> Tensor:
    out = _unfold_fake(input, kernel_size, dilation, padding, stride)
    with pytorch_threads():
        cann_ops.im2col(
            as_array(input),
            kernel_size,
            stride=stride,
            padding=padding,
            dilation=dilation,
            out=as_result(out),
        )
    return out


def fold_kernel(
    input: Tensor, output_size: Pair, kernel_size: Pair, dilation: Pair, padding: Pair, stride: Pair
) -> Tensor:
    out = _fold_fake(input, output_size, kernel_size)
    with pytorch_threads():
        cann_ops.col2im(
            as_array(input),
            output_size,
            kernel_size,
            stride=stride,
            padding=padding,
            dilation=dilation,
            out=as_result(out),
        )
    return out


def _save(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.input_size, ctx.window = inputs[0].shape[-2:], inputs[-4:]


def _unfold_backward(ctx: Any, grad_output: Tensor) -> _library.Gradients:
    return _fold_operator(grad_output, ctx.input_size, *ctx.window), None, None, None, None


def _fold_backward(ctx: Any, grad_output: Tensor) -> _library.Gradients:
    return _unfold_operator(grad_output, *ctx.window), None, None, None, None, None


def _unfold_onnx(input: Tensor, *window: Any) -> Tensor:
    if input.dim() == 3:  # Both exporters assume a batch axis.
        return _unfold_onnx(input[None], *window)[0]
    return functional.unfold(input, *window)


def _fold_onnx(input: Tensor, output_size: Any, *window: Any) -> Tensor:
    if input.dim() == 2:
        return _fold_onnx(input[None], output_size, *window)[0]
    if _onnx.is_tracing():
        return cast(Tensor, Col2Im.apply(input, *output_size, window))
    return functional.fold(input, output_size, *window)


class Col2Im(torch.autograd.Function):
    """For the TorchScript exporter, whose own rule misorders the pads and fails on traced sizes."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, height: Any, width: Any, window: Any) -> Tensor:
        size = operator.index(height), operator.index(width)
        return functional.fold(input, size, *window)

    @staticmethod
    def symbolic(graph: Any, input: Any, height: Any, width: Any, window: Any) -> Any:
        _onnx.check_opset("Col2Im", 18, graph.opset)
        kernel_size, dilation, padding, stride = window
        return graph.op(
            "Col2Im",
            input,
            _sizes(graph, height, width),
            _sizes(graph, *kernel_size),
            dilations_i=dilation,
            pads_i=[*padding, *padding],
            strides_i=stride,
        )


def _sizes(graph: Any, *sizes: Any) -> Any:
    """Build an ONNX vector from sizes, each a Python integer or a scalar value in the graph."""
    parts = [
        graph.op("Reshape", size, graph.op("Constant", value_t=torch.tensor([1])))
        if isinstance(size, torch.Value)
        else graph.op("Constant", value_t=torch.tensor([size], dtype=torch.int64))
        for size in sizes
    ]
    return graph.op("Concat", *parts, axis_i=0)


_WINDOW = "int[2] kernel_size, int[2] dilation, int[2] padding, int[2] stride"
_UNFOLD, _FOLD = f"Tensor input, {_WINDOW}", f"Tensor input, SymInt[2] output_size, {_WINDOW}"
_unfold_operator = _library.define(
    "unfold", _UNFOLD, unfold_kernel, _unfold_fake, _unfold_backward, _unfold_onnx, save=_save
)
_fold_operator = _library.define(
    "fold", _FOLD, fold_kernel, _fold_fake, _fold_backward, _fold_onnx, save=_save
)
