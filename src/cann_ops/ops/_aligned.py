"""Resampling at positions that each depend on one axis alone: zooms, shifts and flips."""

from collections.abc import Sequence

import numpy as np

from .._core import Array
from .._core.contracts import Table
from .._inputs.arguments import DType
from . import _separable
from ._memory import native
from ._methods import FLOAT64, Method, computed_in, planes, prefiltered, tails_of
from ._separable import Arithmetic
from ._shortcuts import own_columns
from ._spline_edges import PADDING
from ._tables import MOST_ENTRIES, SNAP, AnyTable, snapped, table_of, taps_at, taps_of

# Results times corners, below which the sampler is done before the tables are.
_WORTH_TABLES = 1 << 19
_RESULTS_PER_POSITION = 32  # since making a position's taps costs as much as sampling this many
# As in maps.pxd: the grid that a position's terms are rounded to, and how far it goes.
_LATTICE_STEP, _LATTICE_REACH = 2.0**-31, 2.0**20
_HALVES_REACH = 2.0**52  # from here a double has no half pixels, and folding a position rounds it


def _are_whole(positions: Array, length: int, method: Method) -> bool:
    """Whether each position gives a pixel as it is."""
    if any(SNAP < position % 1 < 1 - SNAP for position in positions[:2].tolist()):
        return False
    low, high = -_HALVES_REACH, _HALVES_REACH
    if method.is_spline and method.prefilter_edge.startswith("padded"):
        low, high = 1 - PADDING, length + PADDING - 2  # from there a tap may lie beyond the padding
    for start in range(0, len(positions), MOST_ENTRIES):
        part = snapped(positions[start : start + MOST_ENTRIES], method.snaps_to)
        if not ((low < part) & (part < high) & (part == np.floor(part))).all():
            return False
    return True


def _table(
    positions: Array, length: int, method: Method, real: DType, fill: Array | None
) -> AnyTable:
    tails, taps = tails_of(method, length, real), taps_of(method.filter)
    # As in the sampler, which mirrors only the taps of a wide filter, never the position.
    if taps <= 2 and method.edge == "extent-mirror":
        method = method._replace(edge="extent")

    def piece(start: int, stop: int) -> Table:
        table = taps_at(positions[start:stop], length, method, tails, real != FLOAT64)
        if fill is not None and not np.isfinite(fill).all():
            # A weight as small as a rounding error of the position must not bring in a NaN.
            table.missing[np.abs(table.missing) <= SNAP] = 0
        return table

    return table_of(len(positions), taps, piece)


def resample_aligned(
    x: Array, out: Array, positions: Sequence[Array | None], method: Method, fill: Array | None
) -> None:
    """Fill out from x, given float64 positions in pixels for each axis, or None to leave it alone.

    The arrays have one rank, are both real or both complex, and may overlap; out is native. The
    fill broadcasts to out along the untouched axes alone. The method does not vote.
    """
    if not out.size:
        return
    x, method = native(x), method.with_fill(fill)
    if x.dtype.kind == "c":
        x, out, positions = planes(x, x.ndim), planes(out, out.ndim), [*positions, None]
        fill = None if fill is None else np.stack([fill.real, fill.imag], -1)
    blended = [
        axis
        for axis, along in enumerate(positions)
        if along is not None
        and method.filter != "nearest"
        and not (method.interpolates and _are_whole(along, x.shape[axis], method))
    ]
    prefilters = bool(blended) and method.is_spline and method.prefilters
    doubles = method.as_scipy or out.dtype == FLOAT64
    real = FLOAT64 if doubles else _separable.computed_type(x.dtype, out.dtype)
    tables: list[AnyTable | None] = [None] * x.ndim
    for axis, along in enumerate(positions):
        if along is None:
            continue
        if axis in blended:
            tables[axis] = _table(along, x.shape[axis], method, real, fill)
        elif len(along) != x.shape[axis] or not np.array_equal(
            snapped(along, method.snaps_to), np.arange(len(along))
        ):
            picking = method._replace(filter="nearest")
            tables[axis] = _table(along, x.shape[axis], picking, real, None)
    if prefilters:
        held = FLOAT64 if doubles else computed_in(x.dtype)
        x = prefiltered(x, blended, method, held, fill, dense=False)
    _separable.run(x, tables, fill, out, Arithmetic(doubles, flushes=prefilters))


def _positions(slope: float, constant: float, count: int, on_lattice: bool) -> Array:
    terms = slope * np.arange(count)
    if not on_lattice:
        return terms + constant
    steps: Array = np.rint(terms / _LATTICE_STEP) + round(constant / _LATTICE_STEP)
    return (steps + 0.5) * _LATTICE_STEP


def resample_by_axes(
    x: Array, out: Array, rows: list[list[float]], method: Method, fill: Array | None
) -> bool:
    """Serve a matrix that scales, flips and permutes axes, if that pays. Say whether it was served.

    The arguments are those of `_resampling.resample`.
    """
    dims = len(rows)
    leading, points = x.ndim - dims, out.shape[-dims:]
    if (
        out.size * taps_of(method.filter) ** dims < _WORTH_TABLES
        or out.size < _RESULTS_PER_POSITION * sum(points)
        or method.ties
        or not (columns := own_columns(rows))
    ):
        return False
    lines = [(row[j], row[-1], points[j]) for row, j in zip(rows, columns, strict=True)]
    # A tie must fall as it does in the sampler, so nearest takes its very positions.
    picks = method.filter == "nearest"
    reach = _LATTICE_REACH / 4 if picks else _HALVES_REACH
    if not all(abs(slope) * count < reach and abs(at) < reach for slope, at, count in lines):
        return False
    resample_aligned(
        x,
        out.transpose(*range(leading), *[leading + j for j in columns]),
        [*[None] * leading, *[_positions(*line, picks) for line in lines]],
        method,
        None if fill is None else fill.reshape(fill.shape + (1,) * dims),
    )
    return True
