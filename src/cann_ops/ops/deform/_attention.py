"""deform_attention."""

from collections.abc import Sequence

from ..._core import clear, copy_into, kernels, readable, safe_output, threads_for, write_back
from ..._core.contracts import Array, AttentionParams, DType, FeatureLevel
from ..._inputs import arguments as args
from ..._inputs.arguments import Input, Output, Result
from .._memory import Scratch
from ._attention_plan import Plan, plan_call


def as_rows(plan: Plan, array: Array) -> Array:
    """Reshape to [B, Q, heads, -1]. This copies unless the trailing axes can be merged."""
    return array.reshape(*plan.shape[:2], plan.value_shape[2], -1)


def read_params(
    plan: Plan, levels: tuple[FeatureLevel, ...], locations: Array, weights: Array
) -> AttentionParams:
    rows = as_rows(plan, readable(locations)), as_rows(plan, readable(weights))
    return AttentionParams(levels, *rows, plan.double_positions)


def usable_in_place(plan: Plan, array: Array, dtype: DType) -> bool:
    """Whether the kernel should work on this array, shaped like value, rather than on a copy."""
    contiguous = array.strides[3] == array.itemsize or array.shape[3] == 1
    by_head = array.strides[1] == array.shape[3] * array.itemsize
    return contiguous and array.dtype == dtype and (by_head or not plan.repacks)


def scratch_by_head(plan: Plan, dtype: DType, workspace: Array | None) -> Array:
    """An array shaped like value, in which each head's pixels are contiguous."""
    batch, pixels, heads, channels = plan.value_shape
    return Scratch(workspace).take((batch, heads, pixels, channels), dtype).transpose(0, 2, 1, 3)


def read_value(plan: Plan, value: Array, workspace: Array | None) -> Array:
    if usable_in_place(plan, value, plan.dtype):
        return value
    copy = scratch_by_head(plan, plan.dtype, workspace)
    copy_into(copy, value)
    return copy


def run(
    plan: Plan,
    levels: tuple[FeatureLevel, ...],
    value: Array,
    locations: Array,
    weights: Array,
    out: Array,
    workspace: Array | None = None,
) -> None:
    if plan.is_empty:
        clear(out)
        return
    target = safe_output(out, value, locations, weights)
    kernels.attention.attend(
        read_value(plan, value, workspace),
        read_params(plan, levels, locations, weights),
        as_rows(plan, target),
        threads_for(plan.nanoseconds),
    )
    write_back(out, target)


def deform_attention(
    value: Input,
    spatial_shapes: Input,
    locations: Input,
    weights: Input,
    *,
    points: Sequence[int] | Array | None = None,
    out: Output | None = None,
) -> Result:
    """Sum weighted bilinear samples of several images: multi-scale deformable attention.

    Parameters
    ----------
    value : array_like or Tensor
        ``(B, S, heads, D)``, of a float type: the pixels of each level in order, row by row.
    spatial_shapes : array_like or Tensor
        ``(L, 2)`` integers: each level's (h, w). The levels' pixels add up to S.
    locations : array_like or Tensor
        ``(B, Q, heads, L, P, 2)``: (x, y), from 0 to 1 between a level's outer edges. Levels
        are zero-padded.
    weights : array_like or Tensor
        ``(B, Q, heads, L, P)``: a factor on each sample. No softmax is applied.
    points : sequence of int, optional
        A count of points for each level. The axes L and P are then one axis of ``sum(points)``.
    out : ndarray or Tensor, optional
        Takes the result.

    Returns
    -------
    ndarray or Tensor
        ``(B, Q, heads * D)``, of `value`'s type.

    Examples
    --------
    >>> value = [[[[2.0]], [[4.0]]]]
    >>> deform_attention(value, [(1, 2)], [[[[[[0.5, 0.5]]]]]], [[[[[1.0]]]]])
    array([[[3.]]])
    """
    array = args.as_array("value", value)
    coords = args.as_real_array("locations", locations, kinds="iuf")
    factors = args.as_real_array("weights", weights)
    planned, levels = plan_call(array, spatial_shapes, coords, factors, points)
    result = args.output("out", out, planned.shape, planned.dtype)
    run(planned, levels, array, coords, factors, result)
    return args.result(result, out, value)
