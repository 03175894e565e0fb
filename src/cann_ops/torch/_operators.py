"""Define the operators of ``torch.ops.cann_ops``: schema, kernel, traced result and derivative."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from cann_ops.torch import _derivatives, _kernels, _onnx, _plain_attention, _plain_warp, _results
from cann_ops.torch._dispatch import intercept, new_library, refuse_tangents
from cann_ops.torch._private import uncompiled

_LIBRARY = new_library()

_WINDOW = "int[2] kernel_size, int[2] dilation, int[2] padding, int[2] stride"
_GRID_SAMPLE = "Tensor input, Tensor grid, str mode, str padding_mode, bool align_corners"
_DEFORM_CONV2D = (
    "Tensor input, Tensor offset, Tensor weight, Tensor? bias, Tensor? mask, "
    "int[2] stride, int[2] padding, int[2] dilation"
)
_DEFORM_ATTENTION = (
    "Tensor value, Tensor locations, Tensor weights, Tensor spatial_shapes, int[]? points"
)
_AFFINE_GRID = "SymInt[] size, bool align_corners"
_WARP = (
    "Tensor x, Tensor? matrix, Tensor? displacement, Tensor? fill, SymInt[]? output_shape, "
    "str padding_mode"
)


def _before_autograd(standard: Callable[..., Any] | None, *args: Any) -> Any:
    """Refuse tangents, and give way to the standard form when a graph is retraced for ONNX."""
    refuse_tangents(*args)
    return standard(*args) if standard and _onnx.exporting() else None


def _define(
    kernel: Callable[..., Any],
    schema: str,
    result: Callable[..., Any],
    backward: Callable[..., Any],
    save: Callable[..., None] | None = None,
    standard: Callable[..., Any] | None = None,
) -> Any:
    """Define an operator that has the name of its kernel, and return it."""
    name = f"cann_ops::{kernel.__name__}"
    torch.library.define(name, schema, lib=_LIBRARY, tags=[torch.Tag.pt2_compliant_tag])
    # register_kernel would import Dynamo in the first call, which a Ctrl-C then leaves broken.
    _LIBRARY.impl(name, uncompiled(kernel), "CPU")
    torch.library.register_fake(name, result, lib=_LIBRARY)
    torch.library.register_autograd(name, backward, setup_context=save, lib=_LIBRARY)
    intercept(_LIBRARY, name, "AutogradCPU", partial(_before_autograd, standard))
    return getattr(torch.ops.cann_ops, kernel.__name__).default


def _define_backward(kernel: Callable[..., Any], arguments: str, gradients: int) -> Any:
    results = ", ".join(["Tensor"] * gradients)
    schema = f"(Tensor grad_output, bool[] wanted, {arguments}) -> ({results})"
    refuse = partial(_derivatives.refuse_second, kernel.__name__)
    return _define(kernel, schema, _results.gradients, refuse)


unfold = _define(
    _kernels.unfold,
    f"(Tensor input, {_WINDOW}) -> Tensor",
    _results.unfold,
    _derivatives.unfold,
    _derivatives.save_window,
    _onnx.unfold,
)
fold = _define(
    _kernels.fold,
    f"(Tensor input, SymInt[2] output_size, {_WINDOW}) -> Tensor",
    _results.fold,
    _derivatives.fold,
    _derivatives.save_window,
    _onnx.fold,
)
grid_sample = _define(
    _kernels.grid_sample,
    f"({_GRID_SAMPLE}) -> Tensor",
    _results.grid_sample,
    _derivatives.grid_sample,
    partial(_derivatives.save_inputs, 2),
    _onnx.grid_sample,
)
deform_conv2d = _define(
    _kernels.deform_conv2d,
    f"({_DEFORM_CONV2D}) -> Tensor",
    _results.deform_conv2d,
    _derivatives.deform_conv2d,
    partial(_derivatives.save_inputs, 5),
    _onnx.deform_conv2d,
)
deform_attention = _define(
    _kernels.deform_attention,
    f"({_DEFORM_ATTENTION}) -> Tensor",
    _results.deform_attention,
    _derivatives.deform_attention,
    partial(_derivatives.save_inputs, 4),
    _plain_attention.deform_attention,
)
affine_grid = _define(
    _kernels.affine_grid,
    f"(Tensor theta, {_AFFINE_GRID}) -> Tensor",
    _results.affine_grid,
    _derivatives.affine_grid,
    _derivatives.save_settings,
    _onnx.affine_grid,
)
warp = _define(
    _kernels.warp,
    f"({_WARP}) -> Tensor",
    _results.warp,
    _derivatives.warp,
    partial(_derivatives.save_inputs, 4),
    _plain_warp.warp,
)
_define(
    _kernels.affine_grid_backward,
    f"(Tensor grad_output, {_AFFINE_GRID}) -> Tensor",
    _results.affine_grid_backward,
    _derivatives.affine_grid_backward,
    _derivatives.save_settings,
)
_define_backward(_kernels.deform_attention_backward, _DEFORM_ATTENTION, 4)
_define_backward(_kernels.warp_backward, _WARP, 4)
_define_backward(_kernels.grid_sample_backward, _GRID_SAMPLE, 2)
_define_backward(_kernels.deform_conv2d_backward, _DEFORM_CONV2D, 5)

# The other operators need no rule: they take any floats and keep the input's type.
torch.library.register_autocast(grid_sample, "cpu", torch.float32, lib=_LIBRARY)
