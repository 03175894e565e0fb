"""Calls that CANN's sources treat in another way, as the manual's table of differences says."""

import numpy as np
import pytest

from cann_ops import DataType, Tensor, acl, tensor_util


def ones(*shape):
    return Tensor.full(shape, 1, DataType.FLOAT)


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({}, 0),
        ({"with_bias": True}, 161001),
        ({"weight": ones(5, 18)}, 561002),
        ({"padding": [1, 1, 1, 1]}, 561002),
    ],
)
def test_deformable_convolution_checks_what_cann_never_reads(changes, status):
    tensors = dict(x=ones(1, 4, 4, 2), offset=ones(1, 4, 4, 18), weight=ones(5, 3, 3, 2))
    unused = dict(mask=None, bias=None, offset_output=None, modulated=False, with_bias=False)
    window = dict(kernel_size=[3, 3], stride=[1, 1], padding=[1, 1], dilation=[1, 1])
    arguments = tensors | unused | window | dict(groups=1, deformable_groups=1, y=ones(1, 4, 4, 5))
    assert acl.aclnnDeformableConv2dV2GetWorkspaceSize(**arguments | changes)[2] == status


@pytest.mark.parametrize(("dtype", "value"), [(DataType.DOUBLE, 0.1), (DataType.INT32, 2**24 + 1)])
def test_a_fill_is_not_rounded_to_float32_first(dtype, value):
    tensor = Tensor.full((1,), 0, dtype)
    assert tensor_util.fill_vector([1], tensor, value).numpy().item() == value
    tensor_util.process_empty_tensor_with_value(tensor, value)
    assert tensor.numpy().item() == value


@pytest.mark.parametrize("value", [0.5, 2**40])
def test_a_scalar_fill_is_not_cut_to_an_int(value):
    assert tensor_util.fill_scalar(1, value).numpy().item() == value


def test_a_failed_overwrite_raises():
    with pytest.raises(ValueError, match="writable"):
        tensor_util.process_empty_tensor_with_value(Tensor(bytes(4), (1,), np.float32), 0)
