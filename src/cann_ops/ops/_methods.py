"""What every route to a resampled array shares: the method, the types, and a spline's prefilter."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from .._core import Array, Index
from .._core.contracts import Rules
from . import _splines
from ._arguments import DType

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
DROPPING_EDGES = ("zeros", "hard", "extent", "extent-mirror")  # those that have a fill
_SNAPS_TO = {"warp": 0.5, "ndimage": 1.0, "scipy": 0.0}


class Method(NamedTuple):
    filter: str  # as in Rules
    edge: str = "zeros"
    ties: Literal["smallest", "nearest"] | None = None
    prefilters: bool = True  # or else a spline takes x as its coefficients
    # "ndimage" computes in float64, and rounds positions as SciPy does. "scipy" also has its flaws:
    # a position that rounding puts outside is outside, and a spline's edge is finite padding.
    dialect: Literal["warp", "ndimage", "scipy"] = "warp"

    @property
    def as_scipy(self) -> bool:
        return self.dialect != "warp"

    @property
    def snaps_to(self) -> float:
        """As in Rules."""
        return _SNAPS_TO[self.dialect]

    @property
    def prefilter_edge(self) -> str:
        if self.edge in ("zeros", "border"):
            return f"padded {self.edge}" if self.dialect == "scipy" else self.edge
        return self.edge if self.edge in ("reflection", "wrap") else "mirror"

    def rules(self, double_positions: bool, double_weights: bool, tails: Sequence[Array]) -> Rules:
        return Rules(
            self.filter,
            self.edge,
            double_positions,
            exact=True,
            ties=self.ties,
            tails=tails,
            double_weights=double_weights,
            as_scipy=self.as_scipy,
            snaps_to=self.snaps_to,
        )

    @property
    def is_spline(self) -> bool:
        return self.filter.startswith("spline")

    @property
    def interpolates(self) -> bool:
        """Whether a whole position gives its pixel."""
        return self.prefilters or not self.is_spline

    def with_fill(self, fill: Array | None) -> "Method":
        """A fill that is not finite must stay out of a prefilter, which would spread it."""
        if fill is None:
            return self
        enters = self.is_spline and self.prefilters and self.edge == "zeros"
        return self._replace(edge="hard") if enters and not np.isfinite(fill).all() else self


def computed_in(dtype: DType) -> DType:
    return FLOAT32 if dtype.itemsize <= 2 or (dtype.kind, dtype.itemsize) == ("f", 4) else FLOAT64


def planes(array: Array, leading: int) -> Array:
    """View complex numbers as a last channel axis of their two parts."""
    return np.moveaxis(array[..., None].view(array.real.dtype), -1, leading)


def prefiltered(
    x: Array, axes: Sequence[int], method: Method, dtype: DType, fill: Array | None, dense: bool
) -> Array:
    """A spline's coefficients: in C order if `dense`, or else laid out as suits x.

    The fill broadcasts to x along the other axes.
    """
    order, edge = int(method.filter[-1]), method.prefilter_edge
    if fill is None or method.edge != "zeros":
        value = 0.0
    elif fill.min() == fill.max():
        value = float(fill.min())
    else:
        result = np.empty_like(x, dtype, "C" if dense else "K")
        for index, each in np.ndenumerate(fill):
            spans = zip(index, fill.shape, strict=True)
            part: Index = (..., *[slice(i, i + 1) if n > 1 else slice(None) for i, n in spans])
            _splines.prefilter(x[part], result[part], axes, order, edge, float(each))
        return result
    if not dense:
        return _splines.coefficients(x, axes, order, edge, dtype, value)
    result = np.empty(x.shape, dtype)
    _splines.prefilter(x, result, axes, order, edge, value)
    return result


def tails_of(method: Method, length: int, dtype: DType) -> Array | None:
    """What stands for the coefficients outside an axis, where the edge rule does not repeat."""
    if not (method.is_spline and method.prefilters and method.edge in ("zeros", "border")):
        return None
    return _splines.tails(int(method.filter[-1]), method.prefilter_edge, length, dtype)
