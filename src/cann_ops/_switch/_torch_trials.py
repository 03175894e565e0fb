"""Find out how this build of PyTorch rounds positions, on this CPU.

A last bit decides which pixel is the nearest, and from which side a slope is taken. It depends on
whether PyTorch's compiler or its BLAS has fused a product with a sum. So before the first call of a
kind is served, we try both ways against PyTorch. If neither gives its results, it keeps the kind.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._core import Array
from .._inputs.sampling import GRID_MODES, PADDINGS
from ..torch import _kernels
from ..torch._memory import as_array
from . import _tally
from .startup.cann_ops_imports import attempt

DIFFERS = "this build of PyTorch rounds positions in a way of its own"
REACH = 8  # of the grids that are tried

_verdicts: dict[Hashable, Any] = {}


def _verdict(trial: Callable[..., Any], *kind: Any) -> Any:
    key = trial, *kind
    if (known := _verdicts.get(key)) is not None:
        return known
    try:
        _verdicts[key] = "being tried"  # So the trial's own calls reach PyTorch.
        with _tally.paused():
            found = attempt(trial, *kind)
    finally:
        _verdicts.pop(key, None)
    verdict = _verdicts[key] = DIFFERS if found is None or isinstance(found, Exception) else found
    return verdict


def _noise(dtype: torch.dtype, *shape: int) -> Tensor:
    """From -1 to 1. The program's random state is left alone."""
    return torch.from_numpy(np.random.default_rng(0).uniform(-1, 1, shape)).to(dtype)


def sampling(
    dims: int, mode: int, padding: int, align_corners: bool, dtype: torch.dtype, backward: bool
) -> Any:
    """Whether to fuse the scaling of a grid, or the reason to pass the call on."""
    computed = dtype if dtype is torch.float64 else torch.float32
    return _verdict(_try_sampling, dims, mode, padding, align_corners, computed, backward)


def _try_sampling(
    dims: int, mode: int, padding: int, align_corners: bool, dtype: torch.dtype, backward: bool
) -> bool | None:
    lengths, rng = np.array([11, 14, 37][-dims:]), np.random.default_rng(0)
    spans = lengths[::-1] - align_corners
    # Whole and half pixels, and their neighbours among the floats. Most are inside.
    reach = spans * rng.choice([1, 1, 1, 2, REACH], (3000, 1))
    grid = torch.from_numpy(rng.integers(-reach, reach) / spans).to(dtype)
    grid = grid + torch.finfo(dtype).eps * (_noise(dtype, *grid.shape) * 2).round() / 2
    x, grid = _noise(dtype, 1, 1, *lengths), grid.view(1, *[1] * (dims - 1), -1, dims)
    codes, names = (
        (mode, padding, align_corners),
        (GRID_MODES[mode], PADDINGS[padding], align_corners),
    )
    ours: Callable[..., Sequence[Tensor]]
    if backward:
        incoming, both = _noise(dtype, 1, *grid.shape[:-1]), [True, True]
        operator = getattr(torch.ops.aten, f"grid_sampler_{dims}d_backward")
        theirs = operator(incoming, x, grid, *codes, both)
        ours = partial(_kernels.grid_sample_backward, incoming, both, x, grid, *names)
    else:
        theirs = [getattr(torch.ops.aten, f"grid_sampler_{dims}d")(x, grid, *codes)]
        ours = lambda fuses: [_kernels.grid_sample(x, grid, *names, fuses)]  # noqa: E731
    close = partial(torch.allclose, rtol=0, atol=0.02)
    return next(
        (fuses for fuses in (dims == 2, dims != 2) if all(map(close, ours(fuses), theirs))), None
    )


def affine_grid(theta: Tensor) -> Any:
    """The rounding of `_affine_grid.run`, or the reason to pass the call on."""
    # Where each row has one product, as in a change of spacing, the order of sums hardly matters.
    mixes = bool(((as_array(theta)[..., :-1] != 0).sum(-1) > 1).any())
    # With less than full precision, PyTorch may multiply matrices in bfloat16.
    precision = attempt(attrgetter("mkldnn.matmul.fp32_precision"), torch.backends)
    return _verdict(_try_affine_grid, theta.shape[1], theta.dtype, mixes, str(precision))


@cache
def _centres_in(dtype: torch.dtype) -> Callable[[int, bool], Array]:
    def centres(length: int, align_corners: bool) -> Array:
        if length == 1:
            return np.zeros(1)
        ends_included: Array = torch.linspace(-1, 1, length, dtype=dtype, device="cpu").numpy()
        return ends_included if align_corners else ends_included * (length - 1) / length

    return centres


def _try_affine_grid(
    dims: int, dtype: torch.dtype, mixes: bool, precision: str
) -> tuple[Any, bool] | None:
    """A BLAS may sum small matrices, or the rows that its blocks leave over, in another way."""
    sizes = [(1, 7, 37, 45), (3, 7, 37, 45), *[(6, 3, 3, width) for width in range(2, 48, 3)]]
    kept = torch.from_numpy(np.eye(dims, dims + 1) + np.eye(dims + 1)[-1] + mixes != 0)
    calls = [
        (_noise(dtype, batch, dims, dims + 1) * kept, [batch, 1, *lengths[-dims:]], batch == 1)
        for batch, *lengths in sizes
    ]
    theirs = [torch.ops.aten.affine_grid_generator(*call) for call in calls]
    for rounding in (_centres_in(dtype), True), (_centres_in(dtype), False):
        if all(map(torch.equal, theirs, [_kernels.affine_grid(*c, *rounding) for c in calls])):
            return rounding
    return None
