"""Our kernels under the schemas of ATen and torchvision.

Each function is an offer: for a call that should go to the original kernel, it returns the reason.
That is every call that we don't serve and every one that the original would refuse, so its errors
stay its own. Small calls go there too, and that is decided first, from as little as possible.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cann_ops.ops._sampling import GRID_MODES, PADDINGS
from cann_ops.torch import _kernels
from cann_ops.torch._dispatch import refuse_tangents, transformed
from cann_ops.torch._memory import as_autocast

# Below these sizes, PyTorch's kernel is done sooner than our Python is.
SMALL_IMAGES = 3 * 64 * 64  # samples taken: points times channels
SMALL_NEAREST_IMAGES = 3 * 256 * 256
SMALL_IMAGE_GRADIENTS = 4 * 64 * 64
SMALL_VOLUMES = 2048
SMALL_WINDOWS = 10 * 64 * 64  # elements of the unfolded tensor, leaving out strides and padding
SMALL_GRIDS = 4096  # elements of the gradient that reaches affine_grid

_NEAREST = GRID_MODES.index("nearest")
_SMALL = "small call"
_REFUSED = "empty, mismatched or of mixed types"
# PyTorch computes these in their own precision, so we take them at any size.
_HALVES = torch.float16, torch.bfloat16


def _attempt(kernel: Callable[..., Any], *args: Any) -> Any:
    """Run a kernel, unless its own checks turn the call down."""
    try:
        return kernel(*args)
    except (TypeError, ValueError) as error:
        return str(error)


def _one_type(first: Tensor, *others: Tensor | None) -> bool:
    return all(other is None or other.dtype is first.dtype for other in others)


def _unfold(input: Tensor, kernel_size: Sequence[int], *geometry: Sequence[int]) -> Any:
    if input.numel() * prod(kernel_size) < SMALL_WINDOWS:
        return _SMALL
    # PyTorch has its own rules for which axes may be empty.
    return _attempt(_kernels.unfold, input, kernel_size, *geometry) if input.numel() else _REFUSED


def _fold(input: Tensor, *geometry: Sequence[int]) -> Any:
    if input.numel() < SMALL_WINDOWS and input.dtype not in _HALVES:
        return _SMALL
    return _attempt(_kernels.fold, input, *geometry) if input.numel() else _REFUSED


def _sampler_arguments(
    rank: int, small: int, input: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool
) -> tuple[Any, ...] | str:
    shape = input.shape
    if len(shape) != rank:
        return _REFUSED
    coordinates = grid.numel()
    if coordinates * shape[1] < small * (rank - 2) and input.dtype not in _HALVES:
        return _SMALL
    known = 0 <= mode < len(GRID_MODES) and 0 <= padding < len(PADDINGS)
    if known and input.dtype is grid.dtype and coordinates and 0 not in shape:
        return input, grid, GRID_MODES[mode], PADDINGS[padding], align_corners
    return _REFUSED


def _grid_sampler(rank: int, *args: Any) -> Any:
    images = SMALL_NEAREST_IMAGES if args[2] == _NEAREST else SMALL_IMAGES
    arguments = _sampler_arguments(rank, images if rank == 4 else SMALL_VOLUMES, *args)
    return arguments if type(arguments) is str else _attempt(_kernels.grid_sample, *arguments)


def _grid_sampler_backward(rank: int, grad_output: Tensor, *args: Any) -> Any:
    *forward_args, wanted = args
    small = SMALL_IMAGE_GRADIENTS if rank == 4 else SMALL_VOLUMES
    arguments = _sampler_arguments(rank, small, *forward_args)
    if isinstance(arguments, str):
        return arguments
    if not _one_type(grad_output, arguments[0]):
        return _REFUSED
    gradients = _attempt(_kernels.grid_sample_backward, grad_output, wanted, *arguments)
    if isinstance(gradients, str):
        return gradients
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
    if type(grad_output) is not Tensor:
        return "a subclass of Tensor"
    if grad_output.numel() < SMALL_GRIDS and grad_output.dtype not in _HALVES:
        return _SMALL
    if transformed(grad_output):
        return "torch.func or forward mode"
    gradient = _attempt(torch.ops.cann_ops.affine_grid_backward, grad_output, size, align_corners)
    if isinstance(gradient, str):
        return gradient
    return gradient.mT.contiguous().mT  # PyTorch's strides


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
        return _REFUSED
    return _attempt(_kernels.deform_conv2d, *arguments)


def _deform_conv2d_backward(grad_output: Tensor, *args: Any) -> Any:
    arguments = _deform_arguments(*args)
    if arguments is None:
        return _REFUSED
    # Types may be mixed here, since the backward pass of an autocast region runs outside it.
    gradients = _attempt(_kernels.deform_conv2d_backward, grad_output, [True] * 5, *arguments)
    if isinstance(gradients, str):
        return gradients
    grad_input, grad_offset, grad_weight, grad_bias, grad_mask = gradients
    mask, use_mask = args[3], args[-1]
    if not use_mask:
        grad_mask = torch.zeros_like(mask)
    return grad_input, grad_weight, grad_offset, grad_mask, grad_bias


class Override(NamedTuple):
    operator: str
    key: str
    offer: Callable[..., Any]
    name: str = ""  # in the report, if it is to be there


def _no_tangents(*args: object) -> str:
    refuse_tangents(*args)
    return "only checked"


_SAMPLE, _GRID, _DEFORM = "torch.grid_sample", "torch.affine_grid", "torchvision.deform_conv2d"
ATEN = [
    Override("im2col", "CPU", _unfold, "torch.unfold"),
    Override("col2im", "CPU", _fold, "torch.fold"),
    Override("grid_sampler_2d", "CPU", partial(_grid_sampler, 4), _SAMPLE),
    Override("grid_sampler_3d", "CPU", partial(_grid_sampler, 5), _SAMPLE),
    Override(
        "grid_sampler_2d_backward", "CPU", partial(_grid_sampler_backward, 4), f"{_SAMPLE} backward"
    ),
    Override(
        "grid_sampler_3d_backward", "CPU", partial(_grid_sampler_backward, 5), f"{_SAMPLE} backward"
    ),
    Override("affine_grid_generator", "CPU", _affine_grid, _GRID),
    Override(
        "affine_grid_generator_backward", "AutogradCPU", _affine_grid_backward, f"{_GRID} backward"
    ),
]
TORCHVISION = [
    Override("deform_conv2d", "CPU", _deform_conv2d, _DEFORM),
    Override("_deform_conv2d_backward", "CPU", _deform_conv2d_backward, f"{_DEFORM} backward"),
    # Left to itself, torchvision gives 0 for a forward-mode derivative.
    Override("deform_conv2d", "AutogradCPU", _no_tangents),
    Override("_deform_conv2d_backward", "AutogradCPU", _no_tangents),
]
