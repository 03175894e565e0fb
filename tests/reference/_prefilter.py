"""The B-spline prefilter, as the solution of the equations that define it."""

import math

import numpy as np

MARGIN = 100
_NUMPY_MODES = {"mirror": "reflect", "reflection": "symmetric", "wrap": "wrap", "border": "edge"}


def b_spline(order, t):
    """The centred B-spline, as a sum of truncated powers."""
    t = -np.abs(t) + (order + 1) / 2
    terms = [
        (-1) ** k * math.comb(order + 1, k) * np.maximum(t - k, 0) ** order
        for k in range(order + 2)
    ]
    return sum(terms) / math.factorial(order)


def padded_coefficients(x, order, edge, fill=0.0):
    """Along the last axis, with MARGIN more at each end, of which the inner half is right."""
    if x.size > x.shape[-1] ** 2 * 8:  # For many short lines, a matrix is quicker than spectra.
        level = fill if edge == "zeros" else 0.0
        return (x.astype(np.float64) - level) @ padded_coefficients(
            np.eye(x.shape[-1]), order, edge
        ) + level
    widths = [(0, 0)] * (x.ndim - 1) + [(MARGIN, MARGIN)]
    x = x.astype(np.float64)
    if edge == "zeros":
        x = np.pad(x, widths, constant_values=fill)
    else:
        x = np.pad(x, widths, _NUMPY_MODES[edge])
    # Taken as periodic, the equations are a division of spectra.
    steps = np.arange(x.shape[-1])
    distances = np.minimum(steps, len(steps) - steps)
    spline = b_spline(order, np.arange(order + 1))[np.minimum(distances, order)]
    return np.fft.irfft(np.fft.rfft(x) / np.fft.rfft(spline), len(steps))


def prefilter(x, axes, order, edge, fill=0.0):
    x = x.astype(np.float64)
    for axis in axes:
        padded = padded_coefficients(np.moveaxis(x, axis, -1), order, edge, fill)
        x = np.moveaxis(padded[..., MARGIN:-MARGIN], -1, axis)
    return x
