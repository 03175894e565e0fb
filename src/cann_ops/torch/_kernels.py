"""The CPU kernels: each lends its tensors to an array function, on PyTorch's number of threads.

A backward kernel takes the output's gradient, a flag for each tensor argument of its forward kernel
that says whether that gradient is wanted, and then the forward kernel's arguments.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import cann_ops
from cann_ops._core import Array, copy_into
from cann_ops._inputs.arguments import check_shape
from cann_ops.ops import _affine_grid, _grid_sample, _grid_sample_backward
from cann_ops.ops.deform import _attention_backward, _attention_plan, _conv2d_backward, _conv2d_plan
from cann_ops.ops.resample import _warp_backward
from cann_ops.torch import _results, _warp_checks
from cann_ops.torch._memory import as_array, as_optional_array, as_result
from cann_ops.torch._results import Pair
from cann_ops.torch._threads import pytorch_threads


def _sampling(
    x: Array, grid: Array, mode: str, padding_mode: str, align_corners: bool, fuses: bool
) -> _grid_sample.Plan:
    plan = _grid_sample.plan_call(x, grid, mode, padding_mode, align_corners, False)
    return plan._replace(units="fused edges") if fuses and not align_corners else plan


def _rooms(gradients: Sequence[Tensor], wanted: Sequence[bool]) -> list[Array | None]:
    return [as_result(g) if want else None for g, want in zip(gradients, wanted, strict=True)]


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str,
    padding_mode: str,
    align_corners: bool,
    fuses: bool = False,
) -> Tensor:
    x, points = as_array(input), as_array(grid)
    plan = _sampling(x, points, mode, padding_mode, align_corners, fuses)
    out = _results.grid_sample(input, grid)
    with pytorch_threads():
        _grid_sample.run(plan, x, points, as_result(out))
    return out


def grid_sample_backward(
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
    forward = _sampling(x, points, mode, padding_mode, align_corners, fuses)
    plan = _grid_sample_backward.plan(forward, incoming.shape, *wanted)
    gradients = _results.gradients(grad_output, wanted, input, grid)
    grad_x, grad_grid = _rooms(gradients, wanted)
    with pytorch_threads():
        _grid_sample_backward.run(plan, incoming, x, points, grad_x, grad_grid)
    return gradients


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
    incoming, x, offsets, weights = map(as_array, (grad_output, input, offset, weight))
    biases, masks = as_optional_array(bias), as_optional_array(mask)
    plan = _conv2d_plan.plan_call(
        x, offsets, weights, biases, masks, stride, padding, dilation, False
    )
    check_shape("grad_output", incoming.shape, plan.shape, " like the forward result")
    inputs = input, offset, weight, bias, mask
    wanted = [want and tensor is not None for want, tensor in zip(wanted, inputs, strict=True)]
    gradients = _results.gradients(grad_output, wanted, *inputs)
    names = _conv2d_backward.DeformConv2dGradients._fields
    rooms = zip(names, _rooms(gradients, wanted), strict=True)
    results = {name: room for name, room in rooms if room is not None}
    with pytorch_threads():
        _conv2d_backward.run(plan, incoming, x, offsets, weights, masks, results)
    return gradients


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
    incoming, values, places, factors = map(as_array, (grad_output, value, locations, weights))
    plan, levels = _attention_plan.plan_call(
        values, spatial_shapes.tolist(), places, factors, points
    )
    check_shape("grad_output", incoming.shape, plan.shape, " like the forward result")
    wanted = [*wanted[:3], False]
    gradients = _results.gradients(grad_output, wanted, value, locations, weights, None)
    rooms = _rooms(gradients, wanted)[:3]
    with pytorch_threads():
        _attention_backward.run(plan, levels, incoming, values, places, factors, rooms)
    return gradients


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool, *rounding: Any) -> Tensor:
    """The rounding is that of `_affine_grid.run`."""
    matrices = as_array(theta)
    plan = _affine_grid.plan(matrices.shape, matrices.dtype, tuple(size), align_corners)
    out = _results.affine_grid(theta, size)
    with pytorch_threads():
        _affine_grid.run(plan, matrices, as_result(out), *rounding)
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
            channels_last=False,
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
    gradients = _results.gradients(grad_output, [*wanted[:3], False], x, matrix, displacement, None)
    with pytorch_threads():
        for gradient, computed in (gradients[0], by_x), (gradients[2], by_displacement):
            if computed is not None:
                copy_into(as_result(gradient), computed)
    if by_rows is not None:
        gradients[1].zero_()[..., : plan.dims, :] = torch.from_numpy(by_rows)
    return gradients
