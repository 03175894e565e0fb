"""Deformable attention with all the gradients of the code that it stands in for."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from ..torch import _derivatives, _plain_attention
from ..torch._dispatch import transformed
from ._torch_calls import is_wild


def _by_levels(
    value: Tensor, locations: Tensor, weights: Tensor, shapes: Tensor, points: Sequence[int] | None
) -> Tensor:
    """Through grid_sample, which carries a NaN gradient to the points outside too."""
    sizes = shapes.tolist()
    if points is None:
        points = [locations.shape[4]] * len(sizes)
        locations, weights = locations.flatten(3, 4), weights.flatten(3, 4)
    batch, _, heads, _ = value.shape
    images = value.permute(0, 2, 3, 1).flatten(0, 1).split([h * w for h, w in sizes], -1)
    grids = (2 * locations - 1).transpose(1, 2).flatten(0, 1).split(list(points), 2)
    samples = [
        torch.nn.functional.grid_sample(image.unflatten(-1, size), grid, align_corners=False)
        for image, size, grid in zip(images, sizes, grids, strict=True)
    ]
    sampled: Tensor = torch.cat(samples, -1).unflatten(0, (batch, heads))
    return (sampled * weights.transpose(1, 2)[:, :, None]).sum(-1).flatten(1, 2).mT


class TwiceDifferentiable(torch.autograd.Function):
    """Takes the arguments of ``torch.ops.cann_ops.deform_attention``."""

    @staticmethod
    def forward(
        ctx: Any,
        value: Tensor,
        locations: Tensor,
        weights: Tensor,
        spatial_shapes: Tensor,
        points: Sequence[int] | None,
    ) -> Any:
        ctx.save_for_backward(value, locations, weights, spatial_shapes)
        ctx.settings = (points,)
        attend = torch.ops.cann_ops.deform_attention.default
        return attend(value, locations, weights, spatial_shapes, points)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Any:
        # Grad mode is on inside a backward pass only for create_graph=True.
        has_graph = torch.is_grad_enabled()
        if not (has_graph or transformed(grad_output) or is_wild(grad_output)):
            return _derivatives.deform_attention(ctx, grad_output)
        with torch.enable_grad():
            # Views, since one input may have been computed from another.
            value, locations, weights, shapes = (t.view_as(t) for t in ctx.saved_tensors)
            attend = _plain_attention.deform_attention if has_graph else _by_levels
            output = attend(value, locations, weights, shapes, *ctx.settings)
        wanted = list(compress((value, locations, weights), ctx.needs_input_grad))
        gradients = iter(torch.autograd.grad(output, wanted, grad_output, create_graph=has_graph))
        return tuple(next(gradients) if want else None for want in ctx.needs_input_grad)
