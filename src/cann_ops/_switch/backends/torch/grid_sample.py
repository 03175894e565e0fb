"""The handlers of ATen's grid_sampler_2d and grid_sampler_3d, and of their gradients."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cann_ops._inputs.sampling import GRID_MODES, PADDINGS
from cann_ops._switch.probes import probed
from cann_ops.torch._grid_sample import backward_kernel, kernel
from cann_ops.torch._memory import all_below
from cann_ops.torch._threads import pytorch_threads

from . import common
from .common import HUGE, INVALID, SMALL, noise, same_float

SMALL_SAVING = 70_000  # nanoseconds, by the table below; twice that for gradients
# By (spatial axes, mode): the nanoseconds that one core saves (per point, per channel of a point).
# The three pairs are for the forward pass, the input's gradient alone, and both gradients.
_SAVINGS = {
    (2, 0): ((0.3, 1.1), (-2.3, 4.2), (-10, 4)),
    (2, 1): ((0, 0), (0, 0), (0, 0)),
    (2, 2): ((2.5, 7), (-3, 58), (-28, 55)),
    (3, 0): ((16, 9), (11, 17), (8, 20)),
    (3, 1): ((15, -0.5), (10, -0.3), (10, -0.3)),
}
_SCANNED_PER_TAP = 16  # Elements that we can scan in a fraction of PyTorch's time per tap.
_PROBED_RANGE = 8  # The largest magnitude in the probe's grid.

NEAREST, _BICUBIC = GRID_MODES.index("nearest"), GRID_MODES.index("bicubic")
_REFLECTION = PADDINGS.index("reflection")


def forward(rank: int, *args: Any) -> Any:
    arguments = _kernel_arguments(rank, *args)
    return arguments if type(arguments) is str else kernel(*arguments)


def backward(rank: int, grad_output: Tensor, *args: Any) -> Any:
    input, grid, mode, padding, align, wanted = args
    arguments = _kernel_arguments(rank, input, grid, mode, padding, align, grad_output, wanted)
    if isinstance(arguments, str):
        return arguments
    grad_input, grad_grid = backward_kernel(grad_output, wanted, *arguments)
    if not wanted[1]:
        # PyTorch 2.9's vmap rule needs a grid gradient regardless. This one takes no memory.
        grad_grid = grad_output.new_zeros(()).expand(grid.shape)
    return grad_input if wanted[0] else None, grad_grid


def _kernel_arguments(
    rank: int, input: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool,
    grad_output: Tensor | None = None, wanted: Sequence[bool] = (False, False),
) -> tuple[Any, ...] | str:  # fmt: skip
    """Return the arguments for our kernel, or the reason to pass the call on."""
    shape, points, dims = input.shape, grid.shape, rank - 2
    savings = _SAVINGS.get((dims, mode))
    if not (savings and len(shape) == len(points) == rank):
        return INVALID
    stage, count = 0 if grad_output is None else 1 + wanted[1], grid.numel() // dims
    per_point, per_sample = savings[stage]
    samples = count * shape[1]
    saving = (count * per_point + samples * per_sample) / (2 if stage else 1)
    if shape[0] > 1:  # PyTorch parallelises only over the batch.
        saving /= min(shape[0], torch.get_num_threads())
    if SMALL_SAVING and saving < SMALL_SAVING:
        return SMALL if per_sample else "nearest sampling of images, at which PyTorch is as fast"
    if not (
        0 <= padding < len(PADDINGS)
        and same_float(input, grid, grad_output)
        and (points[0], points[-1]) == (shape[0], dims)
        and (grad_output is None or grad_output.shape == (*shape[:2], *points[1:-1]))
        and samples
        and 0 not in shape
    ):
        return INVALID
    if input.dtype in common.HALF_TYPES and mode == NEAREST:
        return common.HALF_POSITIONS
    # These calls need a finite input: where taps share a pixel or have zero slope, we sum their
    # weights before multiplying, so NaN and infinity would spread differently.
    values = input if mode == _BICUBIC or (wanted[1] and mode != NEAREST) else None
    if values is not None and SMALL_SAVING and input.numel() > _SCANNED_PER_TAP * samples * 2**dims:
        return "a few points of a large input"
    computed = torch.float64 if input.dtype is torch.float64 else torch.float32
    fuses = probed(_probe, dims, mode, padding, align_corners, computed, grad_output is not None)
    if isinstance(fuses, str):
        return fuses
    # Within these bounds, positions fit PyTorch's integers, and reflections round as in the probe.
    far = min(1e9, torch.finfo(grid.dtype).max / 2) / max(shape[2:])
    with pytorch_threads():
        in_range = all_below(min(far, _PROBED_RANGE) if padding == _REFLECTION else far, grid)
        if not (in_range and all_below(HUGE, values, grad_output)):
            return common.EXTREME
    return input, grid, GRID_MODES[mode], PADDINGS[padding], align_corners, fuses


def _probe(
    dims: int, mode: int, padding: int, align_corners: bool, dtype: torch.dtype, gradient: bool
) -> bool | None:
    """Whether PyTorch scales the grid by a fused multiply-add, or None if neither way matches."""
    lengths, rng = np.array([11, 14, 37][-dims:]), np.random.default_rng(0)
    spans = lengths[::-1] - align_corners
    # Whole and half pixels, and the floats next to them. Most are inside the input.
    reach = spans * rng.choice([1, 1, 1, 2, _PROBED_RANGE], (3000, 1))
    grid = torch.from_numpy(rng.integers(-reach, reach) / spans).to(dtype)
    grid = grid + torch.finfo(dtype).eps * (noise(dtype, *grid.shape) * 2).round() / 2
    x, grid = noise(dtype, 1, 1, *lengths), grid.view(1, *[1] * (dims - 1), -1, dims)
    codes = mode, padding, align_corners
    names = GRID_MODES[mode], PADDINGS[padding], align_corners
    ours: Callable[..., Sequence[Tensor]]
    if gradient:
        incoming, both = noise(dtype, 1, *grid.shape[:-1]), [True, True]
        operator = getattr(torch.ops.aten, f"grid_sampler_{dims}d_backward")
        theirs = operator(incoming, x, grid, *codes, both)
        ours = partial(backward_kernel, incoming, both, x, grid, *names)
    else:
        theirs = [getattr(torch.ops.aten, f"grid_sampler_{dims}d")(x, grid, *codes)]
        ours = lambda fuses: [kernel(x, grid, *names, fuses)]  # noqa: E731
    close = partial(torch.allclose, rtol=0, atol=0.02)
    return next(
        (fuses for fuses in (dims == 2, dims != 2) if all(map(close, ours(fuses), theirs))), None
    )
