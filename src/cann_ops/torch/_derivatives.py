"""The operators' reverse-mode formulas, in the form that torch.library.register_autograd takes."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NoReturn

import torch
from torch import Tensor

from cann_ops._inputs.sampling import GRID_MODES, PADDINGS

Gradients = tuple[Tensor | None, ...]


def save_inputs(count: int, ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    """Keep the `count` tensors that lead the arguments, and the settings that follow them."""
    ctx.save_for_backward(*inputs[:count])
    ctx.settings = inputs[count:]


def save_window(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    """Keep only the geometry: unfold and fold are linear, so their gradients need no data."""
    ctx.input_size = inputs[0].shape[-2:]
    ctx.window = inputs[-4:]


def unfold(ctx: Any, grad_output: Tensor) -> Gradients:
    gradient = torch.ops.cann_ops.fold.default(grad_output, ctx.input_size, *ctx.window)
    return gradient, None, None, None, None


def fold(ctx: Any, grad_output: Tensor) -> Gradients:
    gradient = torch.ops.cann_ops.unfold.default(grad_output, *ctx.window)
    return gradient, None, None, None, None, None


def grid_sample(ctx: Any, grad_output: Tensor) -> Gradients:
    # Grad mode is on inside a backward pass only for create_graph=True.
    if torch.is_grad_enabled():
        return _wanted_gradients(_differentiable_grid_sample_backward, ctx, grad_output)
    return _wanted_gradients(torch.ops.cann_ops.grid_sample_backward.default, ctx, grad_output)


def deform_conv2d(ctx: Any, grad_output: Tensor) -> Gradients:
    return _wanted_gradients(torch.ops.cann_ops.deform_conv2d_backward.default, ctx, grad_output)


def deform_attention(ctx: Any, grad_output: Tensor) -> Gradients:
    return _wanted_gradients(torch.ops.cann_ops.deform_attention_backward.default, ctx, grad_output)


def warp(ctx: Any, grad_output: Tensor) -> Gradients:
    return _wanted_gradients(torch.ops.cann_ops.warp_backward.default, ctx, grad_output)


def save_settings(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    """Keep no data: affine_grid is linear, and it and its gradient are each other's."""
    ctx.settings = inputs[1:]


def affine_grid(ctx: Any, grad_output: Tensor) -> Gradients:
    return torch.ops.cann_ops.affine_grid_backward.default(grad_output, *ctx.settings), None, None


def affine_grid_backward(ctx: Any, grad_output: Tensor) -> Gradients:
    return torch.ops.cann_ops.affine_grid.default(grad_output, *ctx.settings), None, None


def refuse_second(name: str, ctx: Any, *grad_outputs: Tensor) -> NoReturn:
    raise NotImplementedError(f"{name} is not differentiable: there is no second derivative")


def _wanted_gradients(backward: Any, ctx: Any, grad_output: Tensor) -> Gradients:
    tensors = ctx.saved_tensors
    wanted = ctx.needs_input_grad[: len(tensors)]
    gradients = backward(grad_output, wanted, *tensors, *ctx.settings)
    kept = [gradient if want else None for gradient, want in zip(gradients, wanted, strict=True)]
    return *kept, *[None] * len(ctx.settings)


def _differentiable_grid_sample_backward(
    grad_output: Tensor,
    wanted: Sequence[bool],
    input: Tensor,
    grid: Tensor,
    mode: str,
    padding_mode: str,
    align_corners: bool,
) -> Any:
    """Use PyTorch's backward operator, and so whatever higher derivatives PyTorch has."""
    aten = torch.ops.aten
    backward = aten.grid_sampler_2d_backward if input.dim() == 4 else aten.grid_sampler_3d_backward
    # It takes one type, and is inaccurate below float32. Autograd casts the gradients back.
    dtype = reduce(torch.promote_types, (input.dtype, grid.dtype, torch.float32))
    tensors = [tensor.to(dtype) for tensor in (grad_output, input, grid)]
    return backward(
        *tensors, GRID_MODES.index(mode), PADDINGS.index(padding_mode), align_corners, wanted
    )
