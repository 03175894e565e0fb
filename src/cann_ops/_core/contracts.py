"""What the kernels take besides arrays. Each of them reads these by name."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Shape: TypeAlias = tuple[int, ...]
Index: TypeAlias = tuple[Any, ...]  # of an array: slices, an ellipsis, masks


class Rules(NamedTuple):
    """How a position becomes a sample."""

    filter: str  # a name in sampling/weights/filters.pxd
    edge: str  # a name in sampling/weights/edges.pxd
    double_positions: bool  # whether float32 would not do for them
    # As warp, a NaN at weight 0 is ignored, and linear weights are rounded to sum to exactly 1.
    exact: bool = False
    # If corners vote for their labels rather than being blended, the label that a tie goes to.
    ties: Literal["smallest", "nearest"] | None = None
    abstainer: int | None = None  # the bits of a label that has no votes
    tails: Sequence[Array] = ()  # of a spline, for each axis; see sampling/weights/slides.pxd
    double_weights: bool = False  # whether to blend in float64, however narrow the input's type
    # Whether a position is summed and folded in SciPy's order, so that a near tie falls as there.
    as_scipy: bool = False
    snaps_to: float = 0.5  # pixels, or 0; see Note [Exact positions] in sampling/coords/maps.pxd


class Source(NamedTuple):
    """Where the points of an output read. See sampling/coords/sources.pxd."""

    field: Array | None  # [N, axis, *points]
    # Pixels; or -1 to 1 between the outermost pixels' centres, or between their outer edges.
    # "fused edges" scales with one rounding fewer, as PyTorch does for images on most CPUs.
    units: Literal["pixels", "centres", "edges", "fused edges"] = "pixels"
    # With an order, a point's index is mapped: axis j of the points is column order[j] of a matrix.
    order: Shape | None = None
    # Dense float64 [1 or N, k, k + 1], with one more row for a divisor; None is the identity.
    matrices: Array | None = None


class Table(NamedTuple):
    """What each of an axis's results is summed from."""

    index: Array  # type: ignore[assignment]  # int64 [n, taps], within the axis
    weights: Array  # float64 [n, taps]; -0 marks a tap that must not be read
    missing: Array  # float64 [n], the weight of the fill


class Window(NamedTuple):
    """A sliding window along one axis. See conv/windows.pxd."""

    length: int
    outputs: int
    taps: int
    stride: int
    pad: int
    dilation: int


class Taps(NamedTuple):
    """Where a deformable convolution reads. See conv/layer.pxd."""

    down: Window
    across: Window
    offset: Array  # [N, 2 * offset groups * taps, Ho * Wo]
    mask: Array | None  # [N, offset groups * taps, Ho * Wo]
    groups: int
    outputs: int  # channels
    double_positions: bool


class Level(NamedTuple):
    """One image among the pixels of deformable attention."""

    height: int
    width: int
    start: int  # pixel
    points: int  # of each query and head


class Attending(NamedTuple):
    """Where deformable attention reads. See kernels/attention.pyx."""

    levels: tuple[Level, ...]
    locations: Array  # [B, Q, heads, 2 * K], for K points on all levels together
    weights: Array  # [B, Q, heads, K]
    double_positions: bool
