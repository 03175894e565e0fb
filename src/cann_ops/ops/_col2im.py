"""col2im."""

from functools import lru_cache

import numpy as np

from .._core import Array, DType, Shape, kernels, safe_output, threads_for, write_back
from .._inputs import arguments as args
from .._inputs.arguments import Input, Output, Padding, PaddingLike, Pair, PairLike, Result
from ._im2col import Plan, split_columns
from ._memory import Scratch
from ._windows import windows


@lru_cache(maxsize=256)
def plan(
    shape: Shape,
    dtype: DType,
    output_size: Pair,
    kernel_size: Pair,
    stride: Pair,
    padding: Padding,
    dilation: Pair,
) -> Plan:
    dtype = args.float_type("columns", dtype)
    if len(shape) not in (2, 3):
        raise ValueError(
            f"columns must have shape (N, C * kh * kw, L) or (C * kh * kw, L), got {shape}"
        )
    down, across = windows(
        output_size, kernel_size, stride, padding, dilation, ("output_size", "kernel_size")
    )
    channels, extra = divmod(shape[-2], down.taps * across.taps)
    if extra:
        raise ValueError(
            f"columns must have a multiple of {down.taps * across.taps} rows "
            f"for kernel_size {kernel_size}, got shape {shape}"
        )
    args.check_shape(
        "columns",
        shape,
        (*shape[:-1], down.outputs * across.outputs),
        f" for {down.outputs}x{across.outputs} windows in an output_size of {output_size}",
    )
    result = (*shape[:-2], channels, *output_size)
    args.check_size(result, dtype)
    return Plan(result, dtype, down, across)


def run(plan: Plan, columns: Array, out: Array) -> None:
    if not out.size:
        return
    if columns.strides[-1] != columns.itemsize or columns.dtype != plan.dtype:
        columns = Scratch().copy(columns, plan.dtype)
    target = safe_output(out, columns)
    kernels.col2im.fold(
        split_columns(columns, plan.down, plan.across),
        target if target.ndim == 4 else target[np.newaxis],
        plan.down,
        plan.across,
        threads_for((columns.nbytes + out.nbytes) / 8),
    )
    write_back(out, target)


def col2im(
    columns: Input,
    output_size: PairLike,
    kernel_size: PairLike,
    *,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    out: Output | None = None,
) -> Result:
    """Add columns back into an image, as PyTorch's ``fold`` does. It is im2col's gradient.

    Parameters
    ----------
    columns : array_like or Tensor
        ``(N, C * kh * kw, Ho * Wo)`` or without ``N``, of a float type.
    output_size : int or (int, int)
        The image's ``(H, W)``.
    kernel_size, stride, padding, dilation : int or (int, int)
        The window, as for `im2col`.
    out : ndarray or Tensor, optional
        Takes the result.

    Returns
    -------
    ndarray or Tensor
        ``(N, C, H, W)``, or without ``N``. Where windows overlap, their values are summed.

    Examples
    --------
    >>> col2im([[1.0, 1.0], [1.0, 1.0]], (1, 3), (1, 2))
    array([[[1., 2., 1.]]])
    """
    array = args.as_array("columns", columns)
    args.is_channels_last(False, columns=columns, out=out)
    planned = plan(
        array.shape,
        array.dtype,
        args.pair("output_size", output_size),
        args.pair("kernel_size", kernel_size),
        args.pair("stride", stride),
        args.padding(padding),
        args.pair("dilation", dilation),
    )
    image = args.output("out", out, planned.shape, planned.dtype)
    run(planned, array, image)
    return args.result(image, out, columns)
