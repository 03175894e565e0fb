"""warp in PyTorch's own operators, for ONNX, torch.func and other devices. It builds the grid."""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional

from cann_ops.torch import _onnx
from cann_ops.torch._results import warp_points

_FAR = 2.0**30  # pixels; runtimes turn a position into an int32


def warp(
    x: Tensor,
    matrix: Tensor | None,
    displacement: Tensor | None,
    fill: Tensor | None,
    output_shape: Sequence[int] | None,
    padding_mode: str,
) -> Tensor:
    points = warp_points(x, matrix, displacement, output_shape)
    dims = len(points)
    channels, sizes = x.shape[:-dims], x.shape[-dims:]
    real = x.to(torch.promote_types(x.dtype, torch.float32))
    positions = _positions(real, points, matrix, displacement)
    normalised = [(2 * p + 1) / size - 1 for p, size in zip(positions, sizes, strict=True)]
    grid = torch.stack(torch.broadcast_tensors(*normalised[::-1]), -1)

    stacked = matrix is not None and matrix.dim() == 3
    images = (real[:, None] if stacked else real[None, None]).flatten(1, -dims - 1)
    if _onnx.exporting():
        _onnx.check_sampling(images)
    result = functional.grid_sample(images, grid, "bilinear", padding_mode, align_corners=False)
    if fill is not None and padding_mode == "zeros":
        parts = [torch.minimum(p + 1, size - p) for p, size in zip(positions, sizes, strict=True)]
        missing = 1 - reduce(torch.mul, [part.clamp(0, 1) for part in parts])[:, None]
        fills = fill.to(real).expand(channels).reshape(*images.shape[:2], *[1] * dims)
        # A NaN fill must not reach the points that miss nothing, nor their gradients.
        result = result + torch.where(missing > 0, fills, 0.0) * missing
    return result.reshape(*channels, *points).to(x.dtype)


def _positions(
    like: Tensor, points: Sequence[int], matrix: Tensor | None, displacement: Tensor | None
) -> list[Tensor]:
    """Where the points read along each axis, as finite [1 or n, *points]."""
    dims = len(points)
    axes = [
        torch.arange(length, dtype=like.dtype, device=like.device).reshape(
            *[1] * (axis + 1), -1, *[1] * (dims - 1 - axis)
        )
        for axis, length in enumerate(points)
    ]
    if displacement is not None:
        # A NaN left in would reach the matrix's gradient.
        field = displacement.to(like)
        field = torch.where(field.isnan(), _FAR, field.clamp(-_FAR, _FAR))
        axes = [index + field[axis] for axis, index in enumerate(axes)]
    if matrix is not None:
        # Sums of columns, since autocast would lower a matrix product.
        stack = matrix.to(like).reshape(-1, *[1] * dims, *matrix.shape[-2:])
        axes = [
            reduce(
                torch.add, [stack[..., i, j] * axes[j] for j in range(dims)], stack[..., i, dims]
            )
            for i in range(dims)
        ]
    return [torch.where(p.isnan(), -2.0, p.clamp(-_FAR, _FAR)) for p in axes]
