from ..._core import Table

SUPPORTS: dict[str, float]  # each window's radius

def windowed(name: str, length: int, count: int, start: float, scale: float, single: bool) -> Table:
    """Result i is centred on start + (i + 0.5) * scale, counted from the first pixel's edge.

    The window widens by a scale over 1. It is cut off at the boundary, and scaled to sum to 1.
    """

def interpolating(
    taps: int, length: int, count: int, scale: float, aligns: bool, single: bool, fused: bool
) -> Table:
    """PyTorch's linear or cubic filter."""

def nearest(length: int, count: int, scale: float, rule: str, single: bool, fused: bool) -> Table:
    """The pixel under a result's "edge" or "centre", or the nearest to its "position"."""
