from collections.abc import Sequence
from typing import Any

from .._core import Array, DType, Shape
from .checks import Checked
from .resampling import Call

def plain_warp(*arguments: Any) -> Array | None:
    """Run a whole call on plain NumPy arrays without missing values. Return None for any other."""

def check_warp(x: Any, is_fortran: bool, *arguments: Any) -> Checked:
    """x needs only a shape and a dtype. The last argument reads the field (None: as_real_array)."""

def check_warp_shapes(
    x: Shape,
    x_type: DType,
    matrix: Shape | None,
    displacement: Shape | None,
    output_shape: Sequence[int] | None,
    padding_mode: str,
) -> Call:
    """Check the shapes of a linear warp with channels first."""

def first_perspective(matrices: Array, call: Call) -> int:
    """The index of the first square matrix whose last row moves a point by 0.001 pixel, or -1."""

def fill_elements(fill: Any, dt: DType, channels: Shape) -> Array:
    """The fill in the result's type, to broadcast over the channel axes."""
