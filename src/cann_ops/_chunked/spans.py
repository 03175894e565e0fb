"""Which pixels a range of positions reads, under each edge rule.

The kernels sample a window with the same edge rule as the whole input. That gives the same result,
because a window has the input's own edge on each side that a tap crosses, and no tap crosses the
others. Positions that the rule repeats are first moved to the input's own period:

    reflection      c b a | a b c d e f | f e d            wrap      d e f | a b c d e f
    positions       -----                                  positions   -------
    window                  a b c, with the sign -1        window      e f   a
"""

from typing import NamedTuple

import numpy as np

from .._core import Array
from .._core.plan import Method
from .._core.plan.planner import fold_positions

_FOLDS = {"reflection": 0.5, "mirror": 0.0}  # how far beyond the outermost pixels' centres
_FAR = 64  # pixels out, from where "border" gives one value even for a spline


class Spans(NamedTuple):
    """Each is [..., axis]. Position p of the input is sign * p + shift of the window."""

    start: Array
    stop: Array
    sign: Array
    shift: Array


def reach_outside(method: Method, margin: int) -> float:
    """Further than this from the outermost pixels' centres, a dropping edge gives just the fill."""
    if method.edge == "hard":
        return 0.0
    if method.edge != "zeros" or method.filter == "nearest":
        return 0.5
    return float(np.nextafter(2 if method.filter == "keys" else margin + 1, 0))


def ties_by_period(method: Method) -> bool:
    """Whether a tie can fall another way once it is moved to the input's own period.

    See `rounds_first` in sampling/weights/edges.pxd.
    """
    return method.filter == "nearest" and method.edge == "mirror"


def spans(low: Array, high: Array, lengths: Array, method: Method, margin: int) -> Spans:
    """For positions from low to high, which may be infinite. An empty span reads nothing."""
    last, sign, shift = lengths - 1, np.ones(low.shape), np.zeros(low.shape)
    if method.edge == "wrap" or method.edge in _FOLDS:
        partial = high - low < lengths
        low, high = np.where(partial, low, 0), np.where(partial, high, last)
    if method.edge == "wrap":
        first = np.floor(low) - margin
        count = np.minimum(np.ceil(high) + margin + 1 - first, lengths)
        first = np.where(count < lengths, first, 0)
        start = first % lengths
        return Spans(start.astype(np.int64), (start + count).astype(np.int64), sign, -first)
    if method.edge in _FOLDS:
        # With the range's middle inside, whatever overhangs an edge folds back into the range.
        fold = _FOLDS[method.edge]
        span = np.maximum(last + 2 * fold, 1)
        flips = np.floor(((low + high) / 2 + fold) / span)
        odd = flips % 2 == 1
        sign, shift = 1.0 - 2 * odd, np.where(odd, (flips + 1) * span - 2 * fold, -flips * span)
        low, high = sign * np.where(odd, [high, low], [low, high]) + shift
    start = np.maximum(np.floor(np.clip(low, 0, last)) - margin, 0)
    stop = np.minimum(np.ceil(np.clip(high, 0, last)) + margin + 1, lengths)
    if method.has_fill:
        stop = np.where(np.maximum(-high, low - last) > reach_outside(method, margin), start, stop)
    return Spans(start.astype(np.int64), stop.astype(np.int64), sign, shift - start)


@np.errstate(all="ignore")
def bring_near(positions: Array, lengths: Array, method: Method, margin: int) -> None:
    """Replace positions, [axis, point], with ones that give the same samples and a small window.

    A point that gives just the fill becomes NaN on every axis, and all others are finite.
    """
    for p, length in zip(positions, lengths.tolist(), strict=True):
        low, high = p.min(), p.max()
        if low >= 0 and high <= length - 1:
            continue
        if method.has_fill:
            kept = np.maximum(-p, p - (length - 1)) <= reach_outside(method, margin)
            np.copyto(positions, np.nan, where=~kept)
        elif method.edge == "border":
            np.nan_to_num(p.clip(-_FAR, length - 1 + _FAR, out=p), copy=False)
        else:
            fold_positions(p, length, method)
            if method.edge == "wrap" and high - low < length - 2:
                # Points on both sides of the seam stay together.
                p[p < (low + 1) % length - 2] += length
