"""One class for each kind of job. An instance holds seeded inputs and makes our call on them.

Attributes always have channels-first shapes, whatever their memory layout, so a peer needs to
know of one convention only.
"""

from benchmarks.cases.attention import Attention, AttentionStep
from benchmarks.cases.base import Case, as_arrays, nbytes
from benchmarks.cases.cann import Aclnn, Blocking, DeformColumns
from benchmarks.cases.deform import DeformConv, DeformStep
from benchmarks.cases.loader import Halving, Resizes, Rotations
from benchmarks.cases.movement import Col2im, Im2col, Pack, ToFormat
from benchmarks.cases.resampling import (
    Gaussian,
    MapCoordinates,
    Resampling,
    Resize,
    ResizeArgmax,
    Warp,
)
from benchmarks.cases.sampling import GridSample, GridSampleBackward

__all__ = [
    "Aclnn",
    "Attention",
    "AttentionStep",
    "Blocking",
    "Case",
    "Col2im",
    "DeformColumns",
    "DeformConv",
    "DeformStep",
    "Gaussian",
    "GridSample",
    "GridSampleBackward",
    "Halving",
    "Im2col",
    "MapCoordinates",
    "Pack",
    "Resampling",
    "Resize",
    "ResizeArgmax",
    "Resizes",
    "Rotations",
    "ToFormat",
    "Warp",
    "as_arrays",
    "nbytes",
]
