"""aclnnDeformableConv2dV2 and its gradient."""

import math
from collections.abc import Sequence
from typing import Any

from cann_ops._core import copy_into, integer
from cann_ops.ops._memory import Scratch, scratch_bytes
from cann_ops.ops.deform import _conv2d, _conv2d_backward, _conv2d_plan
from cann_ops.ops.deform._conv2d_plan import Plan
from cann_ops.tensor import DataType, Format, Tensor
from cann_ops.tensor._types import numpy_dtype
from cann_ops.tensor._views import integers

from . import _constants as c
from ._device import Bytes
from ._executor import phase_1, phase_2
from ._jobs import NOTHING_TO_DO, Arrays, Job
from ._rules import (
    Tensors,
    check_formats,
    check_one_type,
    check_shape,
    flag,
    is_empty,
    not_null,
    operands,
    pairs,
)
from ._status import failing_with

__all__ = [
    "aclnnDeformableConv2dGradV2",
    "aclnnDeformableConv2dGradV2GetWorkspaceSize",
    "aclnnDeformableConv2dV2",
    "aclnnDeformableConv2dV2GetWorkspaceSize",
]


@phase_1
def aclnnDeformableConv2dV2GetWorkspaceSize(
    x: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    deformable_groups: int,
    modulated: bool,
    with_bias: bool,
    y: Tensor,
    offset_output: Tensor | None,
) -> Job:
    """Plan `cann_ops.deform_conv2d`; return the workspace size, an executor and a status.

    All tensors are ND, with channels last, and all float32 or all float16. Below, K is
    ``kh * kw`` and G is `deformable_groups`.

    Parameters
    ----------
    x : Tensor, [N, H, W, Cin]
    offset : Tensor, [N, Ho, Wo, 2 * G * K]
        (dy, dx) for each tap.
    mask : Tensor, [N, Ho, Wo, G * K], or None
    weight : Tensor, [Cout, kh, kw, Cin / groups]
    bias : Tensor, [Cout], or None
    kernel_size, stride, padding, dilation : (h, w)
    groups, deformable_groups : int
    modulated, with_bias : bool
        Whether `mask` and `bias` are used; each is ignored if not.
    y : Tensor, [N, Ho, Wo, Cout]
    offset_output : Tensor, [N, Ho * Wo, K, Cin], or None
        Takes the sampled columns, with the mask applied.
    """
    given = _primals(x, offset, weight, mask, bias, modulated, with_bias)
    results = {"y": y} if offset_output is None else {"y": y, "offset_output": offset_output}
    window = dict(kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation)
    not_null(**given, **window, **results)
    inputs, outputs = operands(**given), operands(**results)
    plan = _plan(inputs | outputs, window, groups, deformable_groups)
    check_shape("y", y, plan.shape)
    if offset_output is not None:
        check_shape("offset_output", offset_output, plan.columns_shape)
    if all(is_empty(tensor) for tensor in outputs.values()):
        return NOTHING_TO_DO

    def run(arrays: Arrays, workspace: Bytes) -> None:
        required = arrays["x"], arrays["offset"], arrays["weight"]
        optional = arrays.get("bias"), arrays.get("mask")
        targets = arrays["y"], arrays.get("offset_output")
        _conv2d.run(plan, *required, *optional, *targets, workspace)

    return Job(inputs, outputs, plan.workspace, run)


@phase_1
def aclnnDeformableConv2dGradV2GetWorkspaceSize(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    offset: Tensor,
    mask: Tensor | None,
    grad_y: Tensor,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    deformable_groups: int,
    modulated: bool,
    with_bias: bool,
    grad_x: Tensor,
    grad_weight: Tensor,
    grad_bias: Tensor | None,
    grad_offset: Tensor,
    grad_mask: Tensor | None,
) -> Job:
    """Plan the gradients of `aclnnDeformableConv2dV2`; return a size, an executor and a status.

    The other arguments are the forward call's. Every gradient is overwritten.

    Parameters
    ----------
    grad_y : Tensor, [N, Ho, Wo, Cout]
    grad_x, grad_weight : Tensor
        Shaped like `x` and `weight`.
    grad_bias, grad_mask : Tensor or None
        Shaped like `bias` and `mask`. Each is ignored if that input is.
    grad_offset : Tensor, [N, Ho, Wo, 2, G * kh, kw]
        Every dy, then every dx, unlike `offset`. The axes after the third may be merged or split.
    """
    given = _primals(x, offset, weight, mask, bias, modulated, with_bias)
    results: dict[str, Tensor | None]
    results = dict(grad_x=grad_x, grad_offset=grad_offset, grad_weight=grad_weight)
    for name, gradient in ("mask", grad_mask), ("bias", grad_bias):
        if name in given and gradient is not None:
            results[f"grad_{name}"] = gradient
    window = dict(kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation)
    not_null(**given, grad_y=grad_y, **window, **results)
    inputs, outputs = operands(**given, grad_y=grad_y), operands(**results)
    plan = _plan(inputs | outputs, window, groups, deformable_groups)
    check_shape("grad_y", grad_y, plan.shape)
    planar = (*offset.view_shape[:3], 2, offset.view_shape[3] // 2)
    for name, gradient in outputs.items():
        shape = gradient.view_shape
        if name != "grad_offset":
            check_shape(name, gradient, inputs[name.removeprefix("grad_")].view_shape)
        elif shape[:3] != planar[:3] or math.prod(shape[3:]) != math.prod(planar[3:]):
            check_shape(
                name, gradient, (*planar[:4], planar[4] // plan.across.taps, plan.across.taps)
            )
    staging = scratch_bytes(offset.view_shape, plan.dtype)

    def run(arrays: Arrays, workspace: Bytes) -> None:
        pairs = Scratch(workspace[:staging]).take(offset.view_shape, plan.dtype)
        gradients = {name.removeprefix("grad_"): arrays[name] for name in outputs}
        sources = arrays["grad_y"], arrays["x"], arrays["offset"], arrays["weight"]
        gradients["offset"] = pairs
        _conv2d_backward.run(plan, *sources, arrays.get("mask"), gradients, workspace[staging:])
        by_axis = arrays["grad_offset"].reshape(planar).swapaxes(3, 4)
        copy_into(by_axis, pairs.reshape(by_axis.shape))

    return Job(inputs, outputs, staging + _conv2d_backward.plan_backward(plan).workspace, run)


aclnnDeformableConv2dV2 = phase_2("aclnnDeformableConv2dV2")
aclnnDeformableConv2dGradV2 = phase_2("aclnnDeformableConv2dGradV2")


def _primals(
    x: Tensor, offset: Tensor, weight: Tensor, mask: Any, bias: Any, modulated: Any, with_bias: Any
) -> Tensors:
    given = {"x": x, "offset": offset, "weight": weight}
    if flag("modulated", modulated):
        given["mask"] = mask
    if flag("with_bias", with_bias):
        given["bias"] = bias
    return given


def _plan(tensors: Tensors, window: dict[str, Any], groups: int, offset_groups: int) -> Plan:
    check_one_type(tensors, [DataType.FLOAT, DataType.FLOAT16])
    check_formats(tensors, [Format.ND])
    shapes = {name: tensor.view_shape for name, tensor in tensors.items()}
    kernel, stride, padding, dilation = _geometry(window)
    groups, offset_groups = integer("groups", groups), integer("deformable_groups", offset_groups)
    with failing_with(c.ACLNN_ERR_INNER_TILING_ERROR):
        plan = _conv2d_plan.plan(
            shapes["x"],
            numpy_dtype(tensors["x"].dtype),
            shapes["offset"],
            shapes["weight"],
            shapes.get("bias"),
            shapes.get("mask"),
            stride,
            padding,
            dilation,
            channels_last=True,
        )
        _check_agrees("kernel_size", kernel, shapes["weight"][1:3])
        _check_agrees("groups", groups, plan.groups)
        _check_agrees("deformable_groups", offset_groups, plan.offset_groups)
    return plan


def _geometry(window: dict[str, Any]) -> list[tuple[int, int]]:
    """As in CANN, a non-integer is a parameter error, but a wrong length is a tiling error."""
    arrays = {name: integers(name, values) for name, values in window.items()}
    with failing_with(c.ACLNN_ERR_INNER_TILING_ERROR):
        return pairs(arrays)


def _check_agrees(name: str, stated: object, implied: object) -> None:
    if stated != implied:
        raise ValueError(f"{name} must be {implied} for tensors of these shapes, got {stated}")
