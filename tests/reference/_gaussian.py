"""A Gaussian or its derivative along one axis, by padding and a window of weights."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial import HermiteE

PADS = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}


def gaussian_filter1d(x, sigma, axis, order, mode, cval, radius):
    t = np.arange(-radius, radius + 1) / sigma
    bell = np.exp(-t * t / 2)
    weights = HermiteE.basis(order)(t) / sigma**order * bell / bell.sum()
    lines = np.moveaxis(x.astype(np.float64), axis, -1)
    pads = [(0, 0)] * (x.ndim - 1) + [(radius, radius)]
    options = {"mode": PADS[mode]} if mode in PADS else {"constant_values": cval}
    windows = sliding_window_view(np.pad(lines, pads, **options), len(t), -1)
    return np.moveaxis(windows @ weights, -1, axis)
