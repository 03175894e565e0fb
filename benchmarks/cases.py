"""One class for each kind of job. An instance holds seeded inputs and makes our call on them.

Attributes always have channels-first shapes, whatever their memory layout, so a peer needs to
know of one convention only.
"""

import math
from functools import partial

import numpy as np

import cann_ops
from benchmarks import inputs
from cann_ops import Format, Tensor

OFFSET_DEVIATION = 2
# Largest difference between two right answers, as a share of the largest value. A float32
# coordinate near 2000 is itself uncertain by 1e-4, and the data is white noise.
TOLERANCE = {"float64": 1e-9, "float32": 1e-3, "float16": 2e-3, "bfloat16": 2e-2}
# The share of elements that may fall on either side of a tie or a kink.
TIES = 1e-3


def as_arrays(result):
    """Return a call's result, one array or several, as a list."""
    return list(result) if isinstance(result, tuple | list) else [result]


def nbytes(arrays):
    return sum(array.nbytes for array in arrays)


class Case:
    """A job to time. Subclasses set `x` and `run`, which is our call with its arguments bound."""

    takes_out = True
    channels_last = False
    tolerance = 0
    outliers = 0
    unit = "output element"

    def channels_first(self, result):
        """Return our result in the shape that peers give theirs."""
        return np.moveaxis(result, -1, 1) if self.channels_last else result

    def as_given(self, array):
        """Return a channels-first attribute in the shape that our call takes."""
        return np.moveaxis(array, 1, -1) if self.channels_last else array

    def bytes_read(self, result):
        return self.x.nbytes

    def scratch_allowed(self, result):
        """Bytes that a call may use beyond its result and each thread's own buffers."""
        return self.x.nbytes

    def work(self, result):
        """How many of `unit` a call does."""
        return sum(array.size for array in as_arrays(result))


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


class DeformConv(Case):
    """A modulated deformable layer with "same" padding, its weights packed beforehand."""

    unit = "multiply-add"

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
    unit = DeformConv.unit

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


class Warp(Case):
    """A turn, or with `field` a smooth displacement. `x` has a channel axis only if asked."""

    def __init__(
        self, shape, channels=None, field=False, labels=0, dtype="float32", layout="contiguous"
    ):
        rng = np.random.default_rng(0)
        if labels:
            x = inputs.label_map(rng, shape, labels)
        else:
            x = inputs.values(rng, (channels, *shape) if channels else shape, dtype)
        # Libraries treat the outermost pixel differently. They agree if it is empty.
        for axis in range(-len(shape), 0):
            np.moveaxis(x, axis, 0)[[0, -1]] = 0
        self.x = inputs.arrange(x, layout, channel_axis=0)
        self.shape, self.labels = shape, labels
        self.matrix = None if field else inputs.rotation(shape)
        self.displacement = inputs.smooth_displacement(rng, shape) if field else None
        self.channels_last = layout == "channels-last"
        # Peers truncate integers, or blend them in fixed point.
        self.tolerance = 0 if labels else TOLERANCE.get(dtype, 0.02)
        self.outliers = TIES if labels else 0
        self.run = partial(
            cann_ops.warp,
            np.moveaxis(self.x, 0, -1) if self.channels_last else self.x,
            matrix=self.matrix,
            displacement=self.displacement,
            mode="label" if labels else "bilinear",
            channels_last=self.channels_last,
        )

    def channels_first(self, result):
        return np.moveaxis(result, -1, 0) if self.channels_last else result

    def bytes_read(self, result):
        return self.x.nbytes + (0 if self.displacement is None else self.displacement.nbytes)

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
