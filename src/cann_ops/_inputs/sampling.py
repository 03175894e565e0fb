"""The checks that the samplers share."""

from collections.abc import Collection

from .._core import Shape

# In the order of the numbers that CANN and ATen give them.
GRID_MODES = ("bilinear", "nearest", "bicubic")
PADDINGS = ("zeros", "border", "reflection")

# The kernels sum a point's offset in a double.
_LONGEST_AXIS = 2**48


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def check_spatial(spatial: Shape, shape: Shape) -> None:
    if min(spatial) < 1 or max(spatial) > _LONGEST_AXIS:
        raise ValueError(f"x must have spatial axes of 1 to 2**48 elements, got shape {shape}")
