"""The differentiable warp: our operator, or PyTorch's plain ones where that cannot go."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from cann_ops._foreign.masks import refuse_masked
from cann_ops._inputs.checks import fill_elements
from cann_ops._inputs.resampling import refuse_transforms
from cann_ops.torch import _onnx, _plain_warp, _private, _warp_checks
from cann_ops.torch._dispatch import as_list, is_traced, record, served, transformed
from cann_ops.torch._memory import FLOAT_TYPES

if not _private.MISSING:
    from cann_ops.torch import _operators


def warp(
    x: Tensor,
    *,
    matrix: Any = None,
    displacement: Any = None,
    output_shape: Sequence[int] | None = None,
    padding_mode: str = "zeros",
    fill: Any = 0,
) -> Tensor:
    """Resample linearly in pixel units, as `cann_ops.warp` does, with gradients and no grid.

    Output pixel ``p`` reads the input at ``matrix @ [p + displacement[:, p], 1]``, in array-axis
    order. There are k = 2 or 3 spatial axes.

    Parameters
    ----------
    x : Tensor
        Floats. The last k axes are spatial; any others are channels.
    matrix : Tensor or array_like, optional
        ``[k, k + 1]``, or ``[k + 1, k + 1]`` with a last row of ``(0, ..., 0, 1)``. A stack of
        them has one for each index of the first axis of `x`.
    displacement : Tensor or array_like, optional
        ``[k, *output_shape]``.
    output_shape : sequence of int, optional
        The result's spatial shape. By default that of `displacement`, or else of `x`.
    padding_mode : {"zeros", "border", "reflection"}
    fill : number, Tensor or array_like
        What lies outside the input under "zeros". It may be one a channel, and has no gradient.

    Returns
    -------
    Tensor
        Of `x`'s type.

    Examples
    --------
    >>> shift = torch.tensor([[1, 0, 0], [0, 1, 0.5]], requires_grad=True)
    >>> moved = warp(torch.tensor([[0.0, 10, 20]]), matrix=shift, padding_mode="border")
    >>> moved.sum().backward()
    >>> moved.tolist(), shift.grad[1, 2]
    ([[5.0, 15.0, 20.0]], tensor(20.))
    """
    arrays = {"matrix": matrix, "displacement": displacement, "fill": fill}
    if is_traced(x, output_shape, matrix, displacement, fill):
        # A graph keeps tensors as constants, but not arrays.
        arrays = {
            k: _as_floats(k, a) if isinstance(a, np.ndarray) else a for k, a in arrays.items()
        }
        return record(warp, x, output_shape=output_shape, padding_mode=padding_mode, **arrays)
    if not isinstance(x, Tensor) or x.dtype not in FLOAT_TYPES:
        got = x.dtype if isinstance(x, Tensor) else type(x)
        raise TypeError(
            f"x must be a tensor of float16, bfloat16, float32 or float64, got {got}; "
            "cann_ops.warp takes the rest, without gradients"
        )
    if matrix is None and displacement is None:
        raise ValueError("give matrix, displacement or both; got neither")
    matrix, displacement = _as_floats("matrix", matrix), _as_floats("displacement", displacement)
    fill = None if type(fill) is int and fill == 0 else _as_floats("fill", fill)
    if fill is not None and fill.requires_grad and torch.is_grad_enabled():
        raise ValueError("fill has no gradient; pass fill.detach()")
    tensors = x, matrix, displacement, fill
    settings = output_shape, _warp_checks.check_padding(padding_mode)
    if not _private.falls_back():
        if _onnx.exporting():
            return _plain_warp.warp(*tensors, *settings)
        if served(*tensors) and not transformed(*tensors):
            return cast(Tensor, _operators.warp(*tensors, *settings))
    if not torch.compiler.is_compiling():
        plan = _warp_checks.plan(x, matrix, displacement, *settings)
        if fill is not None:
            fill_elements(np.zeros(fill.shape), plan.dtype, plan.channels)  # checks its shape
        if matrix is not None and matrix.shape[-2] > plan.dims and _is_readable(matrix):
            _warp_checks.affine_rows(plan, np.reshape(as_list(matrix), matrix.shape))
    return _plain_warp.warp(*tensors, *settings)


def _as_floats(name: str, value: Any) -> Tensor | None:
    if value is None:
        return None
    if not (isinstance(value, Tensor) or torch.compiler.is_compiling()):
        refuse_masked(name, value, 1)
        if name == "matrix":
            refuse_transforms(value)
    if isinstance(value, np.ndarray):
        # PyTorch takes neither negative strides nor the other byte order.
        value = torch.as_tensor(value.astype(np.float64, order="C", casting="same_kind"))
    elif isinstance(value, (int, float)):  # PyTorch 2.9 cannot compile a union
        value = torch.full((), value, dtype=torch.float64, device="cpu")
    elif not isinstance(value, Tensor):
        value = torch.tensor(value, dtype=torch.float64, device="cpu")
    if value.is_complex():
        raise TypeError(f"{name} must hold floats or integers, got {value.dtype}")
    return cast(Tensor, value if value.dtype in FLOAT_TYPES else value.double())


def _is_readable(tensor: Tensor) -> bool:
    """Whether it has values of its own, which the wrappers of torch.func do not."""
    return not tensor.is_meta and torch.func.debug_unwrap(tensor, recurse=False) is tensor
