"""Type aliases, and the named tuples that Python passes to the kernels."""

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Index: TypeAlias = tuple[Any, ...]  # of an array: slices, an ellipsis, masks
# The taps along one axis: int64 pixels and float64 weights, both [results, taps] in C order.
# A tap whose weight is -0 is not read.
Table: TypeAlias = tuple[Array, Array]


class SampleParams(NamedTuple):
    """How a position becomes a sample. See sampling/coords/geometry.pxd."""

    filter: str  # a name in sampling/weights/filters.pxd
    boundary: str  # a name in sampling/weights/boundaries.pxd
    double_positions: bool
    exact_weights: bool = False


class Coords(NamedTuple):
    """Where the output's points read the input. See sampling/coords/positions.pxd."""

    field: Array | None  # [N, axis, *points]
    # Pixels; or -1 to 1 between the outermost pixels' centres, or between their outer edges.
    # "fused edges" scales with one rounding fewer, as PyTorch does for images on most CPUs.
    units: Literal["pixels", "centres", "edges", "fused edges"] = "pixels"
    # If given, the index is transformed, and axis j of the points is matrix column order[j].
    order: Shape | None = None
    # C-order float64 [1 or N, k, k + 1], with one more row if projective. None is the identity.
    matrices: Array | None = None


class Window(NamedTuple):
    """A sliding window along one axis. See conv/windows.pxd."""

    length: int  # of the input
    outputs: int
    taps: int
    stride: int
    dilation: int
    pad_before: int  # A negative pad crops.
    pad_after: int

    @property
    def padded_length(self) -> int:
        return self.pad_before + self.length + self.pad_after


class DeformParams(NamedTuple):
    """The geometry, offsets and mask of a deformable convolution. See conv/layer.pxd."""

    down: Window
    across: Window
    offset: Array  # [N, 2 * offset groups * taps, Ho * Wo]
    mask: Array | None  # [N, offset groups * taps, Ho * Wo]
    groups: int
    outputs: int  # channels
    double_positions: bool


class FeatureLevel(NamedTuple):
    """One of the multi-scale feature maps that deformable attention samples."""

    height: int
    width: int
    start: int  # the index of its first pixel in value
    points: int  # sampled for each query and head


class AttentionParams(NamedTuple):
    """The sampling locations and weights of deformable attention. See kernels/attention.pyx."""

    levels: tuple[FeatureLevel, ...]
    locations: Array  # [B, Q, heads, 2 * K], for K points on all levels together
    weights: Array  # [B, Q, heads, K]
    double_positions: bool
