"""The gradients of deform_attention."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..._core import Array, DType, clear, computed_type, kernels, readable, threads_for, write_back
from ..._core.contracts import FeatureLevel
from ..._inputs import arguments as args
from ..._inputs.arguments import Input, Result
from .._memory import scratch_bytes
from ._attention import as_rows, read_params, read_value, scratch_by_head, usable_in_place
from ._attention_plan import Plan, plan_call


class DeformAttentionGradients(NamedTuple):
    value: Result
    locations: Result
    weights: Result


def workspace_for(plan: Plan, grad_value_dtype: DType) -> int:
    """The bytes for the repacked value, which are then reused to accumulate its gradient."""
    computed = computed_type(plan.dtype)
    in_place = grad_value_dtype == computed and not plan.repacks
    return 0 if in_place else scratch_bytes(plan.value_shape, computed)


def run(
    plan: Plan,
    levels: tuple[FeatureLevel, ...],
    grad_output: Array,
    value: Array,
    locations: Array,
    weights: Array,
    gradients: Sequence[Array | None],
    workspace: Array | None = None,
) -> None:
    """Fill the gradients of value, locations and weights: each None, or dense with no overlap."""
    if plan.is_empty:
        for gradient in gradients:
            if gradient is not None:
                clear(gradient)
        return
    incoming, threads = as_rows(plan, readable(grad_output)), threads_for(plan.nanoseconds)
    params = read_params(plan, levels, locations, weights)
    grad_value, grad_locations, grad_weights = gradients
    if grad_locations is not None or grad_weights is not None:
        by_location, by_weight = (None if g is None else as_rows(plan, g) for g in gradients[1:])
        kernels.attention.point_gradients(
            incoming, read_value(plan, value, workspace), params, by_location, by_weight, threads
        )
    if grad_value is not None:
        sums, computed = grad_value, computed_type(plan.dtype)
        if not usable_in_place(plan, sums, computed):
            sums = scratch_by_head(plan, computed, workspace)
        clear(sums)
        kernels.attention.add_value_gradient(incoming, sums, params, threads)
        write_back(grad_value, sums)


def deform_attention_backward(
    grad_output: Input,
    value: Input,
    spatial_shapes: Input,
    locations: Input,
    weights: Input,
    *,
    points: Sequence[int] | Array | None = None,
    wrt: Collection[str] | None = None,
) -> DeformAttentionGradients:
    """Compute the gradients of `deform_attention`.

    Parameters
    ----------
    grad_output : array_like or Tensor
        The gradient of the result, with its shape.
    value, spatial_shapes, locations, weights, points
        As for `deform_attention`.
    wrt : collection of {"value", "locations", "weights"}, optional
        The gradients to compute; all by default.

    Returns
    -------
    named tuple (value, locations, weights)
        Each has its input's shape and type, or is None if it was not asked for.

    Examples
    --------
    >>> value, centre = [[[[2.0]], [[4.0]]]], [[[[[[0.5, 0.5]]]]]]
    >>> gradients = deform_attention_backward([[[1.0]]], value, [(1, 2)], centre, [[[[[1.0]]]]])
    >>> gradients.value.ravel(), gradients.weights.ravel()
    (array([0.5, 0.5]), array([3.]))
    """
    incoming = args.as_real_array("grad_output", grad_output)
    array = args.as_array("value", value)
    coords = args.as_real_array("locations", locations, kinds="iuf")
    factors = args.as_real_array("weights", weights)
    fields = DeformAttentionGradients._fields
    wanted = args.wanted_fields(wrt, fields)
    planned, levels = plan_call(array, spatial_shapes, coords, factors, points)
    args.check_shape("grad_output", incoming.shape, planned.shape, " like the forward result")
    computed = computed_type(planned.dtype)
    gradients = [
        args.gradient_like(primal, computed) if name in wanted else None
        for name, primal in zip(fields, (array, coords, factors), strict=True)
    ]
    run(planned, levels, incoming, array, coords, factors, gradients)
    return DeformAttentionGradients._make(
        None if gradient is None else args.result(gradient, None, grad_output)
        for gradient in gradients
    )
