import ctypes
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cann_ops import acl
from cann_ops.tensor import DataType, Format, Tensor
from tests.acl.calls import INVALID, NULLPTR, malloc
from tests.support import run_python

KIND = acl.ACL_MEMCPY_DEFAULT
GETTERS = [getattr(acl, name) for name in acl.__all__ if name.startswith("aclGet")]
GETTERS.remove(acl.aclGetRecentErrMsg)


def in_another_thread(call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


def test_constants_agree_with_the_enums():
    for member in DataType:
        name = "DT_UNDEFINED" if member == DataType.UNDEFINED else member.name
        assert getattr(acl, f"ACL_{name}") == member
    for member in Format:
        prefix = "ACL_" if member == Format.FRACTAL_Z_3D else "ACL_FORMAT_"
        assert getattr(acl, prefix + member.name) == member


def test_only_c_names_are_public():
    assert all(name.startswith(("acl", "ACL")) for name in acl.__all__)


def test_init_and_finalize(tmp_path):
    (tmp_path / "acl.json").write_text("{}")
    script = """
import sys
from cann_ops.acl import aclFinalize, aclInit
print(aclFinalize(), aclFinalize(), aclInit(sys.argv[1] + ".missing"))
print(aclInit(None), aclInit(None), aclFinalize(), aclFinalize())
print(aclInit(sys.argv[1]), aclInit(""))
"""
    printed = run_python("-c", script, str(tmp_path / "acl.json"))
    assert printed.splitlines() == ["0 100037 100003", "0 100002 0 100037", "100000 0"]


def test_the_device_is_counted_and_its_last_reset_releases_everything():
    assert (acl.aclrtSetDevice(1), acl.aclrtResetDevice(-1)) == (107001, 107001)
    assert acl.aclrtResetDevice(0) == 507007
    assert acl.aclrtMalloc(8, 0) == acl.aclrtCreateStream() == (None, 107002)

    assert acl.aclrtSetDevice(0) == acl.aclrtSetDevice(0) == 0
    address, (stream, _) = malloc(8), acl.aclrtCreateStream()
    assert acl.aclrtResetDevice(0) == 0
    assert acl.aclrtMemcpyAsync(address, 8, bytes(8), 8, KIND, stream) == 0
    assert acl.aclrtResetDevice(0) == 0
    assert acl.aclrtSynchronizeStream(stream) == 107002
    assert not [thread for thread in threading.enumerate() if "aclrtStream" in thread.name]

    assert acl.aclrtSetDevice(0) == 0
    assert (acl.aclrtSynchronizeStream(stream), acl.aclrtFree(address)) == (107003, 107000)
    assert acl.aclrtResetDevice(0) == 0


def test_the_device_and_the_messages_belong_to_a_thread(stream):
    assert in_another_thread(lambda: acl.aclrtSynchronizeStream(stream)) == 107002
    assert acl.aclGetRecentErrMsg() is None


def test_messages_come_newest_first_and_once(stream):
    acl.aclrtFree(None)
    acl.aclrtDestroyStream(None)
    assert acl.aclGetRecentErrMsg().splitlines() == [
        "aclrtDestroyStream: stream must not be None",
        "aclrtFree: address must not be None",
    ]
    assert acl.aclGetRecentErrMsg() is None


@pytest.mark.parametrize(
    ("size", "status"),
    [(0, 100000), (-1, 100000), (1.0, 100000), (2**64 - 1, 100000), (2**63, 207001)],
)
def test_malloc_refuses(stream, size, status):
    assert acl.aclrtMalloc(size, 0) == (None, status)


def test_free(stream):
    address, status = acl.aclrtMalloc(np.int64(100), 12345)
    assert (address % 64, status) == (0, 0)
    foreign = np.zeros(4).ctypes.data
    assert [acl.aclrtFree(bad) for bad in (address + 1, foreign, -1)] == [107000] * 3
    assert [acl.aclrtFree(address), acl.aclrtFree(address)] == [0, 107000]


def test_copy_and_set_at_inner_addresses(stream):
    address, host = malloc(8), bytearray(8)
    assert acl.aclrtMemcpy(address, 8, b"abcdefgh", 8, acl.ACL_MEMCPY_DEVICE_TO_HOST) == 0
    assert acl.aclrtMemcpy(address + 1, 7, address, 4, acl.ACL_MEMCPY_DEVICE_TO_DEVICE) == 0
    assert acl.aclrtMemset(address + 6, 2, 0x100 + ord("-"), 1) == 0
    assert acl.aclrtMemcpy(host, 8, address, 8, KIND) == 0
    assert host == b"aabcdf-h"


@pytest.mark.parametrize("queued", [False, True])
def test_a_refused_copy_writes_nothing(stream, queued):
    def copy(*arguments):
        return acl.aclrtMemcpyAsync(*arguments, stream) if queued else acl.aclrtMemcpy(*arguments)

    address, host = malloc(8), np.zeros(16, np.uint8)
    acl.aclrtMemset(address, 8, 1, 8)
    assert copy(None, 0, None, 0, 99) == 0
    assert copy(None, 8, address, 8, KIND) == copy(host, 8, None, 8, KIND) == 100000
    assert copy(host, 0, address, 8, 6) == 100000
    assert copy(host, 0, address, 8, KIND) == copy(host, 7, address, 8, KIND) == 107000
    assert copy(host, 16, address, 9, KIND) == copy(host[:4], 16, address, 8, KIND) == 107000
    assert copy(host, 16, address + 8, 1, KIND) == 107000
    assert copy(host.ctypes.data, 16, address, 8, KIND) == 107000
    assert copy(host[::2], 8, address, 8, KIND) == copy(bytes(8), 8, address, 8, KIND) == 100000
    assert copy(np.zeros(1, object), 8, address, 8, KIND) == 100000
    assert copy(host, 16, address, -1, KIND) == 100000
    assert acl.aclrtSynchronizeStream(stream) == 0
    assert not host.any()


def test_memset_refuses(stream):
    address = malloc(8)
    assert (acl.aclrtMemset(None, 0, 0, 0), acl.aclrtMemset(None, 8, 0, 8)) == (0, 100000)
    assert acl.aclrtMemset(address, 4, 0, 8) == acl.aclrtMemset(address, 9, 0, 9) == 107000


def test_create_and_inspect_a_tensor(stream):
    address = malloc(52)
    acl.aclrtMemcpy(address + 4, 48, np.arange(12, dtype=np.int32), 48, KIND)
    tensor = acl.aclCreateTensor(
        [2, 3], acl.ACL_INT32, [1, 4], 2, acl.ACL_FORMAT_NCHW, [3, 4], address + 4
    )
    assert tensor.numpy().tolist() == [[2, 6, 10], [3, 7, 11]]
    assert {getter.__name__: getter(tensor) for getter in GETTERS} == {
        "aclGetViewShape": ((2, 3), 0),
        "aclGetViewStrides": ((1, 4), 0),
        "aclGetViewOffset": (2, 0),
        "aclGetStorageShape": ((3, 4), 0),
        "aclGetDataType": (acl.ACL_INT32, 0),
        "aclGetFormat": (acl.ACL_FORMAT_NCHW, 0),
        "aclGetRawTensorAddr": (address + 4, 0),
    }
    assert acl.aclrtFree(address) == 0
    assert tensor.numpy().sum() == 39

    assert [acl.aclDestroyTensor(t) for t in (None, tensor, tensor)] == [0, 0, INVALID]
    assert {getter(tensor) for getter in GETTERS} == {(None, INVALID)}
    assert {getter(None) for getter in GETTERS} == {(None, NULLPTR)}


@pytest.mark.parametrize(
    ("dims", "strides", "offset", "storage", "shift"),
    [
        ([5], None, 0, [5], 0),
        ([5], None, 0, None, 0),
        ([4], None, 0, [4], 1),
        ([4], None, 1, [4], 0),
        ([2], [4], 0, None, 0),
        ([2], [-1], 0, [4], 4),
        ([1], None, 0, [1], 16),
    ],
)
def test_a_view_past_its_allocation_is_refused(stream, dims, strides, offset, storage, shift):
    data = malloc(16) + shift
    assert acl.aclCreateTensor(dims, acl.ACL_FLOAT, strides, offset, 2, storage, data) is None
    assert acl.aclGetRecentErrMsg().startswith("aclCreateTensor: ")


def test_a_tensor_without_data_says_so():
    tensor = acl.aclCreateTensor([2, 3], acl.ACL_FLOAT, None, 0, acl.ACL_FORMAT_ND, None, None)
    assert isinstance(tensor, Tensor)
    assert acl.aclGetStorageShape(tensor) == ((2, 3), 0)
    with pytest.raises(ValueError, match="has no data"):
        tensor.contiguous()


@pytest.mark.parametrize("junk", ["text", -(2**70), 1.5, [[]], np.zeros((2, 2)), object()])
def test_junk_gets_a_status_and_a_reason(stream, junk):
    for name in acl.__all__:
        call = getattr(acl, name)
        if callable(call) and (count := len(inspect.signature(call).parameters)):
            result = call(*[junk] * count)
            *outputs, status = result if isinstance(result, tuple) else [result]
            assert (status == 0) == (name == "aclDataTypeSize"), name  # which returns a size
            assert all(value is None for value in outputs)
            assert acl.aclGetRecentErrMsg().startswith(f"{name}: ")


def test_host_memory_is_a_pointer_that_outlives_the_device(stream):
    host, status = acl.aclrtMallocHost(3)
    assert status == host % 64 == acl.aclrtMemcpy(host, 3, b"abc", 3, 0) == 0
    assert acl.aclrtFree(host) == acl.aclrtFreeHost(acl.aclrtMalloc(3, 0)[0]) == 107000
    assert "aclrtFreeHost" in acl.aclGetRecentErrMsg()
    assert acl.aclrtResetDevice(0) == acl.aclrtSetDevice(0) == 0
    assert ctypes.string_at(host, 3) == b"abc"
    assert [acl.aclrtFreeHost(address) for address in (host, host, None)] == [0, 107000, 100000]
    assert acl.aclrtMallocHost(0) == (None, 100000)


def test_each_byte_of_an_allocation_is_found_and_no_other(stream):
    sizes = {
        acl.aclrtMalloc(size, 0)[0]: size for size in [*range(1, 300, 7), 4095, 4096, 4097] * 3
    }
    for address, size in sizes.items():
        statuses = [acl.aclrtMemset(address + at, 1, 0, 1) for at in (-1, 0, size - 1, size)]
        assert statuses == [107000, 0, 0, 107000]


def test_the_size_of_a_type():
    sizes = dict(FLOAT=4, BF16=2, BOOL=1, INT4=1, COMPLEX32=4, COMPLEX128=16, STRING=0, UNDEFINED=0)
    assert {name: acl.aclDataTypeSize(int(DataType[name])) for name in sizes} == sizes
    assert acl.aclDataTypeSize(999) == 0


def test_cat_refuses_types_that_promote_to_complex128():
    members = [Tensor.full([1], 1, dtype) for dtype in ("c8", "f8")]
    assert acl.aclnnCatGetWorkspaceSize(members, 0, Tensor.full([2], 0, "c8"))[2] == 161002
