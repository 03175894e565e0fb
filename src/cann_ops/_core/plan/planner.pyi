from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, final

from ..contracts import Array, Shape

@final
class Method:
    """How a position becomes a sample."""

    filter: str  # a name in sampling/weights/filters.pxd
    edge: str  # a name in sampling/weights/edges.pxd
    # If taps vote for their labels rather than being blended, the label that a tie goes to.
    ties: Literal["smallest", "nearest"] | None
    prefilters: bool  # or else a spline takes x as its coefficients
    # "ndimage" computes in float64, and rounds positions as SciPy does. "scipy" also has its flaws:
    # a position that rounding puts outside is outside, and a spline's padding is finite.
    dialect: Literal["warp", "ndimage", "scipy"]
    abstainer: int | None  # the bits of a label that gets no votes
    taps: int
    is_spline: bool
    is_cubic: bool  # whether weights can be negative
    picks: bool  # whether every result is one of the input's values
    has_fill: bool

    def __init__(
        self,
        filter: str,
        edge: str = "zeros",
        ties: str | None = None,
        prefilters: bool = True,
        dialect: str = "warp",
    ) -> None: ...
    def replace(self, **changes: Any) -> Method: ...
    def with_fill(self, fill: Array | None) -> Method:
        """A cubic does not blend a fill that is not finite: the position alone decides.

        A prefilter would spread it everywhere, and weights of both signs would cancel by chance.
        """

@final
class Resampler:
    method: Method
    axes: Shape  # of x, along which it resamples

    def run(self, x: Array, fill: Array | None, out: Array, method: Method | None = None) -> None:
        """Fill out, which is native and may overlap x. Both are real, or both complex.

        The fill broadcasts over the channels; None is 0. Unless it is blended, out's type holds it.
        Under warp's dialect a spline may raise UnfitForPrefilter, before out is written.
        """

def by_transform(
    method: Method,
    first: int,
    dims: int,
    matrices: Array | None,
    field: Array | None,
    displaces: bool,
) -> Resampler:
    """For `dims` spatial axes from `first` on: two or three, or in SciPy's dialects any number.

    The field is [dims, *points]: coordinates, unless it displaces. The matrices are dense float64
    [n, dims, dims + 1], with another row for a divisor; n is 1, or the first channel axis's length.
    """

def by_lines(method: Method, lines: Sequence[tuple[float, float, float] | None]) -> Resampler:
    """Each axis has None or (step, after, before): result i reads (i + before) * step + after."""

def by_scales(
    method: Method,
    first: int,
    old: Shape,
    new: Shape,
    align_corners: bool,
    antialias: bool,
    tile: Sequence[Sequence[Sequence[int]]],
) -> Resampler:
    """A tile of a resize, whose spatial axes from `first` on have these old and new lengths.

    The tile is three boxes: those that out and x are of the whole, and the pixels to be summed.
    """

def position_terms(old: int, new: int, align_corners: bool) -> tuple[int, int, int]:
    """Result i of a resize lies at (offset + step * i) / divisor. Gives step, offset, divisor."""

def count_mixed_axes(matrix: Array) -> int: ...
def spline_filter(
    method: Method, x: Array, axes: Iterable[int], out: Array, fill: Array | None = None
) -> None: ...
def convert(x: Array, out: Array) -> None:
    """Round and saturate, as a blend's result is."""

def snap_positions(positions: Array) -> None: ...
def fold_positions(positions: Array, length: int, method: Method) -> None:
    """Under a boundary mode that repeats, move dense float64 positions to the first period."""

def observe(callback: Callable[..., None] | None, engine: int) -> tuple[Any, int]: ...
