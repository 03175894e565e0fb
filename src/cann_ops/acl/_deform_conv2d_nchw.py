"""The official aclnnDeformableConv2d and its gradient: NCHW, with the mask inside the offset."""

from collections.abc import Sequence
from typing import Any

from cann_ops._core import Array, Shape, copy_into, integer
from cann_ops._inputs.arguments import Pair
from cann_ops.ops._memory import Scratch, scratch_bytes
from cann_ops.ops._windows import sliding_window
from cann_ops.ops.deform import _conv2d, _conv2d_backward, _conv2d_plan
from cann_ops.ops.deform._conv2d_plan import Plan
from cann_ops.tensor import Format, Tensor
from cann_ops.tensor._types import numpy_dtype
from cann_ops.tensor._views import integers

from ._device import Bytes
from ._executor import phase_1, phase_2
from ._jobs import NOTHING_TO_DO, Arrays, Job
from ._rules import (
    NPU_FLOATS,
    Tensors,
    check_formats,
    check_one_type,
    check_shape,
    flag,
    is_empty,
    not_null,
    operands,
    pair,
)

__all__ = [
    "aclnnDeformableConv2d",
    "aclnnDeformableConv2dBackward",
    "aclnnDeformableConv2dBackwardGetWorkspaceSize",
    "aclnnDeformableConv2dGetWorkspaceSize",
]

_Geometry = tuple[Pair, tuple[Pair, Pair], Pair]  # stride, padding and dilation


@phase_1
def aclnnDeformableConv2dGetWorkspaceSize(
    x: Tensor,
    weight: Tensor,
    offset: Tensor,
    bias: Tensor | None,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    deformable_groups: int,
    modulated: bool,
    out: Tensor,
    deform_out: Tensor | None,
) -> Job:
    """Plan `cann_ops.deform_conv2d`; return the workspace size, an executor and a status.

    All tensors are float32, all float16 or all bfloat16. `bias` is ND, and the others are all NCHW
    or all ND. Below, K is ``kh * kw`` and G is `deformable_groups`.

    Parameters
    ----------
    x : Tensor, [N, Cin, H, W]
    weight : Tensor, [Cout, Cin / groups, kh, kw]
    offset : Tensor, [N, 3 * G * K, Ho, Wo]
        Every dx, then every dy, then every mask; each block is [G, K].
    bias : Tensor, [Cout], or None
    kernel_size : (kh, kw)
        K is at most 2048, and ``K * Cin / groups`` at most 65535.
    stride, dilation : (1, 1, h, w)
    padding : (top, bottom, left, right)
        A negative pad crops: the windows start or end that far inside the image.
    groups, deformable_groups : int
    modulated : bool
        Must be true.
    out : Tensor, [N, Cout, Ho, Wo]
    deform_out : Tensor, [N, Cin, Ho * kh, Wo * kw], or None
        Takes the samples, with the mask applied.
    """
    window = dict(kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation)
    not_null(x=x, weight=weight, offset=offset, **window, out=out)
    inputs, outputs = operands(x=x, weight=weight, offset=offset), operands(out=out)
    if deform_out is not None:
        outputs |= operands(deform_out=deform_out)
    biases = {} if bias is None else operands(bias=bias)
    geometry = _check(inputs | biases | outputs, window, groups, deformable_groups, modulated)
    inputs |= biases
    if any(map(is_empty, inputs.values())):
        return NOTHING_TO_DO
    plan = _plan(geometry, x, weight, offset)
    staged = [_pairs_shape(offset.view_shape)] + [plan.columns_shape] * (deform_out is not None)
    staging = sum(scratch_bytes(shape, plan.dtype) for shape in staged)

    def run(arrays: Arrays, workspace: Bytes) -> None:
        scratch = Scratch(workspace[:staging])
        offsets, mask = _unpack_offset(arrays["offset"], scratch)
        columns = None if deform_out is None else scratch.take(plan.columns_shape, plan.dtype)
        sources = arrays["x"], offsets, arrays["weight"], arrays.get("bias"), mask
        _conv2d.run(plan, *sources, arrays["out"], columns, workspace[staging:])
        if columns is not None:
            _write_deform_out(plan, columns, arrays["deform_out"])

    return Job(inputs, outputs, staging + plan.workspace, run)


@phase_1
def aclnnDeformableConv2dBackwardGetWorkspaceSize(
    input: Tensor,
    grad_output: Tensor,
    offset_out: Tensor,
    weight: Tensor,
    offset: Tensor,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    deformable_groups: int,
    modulated: bool,
    grad_input: Tensor,
    grad_weight: Tensor,
    grad_offset: Tensor,
    grad_bias: Tensor,
) -> Job:
    """Plan the gradients of `aclnnDeformableConv2d`; return a size, an executor and a status.

    Parameters
    ----------
    input, weight, offset, kernel_size, stride, padding, dilation, groups, deformable_groups
        As in the forward call, but no tensor may be empty.
    grad_output, offset_out : Tensor
        Shaped like its `out` and `deform_out`. The samples are recomputed, not read.
    modulated : bool
        Must be true.
    grad_input, grad_weight, grad_offset, grad_bias : Tensor
        Each has its primal's shape and layout, and is overwritten.
    """
    window = dict(kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation)
    given = dict(input=input, weight=weight, offset=offset, grad_output=grad_output)
    results = dict(
        grad_input=grad_input, grad_weight=grad_weight, grad_offset=grad_offset, grad_bias=grad_bias
    )
    not_null(**given, offset_out=offset_out, **window, **results)
    inputs, outputs = operands(**given), operands(**results)
    tensors = inputs | operands(offset_out=offset_out) | outputs
    geometry = _check(tensors, window, groups, deformable_groups, modulated)
    for name, tensor in tensors.items():
        if is_empty(tensor):
            raise ValueError(f"{name} must not be empty, got shape {tensor.view_shape}")
    plan, paired = _plan(geometry, input, weight, offset), _pairs_shape(offset.view_shape)
    staging = 2 * scratch_bytes(paired, plan.dtype)

    def run(arrays: Arrays, workspace: Bytes) -> None:
        scratch = Scratch(workspace[:staging])
        offsets, mask = _unpack_offset(arrays["offset"], scratch)
        by_pair, by_mask = _offset_views(arrays["grad_offset"])
        pairs = scratch.take(paired, plan.dtype)
        gradients = dict(x=arrays["grad_input"], offset=pairs, mask=by_mask)
        gradients |= dict(weight=arrays["grad_weight"], bias=arrays["grad_bias"])
        sources = arrays["grad_output"], arrays["input"], offsets, arrays["weight"], mask
        _conv2d_backward.run(plan, *sources, gradients, workspace[staging:])
        copy_into(by_pair, pairs.reshape(by_pair.shape))

    return Job(inputs, outputs, staging + _conv2d_backward.plan_backward(plan).workspace, run)


aclnnDeformableConv2d = phase_2("aclnnDeformableConv2d")
aclnnDeformableConv2dBackward = phase_2("aclnnDeformableConv2dBackward")


def _check(
    tensors: Tensors, window: dict[str, Any], groups: int, offset_groups: int, modulated: bool
) -> _Geometry:
    """Apply CANN's rules, which allow empty inputs, unlike the plan. The first tensor is x."""
    check_one_type(tensors, NPU_FLOATS)
    allowed = [Format.NCHW, Format.ND]
    for name, tensor in tensors.items():
        check_formats({name: tensor}, [Format.ND] if name.endswith("bias") else allowed)
        allowed = [next(iter(tensors.values())).storage_format]
    if not flag("modulated", modulated):
        raise ValueError("modulated must be true; for no modulation, fill the masks with 1")
    kernel, stride = pair("kernel_size", window["kernel_size"]), _steps("stride", window["stride"])
    padding, dilation = _sides(window["padding"]), _steps("dilation", window["dilation"])
    groups, offset_groups = integer("groups", groups), integer("deformable_groups", offset_groups)

    x, weight = next(iter(tensors.values())).view_shape, tensors["weight"].view_shape
    if len(x) != 4 or len(weight) != 4:
        raise ValueError(f"x and weight must have 4 axes, got shapes {x} and {weight}")
    batch, channels, outputs, (kh, kw) = x[0], x[1], weight[0], kernel
    if min(kh, kw) < 1 or kh * kw > 2048:
        raise ValueError(f"kernel_size must have from 1 to 2048 taps, got {kernel}")
    if groups < 1 or channels % groups or outputs % groups:
        raise ValueError(
            f"groups must divide the {channels} input and {outputs} output channels, got {groups}"
        )
    if offset_groups < 1 or channels % offset_groups:
        raise ValueError(
            f"deformable_groups must divide the {channels} channels, got {offset_groups}"
        )
    if kh * kw * channels // groups > 65535:
        raise ValueError(f"weight must have at most 65535 elements an output, got shape {weight}")
    if x[2] * x[3] >= 2**31:
        raise ValueError(f"x must have fewer than 2**31 pixels an image, got shape {x}")
    down, across = map(sliding_window, x[2:], kernel, stride, dilation, padding)
    height, width = down.outputs, across.outputs
    if min(height, width) < 0:
        padded = down.padded_length, across.padded_length
        raise ValueError(f"the window must fit in the padded image, {padded}")
    shapes = {
        "weight": (outputs, channels // groups, kh, kw),
        "offset": (batch, 3 * offset_groups * kh * kw, height, width),
        "bias": (outputs,),
        "out": (batch, outputs, height, width),
        "deform_out": (batch, channels, height * kh, width * kw),
    }
    shapes |= {"input": x, "output": shapes["out"], "offset_out": shapes["deform_out"], "x": x}
    for name, tensor in tensors.items():
        check_shape(name, tensor, shapes[name.removeprefix("grad_")])
    return stride, padding, dilation


def _steps(name: str, values: Sequence[int]) -> Pair:
    given = integers(name, values)
    if len(given) != 4 or given[:2] != (1, 1) or min(given) < 1:
        raise ValueError(f"{name} must be (1, 1, h, w), with h and w at least 1, got {given}")
    return given[2], given[3]


def _sides(padding: Sequence[int]) -> tuple[Pair, Pair]:
    given = integers("padding", padding)
    if len(given) != 4 or max(map(abs, given)) > 2**48:
        raise ValueError(f"padding must be (top, bottom, left, right), within 2**48, got {given}")
    return given[:2], given[2:]


def _plan(geometry: _Geometry, x: Tensor, weight: Tensor, offset: Tensor) -> Plan:
    batch, channels, *size = offset.view_shape
    return _conv2d_plan.plan(
        x.view_shape,
        numpy_dtype(x.dtype),
        _pairs_shape(offset.view_shape),
        weight.view_shape,
        None,
        (batch, channels // 3, *size),
        *geometry,
        channels_last=False,
        crops=True,
    )


def _pairs_shape(offset_shape: Shape) -> Shape:
    return offset_shape[0], offset_shape[1] // 3 * 2, *offset_shape[2:]


def _offset_views(offset: Array) -> tuple[Array, Array]:
    """Views of the offsets as [N, taps, dy or dx, Ho, Wo], and of the masks."""
    blocks = offset.reshape(len(offset), 3, -1, *offset.shape[2:])
    return blocks[:, 1::-1].swapaxes(1, 2), blocks[:, 2]


def _unpack_offset(offset: Array, scratch: Scratch) -> tuple[Array, Array]:
    """A copy of the offsets as (dy, dx) for each tap, and a view of the masks."""
    pairs, masks = _offset_views(offset)
    return scratch.copy(pairs, offset.dtype).reshape(_pairs_shape(offset.shape)), masks


def _write_deform_out(plan: Plan, columns: Array, deform_out: Array) -> None:
    """Copy the samples from [N, Ho * Wo, K, C] to [N, C, Ho * kh, Wo * kw]."""
    down, across = plan.down, plan.across
    source = columns.reshape(len(columns), down.outputs, across.outputs, down.taps, across.taps, -1)
    source = source.transpose(0, 5, 1, 3, 2, 4)
    copy_into(deform_out.reshape(source.shape), source)
