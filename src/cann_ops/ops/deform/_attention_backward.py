"""The gradients of deform_attention."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..._core import Array, clear, kernels, meets_any, threads_for
from ..._core.contracts import Attending, Level
from ..._inputs import arguments as args
from ..._inputs.arguments import Input, Result
from .._memory import deliver, readable, scratch_bytes, stand_in
from ._attention import as_rows, read_points, read_value, room_by_head, serves_in_place
from ._attention_plan import Plan, plan_call


class DeformAttentionGradients(NamedTuple):
    value: Result
    locations: Result
    weights: Result


def workspace_for(plan: Plan, grad_value_dtype: args.DType) -> int:
    """For the repacked value, and after it for the sums of its gradient."""
    computed = args.computed_type(plan.dtype)
    in_place = grad_value_dtype == computed and not plan.repacks
    return 0 if in_place else scratch_bytes(plan.value_shape, computed)


def _sum_value_gradient(
    plan: Plan, incoming: Array, points: Attending, room: Array | None, workspace: Array | None
) -> Array:
    """Return the sums, which are made in `room` if it suits them."""
    computed = args.computed_type(plan.dtype)
    if room is None or not serves_in_place(plan, room, computed):
        room = room_by_head(plan, computed, workspace)
    clear(room)
    kernels.attention.add_value_gradient(incoming, room, points, threads_for(plan.nanoseconds))
    return room


def run(
    plan: Plan,
    levels: tuple[Level, ...],
    grad_output: Array,
    value: Array,
    locations: Array,
    weights: Array,
    gradients: Sequence[Array | None],
    workspace: Array | None = None,
) -> None:
    """`gradients` has room for those of value, locations and weights, or None."""
    if plan.is_trivial:
        for gradient in gradients:
            if gradient is not None:
                clear(gradient)
        return
    inputs = grad_output, value, locations, weights
    incoming = as_rows(plan, readable(grad_output))
    points = read_points(plan, levels, locations, weights)
    grad_value, *of_points = gradients

    # No result is delivered until all are made, since any may overlap an input.
    targets = [
        None if out is None else stand_in(out, *inputs, usable=out.flags.c_contiguous)
        for out in of_points
    ]
    if any(target is not None for target in targets):
        by_location, by_weight = (None if t is None else as_rows(plan, t) for t in targets)
        threads = threads_for(plan.nanoseconds)
        kernels.attention.point_gradients(
            incoming, read_value(plan, value, workspace), points, by_location, by_weight, threads
        )
    if grad_value is not None:
        room = None if meets_any(grad_value, inputs) else grad_value
        deliver(grad_value, _sum_value_gradient(plan, incoming, points, room, workspace))
    for out, target in zip(of_points, targets, strict=True):
        if out is not None and target is not None:
            deliver(out, target)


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
    places = args.as_real_array("locations", locations, kinds="iuf")
    factors = args.as_real_array("weights", weights)
    fields = DeformAttentionGradients._fields
    wanted = args.wanted_fields(wrt, fields)
    planned, levels = plan_call(array, spatial_shapes, places, factors, points)
    args.check_shape("grad_output", incoming.shape, planned.shape, " like the forward result")
    computed = args.computed_type(planned.dtype)
    gradients = [
        args.gradient_like(primal, computed) if name in wanted else None
        for name, primal in zip(fields, (array, places, factors), strict=True)
    ]
    run(planned, levels, incoming, array, places, factors, gradients)
    return DeformAttentionGradients._make(
        None if gradient is None else args.result(gradient, None, grad_output)
        for gradient in gradients
    )
