"""Each operator in a form that torch.onnx.export turns into standard ONNX operators.

The arguments are those of the operators in ``torch.ops.cann_ops``. The default exporter captures a
graph with torch.export; the one behind ``dynamo=False`` traces with TorchScript.
"""

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import functional

from cann_ops.torch._onnx_traced import Col2Im, DeformConv
from cann_ops.torch._results import Pair

is_tracing: Callable[[], bool] = torch.jit.is_tracing  # type: ignore[attr-defined]


def exporting() -> bool:
    # The first two are cheap, and spare ordinary calls the import of torch.onnx.
    capturing = torch.compiler.is_exporting() or is_tracing()
    return capturing and torch.onnx.is_in_onnx_export()


def _requested_opset() -> int | None:
    """The default exporter tells a model nothing of this, so look at its caller's argument."""
    export, frame = inspect.unwrap(torch.onnx.export).__code__, inspect.currentframe()
    while frame is not None and frame.f_code is not export:
        frame = frame.f_back
    return None if frame is None else cast(int | None, frame.f_locals.get("opset_version"))


def _check_opset(node: str, lowest: int) -> None:
    """The default exporter would write the node anyway, into a model that is not valid."""
    opset = _requested_opset()
    if opset is not None and opset < lowest:
        raise ValueError(f"opset_version must be at least {lowest} for {node}, got {opset}")


def check_sampling(input: Tensor) -> None:
    if input.dim() == 5:
        _check_opset("GridSample of volumes", 20)


def grid_sample(
    input: Tensor, grid: Tensor, mode: str, padding_mode: str, align_corners: bool | None
) -> Tensor:
    check_sampling(input)
    if input.dtype is grid.dtype or torch.is_autocast_enabled(input.device.type):
        return functional.grid_sample(input, grid, mode, padding_mode, align_corners)
    dtype = _common_type(input, grid)
    result = grid_sample(input.to(dtype), grid.to(dtype), mode, padding_mode, align_corners)
    return result.to(input.dtype)


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool) -> Tensor:
    """As a sum of theta's columns: ONNX's AffineGrid puts a lone aligned pixel at -1, not at 0."""
    dims = len(size) - 2
    dtype = torch.promote_types(theta.dtype, torch.float32)
    *columns, grid = theta.to(dtype)[(slice(None), *[None] * dims)].unbind(-1)
    for axis in reversed(range(dims)):
        pixels = torch.arange(size[-1 - axis], dtype=dtype, device=theta.device)
        last = pixels[-1]
        centres = (2 * pixels - last) / (last.clamp(min=1) if align_corners else last + 1)
        grid = grid + centres.reshape(-1, *[1] * (axis + 1)) * columns[axis]
    return grid.to(theta.dtype)


def unfold(input: Tensor, *window: Any) -> Tensor:
    if input.dim() == 3:  # The exporters take a batch for granted.
        return unfold(input[None], *window)[0]
    return functional.unfold(input, *window)


def fold(
    input: Tensor, output_size: Any, kernel_size: Any, dilation: Any, padding: Any, stride: Any
) -> Tensor:
    if input.dim() == 2:
        return fold(input[None], output_size, kernel_size, dilation, padding, stride)[0]
    if is_tracing():
        window = kernel_size, dilation, padding, stride
        return cast(Tensor, Col2Im.apply(input, *output_size, window))
    return functional.fold(input, output_size, kernel_size, dilation, padding, stride)


def deform_conv2d(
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
    dtype = _common_type(*given)
    tensors = [t if t is None or t.dtype is dtype else t.to(dtype) for t in given]
    if is_tracing():
        result = cast(Tensor, DeformConv.apply(*tensors, attributes))
    else:
        _check_opset("DeformConv", DeformConv.OPSET)
        shape = input.shape[0], weight.shape[0], *offset.shape[2:]
        result = torch.onnx.ops.symbolic(
            "DeformConv", tensors, attributes, dtype=dtype, shape=shape, version=DeformConv.OPSET
        )
    return result if dtype is input.dtype else result.to(input.dtype)


def _common_type(*tensors: Tensor | None) -> torch.dtype:
    """ONNX runtimes want one type where our operators take a mixture."""
    return reduce(torch.promote_types, [tensor.dtype for tensor in tensors if tensor is not None])
