"""grid_sample."""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

from .._core import kernels, native, needs_doubles, readable, safe_output, threads_for, write_back
from .._core.contracts import Array, Coords, DType, SampleParams, Shape
from .._inputs import arguments as args
from .._inputs import sampling
from .._inputs.arguments import Input, Output, Result
from . import _repacking
from ._memory import channels_first, scratch_bytes

_FILTERS = {"bilinear": "linear", "nearest": "nearest-even", "bicubic": "keys"}
_IMAGE_NANOSECONDS = 200  # the fixed cost of each image, however small


class Plan(NamedTuple):
    shape: Shape
    dtype: DType
    params: SampleParams
    units: Literal["centres", "edges", "fused edges"]
    channels_last: bool
    x_shape: Shape  # channels first
    nanoseconds: float
    repacking: _repacking.Repacking | None
    workspace: int


@lru_cache(maxsize=256)
def plan(
    x_shape: Shape,
    x_dtype: DType,
    grid_shape: Shape,
    grid_dtype: DType,
    mode: str,
    padding_mode: str,
    align_corners: bool,
    channels_last: bool,
) -> Plan:
    dtype = args.float_type("x", x_dtype)
    args.check_real("grid", grid_dtype, "iuf")
    sampling.check_choice("mode", mode, sampling.GRID_MODES)
    sampling.check_choice("padding_mode", padding_mode, sampling.PADDINGS)
    dims = len(x_shape) - 2
    if dims not in (2, 3):
        raise ValueError(f"x must have 4 axes (images) or 5 (volumes), got shape {x_shape}")
    if mode == "bicubic" and dims == 3:
        raise ValueError(f"mode 'bicubic' needs x with 4 axes, got shape {x_shape}")
    batch = x_shape[0]
    channels, spatial = (x_shape[-1], x_shape[1:-1]) if channels_last else (x_shape[1], x_shape[2:])
    sampling.check_spatial(spatial, x_shape)
    if len(grid_shape) != dims + 2 or grid_shape[0] != batch or grid_shape[-1] != dims:
        expected = f"({batch}, {'Do, ' * (dims - 2)}Ho, Wo, {dims})"
        raise ValueError(
            f"grid must have shape {expected} for x of shape {x_shape}, got {grid_shape}"
        )
    points = grid_shape[1:-1]
    shape = (batch, *points, channels) if channels_last else (batch, channels, *points)
    args.check_size(shape, dtype)

    boundary = "mirror" if padding_mode == "reflection" and align_corners else padding_mode
    params = SampleParams(_FILTERS[mode], boundary, needs_doubles(grid_dtype, max(spatial)))
    x_shape, count = (batch, channels, *spatial), math.prod(points)
    repacking = _repacking.plan(x_shape, dtype, count, mode == "bilinear")
    workspace = 0
    if repacking and repacking.interleaves and not channels_last:
        workspace = scratch_bytes(repacking.shape, dtype)
    nanoseconds = batch * (count * (channels + 1) * dims / 2 + _IMAGE_NANOSECONDS)
    units: Literal["centres", "edges"] = "centres" if align_corners else "edges"
    return Plan(
        shape, dtype, params, units, channels_last, x_shape, nanoseconds, repacking, workspace
    )


def grid_components(grid: Array) -> Array:
    """View a grid as [N, axis, ...], with the axes in array order."""
    return channels_first(grid)[:, ::-1]


def run(plan: Plan, x: Array, grid: Array, out: Array, workspace: Array | None = None) -> None:
    if not out.size:
        return
    written = target = safe_output(out, x, grid)
    if plan.channels_last:
        x, target = channels_first(x), channels_first(target)
    field, threads = grid_components(readable(grid)), threads_for(plan.nanoseconds)
    if plan.repacking and _repacking.improves(plan.repacking, x):
        for items, copy, part in _repacking.repacked(plan.repacking, x, target, workspace):
            coords = Coords(field[items], plan.units)
            kernels.sample.sample(copy, coords, part, plan.params, threads)
    else:
        kernels.sample.sample(native(x), Coords(field, plan.units), target, plan.params, threads)
    write_back(out, written)


def plan_call(
    x: Array, grid: Array, mode: str, padding_mode: str, align_corners: bool, channels_last: bool
) -> Plan:
    """Plan from the caller's arguments, whose types are not yet checked."""
    return plan(
        x.shape,
        x.dtype,
        grid.shape,
        grid.dtype,
        args.text("mode", mode),
        args.text("padding_mode", padding_mode),
        align_corners is not None and args.flag("align_corners", align_corners),
        channels_last,
    )


def grid_sample(
    x: Input,
    grid: Input,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
    *,
    channels_last: bool | None = None,
    out: Output | None = None,
) -> Result:
    """Sample volumes or images at the points of a grid, as PyTorch's ``grid_sample`` does.

    Parameters
    ----------
    x : array_like or Tensor
        ``(N, C, D, H, W)`` or ``(N, C, H, W)``, of a float type.
    grid : array_like or Tensor
        ``(N, Do, Ho, Wo, 3)`` or ``(N, Ho, Wo, 2)``. Each point is (x, y, z), which index
        (W, H, D) from -1 to 1.
    mode : {"bilinear", "nearest", "bicubic"}
        "bilinear" is trilinear on volumes. "bicubic" is for images only.
    padding_mode : {"zeros", "border", "reflection"}
        What lies outside the input.
    align_corners : bool
        Whether -1 and 1 are the centres of the outer pixels, rather than their outer edges.
    channels_last : bool, optional
        Whether `x` and the result are ``(N, ..., C)``. By default a Tensor's format decides.
    out : ndarray or Tensor, optional
        Takes the result.

    Returns
    -------
    ndarray or Tensor
        ``(N, C, Do, Ho, Wo)`` or ``(N, C, Ho, Wo)``, of `x`'s type.

    Examples
    --------
    >>> grid_sample([[[[0.0, 10.0]]]], [[[[-1, 0], [0, 0], [1, 0]]]], align_corners=True)
    array([[[[ 0.,  5., 10.]]]])
    """
    array, points = args.as_array("x", x), args.as_array("grid", grid)
    last = args.is_channels_last(channels_last, x=x, out=out)
    planned = plan_call(array, points, mode, padding_mode, align_corners, last)
    samples = args.output("out", out, planned.shape, planned.dtype)
    run(planned, array, points, samples)
    return args.result(samples, out, x, like=x)
