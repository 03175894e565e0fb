"""The gradients of grid_sample."""

from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from .._core import Array, Shape, kernels, threads_for
from .._core.arrays import (
    clear,
    computed_type,
    copy_into,
    native,
    readable,
    safe_output,
    write_back,
)
from .._core.contracts import Coords
from .._inputs import arguments as args
from .._inputs.arguments import Input, Result
from . import _grid_sample
from ._grid_sample import grid_components
from ._memory import Scratch, channels_first, channels_to_end, scratch_bytes
from ._repacking import MANY_CHANNELS


class GridSampleGradients(NamedTuple):
    x: Result
    grid: Result


class Plan(NamedTuple):
    forward: _grid_sample.Plan
    sums_channels_last: bool  # the layout in which x's gradient is summed
    workspace: int


@lru_cache(maxsize=256)
def plan(
    forward: _grid_sample.Plan, grad_output_shape: Shape, want_x: bool, want_grid: bool
) -> Plan:
    args.check_shape("grad_output", grad_output_shape, forward.shape, " like the forward result")
    channels = forward.x_shape[1]
    last = channels >= MANY_CHANNELS and (forward.channels_last or forward.repacking is not None)
    computed = computed_type(forward.dtype)
    in_place = computed == forward.dtype and (last == forward.channels_last or channels == 1)
    workspace = scratch_bytes(forward.x_shape, computed) if want_x and not in_place else 0
    return Plan(forward, last, workspace)


def _sum_input_gradient(
    plan: Plan, grad_output: Array, coords: Coords, grad_x: Array, workspace: Array | None
) -> None:
    forward = plan.forward
    computed = computed_type(forward.dtype)
    result = sums = channels_to_end(grad_x) if plan.sums_channels_last else grad_x
    if not (result.flags.carray and result.dtype == computed):
        sums = Scratch(workspace).take(result.shape, computed)
    kernels.sample_backward.input_gradient(
        grad_output,
        channels_first(sums) if plan.sums_channels_last else sums,
        coords,
        forward.params,
        threads_for(3 * forward.nanoseconds + sums.nbytes / 16),
    )
    if sums is not result:
        copy_into(result, sums)


def run(
    plan: Plan,
    grad_output: Array,
    x: Array,
    grid: Array,
    grad_x: Array | None,
    grad_grid: Array | None,
    workspace: Array | None = None,
) -> None:
    forward = plan.forward
    if not grad_output.size:
        for gradient in grad_x, grad_grid:
            if gradient is not None:
                clear(gradient)
        return
    inputs = grad_output, x, grid
    grad_output = readable(grad_output)
    coords = Coords(grid_components(readable(grid)), forward.units)
    if forward.channels_last:
        grad_output, x = channels_first(grad_output), channels_first(x)

    # Write neither result back until both are computed, since either may overlap an input.
    written = []
    if grad_x is not None:
        target = safe_output(grad_x, *inputs)
        view = channels_first(target) if forward.channels_last else target
        _sum_input_gradient(plan, grad_output, coords, view, workspace)
        written.append((grad_x, target))
    if grad_grid is not None:
        target = safe_output(grad_grid, *inputs)
        if forward.params.filter == "nearest-even":
            clear(target)
        else:
            threads = threads_for(2 * forward.nanoseconds)
            kernels.sample_backward.grid_gradient(
                grad_output, native(x), coords, grid_components(target), forward.params, threads
            )
        written.append((grad_grid, target))
    for out, target in written:
        write_back(out, target)


def grid_sample_backward(
    grad_output: Input,
    x: Input,
    grid: Input,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
    *,
    channels_last: bool | None = None,
    wrt: Collection[str] | None = None,
) -> GridSampleGradients:
    """Compute the gradients of `grid_sample`.

    Parameters
    ----------
    grad_output : array_like or Tensor
        The gradient of the result, with its shape.
    x, grid, mode, padding_mode, align_corners, channels_last
        As for `grid_sample`.
    wrt : collection of {"x", "grid"}, optional
        The gradients to compute; both by default.

    Returns
    -------
    named tuple (x, grid)
        Each has its input's shape and type, or is None if it was not asked for.

    Examples
    --------
    >>> x, grid = [[[[0.0, 10.0]]]], [[[[0.0, 0.0]]]]
    >>> gradients = grid_sample_backward([[[[1.0]]]], x, grid, align_corners=True)
    >>> gradients.x, gradients.grid
    (array([[[[0.5, 0.5]]]]), array([[[[5., 0.]]]]))
    """
    incoming = args.as_real_array("grad_output", grad_output)
    array, points = args.as_array("x", x), args.as_array("grid", grid)
    last = args.is_channels_last(channels_last, x=x, grad_output=grad_output)
    wanted = args.wanted_fields(wrt, GridSampleGradients._fields)
    forward = _grid_sample.plan_call(array, points, mode, padding_mode, align_corners, last)
    planned = plan(forward, incoming.shape, "x" in wanted, "grid" in wanted)
    computed = computed_type(forward.dtype)
    grad_x = args.gradient_like(array, computed) if "x" in wanted else None
    grad_grid = args.gradient_like(points, computed) if "grid" in wanted else None
    run(planned, incoming, array, points, grad_x, grad_grid)
    return GridSampleGradients(
        None if grad_x is None else args.result(grad_x, None, grad_output, like=x),
        None if grad_grid is None else args.result(grad_grid, None, grad_output, like=grid),
    )
