"""Serve torchvision's deform_conv2d, once it has put its own kernels into PyTorch's dispatcher."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from cann_ops._switch.state import PYTORCH, Undo
from cann_ops.ops.deform import _conv2d_plan
from cann_ops.torch._deform_conv2d import backward_kernel, kernel
from cann_ops.torch._memory import all_below
from cann_ops.torch._threads import pytorch_threads

from .torch import Override, override
from .torch.common import ANY_FLOAT, EXTREME, INVALID, SMALL, same_float, try_plan

SMALL_LAYERS = 4096  # taps times channels
_HUGE_FACTOR = 1e9  # Each term is a product of three or four values, which must not overflow.


def serve(module: ModuleType, undo: Undo) -> None:
    # torchvision imports even if its compiled extension fails to load.
    if hasattr(torch.ops.torchvision, "deform_conv2d"):
        override("torchvision", OVERRIDES, undo)


def _forward(*args: Any) -> Any:
    arguments = _kernel_arguments(None, *args)
    return arguments if type(arguments) is str else kernel(*arguments)


def _backward(grad_output: Tensor, *args: Any) -> Any:
    arguments = _kernel_arguments(grad_output, *args)
    if isinstance(arguments, str):
        return arguments
    gradients = backward_kernel(grad_output, [True] * 5, *arguments)
    grad_input, grad_offset, grad_weight, grad_bias, grad_mask = gradients
    mask, use_mask = args[3], args[-1]
    if not use_mask:
        grad_mask = torch.zeros_like(mask)
    return grad_input, grad_weight, grad_offset, grad_mask, grad_bias


def _kernel_arguments(
    grad_output: Tensor | None, input: Tensor, weight: Tensor, offset: Tensor, mask: Tensor,
    bias: Tensor, *settings: int,
) -> tuple[Any, ...] | str:  # fmt: skip
    """Return the arguments for our kernel, or the reason to pass the call on."""
    *geometry, groups, offset_groups, use_mask = settings
    if not (input.dim() == weight.dim() == offset.dim() == 4 and input.numel() * weight.numel()):
        return INVALID
    tensors = input, offset, weight, bias, mask if use_mask else None
    given = [tensor for tensor in (*tensors, grad_output) if tensor is not None]
    # torchvision raises for bfloat16 and for autocast's mixed dtypes. cann_ops.torch.accelerate()
    # serves those at any size, and in any backward pass, since that runs outside autocast.
    only_ours = input.dtype is torch.bfloat16 or not same_float(*given)
    if only_ours:
        may_mix = grad_output is not None or torch.is_autocast_enabled("cpu") or same_float(*given)
        if not (PYTORCH.count and may_mix and all(map(same_float, given))):
            return INVALID
    elif offset.numel() * input.shape[1] < SMALL_LAYERS * 2 * offset_groups:
        return SMALL
    stride, padding, dilation = (tuple(geometry[at : at + 2]) for at in (0, 2, 4))
    shapes = [None if tensor is None else tuple(tensor.shape) for tensor in tensors]
    plan = try_plan(
        _conv2d_plan.plan, shapes[0], ANY_FLOAT, *shapes[1:], stride, padding, dilation, False
    )
    # Our kernel infers both group counts from the shapes, so the caller's must match.
    if not plan or (plan.groups, plan.offset_groups) != (groups, offset_groups):
        return INVALID
    if grad_output is not None and grad_output.shape != plan.shape:
        return INVALID
    if not only_ours:
        with pytorch_threads():
            if not all_below(_HUGE_FACTOR, *given):
                return EXTREME
    return *tensors, stride, padding, dilation


OVERRIDES = [
    Override("deform_conv2d", _forward, "torchvision.deform_conv2d"),
    Override("_deform_conv2d_backward", _backward, "torchvision.deform_conv2d backward"),
]
