"""The seven functions without their hand-over to SciPy, for callers that arrange their own."""

from collections.abc import Callable

from .._core import Array
from ._arguments import NotServed as NotServed
from ._filters import spline_filter, spline_filter1d
from ._interpolation import affine_transform, map_coordinates, rotate, shift, zoom

# Each gives the result, or raises NotServed before it has written or warned of anything.
FUNCTIONS: dict[str, Callable[..., Array]] = {
    "affine_transform": affine_transform,
    "map_coordinates": map_coordinates,
    "rotate": rotate,
    "shift": shift,
    "spline_filter": spline_filter,
    "spline_filter1d": spline_filter1d,
    "zoom": zoom,
}
