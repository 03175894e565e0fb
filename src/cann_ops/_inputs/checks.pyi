from typing import Any

from .._core import Array, DType, Shape
from .masked import Missing
from .resampling import ResizeCall, WarpCall

def is_in_fortran_order(array: Array) -> bool:
    """Whether its first axis is the fastest and its last the slowest, even if it is cropped."""

def field_of(matrix: Any, displacement: Any, coordinates: Any) -> tuple[str, Any]:
    """The name and value of the field, which may be None."""

def first_perspective(matrices: Array, call: WarpCall) -> int:
    """Of one square matrix or a stack, the first that is not affine but for rounding; or -1."""

def fill_elements(fill: Any, kind: DType, channels: Shape) -> Array | None:
    """The fill in the result's type, to broadcast over the channel axes; None for the default."""

def check_warp_shapes(
    x_shape: Shape,
    x_dtype: DType,
    matrix: Shape | None,
    field: Shape | None,
    field_name: str,
    output_shape: Shape | None,
    mode: str,
    padding_mode: str,
    channels_last: bool | None,
    wanted_type: Any,
    is_fortran: bool,
) -> WarpCall: ...
def check_warp(*arguments: Any) -> tuple[WarpCall, Array | None, Array | None, Missing]:
    """Also gives the matrices as `by_transform` takes them, and the fill's elements."""

def check_resize(*arguments: Any) -> tuple[ResizeCall, Missing]: ...
