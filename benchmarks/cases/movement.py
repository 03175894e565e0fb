"""Jobs that move data: windows, joins and layouts."""

from functools import partial

import numpy as np

import cann_ops
from benchmarks.cases.base import TOLERANCE, Case
from benchmarks.helpers import inputs
from cann_ops import Format, Tensor


class Im2col(Case):
    def __init__(
        self, shape, kernel=3, stride=1, padding=1, dilation=1, dtype="float32", layout="contiguous"
    ):
        self.x = inputs.arrange(inputs.values(np.random.default_rng(0), shape, dtype), layout)
        self.kernel, self.stride, self.padding, self.dilation = kernel, stride, padding, dilation
        self.options = {"stride": stride, "padding": padding, "dilation": dilation}
        self.span = dilation * (kernel - 1) + 1
        self.run = partial(cann_ops.im2col, self.x, kernel, **self.options)


class Col2im(Case):
    """The reverse of an `Im2col`, whose arguments it takes."""

    unit = "column element"

    def __init__(self, shape, dtype="float32", **options):
        self.forward = Im2col(shape, dtype=dtype, **options)
        self.x, self.shape = self.forward.run(), shape
        self.tolerance = TOLERANCE[dtype]
        self.run = partial(
            cann_ops.col2im, self.x, shape[2:], self.forward.kernel, **self.forward.options
        )

    def scratch_allowed(self, result):
        return result.nbytes

    def work(self, result):
        return self.x.size


class Pack(Case):
    """Arrays joined along axis 1."""

    def __init__(self, shapes, dtype="float32", layout="contiguous"):
        rng = np.random.default_rng(0)
        self.arrays = [inputs.arrange(inputs.values(rng, shape, dtype), layout) for shape in shapes]
        self.x = self.arrays[0]
        self.shape = (shapes[0][0], sum(shape[1] for shape in shapes), *shapes[0][2:])
        self.run = partial(cann_ops.pack, self.arrays, 1)

    def bytes_read(self, result):
        return result.nbytes

    def scratch_allowed(self, result):
        return 0


class ToFormat(Case):
    """NCDHW to another layout. For peers, that is `split` with its axes put in `order`."""

    takes_out = False

    def __init__(self, shape, format):
        self.x = inputs.values(np.random.default_rng(0), shape)
        self.tensor, self.format = Tensor.from_numpy(self.x, Format.NCDHW), Format[format]
        if self.format == Format.NDHWC:
            self.split, self.order = self.x, (0, 2, 3, 4, 1)
        else:
            block = 32 // self.x.itemsize
            self.split = self.x.reshape(shape[0], -1, block, *shape[2:])
            self.order = (0, 3, 1, 4, 5, 2)

    def run(self):
        return self.tensor.to_format(self.format).numpy()

    def scratch_allowed(self, result):
        return 0
