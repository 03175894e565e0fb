"""aclnnMultiScaleDeformableAttnFunction and aclnnMultiScaleDeformableAttentionGrad."""

from cann_ops._core.contracts import FeatureLevel
from cann_ops.ops.deform import _attention, _attention_backward, _attention_plan
from cann_ops.ops.deform._attention_plan import Plan
from cann_ops.tensor import DataType, Tensor
from cann_ops.tensor._types import numpy_dtype

from ._device import Bytes
from ._executor import phase_1, phase_2
from ._jobs import NOTHING_TO_DO, Arrays, Job
from ._rules import NPU_FLOATS, Tensors, check_one_type, check_shape, check_type, is_empty, operands

__all__ = [
    "aclnnMultiScaleDeformableAttentionGrad",
    "aclnnMultiScaleDeformableAttentionGradGetWorkspaceSize",
    "aclnnMultiScaleDeformableAttnFunction",
    "aclnnMultiScaleDeformableAttnFunctionGetWorkspaceSize",
]

_PRIMALS = "value", "location", "attn_weight"
_INDICES = "spatial_shape", "level_start_index"


@phase_1
def aclnnMultiScaleDeformableAttnFunctionGetWorkspaceSize(
    value: Tensor,
    spatial_shape: Tensor,
    level_start_index: Tensor,
    location: Tensor,
    attn_weight: Tensor,
    output: Tensor,
) -> Job:
    """Plan `cann_ops.deform_attention`; return the workspace size, an executor and a status.

    M, L and P are at most 16, Q is at least 32, and D is a multiple of 8 up to 256. A level that
    does not lie within `value` fails when the work runs, since this call reads no data.

    Parameters
    ----------
    value : Tensor, [B, S, M, D]
        float32, float16 or bfloat16, as `location`, `attn_weight` and `output` must be too.
    spatial_shape : Tensor, [L, 2]
        Each level's (H, W), as int32 or int64.
    level_start_index : Tensor, [L]
        Each level's first pixel, as int32 or int64.
    location : Tensor, [B, Q, M, L, P, 2]
        (x, y), from 0 to 1.
    attn_weight : Tensor, [B, Q, M, L, P]
    output : Tensor, [B, Q, M * D]
    """
    inputs = operands(
        value=value,
        spatial_shape=spatial_shape,
        level_start_index=level_start_index,
        location=location,
        attn_weight=attn_weight,
        output=output,
    )
    outputs = {"output": inputs.pop("output")}
    check_one_type({name: inputs[name] for name in _PRIMALS} | outputs, NPU_FLOATS)
    plan = _plan(inputs)
    if plan.shape[1] < 32:
        raise ValueError(f"location must have at least 32 queries, got {plan.shape[1]}")
    if any(map(is_empty, inputs.values())):
        return NOTHING_TO_DO
    check_shape("output", output, plan.shape)

    def run(arrays: Arrays, workspace: Bytes) -> None:
        primals = arrays["value"], arrays["location"], arrays["attn_weight"]
        _attention.run(plan, _levels(plan, arrays), *primals, arrays["output"], workspace)

    return Job(inputs, outputs, plan.workspace, run)


@phase_1
def aclnnMultiScaleDeformableAttentionGradGetWorkspaceSize(
    value: Tensor,
    spatial_shape: Tensor,
    level_start_index: Tensor,
    location: Tensor,
    attn_weight: Tensor,
    grad_output: Tensor,
    grad_value: Tensor,
    grad_location: Tensor,
    grad_attn_weight: Tensor,
) -> Job:
    """Plan `cann_ops.deform_attention_backward`; return the workspace size, executor and status.

    The float tensors may differ in type, and Q is any number under 500000.

    Parameters
    ----------
    value, spatial_shape, level_start_index, location, attn_weight
        As in `aclnnMultiScaleDeformableAttnFunction`.
    grad_output : Tensor, [B, Q, M * D]
    grad_value, grad_location, grad_attn_weight : Tensor
        Shaped like `value`, `location` and `attn_weight`. They are overwritten.
    """
    inputs = operands(
        value=value,
        spatial_shape=spatial_shape,
        level_start_index=level_start_index,
        location=location,
        attn_weight=attn_weight,
        grad_output=grad_output,
        grad_value=grad_value,
        grad_location=grad_location,
        grad_attn_weight=grad_attn_weight,
    )
    for name, tensor in inputs.items():
        if name not in _INDICES:
            check_type(name, tensor, NPU_FLOATS)
    outputs = {f"grad_{name}": inputs.pop(f"grad_{name}") for name in _PRIMALS}
    plan = _plan(inputs)
    if plan.shape[1] >= 500_000:
        raise ValueError(f"location must have fewer than 500000 queries, got {plan.shape[1]}")
    check_shape("grad_output", grad_output, plan.shape)
    for primal, (name, gradient) in zip(_PRIMALS, outputs.items(), strict=True):
        check_shape(name, gradient, inputs[primal].view_shape)
    if any(map(is_empty, inputs.values())):
        return NOTHING_TO_DO

    def run(arrays: Arrays, workspace: Bytes) -> None:
        sources = arrays["grad_output"], arrays["value"], arrays["location"], arrays["attn_weight"]
        gradients = [arrays[name] for name in outputs]
        _attention_backward.run(plan, _levels(plan, arrays), *sources, gradients, workspace)

    size = _attention_backward.workspace_for(plan, numpy_dtype(grad_value.dtype))
    return Job(inputs, outputs, size, run)


aclnnMultiScaleDeformableAttnFunction = phase_2("aclnnMultiScaleDeformableAttnFunction")
aclnnMultiScaleDeformableAttentionGrad = phase_2("aclnnMultiScaleDeformableAttentionGrad")


def _plan(inputs: Tensors) -> Plan:
    """Check what the forward and backward operators have in common."""
    for name in _INDICES:
        check_type(name, inputs[name], [DataType.INT32, DataType.INT64])
    value, location, attn_weight = (inputs[name] for name in _PRIMALS)
    if len(location.view_shape) != 6:
        raise ValueError(f"location must have shape (B, Q, M, L, P, 2), got {location.view_shape}")
    heads, levels, points = location.view_shape[2:5]
    check_shape("spatial_shape", inputs["spatial_shape"], (levels, 2))
    check_shape("level_start_index", inputs["level_start_index"], (levels,))
    plan = _attention_plan.plan(
        value.view_shape,
        numpy_dtype(value.dtype),
        levels,
        location.view_shape,
        numpy_dtype(location.dtype),
        attn_weight.view_shape,
        None,
    )
    if max(heads, levels, points) > 16:
        raise ValueError(
            f"location must have at most 16 heads, levels and points, got {location.view_shape}"
        )
    channels = value.view_shape[3]
    if channels % 8 or channels > 256:
        raise ValueError(f"value must have a multiple of 8 channels up to 256, got {channels}")
    return plan


def _levels(plan: Plan, arrays: Arrays) -> tuple[FeatureLevel, ...]:
    sizes = _attention_plan.read_spatial_shapes(arrays["spatial_shape"])
    return _attention_plan.levels_of(plan, sizes, tuple(arrays["level_start_index"].tolist()))
