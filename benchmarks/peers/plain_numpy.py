"""NumPy."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks import cases
from benchmarks.helpers.timing import Contender


def contenders(case):
    match case:
        case cases.Im2col():
            yield from im2col(case)
        case cases.Pack():
            join = partial(np.concatenate, case.arrays, 1)
            yield Contender("NumPy", join)
            yield Contender("NumPy (out=)", partial(join, out=join()), reuses=True)
        case cases.ToFormat():
            yield Contender("NumPy", case.split.transpose(case.order).copy)


def im2col(case):
    margins = [(0, 0)] * 2 + [(case.padding, case.padding)] * 2
    stride, dilation = slice(None, None, case.stride), slice(None, None, case.dilation)
    shape = (len(case.x), case.x.shape[1] * case.kernel**2, -1)

    def windows():
        padded = np.pad(case.x, margins) if case.padding else case.x
        view = sliding_window_view(padded, (case.span, case.span), axis=(2, 3))
        return view[:, :, stride, stride, dilation, dilation].transpose(0, 1, 4, 5, 2, 3)

    out = windows().copy()

    def into_out():
        np.copyto(out, windows())
        return out.reshape(shape)

    yield Contender("NumPy", lambda: windows().copy().reshape(shape))
    yield Contender("NumPy (out=)", into_out, reuses=True)
