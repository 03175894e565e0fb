"""im2col."""

from functools import lru_cache
from typing import NamedTuple

from .._core import Array, DType, Shape, kernels, native, safe_output, threads_for, write_back
from .._core.contracts import Window
from .._inputs import arguments as args
from .._inputs.arguments import Input, Output, Padding, PaddingLike, Pair, PairLike, Result
from ._memory import Scratch, streams
from ._windows import windows


class Plan(NamedTuple):
    shape: Shape
    dtype: DType
    down: Window
    across: Window


@lru_cache(maxsize=256)
def plan(
    shape: Shape, dtype: DType, kernel_size: Pair, stride: Pair, padding: Padding, dilation: Pair
) -> Plan:
    dtype = args.number_type("x", dtype)
    if len(shape) not in (3, 4):
        raise ValueError(f"x must have shape (N, C, H, W) or (C, H, W), got {shape}")
    down, across = windows(shape[-2:], kernel_size, stride, padding, dilation, ("x", "kernel_size"))
    result = (*shape[:-3], shape[-3] * down.taps * across.taps, down.outputs * across.outputs)
    args.check_size(result, dtype)
    return Plan(result, dtype, down, across)


def split_columns(columns: Array, down: Window, across: Window) -> Array:
    """View non-empty columns as [N, C, kh, kw, Ho, Wo]."""
    batch = columns.shape[0] if columns.ndim == 3 else 1
    return columns.reshape(batch, -1, down.taps, across.taps, down.outputs, across.outputs)


def run(plan: Plan, x: Array, out: Array, is_new: bool = False) -> None:
    if not out.size:
        return
    # If neither rows nor channels are contiguous, every tap would gather single elements.
    strided_rows = x.strides[-1] != x.itemsize and x.shape[-1] > 1
    if strided_rows and x.strides[-3] != x.itemsize and out.size >= 2 * x.size:
        x = Scratch().copy(x, plan.dtype)
    x = native(x)
    target = safe_output(out, x, usable=out.strides[-1] == out.itemsize)
    kernels.im2col.unfold(
        x if x.ndim == 4 else x[None],
        split_columns(target, plan.down, plan.across),
        plan.down,
        plan.across,
        # Streaming stalls the copies that build each piece, and stride 2 makes those slow already.
        plan.across.stride != 2 and streams(x.nbytes, out, is_new),
        threads_for(out.nbytes / 8),
    )
    write_back(out, target)


def im2col(
    x: Input,
    kernel_size: PairLike,
    *,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    out: Output | None = None,
) -> Result:
    """Copy every position of a sliding window into a column, as PyTorch's ``unfold`` does.

    Parameters
    ----------
    x : array_like or Tensor
        ``(N, C, H, W)`` or ``(C, H, W)``, of any fixed-size number or bool.
    kernel_size, stride, padding, dilation : int or (int, int)
        The window. Padding is zeros, on both sides, or ``((top, bottom), (left, right))``.
    out : ndarray or Tensor, optional
        Takes the result.

    Returns
    -------
    ndarray or Tensor
        ``(N, C * kh * kw, Ho * Wo)``, or without ``N``.

    Examples
    --------
    >>> im2col([[[1, 2, 3], [4, 5, 6]]], 2)
    array([[1, 2],
           [2, 3],
           [4, 5],
           [5, 6]])
    """
    array = args.as_array("x", x)
    args.is_channels_last(False, x=x)
    planned = plan(
        array.shape,
        array.dtype,
        args.pair("kernel_size", kernel_size),
        args.pair("stride", stride),
        args.padding(padding),
        args.pair("dilation", dilation),
    )
    columns = args.output("out", out, planned.shape, planned.dtype)
    run(planned, array, columns, is_new=out is None)
    return args.result(columns, out, x)
