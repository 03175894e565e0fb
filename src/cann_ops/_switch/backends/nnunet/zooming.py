"""nnU-Net's resampling: scikit-image's resize with mode="edge", which is SciPy's zoom, clipped.

`z` is an axis that nnU-Net resamples by itself after the others, or None.
"""

import numpy as np

from cann_ops._core import Array, Shape, Table
from cann_ops._core.plan import Method, by_lines, by_tables
from cann_ops._core.plan.exact import find_labels
from cann_ops.ndimage._arguments import method_of
from cann_ops.ndimage._geometry import stretch

LARGEST_SCORE = 1e5  # Below this, the error of a float64 sum is within the argmax engine's doubt.
_CLOSE = 1e-7  # well above the error of SciPy's spline, whose padding is finite


def _method(order: int) -> Method:
    return method_of(order, "nearest", True).replace(dialect="scipy")


def _tables(old: Shape, new: Shape, z: int | None) -> tuple[list[Table], list[Array]]:
    """Each axis's linear taps as SciPy rounds them, and its nearest pixels, which z takes alone."""
    tables, nearest = [], []
    for axis, (length, count) in enumerate(zip(old, new, strict=True)):
        positions = (np.arange(count) + 0.5) * (length / count) - 0.5
        nearest.append(np.minimum((positions + 0.5).astype(np.int64), length - 1))
        positions = nearest[-1] if axis == z else positions
        left = np.floor(positions).astype(np.int64)
        first, index = 1.0 - (positions - left), np.clip(left[:, None] + [0, 1], 0, length - 1)
        tables.append((index, np.stack([first, np.where(first == 1, -0.0, 1 - first)], 1)))
    return tables, nearest


def vote(labels: Array, out: Array, z: int | None, ties: str = "nearest") -> None:
    """Resize each label's indicator linearly, and take the largest."""
    lead = (None,) * (3 - labels.ndim)
    labels, out = labels[lead], out[lead]
    tables, nearest = _tables(labels.shape, out.shape, z)
    find_labels(
        labels, out, tables, nearest if ties == "nearest" else None, -1 if ties == "highest" else 1
    )


def spline_vote(labels: Array, out: Array, order: int, z: int | None) -> bool:
    """As `vote`, unless the two largest shares are somewhere too close to call. Tell whether."""
    best, share = np.zeros((2, *out.shape))
    is_close = np.zeros(out.shape, bool)
    for label in np.unique(labels):
        resize((labels == label).view(np.uint8), share, order, z, 0)
        np.copyto(out, label, where=share > best)
        is_close &= share < best + _CLOSE
        is_close |= abs(share - best) < _CLOSE
        np.maximum(best, share, out=best)
    return not is_close.any()


def argmax(scores: Array, shape: Shape, z: int | None) -> Array:
    """Resize [classes, *volume] linearly, round to the scores' type, and take the largest class."""
    out = np.empty(shape, np.min_scalar_type(len(scores)))
    old = scores.shape[1:]
    tables, _ = _tables(old, shape, z)
    changed = [None if old[a] == shape[a] else tables[a] for a in range(3)]
    doubt = 2 * float(np.finfo(scores.dtype).eps)
    by_tables(_method(1), 1, old, changed).argmax(scores, out[None], doubt)
    find_labels(scores, out, tables, None, 0)
    return out


def resize(x: Array, out: Array, order: int, z: int | None, z_order: int) -> None:
    """Resize one volume, and clip it to the range of the volume or slice."""
    lines = [stretch(*pair, True) for pair in zip(x.shape, out.shape, strict=True)]
    others = tuple(axis for axis in range(x.ndim) if axis != z)
    flat = out
    if z is not None and x.shape[z] != out.shape[z]:
        shape = (*out.shape[:z], x.shape[z], *out.shape[z + 1 :])
        flat = np.empty(shape, np.float64 if z_order else out.dtype)
    in_plane = [line if axis != z else None for axis, line in enumerate(lines)]
    if order == 1 and x.ndim == 3:  # Labels are derived from these, so every bit matters.
        find_labels(x, flat, _tables(x.shape, flat.shape, z)[0], None, 0)
    else:
        by_lines(_method(order), in_plane).run(x, None, flat)
    # A linear blend exceeds the range by no more than its rounding in float64.
    if order > 1 or (order and flat.itemsize == 8):
        np.clip(flat, x.min(others, keepdims=True), x.max(others, keepdims=True), out=flat)
    if flat is not out:
        along = [line if axis == z else None for axis, line in enumerate(lines)]
        by_lines(_method(z_order), along).run(flat, None, out)
