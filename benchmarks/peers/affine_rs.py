"""affine-rs, which transforms C-ordered volumes."""

from functools import partial

import affiners
import numpy as np

from benchmarks import cases
from benchmarks.helpers.timing import Contender

FUNCTIONS = {"float32": affiners.affine_transform, "uint8": affiners.affine_transform_u8}


def contenders(case):
    if not isinstance(case, cases.Warp) or len(case.shape) != 3 or case.x.ndim != 3:
        return
    if case.matrix is None or case.mode != "bilinear" or not case.is_common:
        return
    # A Fortran-ordered volume is a C-ordered one with its axes reversed, so it needs no copy.
    axes = [0, 1, 2] if case.x.flags.c_contiguous else [2, 1, 0]
    linear, shift = case.matrix[np.ix_(axes, axes)], case.matrix[axes, 3]
    call = partial(FUNCTIONS[case.x.dtype.name], case.x.transpose(axes), linear, offset=shift)
    yield Contender("affine-rs", call, answer=lambda result: result.transpose(axes))
