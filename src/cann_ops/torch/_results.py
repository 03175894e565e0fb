"""Each operator's result, not yet filled: the kernels write to it and torch.compile traces with it.

Results are contiguous, as PyTorch's and torchvision's are whatever the input's layout. Nothing is
checked here. Nonsense gets some harmless shape, so that the array function can say what is wrong.
"""

from collections.abc import Iterable, Sequence
from math import prod
from operator import index
from typing import Any

from torch import Tensor

Pair = Sequence[int]


def as_pair(value: int | Pair) -> Pair:
    return tuple(value) if isinstance(value, Iterable) else (value, value)


def _empty(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty([max(size, 0) for size in shape])


def grid_sample(input: Tensor, grid: Tensor, *_: object) -> Tensor:
    return _empty(input, *input.shape[:2], *grid.shape[1:-1])


def unfold(input: Tensor, kernel_size: Pair, dilation: Pair, padding: Pair, stride: Pair) -> Tensor:
    axes = zip(input.shape[-2:], kernel_size, dilation, padding, stride, strict=False)
    windows = [(size + 2 * p - d * (k - 1) - 1) // max(s, 1) + 1 for size, k, d, p, s in axes]
    rows = prod(input.shape[-3:-2]) * prod(kernel_size)
    return _empty(input, *input.shape[:-3], rows, prod(max(count, 0) for count in windows))


def fold(input: Tensor, output_size: Pair, kernel_size: Pair, *_: object) -> Tensor:
    channels = prod(input.shape[-2:-1]) // max(prod(kernel_size), 1)
    return _empty(input, *input.shape[:-2], channels, *output_size)


def deform_conv2d(input: Tensor, offset: Tensor, weight: Tensor, *_: object) -> Tensor:
    return _empty(input, *input.shape[:1], *weight.shape[:1], *offset.shape[2:])


def deform_attention(value: Tensor, locations: Tensor, *_: object) -> Tensor:
    return _empty(value, *value.shape[:1], *locations.shape[1:2], prod(value.shape[2:]))


def affine_grid(theta: Tensor, size: Sequence[int], *_: object) -> Tensor:
    return _empty(theta, *size[:1], *size[2:], len(size) - 2)


def affine_grid_backward(grad_output: Tensor, size: Sequence[int], *_: object) -> Tensor:
    return _empty(grad_output, *size[:1], len(size) - 2, len(size) - 1)


def warp(
    x: Tensor,
    matrix: Tensor | None,
    displacement: Tensor | None,
    fill: Tensor | None,
    output_shape: Sequence[int] | None,
    *_: object,
) -> Tensor:
    points = warp_points(x, matrix, displacement, output_shape)
    return _empty(x, *x.shape[: x.dim() - len(points)], *points)


def warp_points(
    x: Tensor,
    matrix: Tensor | None,
    displacement: Tensor | None,
    output_shape: Sequence[int] | None,
) -> Sequence[int]:
    """The spatial shape of warp's result."""
    if displacement is not None:
        return displacement.shape[1:]
    if output_shape is not None:
        return output_shape
    return () if matrix is None or not matrix.dim() else x.shape[1 - index(matrix.shape[-1]) :]


def no_gradient(grad_output: Tensor) -> Tensor:
    """Stand in for a gradient that nobody wants, since vmap cannot batch optional results."""
    return _empty(grad_output, 0)


def gradients(grad_output: Tensor, wanted: Sequence[bool], *args: Any) -> tuple[Tensor, ...]:
    """The results of a backward operator, whose `args` begin with one tensor for each flag."""
    return tuple(
        _empty(tensor, *tensor.shape) if want else no_gradient(grad_output)
        for want, tensor in zip(wanted, args, strict=False)
    )
