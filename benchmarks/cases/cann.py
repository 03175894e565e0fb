"""Jobs in CANN's own forms, which no peer has: aclnn's two phases, and blocked layouts."""

import math
from importlib import import_module

import numpy as np

import cann_ops
from benchmarks.cases.base import OFFSET_DEVIATION, Case, nbytes
from benchmarks.helpers import inputs
from cann_ops import Format, Tensor


class Aclnn(Case):
    """Both phases of an operator and a wait. `call` takes this case and a shape, and gives the
    arguments of phase 1. The workspace and the outputs are made beforehand.
    """

    takes_out = False

    def __init__(self, operator, call, shape):
        self.acl = import_module("cann_ops.acl")
        self.plan = getattr(self.acl, f"aclnn{operator}GetWorkspaceSize")
        self.launch = getattr(self.acl, f"aclnn{operator}")
        self.rng, self.inputs, self.outputs = np.random.default_rng(0), [], []
        self.arguments, self.x = call(self, shape), self.inputs[0]
        self.check(self.acl.aclrtSetDevice(0))
        size, _, status = self.plan(*self.arguments)
        self.check(status)
        self.workspace = np.ones(size, np.uint8)

    def check(self, status):
        if status:
            raise ValueError(self.acl.aclGetRecentErrMsg())

    def given(self, array):
        self.inputs.append(array)
        return Tensor.from_numpy(array)

    def noise(self, *shape, scale=1):
        return self.given(inputs.values(self.rng, shape) * scale)

    def room(self, *shape):
        self.outputs.append(np.ones(shape, np.float32))
        return Tensor.from_numpy(self.outputs[-1])

    def rooms_like(self, *tensors):
        return [self.room(*tensor.view_shape) for tensor in tensors]

    def run(self):
        size, executor, _ = self.plan(*self.arguments)
        self.check(self.launch(self.workspace, size, executor, None))
        self.check(self.acl.aclrtSynchronizeStream(None))
        return self.outputs

    def bytes_read(self, result):
        return nbytes(self.inputs)

    def scratch_allowed(self, result):
        return 0


# Each window is 3x3, with a stride, a padding and a dilation of 1.
PAIRS, QUADS = [(3, 3), *[(1, 1)] * 3], [(3, 3), *[(1, 1, 1, 1)] * 3]
BILINEAR = 0, 0, False


def columns_of(shape):
    return shape[0], 9 * shape[1], shape[2] * shape[3]


def im2_col(case, shape):
    return case.noise(*shape), 3, 3, *[1] * 6, case.room(*columns_of(shape))


def im2col(case, shape):
    return case.noise(*shape), *PAIRS, case.room(*columns_of(shape))


def col2im(case, shape):
    return case.noise(*columns_of(shape)), shape[2:], *PAIRS, case.room(*shape)


def sampled(case, shape):
    return case.noise(*shape), case.given(inputs.smooth_grid(case.rng, shape[0], shape[2:]))


def sample(case, shape):
    return *sampled(case, shape), *BILINEAR, case.room(*shape)


def sample_backward(case, shape):
    primals = sampled(case, shape)
    return case.noise(*shape), *primals, *BILINEAR, (True, True), *case.rooms_like(*primals)


def official_layer(case, shape):
    batch, channels, *size = shape
    x, weight = case.noise(*shape), case.noise(channels, channels, 3, 3)
    return x, weight, case.noise(batch, 27, *size, scale=OFFSET_DEVIATION), case.noise(channels)


def deform(case, shape):
    return *official_layer(case, shape), *QUADS, 1, 1, True, case.room(*shape), None


def deform_backward(case, shape):
    x, weight, offset, _ = primals = official_layer(case, shape)
    samples = Tensor.from_numpy(np.empty((*shape[:2], 3 * shape[2], 3 * shape[3]), np.float32))
    sources = x, case.noise(*shape), samples, weight, offset
    return *sources, *QUADS, 1, 1, True, *case.rooms_like(*primals)


def v2_layer(case, shape):
    """The shape has its channels last."""
    *pixels, channels = shape
    x, offset = case.noise(*shape), case.noise(*pixels, 18, scale=OFFSET_DEVIATION)
    mask, weight = case.noise(*pixels, 9), case.noise(channels, 3, 3, channels)
    return x, offset, mask, weight, case.noise(channels)


def deform_v2(case, shape):
    results = case.room(*shape), case.room(shape[0], shape[1] * shape[2], 9, shape[3])
    return *v2_layer(case, shape), *PAIRS, 1, 1, True, True, *results


def deform_v2_backward(case, shape):
    x, offset, mask, weight, bias = v2_layer(case, shape)
    primals = x, weight, bias, offset, mask
    return *primals, case.noise(*shape), *PAIRS, 1, 1, True, True, *case.rooms_like(*primals)


def affine_grid(case, shape):
    dims = len(shape) - 2
    return case.noise(shape[0], dims, dims + 1), shape, False, case.room(shape[0], *shape[2:], dims)


def attended(case, sides):
    """As in an encoder with 8 heads of 32 channels, but with scattered points."""
    areas = np.square(sides)
    points = 1, int(areas.sum()), 8, len(sides), 4
    value = case.noise(*points[:3], 32)
    levels = map(Tensor.from_numpy, (np.column_stack([sides, sides]), areas.cumsum() - areas))
    locations = case.given(case.rng.random((*points, 2), np.float32))
    return value, *levels, locations, case.noise(*points)


def attention(case, sides):
    return *(sources := attended(case, sides)), case.room(*sources[0].view_shape[:2], 256)


def attention_backward(case, sides):
    value, *_, locations, weights = sources = attended(case, sides)
    incoming = case.noise(*value.view_shape[:2], 256)
    return *sources, incoming, *case.rooms_like(value, locations, weights)


def pack(case, shape):
    return case.noise(*shape), case.noise(*shape), 1, case.room(shape[0], 2 * shape[1], *shape[2:])


def cat(case, shape):
    *members, axis, out = pack(case, shape)
    return members, axis, out


def stack(case, shape):
    return [case.noise(*shape) for _ in range(4)], -1, case.room(*shape, 4)


class DeformColumns(Case):
    """`deform_conv2d` with channels last, which also writes its columns."""

    takes_out = False

    def __init__(self, shape):
        rng, (*pixels, channels) = np.random.default_rng(0), shape
        self.x, self.offset = inputs.values(rng, shape), inputs.values(rng, (*pixels, 18))
        self.offset *= OFFSET_DEVIATION
        self.weight = inputs.values(rng, (channels, 3, 3, channels))
        self.columns = np.ones((shape[0], math.prod(shape[1:3]), 9, channels), np.float32)

    def run(self):
        options = {"padding": 1, "channels_last": True, "columns_out": self.columns}
        return cann_ops.deform_conv2d(self.x, self.offset, self.weight, **options), self.columns


class Blocking(Case):
    """float16 from a plain format to a blocked one, or `back`."""

    takes_out = False

    def __init__(self, shape, plain, blocked, back=False, **options):
        tensor = Tensor.from_numpy(
            inputs.values(np.random.default_rng(0), shape, "float16"), Format[plain]
        )
        self.tensor, self.format, self.options = tensor, Format[blocked], options
        if back:
            self.tensor, self.format = tensor.to_format(self.format, **options), Format[plain]
        self.x = self.tensor.numpy()

    def run(self):
        return self.tensor.to_format(self.format, **self.options).numpy()

    def scratch_allowed(self, result):
        return result.nbytes if self.options else 0
