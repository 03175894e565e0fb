"""A cost model that decides whether a call is faster here than in SciPy.

Costs are nanoseconds on one core, since a worker process has only one. They are rough, and favour
SciPy; `python -m benchmarks promise` lists the calls that they misjudge.
"""

from collections.abc import Callable
from math import prod

from cann_ops._core import Array, Shape
from cann_ops._core.plan import Method
from cann_ops._core.plan.splines import MAX_PREFILTER_LINE
from cann_ops.ndimage._arguments import NotServed

from .arguments import needs_scan

# How a call gets its positions. FILTER has none, and its shape is that of the filtered axes.
FIELD, MATRIX, TABLES, FILTER, GAUSSIAN = range(5)
Check = Callable[[int, Array, Shape, int, int, Method], None]

_SETUP = 50_000, 80_000, 70_000, 30_000  # our fixed overhead for each kind
_LEAST_GAIN = 1.5
_LEAST_SMOOTHED = 28_000  # elements, times the axes that are filtered
_FEW_LINES = 8  # Fewer lines than this leave most lanes of the prefilter idle.


def check_gain(kind: int, x: Array, shape: Shape, axes: int, order: int, method: Method) -> None:
    """Raise NotServed unless we are clearly faster at blending along this many axes."""
    taps, size = int(order) + 1, x.size
    if kind == GAUSSIAN:
        if size * axes < _LEAST_SMOOTHED or not size:
            raise NotServed("small call")
        return
    points, corners = 0 if kind == FILTER else prod(shape), taps**axes
    prefilters = taps > 2 and method.prefilters
    theirs = points * (3 + 2 * corners if kind == TABLES else 8 + 3 * axes * taps + corners)
    theirs += 7 * size * axes * prefilters
    if theirs < _LEAST_GAIN * _SETUP[kind] or not (size and axes and all(shape)):
        raise NotServed("small call")

    ours: float = _SETUP[kind]
    if kind == TABLES:
        ours += points * (0.5 + 0.2 * axes * taps) + sum(shape) * (20 + 5 * taps)
    else:
        # A window that wraps is sampled twice.
        ours += points * (3 + max(corners, taps**2) * (0.9 if method.boundary == "wrap" else 0.6))
    for length in (shape if kind == FILTER else x.shape) if prefilters else ():
        is_slow = length > MAX_PREFILTER_LINE or size < _FEW_LINES * length
        ours += 12_000 + size * (8 if is_slow else 1.5)
    if theirs < _LEAST_GAIN * ours:
        raise NotServed("a small or narrow call")
    # Work on the whole input: a scan, a byte swap, or a pass along the axes that are not mixed.
    whole = needs_scan(x.dtype, taps > 1) / 16 + (not x.dtype.isnative) / 2
    if theirs < _LEAST_GAIN * (ours + x.nbytes * whole + size * (kind == MATRIX and axes > 3)):
        raise NotServed("a few points of a large input")
