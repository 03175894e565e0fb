"""The warp operator: linear resampling by an affine matrix or a displacement, with gradients."""

from collections.abc import Sequence
from functools import reduce
from operator import index
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

import cann_ops
from cann_ops._core import copy_into
from cann_ops._foreign.masks import refuse_masked
from cann_ops._inputs.resampling import refuse_transforms
from cann_ops._inputs.warp_checks import fill_elements
from cann_ops.ops.resample import _warp_backward
from cann_ops.torch import _library, _memory, _onnx, _private, _warp_checks
from cann_ops.torch._dispatch import as_list, can_run_kernel, fx_node, is_fx_traced
from cann_ops.torch._memory import FLOAT_TYPES, as_array, as_optional_array, as_result, empty
from cann_ops.torch._threads import pytorch_threads

_FAR = 2.0**30  # Positions are clamped to this many pixels, since ONNX runtimes cast them to int32.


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
        The value outside the input under "zeros": one, or one per channel. It has no gradient.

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
    if is_fx_traced(x, output_shape, matrix, displacement, fill):
        # A torch.fx graph can hold tensors as constants, but not arrays.
        arrays = {
            k: _as_floats(k, a) if isinstance(a, np.ndarray) else a for k, a in arrays.items()
        }
        return fx_node(warp, x, output_shape=output_shape, padding_mode=padding_mode, **arrays)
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
            return decomposition(*tensors, *settings)
        if can_run_kernel(*tensors):
            return _operator(*tensors, *settings)
    if not torch.compiler.is_compiling():
        plan = _warp_checks.plan(x, matrix, displacement, *settings)
        if fill is not None:
            fill_elements(np.zeros(fill.shape), plan.dtype, plan.channels)  # Checks the shape.
        if matrix is not None and matrix.shape[-2] > plan.dims and _has_values(matrix):
            _warp_checks.affine_rows(plan, np.reshape(as_list(matrix), matrix.shape))
    return decomposition(*tensors, *settings)


def _as_floats(name: str, value: Any) -> Tensor | None:
    if value is None:
        return None
    if not (isinstance(value, Tensor) or torch.compiler.is_compiling()):
        refuse_masked(name, value, 1)
        if name == "matrix":
            refuse_transforms(value)
    if isinstance(value, np.ndarray):
        # PyTorch takes neither negative strides nor non-native byte order.
        value = torch.as_tensor(value.astype(np.float64, order="C", casting="same_kind"))
    elif isinstance(value, (int, float)):  # PyTorch 2.9 cannot compile a union here.
        value = torch.full((), value, dtype=torch.float64, device="cpu")
    elif not isinstance(value, Tensor):
        value = torch.tensor(value, dtype=torch.float64, device="cpu")
    if value.is_complex():
        raise TypeError(f"{name} must hold floats or integers, got {value.dtype}")
    return cast(Tensor, value if value.dtype in FLOAT_TYPES else value.double())


def _has_values(tensor: Tensor) -> bool:
    """Meta tensors and the wrappers of torch.func have no values to read."""
    return not tensor.is_meta and torch.func.debug_unwrap(tensor, recurse=False) is tensor


def _spatial_shape(
    x: Tensor,
    matrix: Tensor | None,
    displacement: Tensor | None,
    output_shape: Sequence[int] | None,
) -> Sequence[int]:
    if displacement is not None:
        return displacement.shape[1:]
    if output_shape is not None:
        return output_shape
    return () if matrix is None or not matrix.dim() else x.shape[1 - index(matrix.shape[-1]) :]


def _fake(
    x: Tensor,
    matrix: Tensor | None,
    displacement: Tensor | None,
    fill: Tensor | None,
    output_shape: Sequence[int] | None,
    *_: object,
) -> Tensor:
    points = _spatial_shape(x, matrix, displacement, output_shape)
    return empty(x, *x.shape[: x.dim() - len(points)], *points)


def _kernel(
    x: Tensor,
    matrix: Tensor | None,
    displacement: Tensor | None,
    fill: Tensor | None,
    output_shape: Sequence[int] | None,
    padding_mode: str,
) -> Tensor:
    plan = _warp_checks.plan(x, matrix, displacement, output_shape, padding_mode)
    out = _fake(x, matrix, displacement, fill, output_shape)
    with pytorch_threads():
        cann_ops.warp(
            as_array(x),
            matrix=None if matrix is None else _warp_checks.affine_rows(plan, as_array(matrix)),
            displacement=as_optional_array(displacement),
            output_shape=output_shape,
            padding_mode=padding_mode,
            fill=0 if fill is None else fill.tolist(),
            channels_last=False,
            out=as_result(out),
        )
    return out


def _backward_kernel(
    grad_output: Tensor,
    wanted: Sequence[bool],
    x: Tensor,
    matrix: Tensor | None,
    displacement: Tensor | None,
    fill: Tensor | None,
    output_shape: Sequence[int] | None,
    padding_mode: str,
) -> tuple[Tensor, ...]:
    plan = _warp_checks.plan(x, matrix, displacement, output_shape, padding_mode)
    with pytorch_threads():
        by_x, by_rows, by_displacement = _warp_backward.warp_backward(
            as_array(grad_output),
            as_array(x),
            matrix=None if matrix is None else _warp_checks.affine_rows(plan, as_array(matrix)),
            displacement=as_optional_array(displacement),
            padding_mode=padding_mode,
            fill=0 if fill is None else fill.tolist(),
            wanted=(wanted[0], wanted[1], wanted[2]),
        )
    gradients = _memory.empty_gradients(grad_output, wanted, x, matrix, displacement, None)
    with pytorch_threads():
        for gradient, computed in (gradients[0], by_x), (gradients[2], by_displacement):
            if computed is not None:
                copy_into(as_result(gradient), computed)
    if by_rows is not None:
        gradients[1].zero_()[..., : plan.dims, :] = torch.from_numpy(by_rows)
    return gradients


def decomposition(
    x: Tensor,
    matrix: Tensor | None,
    displacement: Tensor | None,
    fill: Tensor | None,
    output_shape: Sequence[int] | None,
    padding_mode: str,
) -> Tensor:
    """Build a grid and call PyTorch's grid_sample, for ONNX, torch.func and other devices."""
    points = _spatial_shape(x, matrix, displacement, output_shape)
    dims = len(points)
    channels, sizes = x.shape[:-dims], x.shape[-dims:]
    real = x.to(torch.promote_types(x.dtype, torch.float32))
    positions = _positions(real, points, matrix, displacement)
    normalised = [(2 * p + 1) / size - 1 for p, size in zip(positions, sizes, strict=True)]
    grid = torch.stack(torch.broadcast_tensors(*normalised[::-1]), -1)

    stacked = matrix is not None and matrix.dim() == 3
    images = (real[:, None] if stacked else real[None, None]).flatten(1, -dims - 1)
    if _onnx.exporting():
        _onnx.check_grid_sample(images)
    result = functional.grid_sample(images, grid, "bilinear", padding_mode, align_corners=False)
    if fill is not None and padding_mode == "zeros":
        parts = [torch.minimum(p + 1, size - p) for p, size in zip(positions, sizes, strict=True)]
        missing = 1 - reduce(torch.mul, [part.clamp(0, 1) for part in parts])[:, None]
        fills = fill.to(real).expand(channels).reshape(*images.shape[:2], *[1] * dims)
        # A NaN fill must not reach points that lie wholly inside, nor their gradients.
        result = result + torch.where(missing > 0, fills, 0.0) * missing
    return result.reshape(*channels, *points).to(x.dtype)


def _positions(
    like: Tensor, points: Sequence[int], matrix: Tensor | None, displacement: Tensor | None
) -> list[Tensor]:
    """Return the finite input positions along each axis, each of shape [1 or n, *points]."""
    dims = len(points)
    axes = [
        torch.arange(length, dtype=like.dtype, device=like.device).reshape(
            *[1] * (axis + 1), -1, *[1] * (dims - 1 - axis)
        )
        for axis, length in enumerate(points)
    ]
    if displacement is not None:
        # Replace NaN here, or it would reach the matrix's gradient.
        field = displacement.to(like)
        field = torch.where(field.isnan(), _FAR, field.clamp(-_FAR, _FAR))
        axes = [pixels + field[axis] for axis, pixels in enumerate(axes)]
    if matrix is not None:
        # Sum the columns, since autocast would run a matrix product in lower precision.
        stack = matrix.to(like).reshape(-1, *[1] * dims, *matrix.shape[-2:])
        axes = [
            reduce(
                torch.add, [stack[..., i, j] * axes[j] for j in range(dims)], stack[..., i, dims]
            )
            for i in range(dims)
        ]
    return [torch.where(p.isnan(), -2.0, p.clamp(-_FAR, _FAR)) for p in axes]


_SCHEMA = (
    "Tensor x, Tensor? matrix, Tensor? displacement, Tensor? fill, SymInt[]? output_shape, "
    "str padding_mode"
)
_backward = _library.define_backward("warp_backward", _SCHEMA, _backward_kernel)
_operator = _library.define("warp", _SCHEMA, _kernel, _fake, _backward, decomposition)
