"""What every route to a resampled array shares: the method, the types, and a spline's prefilter."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from .._core import Array, Index
from .._core.contracts import Rules
from .._core.layouts import NOT_FINITE, NOT_TINY
from .._inputs.arguments import DType
from . import _splines

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
DROPPING_EDGES = ("zeros", "hard", "extent", "extent-mirror", "interior")  # those with a fill
_SNAPS_TO = {"warp": 0.5, "ndimage": 1.0, "scipy": 0.0}


class UnfitForPrefilter(Exception):
    """The data is not finite, or so large or small that the prefilter has spoiled it."""


class Method(NamedTuple):
    filter: str  # as in Rules
    edge: str = "zeros"
    ties: Literal["smallest", "nearest"] | None = None
    prefilters: bool = True  # or else a spline takes x as its coefficients
    # "ndimage" computes in float64, and rounds positions as SciPy does. "scipy" also has its flaws:
    # a position that rounding puts outside is outside, and a spline's edge is finite padding.
    dialect: Literal["warp", "ndimage", "scipy"] = "warp"
    abstainer: int | None = None  # as in Rules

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
            abstainer=self.abstainer,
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

    @property
    def is_cubic(self) -> bool:
        return self.filter == "keys" or (self.is_spline and self.prefilters)

    @property
    def picks(self) -> bool:
        return self.filter == "nearest" or self.ties is not None

    def with_fill(self, fill: Array | None) -> "Method":
        """A cubic does not blend a fill that is not finite: the position alone decides.

        A prefilter would spread it everywhere, and weights of both signs would cancel by chance.
        """
        if fill is None or self.edge != "zeros" or not self.is_cubic or np.isfinite(fill).any():
            return self
        return self._replace(edge="hard" if self.is_spline else "interior")


def computed_in(dtype: DType) -> DType:
    return FLOAT32 if dtype.itemsize <= 2 or (dtype.kind, dtype.itemsize) == ("f", 4) else FLOAT64


def planes(array: Array, leading: int) -> Array:
    """View complex numbers as a last channel axis of their two parts."""
    return np.moveaxis(array[..., None].view(array.real.dtype), -1, leading)


def prefiltered(
    x: Array, axes: Sequence[int], method: Method, dtype: DType, fill: Array | None, dense: bool
) -> Array:
    """A spline's coefficients: in C order if `dense`, or else laid out as suits x.

    The fill broadcasts to x along the other axes. Under warp's rules, may raise UnfitForPrefilter.
    """
    order, edge = int(method.filter[-1]), method.prefilter_edge
    result = np.empty(x.shape, dtype) if dense else _splines.empty_coefficients(x, axes, dtype)
    if fill is None or method.edge != "zeros":
        seen = _splines.prefilter(x, result, axes, order, edge)
    elif fill.min() == fill.max():
        seen = _splines.prefilter(x, result, axes, order, edge, float(fill.min()))
    else:
        seen = 0
        for index, each in np.ndenumerate(fill):
            spans = zip(index, fill.shape, strict=True)
            part: Index = (..., *[slice(i, i + 1) if n > 1 else slice(None) for i, n in spans])
            seen |= _splines.prefilter(x[part], result[part], axes, order, edge, float(each))
    if not method.as_scipy and (
        seen & NOT_FINITE or (not seen & NOT_TINY and dtype == FLOAT32 and x.any())
    ):
        raise UnfitForPrefilter
    return result


def tails_of(method: Method, length: int, dtype: DType) -> Array | None:
    """What stands for the coefficients outside an axis, where the edge rule does not repeat."""
    if not (method.is_spline and method.prefilters and method.edge in ("zeros", "border")):
        return None
    return _splines.tails(int(method.filter[-1]), method.prefilter_edge, length, dtype)
