"""Missing values, for any operator `blend(x, mode, outside)` that is linear in both.

`outside` is True for the call's own fill, and else the value to use for it.
"""

import numpy as np

CUBICS = ("bicubic", "spline", "lanczos")


def _smoothed(x, axes, wraps):
    for axis in axes:
        widths = [(1, 1) if each == axis % x.ndim else (0, 0) for each in range(x.ndim)]
        wide = np.moveaxis(np.pad(x, widths, "wrap" if wraps else "constant"), axis, 0)
        x = np.moveaxis(wide[:-2] + 4 * wide[1:-1] + wide[2:], 0, axis)
    return x


def filled(x, holes, axes, wraps=False):
    """x with the two outer layers of each hole filled and 0 within, and what is left of them."""
    x = np.where(holes, 0, x) + np.float64(0)
    for _ in range(2):
        weights = _smoothed(1.0 * ~holes, axes, wraps)
        x = np.where(holes, _smoothed(x, axes, wraps) / np.maximum(weights, 1), x)
        holes = holes & (weights == 0)
    return x, holes


@np.errstate(all="ignore")
def with_holes(blend, x, holes, mode, axes, wraps=False, outside=0):
    """The values, and the weight that each has lost."""
    linear = "bilinear" if mode in CUBICS else mode
    lost = blend(1.0 * holes, linear, outside)
    mean = blend(np.where(holes, 0, x) + np.float64(0), linear, True) / (1 - lost)
    if mode not in CUBICS:
        return mean, lost
    x, deep = filled(x, holes, axes, wraps)
    return blend(x, mode, True) + blend(1.0 * deep, mode, outside) * mean, lost
