"""aclnnDeformableConv2d against its definition, written here in its own layout."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from cann_ops.tensor import Format, Tensor
from tests.acl.calls import output, run, strided
from tests.support import FLOATS, POISON, assert_close, fractions, largest, poisoned, random

pytestmark = pytest.mark.usefixtures("stream", "level")


def samples_of(x, offset, kernel, stride, padding, dilation):
    """[N, C, Ho, kh, Wo, kw], with the mask applied."""
    batch, channels, height, width = x.shape
    size = offset.shape[2:]
    blocks = offset.astype(float).reshape(batch, 3, -1, *kernel, *size)
    blocks = blocks.repeat(channels // blocks.shape[2], 2)
    dx, dy, mask = blocks.transpose(1, 0, 2, 5, 3, 6, 4)
    n, c, oh, i, ow, j = np.indices(mask.shape, sparse=True)
    down = oh * stride[0] - padding[0] + i * dilation[0] + dy
    across = ow * stride[1] - padding[2] + j * dilation[1] + dx
    total = 0
    for row, column in itertools.product(*[(np.floor(p), np.floor(p) + 1) for p in (down, across)]):
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        pixel = x.astype(float)[n, c, row.astype(int) % height, column.astype(int) % width]
        total = total + inside * pixel * (1 - abs(down - row)) * (1 - abs(across - column))
    return total * mask


def check(
    shape=(2, 12, 6, 7),
    outputs=6,
    kernel=(3, 2),
    stride=(1, 1),
    padding=(1, 1, 1, 1),
    dilation=(1, 1),
    groups=(1, 1),
    dtype=np.float32,
    format=Format.NCHW,
    optional=True,
    tensor=strided,
):
    rng, (batch, channels, height, width) = np.random.default_rng(0), shape
    padded = height + sum(padding[:2]), width + sum(padding[2:])
    axes = zip(padded, kernel, dilation, stride, strict=True)
    size = [(n - gap * (taps - 1) - 1) // step + 1 for n, taps, gap, step in axes]
    if min(size) < 1:
        assume(False)
    x, bias = random(rng, shape, dtype), random(rng, outputs, dtype)
    weight = random(rng, (outputs, channels // groups[0], *kernel), dtype)
    taps = 3 * groups[1] * math.prod(kernel)
    offset = fractions(rng, (batch, taps, *size), -2, 2, 8).astype(dtype)

    samples = samples_of(x, offset, kernel, stride, padding, dilation)
    exact = np.einsum(
        "ngchiwj,gocij->ngohw",
        samples.reshape(batch, groups[0], -1, *samples.shape[2:]),
        weight.astype(float).reshape(groups[0], -1, *weight.shape[1:]),
    ).reshape(batch, outputs, *size)
    exact += optional * bias.astype(float)[:, None, None]
    samples = samples.reshape(batch, channels, size[0] * kernel[0], size[1] * kernel[1])

    out, deform_out = (tensor(poisoned(a.shape, dtype), format) for a in (exact, samples))
    run(
        "aclnnDeformableConv2d",
        *[tensor(array, format) for array in (x, weight, offset)],
        tensor(bias, Format.ND) if optional else None,
        *(kernel, (1, 1, *stride), padding, (1, 1, *dilation), *groups, True),
        *(out, deform_out if optional else None),
    )
    error = 8 * np.finfo(np.float32).eps * 2 * largest(x)
    assert_close(out.numpy(), exact, error * largest(weight) * math.sqrt(weight[0].size))
    if optional:
        assert_close(deform_out.numpy(), samples, error)


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
@pytest.mark.parametrize("groups", [(1, 1), (2, 3), (3, 2), (1, 12)], ids=str)
@pytest.mark.parametrize("optional", [False, True])
def test_offsets_are_every_dx_then_every_dy_then_every_mask(dtype, groups, optional):
    check(groups=groups, dtype=dtype, optional=optional)


@pytest.mark.parametrize(
    "padding", [(0, 1, 2, 3), (3, 0, 0, 2), (-1, 2, 1, -2), (9, 0, 0, 0)], ids=str
)
@pytest.mark.parametrize("channels", [3, 32])
def test_each_side_has_its_own_padding(padding, channels):
    check((1, channels, 6, 7), padding=padding, stride=(2, 1), dilation=(1, 2), format=Format.ND)


def test_depthwise():
    check((2, 32, 5, 6), 32, groups=(32, 2), padding=(0, 2, 1, 0), tensor=Tensor.from_numpy)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@given(
    size=pairs(1, 9),
    kernel=pairs(1, 3),
    stride=pairs(1, 3),
    dilation=pairs(1, 2),
    padding=st.tuples(*[st.integers(-2, 4)] * 4),
    groups=pairs(1, 3),
    band=st.sampled_from([1, 5, 16]),
    tensor=st.sampled_from([strided, Tensor.from_numpy]),
)
def test_any_layer(size, kernel, stride, dilation, padding, groups, band, tensor):
    shape = 1, band * math.lcm(*groups), *size
    check(shape, 2 * groups[0], kernel, stride, padding, dilation, groups, tensor=tensor)


@pytest.mark.parametrize(("batch", "channels"), [(0, 4), (1, 0)])
def test_empty_inputs_write_nothing(batch, channels):
    x, weight = output((batch, channels, 4, 4)), output((5, channels, 1, 1))
    offset, out = output((batch, 3, 4, 4)), output((batch, 5, 4, 4))
    window = (1, 1), (1,) * 4, (0,) * 4, (1,) * 4
    assert (
        run("aclnnDeformableConv2d", x, weight, offset, None, *window, 1, 1, True, out, None).size
        == 0
    )
    assert set(out.numpy().tobytes()) <= {POISON}
