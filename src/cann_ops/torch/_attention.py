"""deform_attention: our operator, or PyTorch's plain ones where that cannot go."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor

from cann_ops.ops.deform import _attention_plan
from cann_ops.torch import _onnx, _plain_attention, _private
from cann_ops.torch._dispatch import as_list, is_traced, record, served, transformed

if not _private.MISSING:
    from cann_ops.torch import _operators


def deform_attention(
    value: Tensor,
    spatial_shapes: Tensor | Sequence[Sequence[int]],
    locations: Tensor,
    weights: Tensor,
    *,
    points: Sequence[int] | None = None,
) -> Tensor:
    """Sum weighted bilinear samples of several images, as `cann_ops.deform_attention` does.

    Parameters
    ----------
    value : Tensor
        ``[B, S, heads, D]``: the pixels of each level in turn, row by row.
    spatial_shapes : Tensor or sequence of (int, int)
        ``[L, 2]``: each level's (h, w). The levels' pixels add up to S.
    locations : Tensor
        ``[B, Q, heads, L, P, 2]``: (x, y), from 0 to 1 between a level's outer edges.
    weights : Tensor
        ``[B, Q, heads, L, P]``.
    points : sequence of int, optional
        A count of points for each level. The axes L and P are then one axis of ``sum(points)``.

    Returns
    -------
    Tensor
        ``[B, Q, heads*D]``, of `value`'s type.

    Examples
    --------
    >>> value, centre = torch.tensor([[[[2.0]], [[4.0]]]]), torch.full((1, 1, 1, 1, 1, 2), 0.5)
    >>> deform_attention(value, [(1, 2)], centre, torch.ones(1, 1, 1, 1, 1))
    tensor([[[3.]]])
    """
    if is_traced(value, spatial_shapes, locations, weights, points):
        return record(deform_attention, value, spatial_shapes, locations, weights, points=points)
    tensors = value, locations, weights
    sizes = _as_sizes(spatial_shapes)
    # PyTorch 2.9 cannot compile a union of types.
    if not (points is None or isinstance(points, (list, tuple))):
        points = _attention_plan.read_counts(points)
    if not _private.falls_back():
        if _onnx.exporting():
            return _plain_attention.deform_attention(*tensors, sizes, points)
        if served(*tensors) and not transformed(*tensors):
            return cast(Tensor, _operators.deform_attention(*tensors, sizes.cpu(), points))
    if not (torch.compiler.is_compiling() or sizes.is_meta):
        check(*tensors, sizes, points)
    return _plain_attention.deform_attention(*tensors, sizes, points)


def _as_sizes(spatial_shapes: Tensor | Sequence[Sequence[int]]) -> Tensor:
    if isinstance(spatial_shapes, Tensor):
        return spatial_shapes
    if _onnx.is_tracing() and len(spatial_shapes):
        # TorchScript's tracer gives sizes as tensors, which torch.tensor would make constants.
        rows = [[n if torch.is_tensor(n) else torch.full((), n) for n in s] for s in spatial_shapes]
        return torch.stack([torch.stack(row) for row in rows])
    return torch.tensor(spatial_shapes, device="cpu")


def check(
    value: Tensor, locations: Tensor, weights: Tensor, sizes: Tensor, points: Sequence[int] | None
) -> None:
    """Refuse what our operator would, where the plain ones might broadcast or read other pixels."""
    if not value.is_floating_point():
        raise TypeError(f"value must be float16, bfloat16, float32 or float64, got {value.dtype}")
    levels, real = _attention_plan.read_sizes(as_list(sizes)), np.dtype(np.float32)
    plan = _attention_plan.plan(
        tuple(value.shape),
        real,
        len(levels),
        tuple(locations.shape),
        real,
        tuple(weights.shape),
        _attention_plan.read_counts(points),
    )
    _attention_plan.levels_of(plan, levels)
