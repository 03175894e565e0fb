"""Plain NumPy definitions of the operators, channels first.

They check no arguments and share no code with the package. Arithmetic is in float64, and so are
the results; whatever only moves data keeps its type.
"""

from tests.reference._attention import (
    affine_grid,
    affine_grid_backward,
    deform_attention,
    deform_attention_backward,
)
from tests.reference._deform import deform_columns, deform_conv2d, deform_conv2d_backward
from tests.reference._gaussian import gaussian_filter1d
from tests.reference._grid_sample import grid_sample, grid_sample_backward
from tests.reference._movement import col2im, im2col, pack, window_counts
from tests.reference._resize import picked, resize
from tests.reference._warp import converted, warp, warp_positions

__all__ = [
    "affine_grid",
    "affine_grid_backward",
    "col2im",
    "converted",
    "deform_attention",
    "deform_attention_backward",
    "deform_columns",
    "deform_conv2d",
    "deform_conv2d_backward",
    "gaussian_filter1d",
    "grid_sample",
    "grid_sample_backward",
    "im2col",
    "pack",
    "picked",
    "resize",
    "warp",
    "warp_positions",
    "window_counts",
]
