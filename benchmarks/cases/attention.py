"""Multi-scale deformable attention."""

from functools import partial

import numpy as np

import cann_ops
from benchmarks.cases.base import OFFSET_DEVIATION, TIES, TOLERANCE, Case, nbytes
from benchmarks.helpers import inputs


class Attention(Case):
    """One image with square `levels`. Each query's points lie a few pixels round it.

    `queries` are scattered, as in a decoder. Without them each pixel is one, as in an encoder.
    """

    def __init__(self, levels, queries=None, heads=8, channels=32, points=4, dtype="float32"):
        rng = np.random.default_rng(0)
        self.levels = [(side, side) for side in levels]
        centres = rng.random((queries, 2), np.float32) if queries else pixels(self.levels)
        shape = (1, len(centres), heads, len(levels), points)
        locations = rng.standard_normal((*shape, 2), np.float32)
        locations *= OFFSET_DEVIATION / np.array(levels, np.float32)[:, None, None]
        locations += centres[:, None, None, None]
        weights = rng.random(shape, np.float32)
        weights /= weights.sum(axis=(3, 4), keepdims=True)
        self.x = inputs.values(rng, (1, sum(side**2 for side in levels), heads, channels), dtype)
        self.locations = locations.astype(self.x.dtype, copy=False)
        self.weights = weights.astype(self.x.dtype, copy=False)
        self.shape = (1, len(centres), heads * channels)
        self.tolerance = TOLERANCE[dtype]
        self.operands = (self.x, np.array(self.levels), self.locations, self.weights)
        self.run = partial(cann_ops.deform_attention, *self.operands)

    def bytes_read(self, result):
        # A few queries do not read the whole of `value`.
        corners = 4 * self.weights.size * self.x[0, 0, 0].nbytes
        return min(self.x.nbytes, corners) + nbytes([self.locations, self.weights])


class AttentionStep(Case):
    """A training step of an `Attention`: the result and all three gradients."""

    takes_out = False
    outliers = TIES

    def __init__(self, levels, **options):
        self.forward = Attention(levels, **options)
        self.x, self.tolerance = self.forward.x, self.forward.tolerance
        self.grad_output = inputs.values(np.random.default_rng(1), self.forward.shape, self.x.dtype)

    def run(self):
        y = self.forward.run()
        return (y, *cann_ops.deform_attention_backward(self.grad_output, *self.forward.operands))

    def bytes_read(self, result):
        return self.forward.bytes_read(result) + self.grad_output.nbytes

    def scratch_allowed(self, result):
        return self.x.nbytes + nbytes(result[1:])

    def work(self, result):
        return self.grad_output.size


def pixels(levels):
    """Return the (x, y) of each pixel of each level, with the image spanning 0 to 1."""
    grids = [np.broadcast_arrays(*inputs.pixel_centres(shape)[::-1]) for shape in levels]
    return (np.concatenate([np.stack(grid, axis=-1).reshape(-1, 2) for grid in grids]) + 1) / 2
