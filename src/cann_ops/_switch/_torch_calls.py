"""Our kernels under the schemas of ATen and torchvision.

Each function is an offer: for a call that should go to the original kernel, it returns the reason.
That is every call that we don't serve and every one that the original would refuse, so its errors
stay its own. Small calls go there too, and that is decided first, from as little as possible.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._inputs.sampling import GRID_MODES, PADDINGS
from ..ops import _affine_grid, _col2im, _im2col
from ..ops.deform import _conv2d_plan
from ..torch import _kernels
from ..torch._dispatch import transformed
from ..torch._memory import FLOAT_TYPES, all_below
from ..torch._private import is_observed
from ..torch._results import Pair
from ..torch._threads import pytorch_threads
from . import _torch_trials as trials
from ._libraries import PYTORCH
from .startup.cann_ops_imports import attempt

# Below these sizes, PyTorch's kernel is done sooner than our Python is.
SMALL_SAVING = 70_000  # nanoseconds, by the table below; twice that for gradients
SMALL_WINDOWS = 10 * 64 * 64  # elements of the unfolded tensor, leaving out padding
SMALL_ROWS = 8  # windows
SMALL_GRIDS = 12_000  # elements of the result of affine_grid; six times that for its gradient
SMALL_LAYERS = 4096  # taps of a deformable convolution
SMALL_ATTENTION = 80_000  # points times channels

# By spatial axes and mode: about how many nanoseconds one core saves for each point, and for each
# channel of a point. That is for the result, for the input's gradient, and with the grid's.
_SAVINGS = {
    (2, 0): ((0.3, 1.1), (-2.3, 4.2), (-10, 4)),
    (2, 1): ((0, 0), (0, 0), (0, 0)),
    (2, 2): ((2.5, 7), (-3, 58), (-28, 55)),
    (3, 0): ((16, 9), (11, 17), (8, 20)),
    (3, 1): ((15, -0.5), (10, -0.3), (10, -0.3)),
}

NEAREST, _BICUBIC = GRID_MODES.index("nearest"), GRID_MODES.index("bicubic")
_REFLECTION = PADDINGS.index("reflection")
HUGE = 1e15  # Products of larger values may overflow, in an order of sums that is not PyTorch's.
_HUGE_FACTOR = 1e9  # of a product of three or four
NOT_TAME = "NaN, infinity or a huge value"
OBSERVED = "being traced or counted"
_SMALL = "small call"
_SPARSE = "a few points of a large input"
_REFUSED = "empty, mismatched or of mixed types"
HALVES = torch.float16, torch.bfloat16
ROUNDS_HALVES = "positions in float16 or bfloat16, which PyTorch rounds at each step"
_ANY_FLOAT = np.dtype(np.float32)
_SCANNED_PER_SAMPLE = 16  # elements, which take a small part of PyTorch's time for it


def _accepts(plan: Callable[..., Any], *args: Any) -> Any:
    """An operator's plan, which only checks, or None if it refuses the arguments."""
    planned = attempt(plan, *args)
    return None if isinstance(planned, Exception) else planned


def _one_type(first: Tensor, *others: Tensor | None) -> bool:
    return first.dtype in FLOAT_TYPES and all(t is None or t.dtype is first.dtype for t in others)


def is_wild(tensor: Tensor) -> bool:
    """Whether it is seen to hold NaN, infinity or a huge value. It may have no memory to see."""
    if type(tensor) is not Tensor:
        return False
    with pytorch_threads():
        return attempt(lambda: tensor.data_ptr() and not all_below(HUGE, tensor)) is True


def _windows(plan: Callable[..., Any], input: Tensor, *geometry: Pair) -> str:
    """The reason to pass on a call of unfold or fold, if there is one."""
    # PyTorch has its own rules for which axes may be empty.
    if not (input.numel() and _one_type(input)):
        return _REFUSED
    planned = _accepts(plan, tuple(input.shape), _ANY_FLOAT, *map(tuple, geometry))
    if planned is None:
        return _REFUSED
    return "rows of only a few windows" if planned.across.outputs < SMALL_ROWS else ""


def _unfold(input: Tensor, kernel: Pair, dilation: Pair, padding: Pair, stride: Pair) -> Any:
    if input.numel() * prod(kernel) < SMALL_WINDOWS * prod(stride):
        return _SMALL
    reason = _windows(_im2col.plan, input, kernel, stride, padding, dilation)
    return reason or _kernels.unfold(input, kernel, dilation, padding, stride)


def _fold(
    input: Tensor, size: Pair, kernel: Pair, dilation: Pair, padding: Pair, stride: Pair
) -> Any:
    if input.numel() < SMALL_WINDOWS:
        return _SMALL
    reason = _windows(_col2im.plan, input, size, kernel, stride, padding, dilation)
    return reason or _kernels.fold(input, size, kernel, dilation, padding, stride)


def _sampling(
    rank: int, input: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool,
    grad_output: Tensor | None = None, wanted: Sequence[bool] = (False, False),
) -> tuple[Any, ...] | str:  # fmt: skip
    """The arguments of our kernel, or the reason to pass the call on."""
    shape, points, dims = input.shape, grid.shape, rank - 2
    savings = _SAVINGS.get((dims, mode))
    if not (savings and len(shape) == len(points) == rank):
        return _REFUSED
    stage, count = 0 if grad_output is None else 1 + wanted[1], grid.numel() // dims
    per_point, per_sample = savings[stage]
    samples = count * shape[1]
    saving = (count * per_point + samples * per_sample) / (2 if stage else 1)
    if shape[0] > 1:  # PyTorch gives each thread whole items.
        saving /= min(shape[0], torch.get_num_threads())
    if SMALL_SAVING and saving < SMALL_SAVING:
        return _SMALL if per_sample else "nearest sampling of images, at which PyTorch is as fast"
    if not (
        0 <= padding < len(PADDINGS)
        and _one_type(input, grid, grad_output)
        and (points[0], points[-1]) == (shape[0], dims)
        and (grad_output is None or grad_output.shape == (*shape[:2], *points[1:-1]))
        and samples
        and 0 not in shape
    ):
        return _REFUSED
    if input.dtype in HALVES and mode == NEAREST:
        return ROUNDS_HALVES
    # Where taps fold onto one pixel, or have no slope, we would add their weights first.
    values = input if mode == _BICUBIC or (wanted[1] and mode != NEAREST) else None
    if (
        values is not None
        and SMALL_SAVING
        and input.numel() > _SCANNED_PER_SAMPLE * samples * 2**dims
    ):
        return _SPARSE
    fuses = trials.sampling(
        dims, mode, padding, align_corners, input.dtype, grad_output is not None
    )
    if isinstance(fuses, str):
        return fuses
    # Within these, PyTorch's positions fit its integers, and its reflections round as in the trial.
    far = min(1e9, torch.finfo(grid.dtype).max / 2) / max(shape[2:])
    with pytorch_threads():
        is_tame = all_below(min(far, trials.REACH) if padding == _REFLECTION else far, grid)
        if not (is_tame and all_below(HUGE, values, grad_output)):
            return NOT_TAME
    return input, grid, GRID_MODES[mode], PADDINGS[padding], align_corners, fuses


def _grid_sampler(rank: int, *args: Any) -> Any:
    arguments = _sampling(rank, *args)
    return arguments if type(arguments) is str else _kernels.grid_sample(*arguments)


def _grid_sampler_backward(rank: int, grad_output: Tensor, *args: Any) -> Any:
    input, grid, mode, padding, align_corners, wanted = args
    arguments = _sampling(rank, input, grid, mode, padding, align_corners, grad_output, wanted)
    if isinstance(arguments, str):
        return arguments
    grad_input, grad_grid = _kernels.grid_sample_backward(grad_output, wanted, *arguments)
    if not wanted[1]:
        # PyTorch 2.9's vmap rule takes the grid's gradient for granted. This one has no memory.
        grad_grid = grad_output.new_zeros(()).expand(grid.shape)
    return grad_input if wanted[0] else None, grad_grid


def _make_grid(theta: Tensor, size: Sequence[int], align_corners: bool) -> Any:
    if prod(size[:1]) * prod(size[2:]) * (len(size) - 2) < SMALL_GRIDS:
        return _SMALL
    if theta.dtype in HALVES or (theta.dtype is torch.float32 and torch.is_autocast_enabled("cpu")):
        return ROUNDS_HALVES
    if not (
        _one_type(theta)
        and _accepts(_affine_grid.plan, theta.shape, _ANY_FLOAT, tuple(size), align_corners)
    ):
        return _REFUSED
    rounding = trials.affine_grid(theta)
    if isinstance(rounding, str):
        return rounding
    return _kernels.affine_grid(theta, size, align_corners, *rounding)


def _make_grid_backward(grad_output: Tensor, size: Sequence[int], align_corners: bool) -> Any:
    """ATen has no CPU kernel to replace: it splits this operator up before autograd sees it.

    Up here a tensor may lack memory or need a graph, so the call goes through our own operator.
    """
    if type(grad_output) is not Tensor:
        return "a subclass of Tensor"
    if grad_output.numel() < 6 * SMALL_GRIDS:
        return _SMALL
    if transformed(grad_output):
        return "torch.func or forward mode"
    if is_observed():
        return OBSERVED
    if grad_output.dtype in HALVES or torch.is_autocast_enabled("cpu"):
        return ROUNDS_HALVES
    is_grid = len(size) in (4, 5) and grad_output.shape == (size[0], *size[2:], len(size) - 2)
    if not (is_grid and min(size) > 0 and _one_type(grad_output)):
        return _REFUSED
    if is_wild(grad_output):
        return NOT_TAME
    gradient = torch.ops.cann_ops.affine_grid_backward(grad_output, size, align_corners)
    return gradient.mT.contiguous().mT  # PyTorch's strides


def _deforming(
    grad_output: Tensor | None, input: Tensor, weight: Tensor, offset: Tensor, mask: Tensor,
    bias: Tensor, *settings: int,
) -> tuple[Any, ...] | str:  # fmt: skip
    *geometry, groups, offset_groups, use_mask = settings
    if not (input.dim() == weight.dim() == offset.dim() == 4 and input.numel() * weight.numel()):
        return _REFUSED
    tensors = input, offset, weight, bias, mask if use_mask else None
    given = [tensor for tensor in (*tensors, grad_output) if tensor is not None]
    # torchvision raises for bfloat16 and under autocast, which cann_ops.torch promises to take.
    # The backward pass of an autocast region runs outside it.
    is_needed = input.dtype is torch.bfloat16 or not _one_type(*given)
    if is_needed:
        may_mix = grad_output is not None or torch.is_autocast_enabled("cpu") or _one_type(*given)
        if not (PYTORCH.count and may_mix and all(map(_one_type, given))):
            return _REFUSED
    elif offset.numel() * input.shape[1] < SMALL_LAYERS * 2 * offset_groups:
        return _SMALL
    stride, padding, dilation = (tuple(geometry[at : at + 2]) for at in (0, 2, 4))
    shapes = [None if tensor is None else tuple(tensor.shape) for tensor in tensors]
    plan = _accepts(
        _conv2d_plan.plan, shapes[0], _ANY_FLOAT, *shapes[1:], stride, padding, dilation, False
    )
    # We read both counts off the shapes, so the caller's must agree with them.
    if not plan or (plan.groups, plan.offset_groups) != (groups, offset_groups):
        return _REFUSED
    if grad_output is not None and grad_output.shape != plan.shape:
        return _REFUSED
    if not is_needed:
        with pytorch_threads():
            if not all_below(_HUGE_FACTOR, *given):
                return NOT_TAME
    return *tensors, stride, padding, dilation


def _deform_conv2d(*args: Any) -> Any:
    arguments = _deforming(None, *args)
    return arguments if type(arguments) is str else _kernels.deform_conv2d(*arguments)


def _deform_conv2d_backward(grad_output: Tensor, *args: Any) -> Any:
    arguments = _deforming(grad_output, *args)
    if isinstance(arguments, str):
        return arguments
    gradients = _kernels.deform_conv2d_backward(grad_output, [True] * 5, *arguments)
    grad_input, grad_offset, grad_weight, grad_bias, grad_mask = gradients
    mask, use_mask = args[3], args[-1]
    if not use_mask:
        grad_mask = torch.zeros_like(mask)
    return grad_input, grad_weight, grad_offset, grad_mask, grad_bias


class Override(NamedTuple):
    operator: str
    key: str
    offer: Callable[..., Any]
    name: str = ""  # in the report, if it is to be there


_SAMPLE, _GRID, _DEFORM = "torch.grid_sample", "torch.affine_grid", "torchvision.deform_conv2d"
ATEN = [
    Override("im2col", "CPU", _unfold, "torch.unfold"),
    Override("col2im", "CPU", _fold, "torch.fold"),
    Override("grid_sampler_2d", "CPU", partial(_grid_sampler, 4), _SAMPLE),
    Override("grid_sampler_3d", "CPU", partial(_grid_sampler, 5), _SAMPLE),
    Override(
        "grid_sampler_2d_backward", "CPU", partial(_grid_sampler_backward, 4), f"{_SAMPLE} backward"
    ),
    Override(
        "grid_sampler_3d_backward", "CPU", partial(_grid_sampler_backward, 5), f"{_SAMPLE} backward"
    ),
    Override("affine_grid_generator", "CPU", _make_grid, _GRID),
    Override(
        "affine_grid_generator_backward", "AutogradCPU", _make_grid_backward, f"{_GRID} backward"
    ),
]
TORCHVISION = [
    Override("deform_conv2d", "CPU", _deform_conv2d, _DEFORM),
    Override("_deform_conv2d_backward", "CPU", _deform_conv2d_backward, f"{_DEFORM} backward"),
]
