"""Our kernels under the schemas of ATen and torchvision.

Each function returns None for a call that should go to the original kernel. That is every call
that we don't serve and every one that the original would refuse, so its errors stay its own.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from cann_ops.ops._sampling import GRID_MODES, PADDINGS
from cann_ops.torch import _kernels
from cann_ops.torch._dispatch import refuse_tangents, transformed
from cann_ops.torch._memory import as_autocast


def _attempt(kernel: Callable[..., Any], *args: Any) -> Any:
    """Run a kernel, unless its own checks turn the call down."""
    try:
        return kernel(*args)
    except (TypeError, ValueError):
        return None


def _one_type(first: Tensor, *others: Tensor | None) -> bool:
    return all(other is None or other.dtype is first.dtype for other in others)


def _window(kernel: Callable[..., Any], input: Tensor, *geometry: Sequence[int]) -> Any:
    # PyTorch has its own rules for which axes may be empty.
    return _attempt(kernel, input, *geometry) if input.numel() else None


def _sampler_arguments(
    rank: int, input: Tensor, grid: Tensor, mode: int, padding_mode: int, align_corners: bool
) -> tuple[Any, ...] | None:
    known = 0 <= mode < len(GRID_MODES) and 0 <= padding_mode < len(PADDINGS)
    if known and input.dim() == rank and input.dtype is grid.dtype and input.numel() * grid.numel():
        return input, grid, GRID_MODES[mode], PADDINGS[padding_mode], align_corners
    return None


def _grid_sampler(rank: int, *args: Any) -> Any:
    arguments = _sampler_arguments(rank, *args)
    return None if arguments is None else _attempt(_kernels.grid_sample, *arguments)


def _grid_sampler_backward(rank: int, grad_output: Tensor, *args: Any) -> Any:
    *forward_args, wanted = args
    arguments = _sampler_arguments(rank, *forward_args)
    if arguments is None or not _one_type(grad_output, arguments[0]):
        return None
    gradients = _attempt(_kernels.grid_sample_backward, grad_output, wanted, *arguments)
    if gradients is None:
        return None
    grad_input, grad_grid = gradients
    if not wanted[1]:
        # PyTorch 2.9's vmap rule takes the grid's gradient for granted. This one has no memory.
        grad_grid = grad_output.new_zeros(()).expand(arguments[1].shape)
    return grad_input if wanted[0] else None, grad_grid


def _affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool) -> Any:
    return _attempt(_kernels.affine_grid, as_autocast(theta), size, align_corners)


def _affine_grid_backward(grad_output: Tensor, size: Sequence[int], align_corners: bool) -> Any:
    """ATen has no CPU kernel to replace: it splits this operator up before autograd sees it.

    Up here a tensor may lack memory or need a graph, so the call goes through our own operator.
    """
    if type(grad_output) is not Tensor or transformed(grad_output):
        return None
    gradient = _attempt(torch.ops.cann_ops.affine_grid_backward, grad_output, size, align_corners)
    return None if gradient is None else gradient.mT.contiguous().mT  # PyTorch's strides


def _deform_arguments(
    input: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *settings: int
) -> tuple[Any, ...] | None:
    *geometry, groups, offset_groups, use_mask = settings
    if not (input.dim() == weight.dim() == offset.dim() == 4 and input.numel() * weight.numel()):
        return None
    # We read both counts off the shapes, so the caller's must agree with them.
    _, group_channels, kernel_h, kernel_w = weight.shape
    if input.shape[1] != groups * group_channels:
        return None
    if offset.shape[1] != 2 * offset_groups * kernel_h * kernel_w:
        return None
    stride, padding, dilation = geometry[0:2], geometry[2:4], geometry[4:6]
    return input, offset, weight, bias, mask if use_mask else None, stride, padding, dilation


def _deform_conv2d(*args: Any) -> Any:
    arguments = _deform_arguments(*args)
    if arguments is None or not (_one_type(*arguments[:5]) or torch.is_autocast_enabled("cpu")):
        return None
    return _attempt(_kernels.deform_conv2d, *arguments)


def _deform_conv2d_backward(grad_output: Tensor, *args: Any) -> Any:
    arguments = _deform_arguments(*args)
    if arguments is None:
        return None
    # Types may be mixed here, since the backward pass of an autocast region runs outside it.
    gradients = _attempt(_kernels.deform_conv2d_backward, grad_output, [True] * 5, *arguments)
    if gradients is None:
        return None
    grad_input, grad_offset, grad_weight, grad_bias, grad_mask = gradients
    mask, use_mask = args[3], args[-1]
    if not use_mask:
        grad_mask = torch.zeros_like(mask)
    return grad_input, grad_weight, grad_offset, grad_mask, grad_bias


# By namespace, then by operator and dispatch key.
OVERRIDES: dict[str, dict[tuple[str, str], Callable[..., Any]]] = {
    "aten": {
        ("im2col", "CPU"): partial(_window, _kernels.unfold),
        ("col2im", "CPU"): partial(_window, _kernels.fold),
        ("grid_sampler_2d", "CPU"): partial(_grid_sampler, 4),
        ("grid_sampler_3d", "CPU"): partial(_grid_sampler, 5),
        ("grid_sampler_2d_backward", "CPU"): partial(_grid_sampler_backward, 4),
        ("grid_sampler_3d_backward", "CPU"): partial(_grid_sampler_backward, 5),
        ("affine_grid_generator", "CPU"): _affine_grid,
        ("affine_grid_generator_backward", "AutogradCPU"): _affine_grid_backward,
    },
    "torchvision": {
        ("deform_conv2d", "CPU"): _deform_conv2d,
        ("_deform_conv2d_backward", "CPU"): _deform_conv2d_backward,
        # Left to itself, torchvision gives 0 for a forward-mode derivative.
        ("deform_conv2d", "AutogradCPU"): refuse_tangents,
        ("_deform_conv2d_backward", "AutogradCPU"): refuse_tangents,
    },
}
