"""Short forms of the call sequences that the tests repeat."""

import numpy as np

from cann_ops import acl
from cann_ops.tensor import Format, Tensor
from tests.support import assert_nothing_written_around, place, poisoned

NULLPTR, INVALID, TILING, INNER_NULLPTR = 161001, 161002, 561002, 561103


def malloc(size):
    address, status = acl.aclrtMalloc(size, acl.ACL_MEM_MALLOC_HUGE_FIRST)
    assert status == 0, acl.aclGetRecentErrMsg()
    return address


def upload(array, format=Format.ND):
    """Return a tensor in new device memory."""
    size = array.nbytes
    address = malloc(size)
    assert acl.aclrtMemcpy(address, size, array, size, acl.ACL_MEMCPY_HOST_TO_DEVICE) == 0
    return acl.aclCreateTensor(array.shape, array.dtype, None, 0, format, array.shape, address)


def address_of(tensor):
    return acl.aclGetRawTensorAddr(tensor)[0]


def strided(array, format=Format.ND):
    """Return a tensor with gaps along every axis."""
    return Tensor.from_numpy(place(array, steps=2), format)


def output(shape, dtype=np.float32, format=Format.ND):
    return strided(poisoned(shape, dtype), format)


def described(*shape, dtype=acl.ACL_FLOAT, format=Format.ND):
    """Return a tensor without data, so that a phase 1 which read any would fail."""
    return acl.aclCreateTensor(shape, dtype, None, 0, format, shape, None)


def plan(operator, *arguments, **keywords):
    return getattr(acl, f"{operator}GetWorkspaceSize")(*arguments, **keywords)


def run(operator, *arguments):
    """Run both phases with a dirty, misaligned workspace of the exact size, and return that."""
    size, executor, status = plan(operator, *arguments)
    assert status == 0, acl.aclGetRecentErrMsg()
    workspace = place(poisoned((size,), np.uint8), shift=1)
    assert getattr(acl, operator)(workspace, size, executor, None) == 0, acl.aclGetRecentErrMsg()
    assert acl.aclrtSynchronizeStream(None) == 0, acl.aclGetRecentErrMsg()
    used = workspace.copy()
    assert_nothing_written_around(workspace)
    return used
