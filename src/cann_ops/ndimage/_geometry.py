"""The geometry of each of SciPy's functions, as requests to the planner."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .._core import Array, Shape
from .._core.plan import Method, by_lines, by_transform
from .._core.plan.planner import count_mixed_axes
from ._arguments import NotServed

_REACH = 3  # the radius of the widest filter, in pixels
# The minimax polynomials of the Cephes library, in the square of an angle of up to 45 degrees.
_SINE = (
    *(1.58962301572218447952e-10, -2.50507477628503540135e-8, 2.75573136213856773549e-6),
    *(-1.98412698295895384658e-4, 8.33333333332211858862e-3, -1.66666666666666307295e-1),
)
_COSINE = (
    *(1.13678171382044553091e-11, -2.08758833757683644217e-9, 2.75573155429816611547e-7),
    *(-2.48015872936186303776e-5, 1.38888888888806666760e-3, -4.16666666666666348141e-2),
    4.99999999999999999798e-1,
)


class Affine1D(NamedTuple):
    """Along one axis, result i reads at (i + pre_offset) * step + offset, rounded in that order.

    SciPy uses the same order, so near-ties round alike at order 0.
    """

    step: float = 1.0
    offset: float = 0.0
    pre_offset: float = 0.0


def zoomed(shape: Shape, factors: Sequence[Any]) -> Shape:
    return tuple(
        # A narrow integer type would overflow.
        round(length * (int(factor) if isinstance(factor, np.integer) else factor))
        for length, factor in zip(shape, factors, strict=True)
    )


def stretch(old: int, new: int, between_edges: bool) -> Affine1D:
    """Scale one length to another, aligning the outer edges or else the outermost centres."""
    if between_edges:
        return Affine1D(old / max(new, 1), -0.5, 0.5)
    return Affine1D((old - 1) / (new - 1)) if new > 1 else Affine1D()


def diagonal(matrix: Array) -> list[Affine1D]:
    return [
        Affine1D(row[i], pre_offset=row[-1] / row[i])
        if abs(row[i]) > 1e-9
        else Affine1D(row[i], row[-1])
        for i, row in enumerate(matrix.tolist())
    ]


def cosine_and_sine(degrees: float) -> tuple[float, float]:
    """Exact at multiples of 90 degrees. Elsewhere the last bits match SciPy's, for ties."""
    if not math.isfinite(degrees):
        return math.nan, math.nan
    size = math.fmod(abs(degrees), 360)
    quarters = (int(size / 45) + 1) // 2
    rest = math.radians(size - 90 * quarters)
    square = rest * rest
    odd, even = (reduce(lambda total, term: total * square + term, p) for p in (_SINE, _COSINE))
    cosine, sine = 1 - square * even, rest + rest * (square * odd)
    cosine, sine = [(cosine, sine), (-sine, cosine), (-cosine, -sine), (sine, -cosine)][
        quarters % 4
    ]
    return cosine, -sine if degrees < 0 else sine


def rotated(
    shape: Shape, plane: Shape, cosine: float, sine: float, reshape: bool
) -> tuple[Shape, list[list[float]]]:
    """The shape after a rotation about the centre of a plane, and the rows of its matrix."""
    down, across = plane
    result, height, width = list(shape), shape[down], shape[across]
    matrix = np.array([[cosine, sine], [-sine, cosine]])
    # Use NumPy's matrix product as SciPy does, since its use of FMA depends on the machine.
    if reshape:
        corners = (matrix @ [[0, 0, height, height], [0, width, 0, width]]).tolist()
        result[down], result[across] = (int(max(row) - min(row) + 0.5) for row in corners)
    centre = (matrix @ [(result[down] - 1) / 2, (result[across] - 1) / 2]).tolist()
    offsets = (height - 1) / 2 - centre[0], (width - 1) / 2 - centre[1]
    return tuple(result), [[cosine, sine, offsets[0]], [-sine, cosine, offsets[1]]]


def along_axes(
    x: Array, out: Array, method: Method, fill: Array | None, lines: list[Affine1D]
) -> None:
    by_lines(method, lines).run(x, fill, out)


def _with_more_axes(x: Array, count: int, method: Method) -> tuple[Array, int]:
    """Add leading axes that change no result. Also return the position to read along them."""
    if method.prefilters or method.boundary != "zeros":
        return x[(None,) * count], 0
    # Unfiltered coefficients are blurred even at a whole pixel, so keep the fill out of reach.
    return np.broadcast_to(x, (2 * _REACH + 1,) * count + x.shape), _REACH


def at_coordinates(x: Array, out: Array, method: Method, fill: Array | None, field: Array) -> None:
    if x.ndim == 1:
        x, position = _with_more_axes(x, 1, method)
        field = np.concatenate([np.broadcast_to(np.int8(position), field.shape), field])
    by_transform(method, 0, x.ndim, None, field, False).run(x, fill, out)


def in_planes(
    x: Array, out: Array, method: Method, fill: Array | None, plane: Shape, rows: list[list[float]]
) -> None:
    """Apply one 2-D transform to every plane along two axes."""
    order = [axis for axis in range(x.ndim) if axis not in plane] + [*plane]
    op = by_transform(method, x.ndim - 2, 2, np.array([rows]), None, False)
    op.run(x.transpose(order), fill, out.transpose(order))


def squared(rows: list[list[float]]) -> Array:
    """Pad the matrix with leading zero rows or columns, for axes that either array lacks."""
    size = max(len(rows), len(rows[0]) - 1)
    matrix = np.zeros((size, size + 1))
    matrix[size - len(rows) :, size + 1 - len(rows[0]) :] = rows
    if size > 3 and count_mixed_axes(matrix) > 3:
        raise NotServed("a matrix that mixes more than three axes")
    return matrix


def through_matrix(x: Array, out: Array, method: Method, fill: Array | None, matrix: Array) -> None:
    rank, added = len(matrix), len(matrix) - x.ndim
    if added:
        x, matrix[:added, -1] = _with_more_axes(x, added, method)
    op = by_transform(method, 0, rank, matrix[None], None, False)
    op.run(x, fill, out[(None,) * (rank - out.ndim)])
