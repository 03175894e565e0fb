"""The two gradient calls, against the float64 reference on an image that is padded beforehand."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cann_ops.tensor import Format, Tensor
from tests import reference
from tests.acl.calls import output, run, strided
from tests.support import FLOATS, assert_close, fractions, largest, random

pytestmark = pytest.mark.usefixtures("stream", "level")

KERNEL, SIZE = (3, 2), (6, 7)
LAYERS = {
    "stride": st.tuples(st.integers(1, 2), st.integers(1, 3)),
    "dilation": st.tuples(st.integers(1, 2), st.integers(1, 2)),
    "groups": st.tuples(st.integers(1, 3), st.integers(1, 3)),
    "band": st.sampled_from([1, 5, 16]),
    "tensor": st.sampled_from([strided, Tensor.from_numpy]),
}


def layer(stride, sides, dilation, groups, band, dtype, modulated=True):
    """Channels first: the arrays, the incoming gradient, and the gradients."""
    rng, channels, taps = np.random.default_rng(0), band * math.lcm(*groups), groups[1] * 6
    x = random(rng, (2, channels, *SIZE), dtype)
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), *sides])
    size = reference.window_counts(padded.shape[2:], KERNEL, stride, 0, dilation)
    offset = (fractions(rng, (2, 2 * taps, *size), -2, 2, 8) + 1 / 16).astype(dtype)
    mask = fractions(rng, (2, taps, *size), 0, 1, 4).astype(dtype) if modulated else None
    weight = random(rng, (2 * groups[0], channels // groups[0], *KERNEL), dtype)
    bias, incoming = random(rng, len(weight), dtype), random(rng, (2, len(weight), *size), dtype)
    exact = reference.deform_conv2d_backward(
        incoming, padded, offset, weight, bias, stride, 0, dilation, mask
    )
    inside = [slice(before, before + n) for (before, _), n in zip(sides, SIZE, strict=True)]
    return (x, offset, weight, bias, mask), incoming, exact._replace(x=exact.x[..., *inside])


def assert_gradients(tensors, expected):
    for tensor, exact in zip(tensors, expected, strict=True):
        assert_close(tensor.numpy(), exact, 1e-5 * largest(exact))


@given(**LAYERS, padding=st.tuples(*[st.integers(0, 3)] * 4), dtype=st.sampled_from(FLOATS[:3]))
def test_the_official_gradient(stride, dilation, groups, band, tensor, padding, dtype):
    sides = padding[:2], padding[2:]
    (x, offset, weight, _, mask), incoming, exact = layer(
        stride, sides, dilation, groups, band, dtype
    )

    def blocks(pairs, masks):
        return np.concatenate([pairs[:, 1::2], pairs[:, ::2], masks], 1)

    spread = np.zeros((*x.shape[:2], *np.multiply(incoming.shape[2:], KERNEL)), dtype)
    inputs = [tensor(a, Format.NCHW) for a in (x, incoming, spread, weight, blocks(offset, mask))]
    expected = exact.x, exact.weight, blocks(exact.offset, exact.mask), exact.bias
    results = [output(a.shape, dtype, Format.NCHW if a.ndim > 1 else Format.ND) for a in expected]
    window = KERNEL, (1, 1, *stride), padding, (1, 1, *dilation)
    run("aclnnDeformableConv2dBackward", *inputs, *window, *groups, True, *results)
    assert_gradients(results, expected)


@given(**LAYERS, optional=st.booleans(), dtype=st.sampled_from(["f4", "f2"]))
def test_the_gradient_of_v2(stride, dilation, groups, band, tensor, optional, dtype):
    arrays, incoming, exact = layer(
        stride, [(1, 1), (2, 2)], dilation, groups, band, dtype, optional
    )

    def last(array):
        return np.moveaxis(array, 1, -1) if array.ndim > 1 else array

    x, offset, weight, bias, mask = (a if a is None else tensor(last(a)) for a in arrays)
    planar = np.stack([last(exact.offset)[..., axis::2] for axis in (0, 1)], 3)
    planar = planar.reshape(*planar.shape[:4], -1, KERNEL[1])
    expected = [last(exact.x), last(exact.weight), exact.bias, planar]
    expected += [last(exact.mask)] if optional else []
    results = [output(array.shape, dtype) for array in expected]
    window = KERNEL, stride, (1, 2), dilation
    inputs = x, weight, bias, offset, mask, tensor(last(incoming))
    given = results + [None] * (not optional)
    run("aclnnDeformableConv2dGradV2", *inputs, *window, *groups, optional, True, *given)
    assert_gradients(results, expected)
