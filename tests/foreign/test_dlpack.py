"""The lifetime of memory that goes through DLPack, and the capsules that are refused."""

import ctypes
import weakref

import ml_dtypes
import numpy as np
import pytest

from cann_ops import DataType, Tensor
from cann_ops._foreign.dlpack import _content, _description

types = pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
versions = pytest.mark.parametrize("version", [None, (1, 0)], ids=["legacy", "versioned"])


class Holding:
    def __init__(self, capsule):
        self.capsule = capsule

    def __dlpack__(self, stream=None):
        return self.capsule


def export(dtype, version):
    """A producer, and a weak reference to the array that owns its memory."""
    owner = np.arange(4).astype(dtype)
    return Holding(Tensor.from_numpy(owner).__dlpack__(max_version=version)), weakref.ref(owner)


@types
@versions
def test_memory_lives_exactly_as_long_as_the_tensor(dtype, version):
    producer, owner = export(dtype, version)
    tensor = Tensor.from_dlpack(producer)
    with pytest.raises(BufferError, match="unused"):
        Tensor.from_dlpack(producer)
    del producer
    assert tensor.numpy().dtype == dtype
    assert np.shares_memory(tensor.numpy(), owner())
    del tensor
    assert owner() is None


@types
@versions
def test_another_device_is_refused_and_its_memory_released(dtype, version):
    producer, owner = export(dtype, version)
    _description(producer.capsule).device_type = 2
    with pytest.raises(BufferError, match=r"Holding.*device type 2; copy it to the CPU"):
        Tensor.from_dlpack(producer)
    del producer
    assert owner() is None


def test_a_later_major_version_is_refused():
    producer, _ = export(ml_dtypes.bfloat16, (1, 0))
    ctypes.c_uint32.from_address(_content(producer.capsule, b"dltensor_versioned")).value = 2
    with pytest.raises(BufferError, match="version 2"):
        Tensor.from_dlpack(producer)


def test_read_only_stays_read_only():
    tensor = Tensor.from_dlpack(Tensor(bytes(4), (2,), DataType.BF16))
    assert tensor.dtype == DataType.BF16
    assert not tensor.numpy().flags.writeable


def test_a_copy_can_be_asked_for():
    tensor = Tensor.full((2,), 3, DataType.BF16)
    copy = Tensor.from_dlpack(Holding(tensor.__dlpack__(max_version=(1, 0), copy=True))).numpy()
    assert copy.tolist() == [3, 3]
    assert not np.shares_memory(copy, tensor.numpy())
