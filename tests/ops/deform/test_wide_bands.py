"""Bands with too many channels for one panel of the matrix product.

A band is the channels that share their offsets and their weight group. Each test also checks that
its band was split, so that a change of block sizes cannot leave the split untested.
"""

from unittest import mock

import numpy as np
import pytest

import cann_ops
from cann_ops._core import kernels
from tests.cases import covering
from tests.ops.calls import Deform, DeformBackward, DeformLayer
from tests.support import BFLOAT16

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("level")]

# Neither width has a divisor that the backward pass would take as a narrower band.
wide_bands = pytest.mark.parametrize(
    ("band", "groups", "offset_groups", "dtype"),
    [
        (289, 1, 1, np.float32),
        (289, 2, 1, np.float16),
        (289, 1, 2, BFLOAT16),
        (601, 2, 2, np.float64),
    ],
)
strides = pytest.mark.parametrize("stride", [1, 5], ids=["repacked", "in place"])


def shape_of(band, groups, offset_groups):
    return 2, band * max(groups, offset_groups), 6, 7


def forward_splits(band):
    """Tell from the rounding: each panel's products are summed from 0 before they are added.

    In float32, 2**24 absorbs two ones that are added singly, but not their sum.
    """
    x = np.zeros((1, band, 1, 1), np.float32)
    x[0, 0], x[0, -2:] = 2**24, 1
    offset = np.zeros((1, 2, 1, 1), np.float32)
    return cann_ops.deform_conv2d(x, offset, np.ones_like(x)).item() == 2**24 + 2


def test_a_narrow_band_is_not_split():
    assert not forward_splits(64)


@covering(wide_bands, strides, make=[Deform, DeformLayer])
def test_forward(make, band, groups, offset_groups, dtype, stride, threads):
    threads(3)
    assert forward_splits(band)
    shape = shape_of(band, groups, offset_groups)
    make(shape, 18, (2, 2), dtype, groups, offset_groups, stride=stride).verify()


def verify_backward(call):
    """Return the (bands, panels of a band) that each of the two passes with weights was given."""
    module = kernels.deform_backward
    with (
        mock.patch.object(module, "offset_gradients", wraps=module.offset_gradients) as offsets,
        mock.patch.object(module, "input_gradient", wraps=module.input_gradient) as inputs,
    ):
        call.verify()
    return [{c.args[4].shape[0:3:2] for c in spy.call_args_list} for spy in (offsets, inputs)]


@covering(wide_bands, strides)
def test_backward(band, groups, offset_groups, dtype, stride, threads):
    threads(3)
    shape = shape_of(band, groups, offset_groups)
    call = DeformBackward(shape, 18, (2, 2), dtype, groups, offset_groups, stride=stride)
    offsets, inputs = verify_backward(call)
    [(bands, panels)] = inputs
    assert bands == shape[1] // band and panels > 1
    # Channels-first input that is read in place is vectorised over pixels, in a single panel.
    assert offsets == (inputs if stride == 1 else inputs | {(bands, 1)})


@strides
def test_backward_splits_shared_channels_into_narrower_bands(stride, threads):
    threads(3)
    call = DeformBackward((2, 640, 6, 7), 18, (2, 2), offset_groups=2, stride=stride)
    assert {bands for packings in verify_backward(call) for bands, _ in packings} == {640 // 32}
