"""grid_sample."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from .._core import Array, Shape, copy_into, kernels, threads_for
from . import _arguments as args
from . import _sampling as sampling
from ._arguments import DType, Input, Output, Result
from ._memory import Scratch, channels_first, deliver, native, readable, scratch_bytes, stand_in

# From this many channels, it pays to have them consecutive and to take them as the lanes.
MANY_CHANNELS = 16
# A pass over the whole input pays from this many points for each of its pixels.
_REPACK_FROM = 0.5
_REPACK_MANY_CHANNELS_FROM = 0.125
# About this much is repacked at a time, so that it is sampled from the cache.
_REPACK_BYTES = 4 << 20
# Fewer channels gain less from being consecutive. They need this many values to repay the extra
# steps, and an image, whose points have half a volume's corners, must stay in the cache.
_FEW_CHANNELS_FROM = 1 << 17
_FEW_CHANNELS_IMAGE_BYTES = 16 << 20
_IMAGE_NANOSECONDS = 200  # what starting on an image costs, however small it is


class Plan(NamedTuple):
    shape: Shape
    dtype: DType
    rules: sampling.Rules
    channels_last: bool
    x_shape: Shape  # channels first
    nanoseconds: float
    repack_images: int  # at a time, or 0 if the output is too small to pay for it
    interleaves: bool  # whether repacking makes the channels consecutive
    in_blocks: bool  # whether one image is repacked as blocks of MANY_CHANNELS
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

    rules = sampling.Rules(
        sampling.MODES.index(mode),
        sampling.PADDINGS.index(padding_mode),
        sampling.CENTERS if align_corners else sampling.EDGES,
        sampling.needs_doubles(grid_dtype, max(spatial)),
    )
    images = workspace = 0
    interleaves = in_blocks = False
    density = _REPACK_MANY_CHANNELS_FROM if channels >= MANY_CHANNELS else _REPACK_FROM
    if batch * channels and math.prod(points) >= density * math.prod(spatial):
        image_bytes = channels * math.prod(spatial) * dtype.itemsize
        in_blocks = channels >= 2 * MANY_CHANNELS and image_bytes >= _REPACK_BYTES // 2
        images = 1 if in_blocks else min(batch, max(1, _REPACK_BYTES // image_bytes))
        interleaves = channels >= MANY_CHANNELS or (
            channels >= 3
            and mode == "bilinear"
            and dtype.itemsize <= 4
            and math.prod(shape) >= _FEW_CHANNELS_FROM
            and (dims == 3 or image_bytes <= _FEW_CHANNELS_IMAGE_BYTES)
        )
        if interleaves and not channels_last:
            workspace = scratch_bytes((images, channels, *spatial), dtype)
    nanoseconds = batch * (math.prod(points) * (channels + 1) * dims / 2 + _IMAGE_NANOSECONDS)
    return Plan(
        shape,
        dtype,
        rules,
        channels_last,
        (batch, channels, *spatial),
        nanoseconds,
        images,
        interleaves,
        in_blocks,
        workspace,
    )


def grid_components(grid: Array) -> Array:
    """View a grid as [N, axis, ...], with the axes in array order."""
    return channels_first(grid)[:, ::-1]


def _repacks(plan: Plan, x: Array) -> bool:
    """Whether there is a better layout than x's, and the output is large enough to pay for it."""
    if not plan.repack_images:
        return False
    strides = x.strides
    if plan.interleaves and strides[1] != x.itemsize:
        return True
    return abs(strides[-1]) > abs(strides[-2]) and min(plan.x_shape[-2:]) > 1


def _parts(plan: Plan, x: Array, field: Array, out: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Cut a call into parts to repack, one at a time.

    Blocks of channels count as images that share a grid. Each thread then tends to sample the
    blocks that it repacked itself, from its own cache.
    """
    whole = plan.x_shape[1] // MANY_CHANNELS * MANY_CHANNELS
    for start in range(0, len(x), plan.repack_images):
        some = slice(start, start + plan.repack_images)
        if not plan.in_blocks:
            yield x[some], field[some], out[some]
            continue
        source, target = (
            array[start, :whole].reshape(-1, MANY_CHANNELS, *array.shape[2:]) for array in (x, out)
        )
        yield source, field[some], target
        if whole < plan.x_shape[1]:
            yield x[some, whole:], field[some], out[some, whole:]


def _sample_repacked(
    plan: Plan, x: Array, field: Array, out: Array, workspace: Array | None
) -> None:
    spatial = plan.x_shape[2:]
    room = Scratch(workspace).take((plan.repack_images * math.prod(plan.x_shape[1:]),), plan.dtype)
    for source, points, target in _parts(plan, x, field, out):
        if plan.interleaves:
            packed = channels_first(room[: source.size].reshape(len(source), *spatial, -1))
        else:
            packed = room[: source.size].reshape(source.shape)
        copy_into(packed, source)
        kernels.sample.sample(packed, points, target, plan.rules, threads_for(plan.nanoseconds))


def run(plan: Plan, x: Array, grid: Array, out: Array, workspace: Array | None = None) -> None:
    if not out.size:
        return
    written = target = stand_in(out, x, grid)
    if plan.channels_last:
        x, target = channels_first(x), channels_first(target)
    field = grid_components(readable(grid))
    if _repacks(plan, x):
        _sample_repacked(plan, x, field, target, workspace)
    else:
        kernels.sample.sample(native(x), field, target, plan.rules, threads_for(plan.nanoseconds))
    deliver(out, written)


def plan_call(
    x: Array, grid: Array, mode: str, padding_mode: str, align_corners: bool, channels_last: bool
) -> Plan:
    """The plan for a caller's arguments, which may be of any type."""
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
