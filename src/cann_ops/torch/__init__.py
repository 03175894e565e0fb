"""The operators for PyTorch: drop-in functions, and a switch for models that stay unchanged."""

from cann_ops.torch._accelerate import accelerate
from cann_ops.torch._affine_grid import affine_grid
from cann_ops.torch._deform_attention import deform_attention
from cann_ops.torch._deform_conv2d import deform_conv2d
from cann_ops.torch._grid_sample import grid_sample
from cann_ops.torch._module import DeformConv2d
from cann_ops.torch._unfold import fold, unfold
from cann_ops.torch._warp import warp

__all__ = [
    "DeformConv2d",
    "accelerate",
    "affine_grid",
    "deform_attention",
    "deform_conv2d",
    "fold",
    "grid_sample",
    "unfold",
    "warp",
]
