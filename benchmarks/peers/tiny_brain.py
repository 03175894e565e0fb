"""tinybrain, which halves volumes. It is fastest in Fortran order, so it gets the transpose."""

from functools import partial
from itertools import product

import numpy as np
import tinybrain

from benchmarks import cases
from benchmarks.helpers.timing import Contender


def with_our_ties(case, theirs):
    """Where its label and ours are equally common, both are right, so take ours."""
    ours = case.run()
    voxels = [case.x[i::2, j::2, k::2] for i, j, k in product(range(2), repeat=3)]
    lead = sum((voxel == theirs).astype(np.int8) - (voxel == ours) for voxel in voxels)
    return np.where(lead == 0, ours, theirs)


def contenders(case):
    if not isinstance(case, cases.Halving):
        return

    def halve(function):
        return function(case.x.T, (2, 2, 2))[0].T

    if case.labels:
        call = partial(halve, tinybrain.downsample_segmentation)
        yield Contender("tinybrain", call, answer=partial(with_our_ties, case))
    else:
        yield Contender("tinybrain", partial(halve, tinybrain.downsample_with_averaging))
