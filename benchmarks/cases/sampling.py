"""`grid_sample` and its gradients."""

import math
from functools import partial

import numpy as np

import cann_ops
from benchmarks.cases.base import TIES, TOLERANCE, Case, nbytes
from benchmarks.helpers import inputs


class GridSample(Case):
    def __init__(
        self,
        shape,
        points=None,
        scattered=False,
        dtype="float32",
        mode="bilinear",
        padding_mode="zeros",
        align_corners=False,
        layout="contiguous",
    ):
        rng = np.random.default_rng(0)
        points = points or shape[2:]
        if scattered:
            grid = inputs.values(rng, (shape[0], *points, len(points)))
        else:
            grid = inputs.smooth_grid(rng, shape[0], points)
        self.x = inputs.arrange(inputs.values(rng, shape, dtype), layout)
        self.grid = grid.astype(self.x.dtype, copy=False)
        self.shape = (*shape[:2], *points)
        self.mode, self.padding_mode, self.align_corners = mode, padding_mode, align_corners
        self.options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
        self.channels_last = layout == "channels-last"
        self.tolerance = TOLERANCE[dtype]
        self.outliers = TIES if mode == "nearest" else 0
        self.run = self.bind(cann_ops.grid_sample)

    def bind(self, function, *leading):
        arrays = [*map(self.as_given, (*leading, self.x)), self.grid]
        return partial(function, *arrays, **self.options, channels_last=self.channels_last)

    def bytes_read(self, result):
        # A few points do not read the whole of a large input.
        corners = math.prod(self.shape) * 2 ** self.grid.shape[-1]
        return min(self.x.nbytes, corners * self.x.itemsize) + self.grid.nbytes


class GridSampleBackward(Case):
    """Both gradients of a `GridSample`, whose arguments it takes."""

    takes_out = False
    outliers = TIES

    def __init__(self, shape, **options):
        self.forward = GridSample(shape, **options)
        self.x, self.tolerance = self.forward.x, self.forward.tolerance
        self.grad_output = inputs.values(np.random.default_rng(1), self.forward.shape, self.x.dtype)
        self.run = self.forward.bind(cann_ops.grid_sample_backward, self.grad_output)

    def channels_first(self, result):
        grad_x, grad_grid = result
        return self.forward.channels_first(grad_x), grad_grid

    def bytes_read(self, result):
        return self.forward.bytes_read(result) + self.grad_output.nbytes

    def scratch_allowed(self, result):
        return self.x.nbytes + nbytes(result)

    def work(self, result):
        return self.grad_output.size
