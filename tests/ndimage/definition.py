"""What a call should give: by SciPy where that is exact, and else by the spline's definition."""

import numpy as np
import scipy.ndimage

from cann_ops import ndimage
from tests.reference._prefilter import MARGIN, b_spline, padded_coefficients

# Without their hand-over to SciPy.
FUNCTIONS = {name: getattr(ndimage, name).__wrapped__ for name in ndimage.__all__}
MODES = [
    "constant",
    "grid-constant",
    "nearest",
    "mirror",
    "reflect",
    "grid-mirror",
    "wrap",
    "grid-wrap",
]
# SciPy pads for the first two, and starts the others' prefilter inexactly on a short axis.
INEXACT = {
    "grid-constant": "zeros",
    "nearest": "border",
    "reflect": "reflection",
    "grid-mirror": "reflection",
}


def mapped(matrix, offset, shape):
    return np.tensordot(matrix, np.indices(shape), 1) + np.reshape(offset, (-1, *[1] * len(shape)))


def weights(positions, length, order, edge):
    """[point, pixel], for the spline through an axis that goes on for ever by the boundary mode."""
    if edge == "reflection":
        positions = positions % (2 * length)
    else:
        positions = np.clip(positions, -MARGIN // 2, length + MARGIN // 2)
    knots = np.arange(-MARGIN, length + MARGIN)
    coefficients = padded_coefficients(np.eye(length), order, edge)
    return b_spline(order, positions[:, None] - knots) @ coefficients.T


def exact(x, positions, order=3, mode="constant", cval=0.0, prefilter=True):
    """x at [axis, *points], in float64 or complex128."""
    x = x.astype(complex if x.dtype.kind == "c" else float)
    if order < 2 or not prefilter or mode not in INEXACT:
        return scipy.ndimage.map_coordinates(x, positions, None, order, mode, cval, prefilter)
    operands = [x - cval, range(1, x.ndim + 1)]
    for axis, (along, length) in enumerate(zip(positions, x.shape, strict=True), 1):
        operands += [weights(along.ravel().astype(float), length, order, INEXACT[mode]), [0, axis]]
    return np.einsum(*operands, [0]).reshape(positions.shape[1:]) + cval


def assert_agrees(actual, expected, x, cval=0.0):
    """Within the manual's bounds of unrounded values, and then rounded to the nearest."""
    assert actual.shape == expected.shape
    largest = max(np.abs(x.astype(complex)).max(initial=0), np.nan_to_num(abs(cval), posinf=0))
    error = (2e-7 if actual.dtype.char in "fF" else 1e-9) * largest
    if actual.dtype.kind in "iu":
        limits = np.iinfo(actual.dtype)
        expected, error = np.clip(expected, limits.min, limits.max), error + 0.5
    np.testing.assert_allclose(actual, expected, rtol=0, atol=error)
