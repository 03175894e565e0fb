"""PyTorch's affine_grid and its gradient, for `cann_ops.torch` and `cann_ops.acl`."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._core import computed_type, copy_into, kernels, safe_output, threads_for, write_back
from .._core.contracts import Array, DType, Shape
from .._inputs import arguments as args
from ._memory import Scratch

Centres = Callable[[int, bool], Array]
_PADDING = 16  # zeros after the x coordinates, so that the kernel can read whole vectors


class Plan(NamedTuple):
    shape: Shape
    dtype: DType
    volume: Shape  # the grid's shape with a depth, which is 1 for an image
    align_corners: bool
    nanoseconds: float


def shapes_for(size: Shape) -> tuple[Shape, Shape]:
    """The shapes of theta and of the grid."""
    if len(size) not in (4, 5):
        raise ValueError(f"size must be (N, C, H, W) or (N, C, D, H, W), got {size}")
    dims = len(size) - 2
    return (size[0], dims, dims + 1), (size[0], *size[2:], dims)


@lru_cache(maxsize=256)
def plan(theta_shape: Shape, theta_dtype: DType, size: Shape, align_corners: bool) -> Plan:
    dtype = args.float_type("theta", theta_dtype)
    expected, shape = shapes_for(size)
    args.check_shape("theta", theta_shape, expected, f" for size {size}")
    if min(size) < 1:
        raise ValueError(f"size must hold lengths of at least 1, got {size}")
    args.check_size(shape, dtype)
    volume = shape if len(shape) == 5 else (shape[0], 1, *shape[1:])
    return Plan(shape, dtype, volume, align_corners, math.prod(shape) / 8)


def _centres(length: int, align_corners: bool) -> Array:
    """The pixel centres, normalised to [-1, 1]. The centre of a single pixel is 0."""
    return np.arange(1 - length, length, 2) / max(length - align_corners, 1)


def _axes(plan: Plan, centres: Centres = _centres) -> tuple[Array, Array, Array]:
    computed = computed_type(plan.dtype)
    z, y, x = (centres(n, plan.align_corners).astype(computed) for n in plan.volume[1:4])
    return np.concatenate([x.repeat(plan.shape[-1]), np.zeros(_PADDING, computed)]), y, z


def run(
    plan: Plan, theta: Array, out: Array, centres: Centres = _centres, fused: bool = True
) -> None:
    """`centres` and `fused` (multiply-add) let a caller reproduce another library's rounding."""
    batch, dims, _ = theta.shape
    matrices = np.zeros((batch, dims, 4), computed_type(plan.dtype))
    matrices[..., :dims], matrices[..., 3] = theta[..., :dims], theta[..., dims]
    target = safe_output(out, usable=out.flags.c_contiguous)
    threads = threads_for(plan.nanoseconds)
    axes = _axes(plan, centres)
    kernels.affine_grid.fill(matrices, axes, target.reshape(plan.volume), fused, threads)
    write_back(out, target)


def run_backward(plan: Plan, grad_output: Array, grad_theta: Array) -> None:
    args.check_shape("grad_output", grad_output.shape, plan.shape, " like the grid")
    if not (grad_output.flags.c_contiguous and grad_output.dtype == plan.dtype):
        grad_output = Scratch().copy(grad_output, plan.dtype)
    grid, threads = grad_output.reshape(plan.volume), threads_for(plan.nanoseconds)
    partials = kernels.affine_grid.partial_gradients(grid, _axes(plan), threads)
    with np.errstate(all="ignore"):
        sums = partials.sum(axis=1, dtype=np.float64)
        copy_into(grad_theta, sums if plan.shape[-1] == 3 else sums[..., (0, 1, 3)])
