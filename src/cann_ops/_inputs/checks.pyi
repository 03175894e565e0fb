from collections.abc import Sequence
from typing import Any

from .._core import Array, DType, Shape
from .._core.plan import Resampler
from .resampling import Call

class Checked:
    """A call of warp or resize whose arguments have passed."""

    call: Call
    field: Any  # the displacement or the coordinates as they were read, or None

    def resampler(self) -> Resampler: ...

def plain_warp(*arguments: Any) -> Array | None:
    """The whole of a call on NumPy arrays with nothing missing. For any other, None at once."""

def plain_resize(*arguments: Any) -> Array | None: ...
def check_warp(x: Any, is_fortran: bool, *arguments: Any) -> Checked:
    """x needs only a shape and a type. The last argument reads the field; None is as_real_array."""

def check_resize(x: Any, is_fortran: bool, *arguments: Any) -> Checked: ...
def check_warp_shapes(
    x: Shape,
    x_type: DType,
    matrix: Shape | None,
    displacement: Shape | None,
    output_shape: Sequence[int] | None,
    padding_mode: str,
) -> Call:
    """For a linear warp with channels first."""

def first_perspective(matrices: Array, call: Call) -> int:
    """Of one square matrix or a stack, the first that is not affine but for rounding; or -1."""

def fill_elements(fill: Any, kind: DType, channels: Shape) -> Array:
    """The fill in the result's type, to broadcast over the channel axes."""

def is_in_fortran_order(array: Array) -> bool:
    """Whether its first axis is the fastest and its last the slowest, even if it is cropped."""
