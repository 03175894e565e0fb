"""Our attention operator, with the gradients that transformers' own code would give."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from cann_ops.torch._deform_attention import backward, decomposition, operator
from cann_ops.torch._dispatch import has_func_transform

from ..torch.common import has_extremes


def _by_grid_sample(
    value: Tensor, locations: Tensor, weights: Tensor, shapes: Tensor, points: Sequence[int] | None
) -> Tensor:
    """Compute as transformers does, so that a NaN gradient also reaches points that are outside."""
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
    """Wraps ``torch.ops.cann_ops.deform_attention``, adding the cases that its backward lacks."""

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
        return operator(value, locations, weights, spatial_shapes, points)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Any:
        # Inside a backward pass, grad mode is on only for create_graph=True.
        has_graph = torch.is_grad_enabled()
        if not (has_graph or has_func_transform(grad_output) or has_extremes(grad_output)):
            return backward(ctx, grad_output)
        with torch.enable_grad():
            # Differentiate with respect to views, since one input may depend on another.
            value, locations, weights, shapes = (t.view_as(t) for t in ctx.saved_tensors)
            attend = decomposition if has_graph else _by_grid_sample
            output = attend(value, locations, weights, shapes, *ctx.settings)
        wanted = list(compress((value, locations, weights), ctx.needs_input_grad))
        gradients = iter(torch.autograd.grad(output, wanted, grad_output, create_graph=has_graph))
        return tuple(next(gradients) if want else None for want in ctx.needs_input_grad)
