"""aclnnDeformableConv2dV2."""

from collections.abc import Sequence

from cann_ops._core import integer
from cann_ops.ops import _deform_conv2d, _deform_plan
from cann_ops.tensor import DataType, Format, Tensor
from cann_ops.tensor._types import numpy_dtype

from . import _constants as c
from ._device import Bytes
from ._executor import NOTHING_TO_DO, Arrays, Job, phase_1, phase_2
from ._rules import (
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

__all__ = ["aclnnDeformableConv2dV2", "aclnnDeformableConv2dV2GetWorkspaceSize"]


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
    given: dict[str, Tensor | None] = {"x": x, "offset": offset, "weight": weight}
    if flag("modulated", modulated):
        given["mask"] = mask
    if flag("with_bias", with_bias):
        given["bias"] = bias
    results = {"y": y} if offset_output is None else {"y": y, "offset_output": offset_output}
    window = dict(kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation)
    not_null(**given, **window, **results)
    inputs, outputs = operands(**given), operands(**results)
    check_one_type(inputs | outputs, [DataType.FLOAT, DataType.FLOAT16])
    check_formats(inputs | outputs, [Format.ND])

    shapes = {name: tensor.view_shape for name, tensor in inputs.items()}
    with failing_with(c.ACLNN_ERR_INNER_TILING_ERROR):
        kernel, strides, pads, dilations = pairs(window)
        plan = _deform_plan.plan(
            x.view_shape,
            numpy_dtype(x.dtype),
            offset.view_shape,
            weight.view_shape,
            shapes.get("bias"),
            shapes.get("mask"),
            strides,
            pads,
            dilations,
            True,
        )
        _check_agrees("kernel_size", kernel, weight.view_shape[1:3])
        _check_agrees("groups", integer("groups", groups), plan.groups)
        stated = integer("deformable_groups", deformable_groups)
        _check_agrees("deformable_groups", stated, plan.offset_groups)
    check_shape("y", y, plan.shape)
    if offset_output is not None:
        check_shape("offset_output", offset_output, plan.columns_shape)
    if all(is_empty(tensor) for tensor in outputs.values()):
        return NOTHING_TO_DO

    def run(arrays: Arrays, workspace: Bytes) -> None:
        required = arrays["x"], arrays["offset"], arrays["weight"]
        optional = arrays.get("bias"), arrays.get("mask")
        targets = arrays["y"], arrays.get("offset_output")
        _deform_conv2d.run(plan, *required, *optional, *targets, workspace)

    return Job(inputs, outputs, plan.workspace, run)


aclnnDeformableConv2dV2 = phase_2("aclnnDeformableConv2dV2")


def _check_agrees(name: str, stated: object, implied: object) -> None:
    if stated != implied:
        raise ValueError(f"{name} must be {implied} for tensors of these shapes, got {stated}")
