"""The grid_sample operator."""

import warnings
from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from cann_ops._core import Array
from cann_ops._inputs.sampling import GRID_MODES, PADDINGS
from cann_ops.ops import _grid_sample, _grid_sample_backward
from cann_ops.torch import _library, _onnx, _private
from cann_ops.torch._dispatch import can_run_kernel, fx_node, is_fx_traced
from cann_ops.torch._memory import as_array, as_result, empty, gradient_buffers
from cann_ops.torch._threads import pytorch_threads


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Sample images or volumes at a grid's points, as ``torch.nn.functional.grid_sample`` does.

    Parameters
    ----------
    input : Tensor
        ``[N, C, H, W]`` or ``[N, C, D, H, W]``.
    grid : Tensor
        ``[N, Ho, Wo, 2]`` or ``[N, Do, Ho, Wo, 3]``: (x, y[, z]), from -1 to 1 across the input.
    mode : {"bilinear", "nearest", "bicubic"}
    padding_mode : {"zeros", "border", "reflection"}
    align_corners : bool, optional
        Whether -1 and 1 are the centres of the end pixels. None warns and means False.

    Returns
    -------
    Tensor
        ``[N, C, Ho, Wo]`` or ``[N, C, Do, Ho, Wo]``, of `input`'s type; float32 under autocast.

    Examples
    --------
    >>> image = torch.tensor([[[[0.0, 1.0], [2.0, 3.0]]]])
    >>> grid_sample(image, torch.zeros(1, 1, 1, 2), align_corners=False)
    tensor([[[[1.5000]]]])
    """
    if is_fx_traced(input, grid):
        return fx_node(grid_sample, input, grid, mode, padding_mode, align_corners)
    if _private.falls_back():
        return functional.grid_sample(input, grid, mode, padding_mode, align_corners)
    if _onnx.exporting():
        return _onnx_form(input, grid, mode, padding_mode, align_corners)
    if (mode == "bicubic" and input.dim() == 5) or not can_run_kernel(input, grid):
        return functional.grid_sample(input, grid, mode, padding_mode, align_corners)
    if align_corners is None and not torch.compiler.is_compiling():
        warnings.warn("align_corners was not given, so it is False", stacklevel=2)
    return _operator(input, grid, mode, padding_mode, bool(align_corners))


def _fake(input: Tensor, grid: Tensor, *_: object) -> Tensor:
    return empty(input, *input.shape[:2], *grid.shape[1:-1])


def _plan(
    x: Array, grid: Array, mode: str, padding_mode: str, align_corners: bool, fuses: bool
) -> _grid_sample.Plan:
    """With `fuses`, the grid is scaled by a fused multiply-add, as in some builds of PyTorch."""
    plan = _grid_sample.plan_call(x, grid, mode, padding_mode, align_corners, False)
    return plan._replace(units="fused edges") if fuses and not align_corners else plan


def kernel(
    input: Tensor,
    grid: Tensor,
    mode: str,
    padding_mode: str,
    align_corners: bool,
    fuses: bool = False,
) -> Tensor:
    x, points = as_array(input), as_array(grid)
    plan = _plan(x, points, mode, padding_mode, align_corners, fuses)
    out = _fake(input, grid)
    with pytorch_threads():
        _grid_sample.run(plan, x, points, as_result(out))
    return out


def backward_kernel(
    grad_output: Tensor,
    wanted: Sequence[bool],
    input: Tensor,
    grid: Tensor,
    mode: str,
    padding_mode: str,
    align_corners: bool,
    fuses: bool = False,
) -> tuple[Tensor, ...]:
    incoming, x, points = as_array(grad_output), as_array(input), as_array(grid)
    forward = _plan(x, points, mode, padding_mode, align_corners, fuses)
    plan = _grid_sample_backward.plan(forward, incoming.shape, *wanted)
    gradients, (grad_x, grad_grid) = gradient_buffers(grad_output, None, wanted, input, grid)
    with pytorch_threads():
        _grid_sample_backward.run(plan, incoming, x, points, grad_x, grad_grid)
    return gradients


def _backward(ctx: Any, grad_output: Tensor) -> Any:
    # Inside a backward pass, grad mode is on only for create_graph=True.
    if torch.is_grad_enabled():
        return _library.wanted_gradients(_differentiable_backward, ctx, grad_output)
    return _first_order_backward(ctx, grad_output)


def _differentiable_backward(
    grad_output: Tensor,
    wanted: Sequence[bool],
    input: Tensor,
    grid: Tensor,
    mode: str,
    padding_mode: str,
    align_corners: bool,
) -> Any:
    """Use PyTorch's backward operator, which has whatever higher derivatives PyTorch provides."""
    aten = torch.ops.aten
    backward = aten.grid_sampler_2d_backward if input.dim() == 4 else aten.grid_sampler_3d_backward
    # It needs one dtype, and is inaccurate below float32. Autograd casts the gradients back.
    dtype = reduce(torch.promote_types, (input.dtype, grid.dtype, torch.float32))
    tensors = [tensor.to(dtype) for tensor in (grad_output, input, grid)]
    return backward(
        *tensors, GRID_MODES.index(mode), PADDINGS.index(padding_mode), align_corners, wanted
    )


def _onnx_form(
    input: Tensor, grid: Tensor, mode: str, padding_mode: str, align_corners: bool | None
) -> Tensor:
    _onnx.check_grid_sample(input)
    if input.dtype is grid.dtype or torch.is_autocast_enabled(input.device.type):
        return functional.grid_sample(input, grid, mode, padding_mode, align_corners)
    dtype = _onnx.common_dtype(input, grid)
    result = _onnx_form(input.to(dtype), grid.to(dtype), mode, padding_mode, align_corners)
    return result.to(input.dtype)


_SCHEMA = "Tensor input, Tensor grid, str mode, str padding_mode, bool align_corners"
_first_order_backward = _library.define_backward("grid_sample_backward", _SCHEMA, backward_kernel)
# Only this operator needs an autocast rule: the others take any floats and keep the input's dtype.
_operator = _library.define(
    "grid_sample", _SCHEMA, kernel, _fake, _backward, _onnx_form, autocast=torch.float32
)
