"""The handlers of ATen's im2col and col2im, which are unfold and fold."""

from collections.abc import Callable
from math import prod
from typing import Any

from torch import Tensor

from cann_ops.ops import _col2im, _im2col
from cann_ops.torch._dispatch import Pair
from cann_ops.torch._unfold import fold_kernel, unfold_kernel

from .common import ANY_FLOAT, INVALID, SMALL, same_float, try_plan

SMALL_WINDOWS = 10 * 64 * 64  # elements of the unfolded tensor, not counting padding
SMALL_ROWS = 8  # windows in a row


def _reason(plan: Callable[..., Any], input: Tensor, *geometry: Pair) -> str:
    """Return the reason to pass a call on, or an empty string."""
    # PyTorch has its own rules for which axes may be empty.
    if not (input.numel() and same_float(input)):
        return INVALID
    planned = try_plan(plan, tuple(input.shape), ANY_FLOAT, *map(tuple, geometry))
    if planned is None:
        return INVALID
    return "rows of only a few windows" if planned.across.outputs < SMALL_ROWS else ""


def unfold(input: Tensor, kernel: Pair, dilation: Pair, padding: Pair, stride: Pair) -> Any:
    if input.numel() * prod(kernel) < SMALL_WINDOWS * prod(stride):
        return SMALL
    reason = _reason(_im2col.plan, input, kernel, stride, padding, dilation)
    return reason or unfold_kernel(input, kernel, dilation, padding, stride)


def fold(
    input: Tensor, size: Pair, kernel: Pair, dilation: Pair, padding: Pair, stride: Pair
) -> Any:
    if input.numel() < SMALL_WINDOWS:
        return SMALL
    reason = _reason(_col2im.plan, input, size, kernel, stride, padding, dilation)
    return reason or fold_kernel(input, size, kernel, dilation, padding, stride)
