"""splineops, which resizes with the corners aligned, from a plan made beforehand."""

import os
from functools import partial

import numpy as np
from splineops.resize import ResizePlan

import cann_ops
from benchmarks import cases
from benchmarks.helpers.timing import Contender

os.environ["LSRESIZE_NUM_THREADS"] = str(cann_ops.get_num_threads())

METHODS = {"bilinear": "linear", "spline": "cubic"}


def contenders(case):
    if not isinstance(case, cases.Resize) or case.mode not in METHODS:
        return
    if case.x.shape != case.shape or not case.align_corners or case.antialias:
        return
    plan = ResizePlan(case.shape, output_size=case.output_shape, method=METHODS[case.mode])
    out = np.zeros(case.output_shape, case.x.dtype)
    yield Contender("splineops", partial(plan.apply, case.x))
    yield Contender("splineops (output=)", partial(plan.apply, case.x, out), reuses=True)
