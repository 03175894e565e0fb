"""Deformable convolution."""

import math
from functools import partial

import numpy as np

import cann_ops
from benchmarks.cases.base import OFFSET_DEVIATION, TIES, TOLERANCE, Case, nbytes
from benchmarks.helpers import inputs


class DeformConv(Case):
    """A modulated deformable layer with "same" padding, its weights packed beforehand."""

    unit = "multiply-add"
    yardstick = "conv2d"

    def __init__(
        self,
        shape,
        out_channels=None,
        kernel=3,
        groups=1,
        offset_groups=1,
        dtype="float32",
        layout="contiguous",
    ):
        rng = np.random.default_rng(0)
        batch, channels, *size = shape
        out_channels = out_channels or channels
        taps = offset_groups * kernel**2
        offset = rng.standard_normal((batch, 2 * taps, *size), dtype=np.float32)
        offset *= OFFSET_DEVIATION
        mask = rng.random((batch, taps, *size), dtype=np.float32)
        self.x, self.offset, self.mask = (
            inputs.arrange(array.astype(inputs.as_dtype(dtype), copy=False), layout)
            for array in (inputs.values(rng, shape), offset, mask)
        )
        self.weight = inputs.values(rng, (out_channels, channels // groups, kernel, kernel), dtype)
        self.bias = inputs.values(rng, out_channels, dtype)
        self.shape = (batch, out_channels, *size)
        self.kernel, self.padding = kernel, kernel // 2
        self.groups, self.offset_groups = groups, offset_groups
        self.channels_last = layout == "channels-last"
        self.tolerance = TOLERANCE[dtype]
        layer = cann_ops.DeformConv2d(
            self.as_given(self.weight),
            self.bias,
            padding=self.padding,
            channels_last=self.channels_last,
        )
        self.run = partial(layer, *map(self.as_given, (self.x, self.offset, self.mask)))

    def bytes_read(self, result):
        return nbytes([self.x, self.offset, self.mask, self.weight])

    def scratch_allowed(self, result):
        return self.x.nbytes + self.weight.nbytes

    def work(self, result):
        return math.prod(self.shape) * self.weight[0].size


class DeformStep(Case):
    """A training step of a `DeformConv`: the result and all five gradients."""

    takes_out = False
    outliers = TIES
    unit, yardstick = DeformConv.unit, DeformConv.yardstick

    def __init__(self, shape, **options):
        self.forward = DeformConv(shape, **options)
        self.x, self.tolerance = self.forward.x, self.forward.tolerance
        self.grad_output = inputs.values(np.random.default_rng(1), self.forward.shape, self.x.dtype)

    def run(self):
        # The weights change at every step, so here packing them is part of the job.
        layer = self.forward
        arrays = (layer.x, layer.offset, layer.weight, layer.bias)
        options = {"padding": layer.padding, "mask": layer.mask}
        y = cann_ops.deform_conv2d(*arrays, **options)
        return (y, *cann_ops.deform_conv2d_backward(self.grad_output, *arrays, **options))

    def bytes_read(self, result):
        return self.forward.bytes_read(result) + self.grad_output.nbytes

    def scratch_allowed(self, result):
        return self.forward.scratch_allowed(result) + nbytes(result[1:])

    def work(self, result):
        return 3 * self.forward.work(result)
