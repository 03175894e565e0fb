"""Deformable attention in PyTorch's own operators, for ONNX, torch.func and other devices.

It gathers each corner by index, so the levels' sizes may be data, unknown when a graph is captured.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional


def deform_attention(
    value: Tensor,
    locations: Tensor,
    weights: Tensor,
    spatial_shapes: Tensor,
    points: Sequence[int] | None,
) -> Tensor:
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

    # Every corner outside its level reads the first row, of zeros.
    rows = torch.cat([value.new_zeros(1, channels), value.flatten(0, 2)]).to(dtype)
    start = start + pixels * torch.arange(batch, device=device)[:, None, None, None]
    head = torch.arange(heads, device=device)[:, None] + 1
    across, down = (
        _taps(locations[..., 0].to(dtype), width),
        _taps(locations[..., 1].to(dtype), height),
    )
    terms = []
    for (x, x_weight, x_inside), (y, y_weight, y_inside) in product(across, down):
        inside = x_inside & y_inside
        index = torch.where(inside, (start + y * width + x) * heads + head, 0)
        share = torch.where(inside, weights.to(dtype), 0.0) * x_weight * y_weight
        terms.append((functional.embedding(index, rows) * share[..., None]).sum(3))
    return reduce(torch.add, terms).flatten(2).to(value.dtype)


def _taps(location: Tensor, length: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Along one axis, each tap's index, its weight and whether it is inside. If not, it reads 0."""
    size = length.to(location.dtype)
    position = location * size - 0.5
    position = torch.where((position > -2) & (position < size), position, -2.0)
    whole = position.floor()
    taps = []
    for index, weight in (whole, 1 - (position - whole)), (whole + 1, position - whole):
        inside = (index > -1) & (index < size)
        taps.append((torch.where(inside, index, 0.0).long(), weight, inside))
    return taps
