"""Resampling at positions in pixels.

The input is extended for ever by its boundary mode, and a filter weighs the pixels round a point.
Along each axis, the index one past the end stands for the fill.
"""

import itertools
import math

import numpy as np

from tests.reference._interpolation import Tap, cubic_taps, pad, weight_of
from tests.reference._prefilter import MARGIN, b_spline, padded_coefficients

SNAP = 1e-9
REACH = 30  # pixels, beyond which a cubic spline has forgotten the input, even in float64
LABEL_MODES = ("label", "vote")


@np.errstate(all="ignore")
def warp_positions(output_shape, matrix=None, displacement=None):
    """Return `matrix @ [p + displacement[:, p], 1]` for each output pixel p, over any divisor."""
    k = len(output_shape)
    positions = np.indices(output_shape, np.float64)
    if displacement is not None:
        positions += np.asarray(displacement, np.float64)
    if matrix is None:
        return positions
    matrix = np.asarray(matrix, np.float64)
    homogeneous = np.concatenate([positions, np.ones((1, *output_shape))])
    positions = np.einsum("ij,j...->i...", matrix, homogeneous)
    if len(matrix) > k and matrix[k].tolist() != [0] * k + [1]:
        side = -1 if matrix[k] @ [*(np.subtract(output_shape, 1) / 2), 1] < 0 else 1
        positions = np.where(side * positions[k] > 0, positions / positions[k], np.nan)
    halves = np.round(2 * positions[:k]) / 2
    return np.where(np.abs(positions[:k] - halves) < SNAP, halves, positions[:k])


def _tap_rule(padding_mode, mode):
    extent = "mirror" if mode == "spline" else "border"
    return {"hard": "mirror", "extent": extent}.get(padding_mode, padding_mode)


def _is_dropped(position, size, padding_mode):
    """Where the result is the fill itself."""
    if padding_mode == "hard":
        return ~((position >= 0) & (position <= size - 1))
    if padding_mode == "extent":
        return ~((position >= -0.5) & (position < size - 0.5))
    return ~np.isfinite(position) & (padding_mode == "zeros")


def _pixel(index, size, rule):
    """The pixel that stands at each index of the extended axis."""
    if rule == "zeros":
        index = np.where((index >= 0) & (index < size), index, size)
    elif rule == "border":
        index = np.clip(index, 0, size - 1)
    else:
        there, back = np.arange(size), np.arange(size)[::-1]
        period = np.r_[there, {"wrap": back[:0], "reflection": back, "mirror": back[1:-1]}[rule]]
        index = period[(index % len(period)).astype(np.intp)]
    return index.astype(np.intp)


@np.errstate(invalid="ignore")
def _taps(position, size, mode, rule):
    """Mode "favourite" is the nearest pixel as a vote sees it, which always folds first."""
    if mode in ("nearest", "favourite") and rule in ("reflection", "mirror"):
        # As in SciPy the position is folded first, so that a tie goes up in the input.
        # Just past a mirror's far end, though, it is rounded first.
        tied = (position > 0) & (position % max(2 * size - 2, 1) == size - 0.5)
        position = position + 0.25 * (tied & (rule == "mirror" and mode == "nearest"))
        position, _ = pad(position, size, "reflection", align_corners=rule == "mirror")
    elif rule in ("zeros", "border"):
        position = np.clip(np.nan_to_num(position), -REACH, size - 1 + REACH)
    else:
        position = np.where(np.isfinite(position), position, 0)
    low = np.floor(position)
    t = position - low
    if mode in ("nearest", "favourite"):
        return [Tap(low + (t >= 0.5), np.ones_like(t), None)]
    if mode == "bicubic":
        return cubic_taps(position)
    if mode == "spline":
        return [Tap(low + step, b_spline(3, t - step), None) for step in (-1, 0, 1, 2)]
    return [Tap(low, 1 - t, None), Tap(low + 1, t, None)]


def _corners(table, stencil):
    """Yield the values [points, C] and weights [points, 1] of each corner. Channels are last."""
    rows = table.reshape(-1, table.shape[-1])
    pitches = [math.prod(table.shape[axis + 1 : -1]) for axis in range(len(stencil))]
    for taps in itertools.product(*stencil):
        row = sum(tap.index * pitch for tap, pitch in zip(taps, pitches, strict=True))
        yield rows.take(row, axis=0), weight_of(taps)[:, None]


def _pixels_round(x, positions, mode, rule, fill):
    table = np.empty((*np.add(x.shape[:-1], 1), x.shape[-1]), x.dtype)
    table[...] = fill
    table[(slice(-1),) * len(positions)] = x
    stencil = [
        [tap._replace(index=_pixel(tap.index, size, rule)) for tap in _taps(p, size, mode, rule)]
        for p, size in zip(positions, x.shape, strict=False)
    ]
    return _corners(table, stencil)


def _coefficients_round(x, positions, rule, fill):
    level = fill if rule == "zeros" else 0
    table, stencil = x - level, []
    for axis, (position, size) in enumerate(zip(positions, x.shape, strict=False)):
        taps = _taps(position, size, "spline", rule)
        if rule in ("zeros", "border"):
            indices = [tap.index.astype(np.intp) for tap in taps]
        else:
            indices = [_pixel(tap.index, size, rule) for tap in taps]
        first, last = np.min(indices, initial=0), np.max(indices, initial=0)
        of_pixels = padded_coefficients(np.eye(size), 3, rule)[
            :, MARGIN + first : MARGIN + last + 1
        ]
        table = np.moveaxis(np.tensordot(table, of_pixels, (axis, 0)), -1, axis)
        stencil.append([t._replace(index=i - first) for t, i in zip(taps, indices, strict=True)])
    return _corners(table + level, stencil)


@np.errstate(invalid="ignore", over="ignore")
def _blend(x, positions, mode, rule, fill):
    x, fill = (array.astype(complex if x.dtype.kind == "c" else float) for array in (x, fill))
    if mode == "spline":
        corners = _coefficients_round(x, positions, rule, fill)
    else:
        corners = _pixels_round(x, positions, mode, rule, fill)
    total = 0
    for values, weight in corners:
        values[weight[:, 0] == 0] = 0
        total += values * weight
    return total


def _elect(x, positions, mode, rule, fill, tie):
    # Every NaN is the same label, and the largest. NumPy sorts it so only in its own float types.
    keys = np.concatenate([x.ravel(), fill])
    keys = keys if x.dtype.kind in "biu" else keys.astype(np.float64)
    labels, ranks = np.unique(keys, return_inverse=True)
    ranked = ranks[: x.size].reshape(x.shape), positions
    corners = list(_pixels_round(*ranked, "bilinear", rule, ranks[x.size :]))
    candidates = np.array([values for values, _ in corners])
    support = sum((candidates == values) * weight for values, weight in corners)
    wins = support >= support.max(axis=0) - tie
    winner = np.where(wins, candidates, len(labels)).min(axis=0)
    if mode == "vote":
        [(near, _)] = _pixels_round(*ranked, "favourite", rule, ranks[x.size :])
        winner = np.where((wins & (candidates == near)).any(axis=0), near, winner)
    return labels.astype(x.dtype)[winner]


@np.errstate(invalid="ignore", over="ignore")
def converted(values, dtype):
    """Round half away from zero and saturate. NaN is 0 in an integer."""
    dtype = np.dtype(dtype)
    if values.dtype == dtype or dtype.kind not in "biu":
        return values.astype(dtype)
    if dtype.kind == "b":
        return values >= 0.5
    limits = np.iinfo(dtype)
    if values.dtype.kind in "biu":
        return np.clip(values.astype(object), limits.min, limits.max).astype(dtype)
    values = np.nan_to_num(values.astype(np.float64))
    whole = np.trunc(values)
    whole += np.sign(values) * (np.abs(values - whole) >= 0.5)
    # The largest 64-bit integers are not floats, so saturate after the conversion.
    return np.where(whole >= limits.max, limits.max, np.maximum(whole, limits.min).astype(dtype))


def _sample(x, positions, mode, padding_mode, fill, tie):
    """From x [*spatial, C] and positions [k, points] to [points, C], for the fill's type."""
    wild = ~np.isfinite(fill)
    if mode in ("spline", "bicubic") and padding_mode == "zeros" and wild.any():
        result = _sample(x, positions, mode, "zeros", np.where(wild, 0, fill), tie)
        hard = _sample(x, positions, mode, "hard", fill, tie)
        for position, size in zip(positions, x.shape if mode == "bicubic" else (), strict=False):
            hard[(position % 1 != 0) & ((position < 1) | (position > size - 2))] = fill
        return np.where(wild, hard, result)
    rule = _tap_rule(padding_mode, mode)
    if mode == "nearest":
        [(result, _)] = _pixels_round(converted(x, fill.dtype), positions, mode, rule, fill)
    elif mode in LABEL_MODES:
        common = x.dtype if x.dtype == fill.dtype else np.float64
        result = _elect(x.astype(common), positions, mode, rule, fill.astype(common), tie)
        result = converted(result, fill.dtype)
    else:
        result = _blend(x, positions, mode, rule, fill)
        result = converted(result, fill.dtype) if fill.dtype.kind in "biu" else result
    for position, size in zip(positions, x.shape, strict=False):
        result[_is_dropped(position, size, padding_mode)] = fill
    return result


def warp(
    x,
    *,
    matrix=None,
    displacement=None,
    coordinates=None,
    output_shape=None,
    mode="bilinear",
    padding_mode="zeros",
    fill=0,
    dtype=None,
    tie=1e-12,
):
    """A blend into floats gives float64 or complex128. Votes that differ by `tie` are equal."""
    x = np.asarray(x)
    field = displacement if coordinates is None else coordinates
    k = np.shape(matrix)[-1] - 1 if field is None else len(field)
    channels = x.shape[:-k]
    fill = np.broadcast_to(np.array(fill, x.dtype if dtype is None else dtype), channels)
    if np.ndim(matrix) == 3:
        shared = {"displacement": displacement, "output_shape": output_shape, "mode": mode}
        shared |= {"padding_mode": padding_mode, "dtype": dtype, "tie": tie}
        items = zip(x, matrix, fill, strict=True)
        return np.array([warp(item, matrix=m, fill=f, **shared) for item, m, f in items])
    if coordinates is None:
        if displacement is not None:
            output_shape = np.shape(displacement)[1:]
        elif output_shape is None:
            output_shape = x.shape[-k:]
        coordinates = warp_positions(output_shape, matrix, displacement)
    positions = np.asarray(coordinates, np.float64)
    shape = channels + positions.shape[1:]
    if 0 in shape:
        return np.empty(shape, fill.dtype)
    pixels = np.moveaxis(x.reshape(-1, *x.shape[-k:]), 0, -1)
    result = _sample(pixels, positions.reshape(k, -1), mode, padding_mode, fill.ravel(), tie)
    return result.T.reshape(shape)
