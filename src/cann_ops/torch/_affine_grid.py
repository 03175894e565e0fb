"""The affine_grid operator. It is linear, so it and its backward are each other's derivative."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from cann_ops.ops import _affine_grid
from cann_ops.torch import _library, _onnx, _private
from cann_ops.torch._dispatch import can_run_kernel, fx_node, is_fx_traced
from cann_ops.torch._memory import FLOAT_TYPES, as_array, as_result, empty
from cann_ops.torch._threads import pytorch_threads


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """Make the sampling grid of affine transforms, as ``torch.nn.functional.affine_grid`` does.

    Parameters
    ----------
    theta : Tensor
        ``[N, 2, 3]`` or ``[N, 3, 4]``.
    size : sequence of int
        ``(N, C, H, W)`` or ``(N, C, D, H, W)``.
    align_corners : bool, optional
        Whether -1 and 1 are the centres of the end pixels. None warns and means False.

    Returns
    -------
    Tensor
        ``[N, H, W, 2]`` or ``[N, D, H, W, 3]``, of `theta`'s type, or of autocast's.

    Examples
    --------
    >>> affine_grid(torch.eye(2, 3)[None], (1, 1, 1, 2), align_corners=False)
    tensor([[[[-0.5000,  0.0000],
              [ 0.5000,  0.0000]]]])
    """
    if is_fx_traced(theta, size):
        return fx_node(affine_grid, theta, size, align_corners)
    if _private.falls_back():
        return functional.affine_grid(theta, list(size), align_corners)
    if _onnx.exporting():
        return _onnx_form(_autocast(theta), size, bool(align_corners))
    if not can_run_kernel(theta):
        return functional.affine_grid(theta, list(size), align_corners)
    if align_corners is None and not torch.compiler.is_compiling():
        warnings.warn("align_corners was not given, so it is False", stacklevel=2)
    return _operator(_autocast(theta), size, bool(align_corners))


def _autocast(tensor: Tensor) -> Tensor:
    """Cast as autocast does for the matrix product in PyTorch's affine_grid."""
    lowered = tensor.dtype in FLOAT_TYPES and tensor.dtype is not torch.float64
    if lowered and torch.is_autocast_enabled("cpu"):
        return tensor.to(torch.get_autocast_dtype("cpu"))
    return tensor


def _fake(theta: Tensor, size: Sequence[int], *_: object) -> Tensor:
    return empty(theta, *size[:1], *size[2:], len(size) - 2)


def _backward_fake(grad_output: Tensor, size: Sequence[int], *_: object) -> Tensor:
    return empty(grad_output, *size[:1], len(size) - 2, len(size) - 1)


def kernel(theta: Tensor, size: Sequence[int], align_corners: bool, *rounding: Any) -> Tensor:
    """The switch passes `rounding`, the last arguments of `run`, to reproduce PyTorch's bits."""
    matrices = as_array(theta)
    plan = _affine_grid.plan(matrices.shape, matrices.dtype, tuple(size), align_corners)
    out = _fake(theta, size)
    with pytorch_threads():
        _affine_grid.run(plan, matrices, as_result(out), *rounding)
    return out


def _backward_kernel(grad_output: Tensor, size: Sequence[int], align_corners: bool) -> Tensor:
    out = _backward_fake(grad_output, size)
    grad_theta = as_result(out)
    plan = _affine_grid.plan(grad_theta.shape, grad_theta.dtype, tuple(size), align_corners)
    with pytorch_threads():
        _affine_grid.run_backward(plan, as_array(grad_output), grad_theta)
    return out


def _save(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.settings = inputs[1:]


def _backward(ctx: Any, grad_output: Tensor) -> _library.Gradients:
    return backward_operator(grad_output, *ctx.settings), None, None


def _double_backward(ctx: Any, grad_output: Tensor) -> _library.Gradients:
    return _operator(grad_output, *ctx.settings), None, None


def _onnx_form(theta: Tensor, size: Sequence[int], align_corners: bool) -> Tensor:
    """Sum theta's columns: ONNX's AffineGrid puts an aligned axis of length 1 at -1, not 0."""
    dims = len(size) - 2
    dtype = torch.promote_types(theta.dtype, torch.float32)
    *columns, grid = theta.to(dtype)[(slice(None), *[None] * dims)].unbind(-1)
    for axis in reversed(range(dims)):
        pixels = torch.arange(size[-1 - axis], dtype=dtype, device=theta.device)
        last = pixels[-1]
        centres = (2 * pixels - last) / (last.clamp(min=1) if align_corners else last + 1)
        grid = grid + centres.reshape(-1, *[1] * (axis + 1)) * columns[axis]
    return grid.to(theta.dtype)


_SETTINGS = "SymInt[] size, bool align_corners"
_operator = _library.define(
    "affine_grid", f"Tensor theta, {_SETTINGS}", kernel, _fake, _backward, _onnx_form, save=_save
)
backward_operator = _library.define(
    "affine_grid_backward",
    f"Tensor grad_output, {_SETTINGS}",
    _backward_kernel,
    _backward_fake,
    _double_backward,
    save=_save,
)
