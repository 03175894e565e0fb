"""Which pixels a range of positions reads, under each boundary mode.

The kernels sample a region with the same boundary mode as the whole input. The result is the same,
because the region shares the input's boundary on each side that a tap crosses, and no tap crosses
its other sides. In a periodic mode, positions are first moved to the input's own period:

    reflection      c b a | a b c d e f | f e d            wrap      d e f | a b c d e f
    positions       -----                                  positions   -------
    region                  a b c, with the sign -1        region      e f   a
"""

from typing import NamedTuple

import numpy as np

from .._core import Array
from .._core.plan import Method
from .._core.plan.positions import remap_positions

_REFLECTIONS = {
    "reflection": 0.5,
    "mirror": 0.0,
}  # each reflection's distance from the outer centres
_FAR = 64  # pixels outside, beyond which "border" is constant even for a spline


class Spans(NamedTuple):
    """Each field is [..., axis]. Position p in the input is sign * p + shift in the region."""

    start: Array
    stop: Array
    sign: Array
    shift: Array


def reach_outside(method: Method, margin: int) -> float:
    """The distance from the outermost centres beyond which a mode with a fill gives only that."""
    if method.boundary == "hard":
        return 0.0
    if method.boundary != "zeros" or method.filter == "nearest":
        return 0.5
    return float(np.nextafter(margin + 1 if method.is_spline else method.taps / 2, 0))


def ties_by_period(method: Method) -> bool:
    """Whether a tie can round the other way after it is moved to the input's own period.

    See `rounds_first` in sampling/weights/boundaries.pxd.
    """
    return method.filter == "nearest" and method.boundary == "mirror"


def spans(low: Array, high: Array, lengths: Array, method: Method, margin: int) -> Spans:
    """The pixels read by positions from low to high, which may be infinite. They may be none."""
    last, sign, shift = lengths - 1, np.ones(low.shape), np.zeros(low.shape)
    if method.boundary == "wrap" or method.boundary in _REFLECTIONS:
        partial = high - low < lengths
        low, high = np.where(partial, low, 0), np.where(partial, high, last)
    if method.boundary == "wrap":
        first = np.floor(low) - margin
        count = np.minimum(np.ceil(high) + margin + 1 - first, lengths)
        first = np.where(count < lengths, first, 0)
        start = first % lengths
        return Spans(start.astype(np.int64), (start + count).astype(np.int64), sign, -first)
    if method.boundary in _REFLECTIONS:
        # Once the range's middle is inside, any part beyond the boundary reflects into the range.
        edge = _REFLECTIONS[method.boundary]
        span = np.maximum(last + 2 * edge, 1)
        flips = np.floor(((low + high) / 2 + edge) / span)
        odd = flips % 2 == 1
        sign, shift = (1.0 - 2 * odd, np.where(odd, (flips + 1) * span - 2 * edge, -flips * span))
        low, high = sign * np.where(odd, [high, low], [low, high]) + shift
    start = np.maximum(np.floor(np.clip(low, 0, last)) - margin, 0)
    stop = np.minimum(np.ceil(np.clip(high, 0, last)) + margin + 1, lengths)
    if method.has_fill:
        stop = np.where(np.maximum(-high, low - last) > reach_outside(method, margin), start, stop)
    return Spans(start.astype(np.int64), stop.astype(np.int64), sign, shift - start)


@np.errstate(all="ignore")
def bring_near(positions: Array, lengths: Array, method: Method, margin: int) -> None:
    """Replace positions, [axis, point], with equivalent ones that span a small region.

    A point that gives only the fill becomes NaN on every axis. All other points become finite.
    """
    for p, length in zip(positions, lengths.tolist(), strict=True):
        low, high = p.min(), p.max()
        if low >= 0 and high <= length - 1:
            continue
        if method.has_fill:
            kept = np.maximum(-p, p - (length - 1)) <= reach_outside(method, margin)
            np.copyto(positions, np.nan, where=~kept)
        elif method.boundary == "border":
            np.nan_to_num(p.clip(-_FAR, length - 1 + _FAR, out=p), copy=False)
        else:
            remap_positions(p, length, method)
            if method.boundary == "wrap" and high - low < length - 2:
                # Keep points on both sides of the wrap adjacent.
                p[p < (low + 1) % length - 2] += length
