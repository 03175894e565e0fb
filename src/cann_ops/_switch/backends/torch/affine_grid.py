"""The handlers of ATen's affine_grid_generator and of its gradient."""

from collections.abc import Callable, Sequence
from functools import cache
from math import prod
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cann_ops._core import Array
from cann_ops._switch.probes import probed
from cann_ops._switch.startup.cann_ops_imports import attempt
from cann_ops.ops import _affine_grid
from cann_ops.torch._affine_grid import backward_operator, kernel
from cann_ops.torch._dispatch import has_func_transform
from cann_ops.torch._memory import as_array
from cann_ops.torch._private import has_dispatch_mode

from . import common
from .common import ANY_FLOAT, HALF_TYPES, INVALID, SMALL, noise, same_float, try_plan

SMALL_GRIDS = 12_000  # elements of the grid; six times that for the gradient


def forward(theta: Tensor, size: Sequence[int], align_corners: bool) -> Any:
    if prod(size[:1]) * prod(size[2:]) * (len(size) - 2) < SMALL_GRIDS:
        return SMALL
    dtype = theta.dtype
    if dtype in HALF_TYPES or (dtype is torch.float32 and torch.is_autocast_enabled("cpu")):
        return common.HALF_POSITIONS
    if not (
        same_float(theta)
        and try_plan(_affine_grid.plan, theta.shape, ANY_FLOAT, tuple(size), align_corners)
    ):
        return INVALID
    # If each row has one product, as in a change of spacing, the order of the sums hardly matters.
    mixes = bool(((as_array(theta)[..., :-1] != 0).sum(-1) > 1).any())
    # This setting may let PyTorch multiply matrices in bfloat16, so each value gets its own probe.
    precision = attempt(attrgetter("mkldnn.matmul.fp32_precision"), torch.backends)
    rounding = probed(_probe, theta.shape[1], dtype, mixes, str(precision))
    return rounding if isinstance(rounding, str) else kernel(theta, size, align_corners, *rounding)


def backward(grad_output: Tensor, size: Sequence[int], align_corners: bool) -> Any:
    """ATen decomposes this operator and has no CPU kernel for it, so we intercept it at autograd.

    A tensor there may have no memory or may need a graph, so we call our operator, not its kernel.
    """
    if type(grad_output) is not Tensor:
        return "a subclass of Tensor"
    if grad_output.numel() < 6 * SMALL_GRIDS:
        return SMALL
    if has_func_transform(grad_output):
        return "torch.func or forward mode"
    if has_dispatch_mode():
        return common.TRACED
    if grad_output.dtype in HALF_TYPES or torch.is_autocast_enabled("cpu"):
        return common.HALF_POSITIONS
    is_grid = len(size) in (4, 5) and grad_output.shape == (size[0], *size[2:], len(size) - 2)
    if not (is_grid and min(size) > 0 and same_float(grad_output)):
        return INVALID
    if common.has_extremes(grad_output):
        return common.EXTREME
    gradient = backward_operator(grad_output, size, align_corners)
    return gradient.mT.contiguous().mT  # PyTorch's strides


@cache
def _centres_in(dtype: torch.dtype) -> Callable[[int, bool], Array]:
    """Return a function that gives an axis's pixel centres, rounded as PyTorch rounds them."""

    def centres(length: int, align_corners: bool) -> Array:
        if length == 1:
            return np.zeros(1)
        ends_included: Array = torch.linspace(-1, 1, length, dtype=dtype, device="cpu").numpy()
        return ends_included if align_corners else ends_included * (length - 1) / length

    return centres


def _probe(dims: int, dtype: torch.dtype, mixes: bool, precision: str) -> tuple[Any, bool] | None:
    """Try many sizes, since a BLAS may sum small matrices or leftover rows in another order."""
    sizes = [(1, 7, 37, 45), (3, 7, 37, 45), *[(6, 3, 3, width) for width in range(2, 48, 3)]]
    kept = torch.from_numpy(np.eye(dims, dims + 1) + np.eye(dims + 1)[-1] + mixes != 0)
    calls = [
        (noise(dtype, batch, dims, dims + 1) * kept, [batch, 1, *lengths[-dims:]], batch == 1)
        for batch, *lengths in sizes
    ]
    theirs = [torch.ops.aten.affine_grid_generator(*call) for call in calls]
    for rounding in (_centres_in(dtype), True), (_centres_in(dtype), False):
        if all(map(torch.equal, theirs, [kernel(*c, *rounding) for c in calls])):
            return rounding
    return None
