"""Positions at any rank, as calls of the sampler, which mixes two or three axes, and of the
separable passes, which mix none.
"""

import math
from typing import NamedTuple

import numpy as np

from .._core import Array, Shape
from ..ops._aligned import resample_aligned
from ..ops._methods import Method
from ..ops._resampling import resample
from ..ops._tables import SNAP, snapped
from ._arguments import NotServed
from ._results import working_type

_REACH = 3  # of the widest filter, in pixels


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


def stretch(old: int, new: int, between_edges: bool) -> Line:
    """From one length to another, keeping the outer edges in place, or else the outer centres."""
    if between_edges:
        return Line(old / max(new, 1), -0.5, 0.5)
    return Line((old - 1) / (new - 1)) if new > 1 else Line()


def cosine_and_sine(degrees: float) -> tuple[float, float]:
    """Exact at every quarter turn."""
    if not math.isfinite(degrees):
        return math.nan, math.nan
    degrees = math.fmod(degrees, 360)
    quarters = round(degrees / 90)
    rest = math.radians(degrees - 90 * quarters)
    cosine, sine = math.cos(rest), math.sin(rest)
    return [(cosine, sine), (-sine, cosine), (-cosine, -sine), (sine, -cosine)][quarters % 4]


def _positions(line: Line, points: int, length: int, method: Method) -> Array | None:
    """None if the axis stays as it is."""
    if line.step == 1 and line.before == -line.after and points == length and method.prefilters:
        return None
    with np.errstate(all="ignore"):
        positions = (np.arange(points, dtype=np.float64) + line.before) * line.step + line.after
        if method.filter == "nearest":
            # Move near ties further to their own side, or they would be snapped to the tie.
            raised = positions + 0.5
            miss = raised - np.rint(raised)
            positions += np.sign(miss) * (np.abs(miss) < 2 * SNAP) * (4 * SNAP)
    return positions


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
    resample(x.transpose(order), out.transpose(order), 2, method, np.array([rows]), fill=fill)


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
    if axes.mixed and rank <= 3:
        resample(x, out, rank, method, np.array([rows], np.float64), fill=fill)
        return
    x, out, apart = x.transpose(axes.rows), out.transpose(axes.columns), rank - axes.mixed
    rows = [[rows[i][j] for j in (*axes.columns, -1)] for i in axes.rows]
    lines = [Line(row[i], row[-1]) for i, row in enumerate(rows[:apart])]
    if axes.mixed:
        matrices = np.array([[row[apart:] for row in rows[apart:]]], np.float64)
        _in_two_steps(x, out, method, fill, lines, matrices)
    else:
        along_axes(x, out, method, fill, lines)


def _in_two_steps(
    x: Array, out: Array, method: Method, fill: Array | None, lines: list[Line], matrices: Array
) -> None:
    """Move along the leading axes, if any does, and then sample with those as channels."""
    apart, dims = len(lines), matrices.shape[1]
    positions = [_positions(*axis, method) for axis in zip(lines, out.shape, x.shape, strict=False)]
    moved = x
    if any(along is not None for along in positions):
        dtype = out.dtype if method.filter == "nearest" else working_type(x, out)
        moved = np.empty_like(x, dtype, shape=out.shape[:apart] + x.shape[apart:])
        first_fill = None if method.edge == "hard" else fill
        resample_aligned(x, moved, positions + [None] * dims, method, first_fill)
    resample(moved, out, dims, method, matrices, fill=fill)
    if method.edge == "hard" and fill is not None:
        # Sampling planes of the fill would not have kept it exact, or infinite.
        for axis, along in enumerate(positions):
            if along is not None:
                along = snapped(along)
                out.swapaxes(0, axis)[~((along >= 0) & (along <= x.shape[axis] - 1))] = fill
