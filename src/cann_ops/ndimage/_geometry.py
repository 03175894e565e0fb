"""Positions at any rank, as calls of the sampler, which mixes two or three axes, and of the
separable passes, which mix none.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .._core import Array, Shape
from ..ops._aligned import resample_aligned
from ..ops._methods import Method
from ..ops._resampling import resample
from ..ops._tables import snapped
from ._arguments import NotServed, working_type

_REACH = 3  # of the widest filter, in pixels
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


class Line(NamedTuple):
    """Along one axis, result i reads at (i + before) * step + after, rounded in that order.

    That order is SciPy's, so that at order 0 a near tie falls as it does there.
    """

    step: float = 1.0
    after: float = 0.0
    before: float = 0.0


class Axes(NamedTuple):
    """Input axis `rows[k]` goes with the result's `columns[k]`. The last `mixed` are sampled."""

    rows: list[int]
    columns: list[int]
    mixed: int


def zoomed(shape: Shape, factors: Sequence[Any]) -> Shape:
    return tuple(
        # A narrow integer type would overflow.
        round(length * (int(factor) if isinstance(factor, np.integer) else factor))
        for length, factor in zip(shape, factors, strict=True)
    )


def stretch(old: int, new: int, between_edges: bool) -> Line:
    """From one length to another, keeping the outer edges in place, or else the outer centres."""
    if between_edges:
        return Line(old / max(new, 1), -0.5, 0.5)
    return Line((old - 1) / (new - 1)) if new > 1 else Line()


def diagonal(step: float, offset: float) -> Line:
    return Line(step, before=offset / step) if abs(step) > 1e-9 else Line(step, offset)


def cosine_and_sine(degrees: float) -> tuple[float, float]:
    """Exact at every quarter turn, and elsewhere with SciPy's last bits, which decide ties."""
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


def turned(
    shape: Shape, plane: Shape, cosine: float, sine: float, reshape: bool
) -> tuple[Shape, list[list[float]]]:
    """The shape after a turn about the centre of a plane, and the rows of that turn."""
    down, across = plane
    result, height, width = list(shape), shape[down], shape[across]
    matrix = np.array([[cosine, sine], [-sine, cosine]])
    # The products are NumPy's, since SciPy's are: whether they fuse depends on the machine.
    if reshape:
        corners = (matrix @ [[0, 0, height, height], [0, width, 0, width]]).tolist()
        result[down], result[across] = (int(max(row) - min(row) + 0.5) for row in corners)
    centre = (matrix @ [(result[down] - 1) / 2, (result[across] - 1) / 2]).tolist()
    offsets = (height - 1) / 2 - centre[0], (width - 1) / 2 - centre[1]
    return tuple(result), [[cosine, sine, offsets[0]], [-sine, cosine, offsets[1]]]


def _positions(line: Line, points: int, length: int, method: Method) -> Array | None:
    """None if the axis stays as it is."""
    if line.step == 1 and line.before == -line.after and points == length and method.prefilters:
        return None
    with np.errstate(all="ignore"):
        return (np.arange(points, dtype=np.float64) + line.before) * line.step + line.after


def along_axes(x: Array, out: Array, method: Method, fill: Array | None, lines: list[Line]) -> None:
    positions = [_positions(*axis, method) for axis in zip(lines, out.shape, x.shape, strict=True)]
    resample_aligned(x, out, positions, method, fill)


def _with_more_axes(x: Array, count: int, method: Method) -> tuple[Array, int]:
    """x with leading axes that change no result, and the position to read along them."""
    if method.prefilters or method.edge != "zeros":
        return x[(None,) * count], 0
    # Raw coefficients are blurred even at a whole pixel, so keep the fill out of reach.
    return np.broadcast_to(x, (2 * _REACH + 1,) * count + x.shape), _REACH


def at_coordinates(x: Array, out: Array, method: Method, fill: Array | None, field: Array) -> None:
    if x.ndim == 1:
        x, position = _with_more_axes(x, 1, method)
        field = np.concatenate([np.broadcast_to(np.int8(position), field.shape), field])
    resample(x, out, x.ndim, method, None, field, False, fill)


def in_planes(
    x: Array, out: Array, method: Method, fill: Array | None, plane: Shape, rows: list[list[float]]
) -> None:
    """One 2-D transform for every plane along two axes."""
    order = [axis for axis in range(x.ndim) if axis not in plane] + [*plane]
    x, out, (down, across) = x.transpose(order), out.transpose(order), rows
    if down[0] and down[1]:
        resample(x, out, 2, method, np.array([rows]), fill=fill)
        return
    if down[1]:  # A quarter turn.
        out = out.swapaxes(-1, -2)
    lines = [Line(row[0] + row[1], row[2]) for row in (down, across)]
    along = [_positions(lines[k], out.shape[k], x.shape[k], method) for k in (-2, -1)]
    resample_aligned(x, out, [None] * (x.ndim - 2) + along, method, fill)


def squared(rows: list[list[float]]) -> list[list[float]]:
    """The matrix with leading rows or columns of zeros, for axes that either array lacks."""
    size = len(rows[0]) - 1
    if size == len(rows):
        return rows
    spare = [[0.0] * (size + 1) for _ in range(size - len(rows))]
    return spare + [[0.0] * (len(rows) - size) + row for row in rows]


def sorted_axes(rows: list[list[float]]) -> Axes:
    """Find which axes a square matrix mixes."""
    every = range(len(rows))
    follows = [[j for j in every if row[j]] for row in rows]
    readers = [0] * len(rows)
    for columns in follows:
        for j in columns:
            readers[j] += 1
    own = {i: js[0] for i, js in enumerate(follows) if len(js) == 1 and readers[js[0]] == 1}
    # Rows and columns of zeros go with each other, or else make up the number of the mixed ones.
    idle = [i for i in every if not follows[i]], [j for j in every if not readers[j]]
    own.update(zip(*idle, strict=False))
    mixed = len(rows) - len(own)
    if mixed > 3:
        raise NotServed("a matrix that mixes more than three axes")
    return Axes(
        [*own, *[i for i in every if i not in own]],
        [*own.values(), *[j for j in every if j not in own.values()]],
        mixed,
    )


def through_matrix(
    x: Array, out: Array, method: Method, fill: Array | None, rows: list[list[float]], axes: Axes
) -> None:
    rank, added = len(rows), len(rows) - x.ndim
    if added:
        x, position = _with_more_axes(x, added, method)
        rows = [[*row[:-1], position] for row in rows[:added]] + rows[added:]
    out = out[(None,) * (rank - out.ndim)]
    x_sorted, out_sorted = x.transpose(axes.rows), out.transpose(axes.columns)
    ordered, apart = (
        [[rows[i][j] for j in (*axes.columns, -1)] for i in axes.rows],
        rank - axes.mixed,
    )
    lines = [Line(row[i], row[-1]) for i, row in enumerate(ordered[:apart])]
    if not axes.mixed:
        along_axes(x_sorted, out_sorted, method, fill, lines)
        return
    matrices = np.array([[row[apart:] for row in ordered[apart:]]], np.float64)
    spans = [
        _span(*axis, method) for axis in zip(lines, out_sorted.shape, x_sorted.shape, strict=False)
    ]
    if None not in spans:
        resample(x_sorted[*spans], out_sorted, axes.mixed, method, matrices, fill=fill)
    elif rank <= 3:
        resample(x, out, rank, method, np.array([rows], np.float64), fill=fill)
    else:
        _in_two_steps(x_sorted, out_sorted, method, fill, lines, matrices)


def _span(line: Line, points: int, length: int, method: Method) -> Any:
    """The slice that a matrix's line takes from an axis, or None if it is none."""
    step, first, last = line.step, line.after, line.after + (points - 1) * line.step
    is_whole = method.interpolates and step and step % 1 == 0 and first % 1 == 0
    if not (is_whole and 0 <= first < length and 0 <= last < length):
        return None
    return slice(int(first), int(last + step) if last + step >= 0 else None, int(step))


def _in_two_steps(
    x: Array, out: Array, method: Method, fill: Array | None, lines: list[Line], matrices: Array
) -> None:
    """Move along the leading axes, and then sample with those as channels."""
    apart, dims = len(lines), matrices.shape[1]
    positions = [_positions(*axis, method) for axis in zip(lines, out.shape, x.shape, strict=False)]
    dtype = out.dtype if method.filter == "nearest" else working_type(x)
    moved = np.empty_like(x, dtype, shape=out.shape[:apart] + x.shape[apart:])
    first_fill = None if method.edge == "hard" else fill
    resample_aligned(x, moved, positions + [None] * dims, method, first_fill)
    resample(moved, out, dims, method, matrices, fill=fill)
    if method.edge == "hard" and fill is not None:
        # Sampling planes of the fill would not have kept it exact, or infinite.
        for axis, along in enumerate(positions):
            if along is not None:
                along = snapped(along, method.snaps_to)
                out.swapaxes(0, axis)[~((along >= 0) & (along <= x.shape[axis] - 1))] = fill
