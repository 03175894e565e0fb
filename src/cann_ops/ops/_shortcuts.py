"""Affine matrices that leave less to do than sampling at every point."""

import math

import numpy as np

from .._core import Array, Index, Shape, copy_into, is_float
from .._inputs.arguments import DType
from ._methods import DROPPING_EDGES
from ._tables import SNAP

# Below this many results, the general kernel has finished before a shortcut is arranged.
_WORTH_ARRANGING = 1 << 15


def whole_row(row: list[float], points: Shape) -> list[int] | None:
    """A matrix's row as whole numbers, if it puts every point on a whole pixel."""
    if SNAP < row[-1] % 1 < 1 - SNAP:  # as in most, which this tells quickly
        return None
    error = 0.0
    for value, length in zip(row, (*points, 1), strict=True):
        error += abs(math.remainder(value, 1)) * length if abs(value) < 2**52 else math.inf
        if error >= SNAP / 2:
            return None
    return [round(value) for value in row]


def on_nearest_pixels(row: list[float]) -> list[float]:
    """For nearest sampling under "zeros": a row of whole slopes, with a whole constant too."""
    *slopes, constant = row
    if all(slope % 1 == 0 for slope in slopes) and abs(constant % 1 - 0.5) > 1e-6:
        return [*slopes, round(constant)]
    return row


def own_columns(rows: list[list[float]] | list[list[int]]) -> list[int] | None:
    """The one axis of the points that each row follows, if no two share it."""
    followed = [[j for j, value in enumerate(row[:-1]) if value] for row in rows]
    columns = [j for axes in followed for j in axes]
    return columns if all(followed) and sorted(columns) == [*range(len(rows))] else None


def rounded(fill: Array, dtype: DType) -> Array:
    """What a blend that gave the fill would store."""
    if fill.dtype == dtype:
        return fill
    if is_float(dtype):
        with np.errstate(over="ignore"):
            return fill.astype(dtype)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if fill.dtype.kind not in "biu":
        exact = np.nan_to_num(fill.astype(np.float64))
        whole = np.trunc(exact)
        fill = whole + np.trunc(2 * (exact - whole))
    values = [min(max(int(value), low), high) for value in fill.flat]
    return np.array(values, dtype).reshape(fill.shape)


def _inside(step: int, start: int, points: int, length: int) -> tuple[slice, slice]:
    """The points for which start + step * point is a pixel, and those pixels."""
    near, far = (-start, length - 1 - start) if step > 0 else (start - length + 1, start)
    first = min(max(-(-near // abs(step)), 0), points)
    stop = max(min(far // abs(step) + 1, points), first)
    end = start + step * stop
    pixels = slice(start + step * first, end if end >= 0 else None, step)
    return slice(first, stop), pixels if stop > first else slice(0)


def copy_aligned(
    x: Array, out: Array, rows: list[list[int]], edge: str, fill: Array | None
) -> bool:
    """Serve a shift, flip, quarter turn or subsampling as a strided copy. Say whether it is one."""
    if out.size < _WORTH_ARRANGING or x.dtype != out.dtype or not (columns := own_columns(rows)):
        return False
    leading = x.ndim - len(rows)
    out = out.transpose(*range(leading), *[leading + j for j in columns])
    spans = [
        _inside(row[j], row[-1], points, length)
        for row, j, points, length in zip(
            rows, columns, out.shape[leading:], x.shape[leading:], strict=True
        )
    ]
    target: Index = (..., *[points for points, _ in spans])
    source: Index = (..., *[pixels for _, pixels in spans])
    covered = out[target]
    if covered.size < out.size and edge not in DROPPING_EDGES:
        return False
    copy_into(covered, x[source])
    outside = np.zeros((), out.dtype) if fill is None else rounded(fill, out.dtype)
    outside = outside.reshape(outside.shape + (1,) * len(rows))
    for axis, (points, _) in enumerate(spans, leading):
        before = (slice(None),) * axis
        for rim in out[*before, : points.start], out[*before, points.stop :]:
            if rim.size >= _WORTH_ARRANGING:
                copy_into(rim, np.broadcast_to(outside, rim.shape))
            elif rim.size:
                rim[...] = outside
        out = out[*before, points]
    return True


def without_still_axis(
    x: Array, out: Array, rows: list[list[float]], whole: list[list[int] | None]
) -> tuple[Array, Array, Array] | None:
    """If a volume's planes along some axis stay whole planes, view that axis as the last channels.

    Gives x, out and the matrices of a 2-D transform.
    """
    for axis, row in enumerate(whole if out.size >= _WORTH_ARRANGING else ()):
        columns = [j for j in range(3) if row and row[j]]
        others = rows[:axis] + rows[axis + 1 :]
        if not row or len(columns) != 1 or any(other[columns[0]] for other in others):
            continue
        j = columns[0]
        points, pixels = _inside(row[j], row[3], out.shape[j - 3], x.shape[axis - 3])
        if points.stop - points.start == out.shape[j - 3]:
            planes = np.moveaxis(x, axis - 3, -3)[..., pixels, :, :]
            matrices = np.array([[other[:j] + other[j + 1 :] for other in others]])
            return planes, np.moveaxis(out, j - 3, -3), matrices
    return None
