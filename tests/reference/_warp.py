"""Resampling at positions in pixels."""

import numpy as np

from tests.reference._interpolation import Tap, corners, linear_taps, nearby, pad, weight_of


@np.errstate(over="ignore", invalid="ignore")
def warp_positions(output_shape, matrix=None, displacement=None):
    """Return `matrix @ [p + displacement[:, p], 1]` for each output pixel p."""
    k = len(output_shape)
    positions = np.indices(output_shape, np.float64)
    if displacement is not None:
        positions += np.asarray(displacement, np.float64)
    if matrix is None:
        return positions
    homogeneous = np.concatenate([positions, np.ones((1, *output_shape))])
    return np.einsum("ij,j...->i...", np.asarray(matrix, np.float64)[:k], homogeneous)


def _neighbours(x, positions, nearest, padding_mode, fill):
    """Return the corners' values [corners, C, *points] and weights [corners, 1, *points]."""
    stencil = []
    for position, size in zip(positions, x.shape[1:], strict=True):
        position, _ = pad(position, size, padding_mode)
        closest = [Tap(np.floor(nearby(position, size) + 0.5), np.ones_like(position), 0)]
        stencil.append(closest if nearest else linear_taps(position, size))
    values, weights = [], []
    for taps, index, inside in corners(stencil, x.shape[1:]):
        values.append(np.where(inside, x[index], np.array(fill, x.dtype)))
        weights.append(weight_of(taps)[None])
    return np.array(values), np.array(weights)


@np.errstate(invalid="ignore")
def _blend(values, weights):
    total = np.where(weights == 0, 0, weights * values.astype(np.float64)).sum(axis=0)
    if values.dtype.kind == "b":
        return total >= 0.5
    if values.dtype.kind not in "iu":
        return total
    whole = np.trunc(total)
    whole += np.sign(total) * (np.abs(total - whole) >= 0.5)
    # The largest 64-bit integers are not floats, so saturate after the conversion.
    limits = np.iinfo(values.dtype)
    return np.where(whole >= limits.max, limits.max, whole.astype(values.dtype))


def _vote(values, weights):
    # Every NaN is the same label, and the largest. NumPy sorts it so only in its own float types.
    keys = values if values.dtype.kind in "biu" else values.astype(np.float64)
    labels, ranks = np.unique(keys, return_inverse=True)
    support = [(weights * (ranks == rank)).sum(axis=0) for rank in range(len(labels))]
    return labels.astype(values.dtype)[np.argmax(support, axis=0)] if labels.size else values[0]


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
):
    """Only "bilinear" on floats gives float64. A `matrix` alone must be (k, k+1)."""
    x = np.asarray(x)
    if coordinates is None:
        if displacement is not None:
            output_shape = np.shape(displacement)[1:]
        elif output_shape is None:
            output_shape = x.shape[-len(matrix) :]
        coordinates = warp_positions(output_shape, matrix, displacement)
    positions = np.asarray(coordinates, np.float64)
    k = len(positions)
    planes = x.reshape(-1, *x.shape[-k:])
    values, weights = _neighbours(planes, positions, mode == "nearest", padding_mode, fill)
    if mode == "nearest":
        result = values[0]
    else:
        result = (_blend if mode == "bilinear" else _vote)(values, weights)
    return result.reshape(x.shape[:-k] + positions.shape[1:])
