from collections.abc import Iterable, Sequence
from typing import Any, Literal, final

from ..contracts import Array, Shape, Table

@final
class Method:
    """How a position becomes a sample."""

    filter: str  # a name in sampling/weights/filters.pxd
    boundary: str  # a name in sampling/weights/boundaries.pxd
    # If taps vote for labels instead of being blended, which label wins a tie.
    ties: Literal["smallest", "nearest"] | None
    prefilters: bool  # If false, a spline takes x as its coefficients.
    # "ndimage" computes in float64 and rounds positions as SciPy does. "scipy" also reproduces its
    # flaws: positions are never snapped back in bounds, and a spline's padding is finite.
    dialect: Literal["warp", "ndimage", "scipy"]
    ignore_label: int | None  # the bits of a label that gets no votes
    taps: int
    is_spline: bool
    is_cubic: bool  # or any wider filter that interpolates, and so has negative weights
    picks: bool  # whether every result is one of the input's values
    has_fill: bool

    def __init__(
        self,
        filter: str,
        boundary: str = "zeros",
        ties: str | None = None,
        prefilters: bool = True,
        dialect: str = "warp",
    ) -> None: ...
    def replace(self, **changes: Any) -> Method: ...
    def with_fill(self, fill: Array | None) -> Method:
        """The method to use with this fill. A cubic never blends a fill that is not finite.

        The position alone then decides, since a prefilter would spread the fill everywhere, and
        infinities with weights of both signs would cancel to NaN.
        """

@final
class Resampler:
    method: Method
    axes: Shape  # the axes of x that are resampled

    def run(self, x: Array, fill: Array | None, out: Array, method: Method | None = None) -> None:
        """Write to out, which is native-endian and may overlap x. Both are real, or both complex.

        The fill broadcasts over the channels, and None means 0. Unless it is blended, out's type
        must hold it. In warp's dialect a spline may raise UnfitForPrefilter, before any write.
        """

    def argmax(self, x: Array, out: Array, doubt: float = 0) -> None:
        """For a linear resize, write which class is largest. They lie just before the first axis.

        Along their axis out has length 1. It must not overlap x. For `doubt`, see calls.pxd.
        """

def by_transform(
    method: Method,
    first: int,
    dims: int,
    matrices: Array | None,
    field: Array | None,
    displaces: bool,
) -> Resampler:
    """Resample `dims` axes from `first` on: two or three, or any number in SciPy's dialects.

    The field is [dims, *points], and holds coordinates or displacements. The matrices are C-order
    float64 [n, dims, dims + 1], with one more row if projective. n is 1 or the batch size.
    """

def by_lines(method: Method, lines: Sequence[tuple[float, float, float] | None]) -> Resampler:
    """For each axis, None or (step, offset, pre): result i reads at (i + pre) * step + offset."""

def by_scales(
    method: Method,
    first: int,
    old: Shape,
    new: Shape,
    align_corners: bool,
    antialias: bool,
    tile: Sequence[Sequence[Sequence[int]]],
) -> Resampler:
    """One tile of a resize whose spatial axes, from `first` on, have these old and new lengths.

    `tile` is three boxes: out's part of the result, x's part of the input, and the pixels to sum.
    """

def by_tables(
    method: Method, first: int, lengths: Sequence[int], tables: Sequence[Table | None]
) -> Resampler:
    """Resample up to three axes of these lengths, from `first` on. None leaves an axis alone.

    A table has at most 64 taps. The method gives only the precision.
    """

def position_terms(old: int, new: int, align_corners: bool) -> tuple[int, int, int]:
    """Return (step, offset, divisor): result i of a resize is at (offset + step * i) / divisor."""

def count_mixed_axes(matrix: Array) -> int: ...
def spline_filter(
    method: Method, x: Array, axes: Iterable[int], out: Array, fill: Array | None = None
) -> None: ...
def convert(x: Array, out: Array) -> None:
    """Convert with the same rounding and saturation as a blend's result."""
