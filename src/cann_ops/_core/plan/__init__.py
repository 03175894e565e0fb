"""The planner, which chooses and runs the kernels behind warp, resize and ndimage."""

from .planner import Method, Resampler, by_lines, by_scales, by_tables, by_transform
from .splines import UnfitForPrefilter

__all__ = [
    "Method",
    "Resampler",
    "UnfitForPrefilter",
    "by_lines",
    "by_scales",
    "by_tables",
    "by_transform",
]
