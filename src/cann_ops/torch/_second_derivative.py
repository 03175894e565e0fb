"""Deformable attention that can be differentiated twice, as the code that it stands in for can."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from cann_ops.torch import _derivatives, _plain_attention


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
        if not torch.is_grad_enabled():
            return _derivatives.deform_attention(ctx, grad_output)
        # Views, since one input may have been computed from another.
        value, locations, weights, shapes = (tensor.view_as(tensor) for tensor in ctx.saved_tensors)
        output = _plain_attention.deform_attention(value, locations, weights, shapes, *ctx.settings)
        wanted = list(compress((value, locations, weights), ctx.needs_input_grad))
        gradients = iter(torch.autograd.grad(output, wanted, grad_output, create_graph=True))
        return tuple(next(gradients) if want else None for want in ctx.needs_input_grad)
