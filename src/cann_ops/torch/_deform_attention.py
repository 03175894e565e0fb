"""The deform_attention operator."""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from math import prod

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

import cann_ops
from cann_ops.ops.deform import _attention_backward, _attention_plan
from cann_ops.torch import _library, _onnx, _private
from cann_ops.torch._dispatch import as_list, can_run_kernel, fx_node, is_fx_traced
from cann_ops.torch._memory import as_array, as_result, empty, gradient_buffers
from cann_ops.torch._threads import pytorch_threads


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
        ``[B, S, heads, D]``: the pixels of one level after another, row by row.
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
    if is_fx_traced(value, spatial_shapes, locations, weights, points):
        return fx_node(deform_attention, value, spatial_shapes, locations, weights, points=points)
    tensors = value, locations, weights
    sizes = _as_sizes(spatial_shapes)
    # PyTorch 2.9 cannot compile isinstance with a union.
    if not (points is None or isinstance(points, (list, tuple))):
        points = _attention_plan.read_counts(points)
    if not _private.falls_back():
        if _onnx.exporting():
            return decomposition(*tensors, sizes, points)
        if can_run_kernel(*tensors):
            return operator(*tensors, sizes.cpu(), points)
    if not (torch.compiler.is_compiling() or sizes.is_meta):
        _check(*tensors, sizes, points)
    return decomposition(*tensors, sizes, points)


def _as_sizes(spatial_shapes: Tensor | Sequence[Sequence[int]]) -> Tensor:
    if isinstance(spatial_shapes, Tensor):
        return spatial_shapes
    if _onnx.is_tracing() and len(spatial_shapes):
        # TorchScript's tracer gives sizes as tensors, which torch.tensor would freeze.
        rows = [[n if torch.is_tensor(n) else torch.full((), n) for n in s] for s in spatial_shapes]
        return torch.stack([torch.stack(row) for row in rows])
    return torch.tensor(spatial_shapes, device="cpu")


def _check(
    value: Tensor, locations: Tensor, weights: Tensor, sizes: Tensor, points: Sequence[int] | None
) -> None:
    """Raise the kernel's errors for `decomposition`, which might broadcast or misread bad input."""
    if not value.is_floating_point():
        raise TypeError(f"value must be float16, bfloat16, float32 or float64, got {value.dtype}")
    levels, real = _attention_plan.read_spatial_shapes(as_list(sizes)), np.dtype(np.float32)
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


def _fake(value: Tensor, locations: Tensor, *_: object) -> Tensor:
    return empty(value, *value.shape[:1], *locations.shape[1:2], prod(value.shape[2:]))


def kernel(
    value: Tensor,
    locations: Tensor,
    weights: Tensor,
    spatial_shapes: Tensor,
    points: Sequence[int] | None,
) -> Tensor:
    out = _fake(value, locations)
    with pytorch_threads():
        cann_ops.deform_attention(
            as_array(value),
            spatial_shapes.tolist(),
            as_array(locations),
            as_array(weights),
            points=points,
            out=as_result(out),
        )
    return out


def backward_kernel(
    grad_output: Tensor,
    wanted: Sequence[bool],
    value: Tensor,
    locations: Tensor,
    weights: Tensor,
    spatial_shapes: Tensor,
    points: Sequence[int] | None,
) -> tuple[Tensor, ...]:
    incoming, values, places, factors = map(as_array, (grad_output, value, locations, weights))
    plan, levels = _attention_plan.plan_call(
        values, spatial_shapes.tolist(), places, factors, points
    )
    inputs = value, locations, weights, None  # spatial_shapes has no gradient.
    gradients, (*buffers, _) = gradient_buffers(grad_output, plan.shape, wanted, *inputs)
    with pytorch_threads():
        _attention_backward.run(plan, levels, incoming, values, places, factors, buffers)
    return gradients


def decomposition(
    value: Tensor,
    locations: Tensor,
    weights: Tensor,
    spatial_shapes: Tensor,
    points: Sequence[int] | None,
) -> Tensor:
    """The same computation in PyTorch's own operators, for ONNX, torch.func and other devices.

    It gathers each corner by index, so the levels' sizes need not be known when a graph is traced.
    """
    batch, pixels, heads, channels = value.shape
    device = value.device
    dtype = reduce(torch.promote_types, (value.dtype, locations.dtype, torch.float32))
    sizes = spatial_shapes.to(device, torch.int64).reshape(-1, 2)
    areas = sizes[:, 0] * sizes[:, 1]
    levels = torch.cat([sizes, (areas.cumsum(0) - areas)[:, None]], 1)
    if points is None:
        levels = levels[:, None].expand(-1, locations.shape[4], -1).flatten(0, 1)
        locations, weights = locations.flatten(3, 4), weights.flatten(3, 4)
    else:
        each = [levels[level : level + 1].expand(count, -1) for level, count in enumerate(points)]
        levels = torch.cat([levels[:0], *each])
    height, width, start = levels.unbind(1)

    # A corner outside its level reads row 0, which holds zeros.
    rows = torch.cat([value.new_zeros(1, channels), value.flatten(0, 2)]).to(dtype)
    start = start + pixels * torch.arange(batch, device=device)[:, None, None, None]
    head = torch.arange(heads, device=device)[:, None] + 1
    across = _taps(locations[..., 0].to(dtype), width)
    down = _taps(locations[..., 1].to(dtype), height)
    terms = []
    for (x, x_weight, x_inside), (y, y_weight, y_inside) in product(across, down):
        inside = x_inside & y_inside
        index = torch.where(inside, (start + y * width + x) * heads + head, 0)
        share = torch.where(inside, weights.to(dtype), 0.0) * x_weight * y_weight
        terms.append((functional.embedding(index, rows) * share[..., None]).sum(3))
    return reduce(torch.add, terms).flatten(2).to(value.dtype)


def _taps(location: Tensor, length: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Return (index, weight, is inside) for the two taps along an axis. Outside, the index is 0."""
    size = length.to(location.dtype)
    position = location * size - 0.5
    position = torch.where((position > -2) & (position < size), position, -2.0)
    whole = position.floor()
    taps = []
    for index, weight in (whole, 1 - (position - whole)), (whole + 1, position - whole):
        inside = (index > -1) & (index < size)
        taps.append((torch.where(inside, index, 0.0).long(), weight, inside))
    return taps


_SCHEMA = "Tensor value, Tensor locations, Tensor weights, Tensor spatial_shapes, int[]? points"
backward = _library.define_backward("deform_attention_backward", _SCHEMA, backward_kernel)
operator = _library.define("deform_attention", _SCHEMA, kernel, _fake, backward, decomposition)
