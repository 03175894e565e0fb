"""The drop-in functions: each sends a call to our operator or, if we don't serve it, to PyTorch."""

import warnings
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import functional

from cann_ops.torch import _onnx, _private
from cann_ops.torch._dispatch import is_traced, record, refuse_tangents, served, transformed
from cann_ops.torch._results import Pair, as_pair

# Defining the operators takes the private APIs too.
if not _private.MISSING:
    from cann_ops.torch import _operators


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Sample images or volumes at a grid's points, as ``torch.nn.functional.grid_sample`` does.

    Parameters
    ----------
    input : Tensor
        ``[N, C, H, W]`` or ``[N, C, D, H, W]``.
    grid : Tensor
        ``[N, Ho, Wo, 2]`` or ``[N, Do, Ho, Wo, 3]``: (x, y[, z]), from -1 to 1 across the input.
    mode : {"bilinear", "nearest", "bicubic"}
    padding_mode : {"zeros", "border", "reflection"}
    align_corners : bool, optional
        Whether -1 and 1 are the centres of the end pixels. None warns and means False.

    Returns
    -------
    Tensor
        ``[N, C, Ho, Wo]`` or ``[N, C, Do, Ho, Wo]``, of `input`'s type; float32 under autocast.

    Examples
    --------
    >>> image = torch.tensor([[[[0.0, 1.0], [2.0, 3.0]]]])
    >>> grid_sample(image, torch.zeros(1, 1, 1, 2), align_corners=False)
    tensor([[[[1.5000]]]])
    """
    if is_traced(input, grid):
        return record(grid_sample, input, grid, mode, padding_mode, align_corners)
    if _private.falls_back():
        return functional.grid_sample(input, grid, mode, padding_mode, align_corners)
    if _onnx.exporting():
        return _onnx.grid_sample(input, grid, mode, padding_mode, align_corners)
    cubic_volume = mode == "bicubic" and input.dim() == 5
    if cubic_volume or not served(input, grid) or transformed(input, grid):
        return functional.grid_sample(input, grid, mode, padding_mode, align_corners)
    if align_corners is None and not torch.compiler.is_compiling():
        warnings.warn("align_corners was not given, so it is False", stacklevel=2)
    return cast(
        Tensor, _operators.grid_sample(input, grid, mode, padding_mode, bool(align_corners))
    )


def unfold(
    input: Tensor,
    kernel_size: int | Pair,
    dilation: int | Pair = 1,
    padding: int | Pair = 0,
    stride: int | Pair = 1,
) -> Tensor:
    """Copy each sliding window into a column, as ``torch.nn.functional.unfold`` does.

    Parameters
    ----------
    input : Tensor
        ``[N, C, H, W]`` or ``[C, H, W]``.
    kernel_size, dilation, padding, stride : int or (int, int)

    Returns
    -------
    Tensor
        ``[N, C*kh*kw, Ho*Wo]``, without ``N`` if `input` has none.

    Examples
    --------
    >>> unfold(torch.ones(1, 3, 4, 4), 2).shape
    torch.Size([1, 12, 9])
    """
    if is_traced(input, kernel_size, dilation, padding, stride):
        return record(unfold, input, kernel_size, dilation, padding, stride)
    run: Any = functional.unfold
    if not _private.falls_back():
        if _onnx.exporting():
            run = _onnx.unfold
        elif served(input) and not transformed(input):
            run = _operators.unfold
    return cast(Tensor, run(input, *map(as_pair, (kernel_size, dilation, padding, stride))))


def fold(
    input: Tensor,
    output_size: int | Pair,
    kernel_size: int | Pair,
    dilation: int | Pair = 1,
    padding: int | Pair = 0,
    stride: int | Pair = 1,
) -> Tensor:
    """Add columns back into their windows, as ``torch.nn.functional.fold`` does.

    Parameters
    ----------
    input : Tensor
        ``[N, C*kh*kw, Ho*Wo]`` or ``[C*kh*kw, Ho*Wo]``.
    output_size : int or (int, int)
        ``(H, W)``.
    kernel_size, dilation, padding, stride : int or (int, int)

    Returns
    -------
    Tensor
        ``[N, C, H, W]``, without ``N`` if `input` has none.

    Examples
    --------
    >>> fold(torch.ones(2, 2), (1, 3), (1, 2))
    tensor([[[1., 2., 1.]]])
    """
    geometry = (output_size, kernel_size, dilation, padding, stride)
    if is_traced(input, *geometry):
        return record(fold, input, *geometry)
    run: Any = functional.fold
    if not _private.falls_back():
        if _onnx.exporting():
            run = _onnx.fold
        elif served(input) and not transformed(input):
            run = _operators.fold
    return cast(Tensor, run(input, *map(as_pair, geometry)))


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | Pair = (1, 1),
    padding: int | Pair = (0, 0),
    dilation: int | Pair = (1, 1),
    mask: Tensor | None = None,
) -> Tensor:
    """Convolve with taps moved by offsets, as ``torchvision.ops.deform_conv2d`` does.

    Parameters
    ----------
    input : Tensor
        ``[N, Cin, H, W]``.
    offset : Tensor
        ``[N, 2*offset_groups*kh*kw, Ho, Wo]``: (dy, dx) in pixels for each tap.
    weight : Tensor
        ``[Cout, Cin/groups, kh, kw]``.
    bias : Tensor, optional
        ``[Cout]``.
    stride, padding, dilation : int or (int, int)
    mask : Tensor, optional
        ``[N, offset_groups*kh*kw, Ho, Wo]``: a factor for each tap.

    Returns
    -------
    Tensor
        ``[N, Cout, Ho, Wo]``, of `input`'s type.

    Examples
    --------
    >>> deform_conv2d(torch.ones(1, 1, 3, 3), torch.zeros(1, 18, 1, 1), torch.ones(1, 1, 3, 3))
    tensor([[[[9.]]]])
    """
    if is_traced(input, offset, weight, bias, mask):
        return record(deform_conv2d, input, offset, weight, bias, stride, padding, dilation, mask)
    tensors = (input, offset, weight, bias, mask)
    geometry = (as_pair(stride), as_pair(padding), as_pair(dilation))
    if not _private.falls_back():
        if _onnx.exporting():
            return _onnx.deform_conv2d(*tensors, *geometry)
        if served(*tensors):
            return cast(Tensor, _operators.deform_conv2d(*tensors, *geometry))
        refuse_tangents(*tensors)

    # Imported here because nothing else in this module needs torchvision to be installed.
    import torchvision

    return cast(Tensor, torchvision.ops.deform_conv2d(input, offset, weight, bias, *geometry, mask))
