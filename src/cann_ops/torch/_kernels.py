"""The CPU kernels: each lends its tensors to an array function, on PyTorch's number of threads.

A backward kernel takes the output's gradient, a flag for each tensor argument of its forward kernel
that says whether that gradient is wanted, and then the forward kernel's arguments.
"""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import torch
from torch import Tensor

import cann_ops
from cann_ops.ops import _affine_grid, _warp_backward
from cann_ops.torch import _results, _warp_checks
from cann_ops.torch._memory import as_array, as_optional_array, as_result, as_tensor
from cann_ops.torch._results import Pair
from cann_ops.torch._threads import pytorch_threads


def grid_sample(
    input: Tensor, grid: Tensor, mode: str, padding_mode: str, align_corners: bool
) -> Tensor:
    out = _results.grid_sample(input, grid)
    with pytorch_threads():
        cann_ops.grid_sample(
            as_array(input), as_array(grid), mode, padding_mode, align_corners, out=as_result(out)
        )
    return out


def grid_sample_backward(
    grad_output: Tensor,
    wanted: Sequence[bool],
    input: Tensor,
    grid: Tensor,
    mode: str,
    padding_mode: str,
    align_corners: bool,
) -> tuple[Tensor, ...]:
    with pytorch_threads():
        gradients = cann_ops.grid_sample_backward(
            as_array(grad_output),
            as_array(input),
            as_array(grid),
            mode,
            padding_mode,
            align_corners,
            wrt=tuple(compress(("x", "grid"), wanted)),
        )
    return _as_tensors(gradients, (input, grid), grad_output)


def unfold(input: Tensor, kernel_size: Pair, dilation: Pair, padding: Pair, stride: Pair) -> Tensor:
    out = _results.unfold(input, kernel_size, dilation, padding, stride)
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


def fold(
    input: Tensor, output_size: Pair, kernel_size: Pair, dilation: Pair, padding: Pair, stride: Pair
) -> Tensor:
    out = _results.fold(input, output_size, kernel_size)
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
    out = _results.deform_conv2d(input, offset, weight)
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


def deform_conv2d_backward(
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
    with pytorch_threads():
        gradients = cann_ops.deform_conv2d_backward(
            as_array(grad_output),
            as_array(input),
            as_array(offset),
            as_array(weight),
            as_optional_array(bias),
            stride,
            padding,
            dilation,
            as_optional_array(mask),
            wrt=tuple(compress(("x", "offset", "weight", "bias", "mask"), wanted)),
        )
    return _as_tensors(gradients, (input, offset, weight, bias, mask), grad_output)


def deform_attention(
    value: Tensor,
    locations: Tensor,
    weights: Tensor,
    spatial_shapes: Tensor,
    points: Sequence[int] | None,
) -> Tensor:
    out = _results.deform_attention(value, locations)
    with pytorch_threads():
        cann_ops.deform_attention(
            as_array(value),
            spatial_shapes.tolist(),
            as_array(locations),
            as_array(weights),
            points=points,
            out=as_result(out),
        )
    return out


def deform_attention_backward(
    grad_output: Tensor,
    wanted: Sequence[bool],
    value: Tensor,
    locations: Tensor,
    weights: Tensor,
    spatial_shapes: Tensor,
    points: Sequence[int] | None,
) -> tuple[Tensor, ...]:
    with pytorch_threads():
        gradients = cann_ops.deform_attention_backward(
            as_array(grad_output),
            as_array(value),
            spatial_shapes.tolist(),
            as_array(locations),
            as_array(weights),
            points=points,
            wrt=tuple(compress(("value", "locations", "weights"), wanted)),
        )
    return _as_tensors((*gradients, None), (value, locations, weights, None), grad_output)


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool) -> Tensor:
    matrices = as_array(theta)
    plan = _affine_grid.plan(matrices.shape, matrices.dtype, tuple(size), align_corners)
    out = _results.affine_grid(theta, size)
    with pytorch_threads():
        _affine_grid.run(plan, matrices, as_result(out))
    return out


def affine_grid_backward(grad_output: Tensor, size: Sequence[int], align_corners: bool) -> Tensor:
    out = _results.affine_grid_backward(grad_output, size)
    grad_theta = as_result(out)
    plan = _affine_grid.plan(grad_theta.shape, grad_theta.dtype, tuple(size), align_corners)
    with pytorch_threads():
        _affine_grid.run_backward(plan, as_array(grad_output), grad_theta)
    return out


def warp(
    x: Tensor,
    matrix: Tensor | None,
    displacement: Tensor | None,
    fill: Tensor | None,
    output_shape: Sequence[int] | None,
    padding_mode: str,
) -> Tensor:
    plan = _warp_checks.plan(x, matrix, displacement, output_shape, padding_mode)
    out = _results.warp(x, matrix, displacement, fill, output_shape)
    with pytorch_threads():
        cann_ops.warp(
            as_array(x),
            matrix=None if matrix is None else _warp_checks.affine_rows(plan, as_array(matrix)),
            displacement=as_optional_array(displacement),
            output_shape=output_shape,
            padding_mode=padding_mode,
            fill=0 if fill is None else fill.tolist(),
            out=as_result(out),
        )
    return out


def warp_backward(
    grad_output: Tensor,
    wanted: Sequence[bool],
    x: Tensor,
    matrix: Tensor | None,
    displacement: Tensor | None,
    fill: Tensor | None,
    output_shape: Sequence[int] | None,
    padding_mode: str,
) -> tuple[Tensor, ...]:
    plan = _warp_checks.plan(x, matrix, displacement, output_shape, padding_mode)
    with pytorch_threads():
        by_x, by_rows, by_displacement = _warp_backward.warp_backward(
            as_array(grad_output),
            as_array(x),
            matrix=None if matrix is None else _warp_checks.affine_rows(plan, as_array(matrix)),
            displacement=as_optional_array(displacement),
            padding_mode=padding_mode,
            fill=0 if fill is None else fill.tolist(),
            wanted=(wanted[0], wanted[1], wanted[2]),
        )
    gradients = list(
        _as_tensors((by_x, None, by_displacement, None), (x, None, displacement, None), grad_output)
    )
    if by_rows is not None and matrix is not None:
        gradients[1] = matrix.new_zeros(matrix.shape)
        gradients[1][..., : plan.dims, :] = torch.from_numpy(by_rows)
    return tuple(gradient.contiguous() for gradient in gradients)


def _as_tensors(
    gradients: Sequence[Any], inputs: Sequence[Tensor | None], grad_output: Tensor
) -> tuple[Tensor, ...]:
    return tuple(
        _results.no_gradient(grad_output)
        if gradient is None or tensor is None
        else as_tensor(gradient, tensor.dtype)
        for gradient, tensor in zip(gradients, inputs, strict=True)
    )
