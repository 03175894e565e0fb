import threading

import pytest

from cann_ops import acl
from cann_ops.acl._device import device


@pytest.fixture
def stream():
    """Set the device for one test, and give it a stream."""
    assert acl.aclrtSetDevice(0) == 0
    acl.aclGetRecentErrMsg()
    yield acl.aclrtCreateStream()[0]
    assert acl.aclrtResetDevice(0) == 0


@pytest.fixture
def release(stream):
    """Hold up `stream` until the test calls the function that this gives."""
    gate = threading.Event()
    device.enqueue(stream, "gate", gate.wait)
    yield gate.set
    gate.set()
