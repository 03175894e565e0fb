"""The drop-in affine_grid."""

import warnings
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional

from cann_ops.torch import _onnx, _private
from cann_ops.torch._dispatch import is_traced, record, served, transformed
from cann_ops.torch._memory import as_autocast

if not _private.MISSING:
    from cann_ops.torch import _operators


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """Make the sampling grid of affine maps, as ``torch.nn.functional.affine_grid`` does.

    Parameters
    ----------
    theta : Tensor
        ``[N, 2, 3]`` or ``[N, 3, 4]``.
    size : sequence of int
        ``(N, C, H, W)`` or ``(N, C, D, H, W)``.
    align_corners : bool, optional
        Whether -1 and 1 are the centres of the end pixels. None warns and means False.

    Returns
    -------
    Tensor
        ``[N, H, W, 2]`` or ``[N, D, H, W, 3]``, of `theta`'s type, or of autocast's.

    Examples
    --------
    >>> affine_grid(torch.eye(2, 3)[None], (1, 1, 1, 2), align_corners=False)
    tensor([[[[-0.5000,  0.0000],
              [ 0.5000,  0.0000]]]])
    """
    if is_traced(theta, size):
        return record(affine_grid, theta, size, align_corners)
    if _private.falls_back():
        return functional.affine_grid(theta, list(size), align_corners)
    if _onnx.exporting():
        return _onnx.affine_grid(as_autocast(theta), size, bool(align_corners))
    if not served(theta) or transformed(theta):
        return functional.affine_grid(theta, list(size), align_corners)
    if align_corners is None and not torch.compiler.is_compiling():
        warnings.warn("align_corners was not given, so it is False", stacklevel=2)
    return cast(Tensor, _operators.affine_grid(as_autocast(theta), size, bool(align_corners)))
