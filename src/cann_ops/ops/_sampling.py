"""The codes and rules that the sampling kernels take."""

from collections.abc import Collection
from typing import NamedTuple

from .._core import Shape
from ._arguments import DType

# In the order of the numbers that CANN and ATen give them, as does the core's geometry.pxi.
GRID_MODES = ("bilinear", "nearest", "bicubic")
MODES = (*GRID_MODES, "label")
PADDINGS = ("zeros", "border", "reflection")
PIXELS, CENTERS, EDGES = range(3)

# Up to here float32 holds every index, and the period of a reflection.
_FLOAT32_AXIS = 2**23
# The kernels sum a point's offset in a double.
_LONGEST_AXIS = 2**48


class Rules(NamedTuple):
    mode: int
    padding: int
    units: int
    double_positions: bool


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def check_spatial(spatial: Shape, shape: Shape) -> None:
    if min(spatial) < 1 or max(spatial) > _LONGEST_AXIS:
        raise ValueError(f"x must have spatial axes of 1 to 2**48 elements, got shape {shape}")


def needs_doubles(coordinates: DType, longest_axis: int) -> bool:
    """Whether float32 would lose part of a coordinate, or of an index."""
    widest = 2 if coordinates.kind in "iu" else 4
    return coordinates.itemsize > widest or longest_axis > _FLOAT32_AXIS
