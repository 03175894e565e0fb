"""Run im2col through CANN's calls, in the steps that an aclnn C++ program takes."""

import sys

import numpy as np

from cann_ops import acl

DEVICE = 0


def check(status):
    if status != acl.ACL_SUCCESS:
        sys.exit(f"status {status}: {acl.aclGetRecentErrMsg()}")


def upload(host):
    """Copy a float32 array to the device; return its address and a tensor over it."""
    address, status = acl.aclrtMalloc(host.nbytes, acl.ACL_MEM_MALLOC_HUGE_FIRST)
    check(status)
    check(acl.aclrtMemcpy(address, host.nbytes, host, host.nbytes, acl.ACL_MEMCPY_HOST_TO_DEVICE))
    strides = [step // host.itemsize for step in host.strides]
    tensor = acl.aclCreateTensor(
        host.shape, acl.ACL_FLOAT, strides, 0, acl.ACL_FORMAT_ND, host.shape, address
    )
    return address, tensor


def main():
    check(acl.aclInit(None))
    check(acl.aclrtSetDevice(DEVICE))
    stream, status = acl.aclrtCreateStream()
    check(status)

    n, c, h, w = 1, 3, 4, 4
    kernel, stride, pad, dilation = 2, 1, 0, 1
    window = dilation * (kernel - 1) + 1
    out_h, out_w = ((size + 2 * pad - window) // stride + 1 for size in (h, w))

    image = (np.arange(n * c * h * w, dtype=np.float32) % 10).reshape(n, c, h, w)
    columns = np.zeros((n, c * kernel * kernel, out_h * out_w), np.float32)
    x_address, x = upload(image)
    out_address, out = upload(columns)

    # Phase 1 checks the arguments and sizes the workspace.
    size, executor, status = acl.aclnnIm2ColGetWorkspaceSize(
        x, kernel, kernel, stride, stride, pad, pad, dilation, dilation, out
    )
    check(status)
    workspace = None
    if size > 0:
        workspace, status = acl.aclrtMalloc(size, acl.ACL_MEM_MALLOC_HUGE_FIRST)
        check(status)

    # Phase 2 only queues the work, and aclrtMemcpy does not wait for it.
    check(acl.aclnnIm2Col(workspace, size, executor, stream))
    check(acl.aclrtSynchronizeStream(stream))
    nbytes = columns.nbytes
    check(acl.aclrtMemcpy(columns, nbytes, out_address, nbytes, acl.ACL_MEMCPY_DEVICE_TO_HOST))

    print("shape:", list(columns.shape))
    print("first row:", *columns[0, 0].astype(int))
    print("sum:", int(columns.sum()))

    check(acl.aclDestroyTensor(x))
    check(acl.aclDestroyTensor(out))
    check(acl.aclrtFree(x_address))
    check(acl.aclrtFree(out_address))
    if size > 0:
        check(acl.aclrtFree(workspace))
    check(acl.aclrtDestroyStream(stream))
    check(acl.aclrtResetDevice(DEVICE))
    check(acl.aclFinalize())


if __name__ == "__main__":
    main()
