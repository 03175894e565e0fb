"""Queues, executors, workspaces, and every way to misuse them."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

from cann_ops import acl, get_num_threads
from cann_ops.acl._device import device
from cann_ops.ops import _pack
from cann_ops.tensor import Tensor
from tests.acl.calls import INNER_NULLPTR, INVALID, NULLPTR, address_of, described, malloc, upload
from tests.support import needs_fork, run_python

KIND = acl.ACL_MEMCPY_DEFAULT


class Doubling:
    """A planned concatenation of [1, 2, 3] with itself, whose cast needs a workspace."""

    def __init__(self):
        self.x = upload(np.array([1, 2, 3], np.float32))
        self.out = upload(np.zeros(6, np.float64))
        self.size, self.executor, _ = acl.aclnnCatGetWorkspaceSize([self.x, self.x], 0, self.out)
        self.workspace = malloc(self.size)

    def launch(self, stream):
        return acl.aclnnCat(self.workspace, self.size, self.executor, stream)

    @property
    def done(self):
        return self.out.numpy().tolist() == [1, 2, 3, 1, 2, 3]


@pytest.fixture
def job(stream):
    return Doubling()


def test_work_is_queued_and_runs_in_order(stream, release, job):
    source, host = np.zeros(3, np.float32), np.zeros(6)
    assert acl.aclrtMemcpyAsync(address_of(job.x), 12, source, 12, KIND, stream) == 0
    assert job.launch(stream) == 0
    assert acl.aclrtMemcpyAsync(host, 48, address_of(job.out), 48, KIND, stream) == 0
    source[:] = [4, 5, 6]

    # Neither a plain copy nor another stream waits for this one.
    seen = np.ones(6)
    assert acl.aclrtMemcpy(seen, 48, address_of(job.out), 48, KIND) == 0
    assert acl.aclrtSynchronizeStream(None) == 0
    assert not seen.any()

    release()
    assert acl.aclrtSynchronizeStream(stream) == 0
    assert_array_equal(host, [4, 5, 6, 4, 5, 6])


def test_queued_work_outlives_everything_it_uses(stream, release, job):
    assert job.launch(stream) == 0
    for address in (address_of(job.x), address_of(job.out), job.workspace):
        assert acl.aclrtFree(address) == 0
    assert acl.aclDestroyTensor(job.x) == 0
    memory = weakref.ref(job.x.numpy().base)
    del job.x
    gc.collect()
    assert memory() is not None

    release()
    assert acl.aclrtDestroyStream(stream) == 0
    assert job.done
    assert memory() is None


@pytest.mark.parametrize(("error", "status"), [(RuntimeError, 507015), (MemoryError, 207001)])
def test_a_failure_shows_at_the_next_synchronize(stream, job, monkeypatch, error, status):
    def fail(*arguments):
        raise error("broken kernel")

    monkeypatch.setattr(_pack, "run", fail)
    later = bytearray(2)
    assert job.launch(stream) == 0
    assert acl.aclrtMemcpyAsync(later, 2, b"ok", 2, KIND, stream) == 0
    assert acl.aclrtSynchronizeStream(stream) == status
    assert "aclnnCat failed" in acl.aclGetRecentErrMsg()
    assert (later, acl.aclrtSynchronizeStream(stream)) == (b"ok", 0)


def test_work_keeps_the_thread_limit_of_its_launch(stream, release):
    counts = []
    for limit in 1, 3:
        with threadpool_limits(limit):
            device.enqueue(stream, "count", lambda: counts.append(get_num_threads()))
            counts.insert(0, get_num_threads())
    release()
    assert acl.aclrtSynchronizeStream(stream) == 0
    assert counts[2:] == counts[1::-1] and counts[2] == 1


def test_the_device_waits_for_every_stream(stream, release, job):
    other = Doubling()
    assert job.launch(stream) == other.launch(None) == 0
    threading.Timer(0.05, release).start()
    assert acl.aclrtSynchronizeDevice() == 0 and job.done and other.done


def test_a_destroyed_stream_is_refused(stream, job):
    assert acl.aclrtDestroyStream(stream) == 0
    assert acl.aclrtDestroyStream(stream) == acl.aclrtSynchronizeStream(stream) == 107003
    assert acl.aclrtMemcpyAsync(bytearray(1), 1, b"x", 1, KIND, stream) == 107003
    assert job.launch(stream) == 361001


def test_an_executor_is_single_use(stream, job):
    assert [job.launch(stream), job.launch(stream)] == [0, INVALID]
    assert acl.aclSetAclOpExecutorRepeatable(job.executor) == INVALID
    assert acl.aclDestroyAclOpExecutor(job.executor) == INVALID


def test_a_repeatable_executor_reads_new_data_until_it_is_destroyed(stream, job):
    assert acl.aclSetAclOpExecutorRepeatable(job.executor) == 0
    for value in (4, 5):
        job.x.numpy()[:] = value
        assert job.launch(stream) == acl.aclrtSynchronizeStream(stream) == 0
        assert_array_equal(job.out, [value] * 6)
    assert acl.aclDestroyAclOpExecutor(job.executor) == 0
    assert job.launch(stream) == INVALID
    assert acl.aclSetAclOpExecutorRepeatable(None) == INNER_NULLPTR
    assert acl.aclDestroyAclOpExecutor(None) == INNER_NULLPTR


def test_a_refused_launch_leaves_the_executor_usable(stream, job):
    size, executor = job.size, job.executor
    assert acl.aclnnCat(job.workspace, size, None, stream) == NULLPTR
    assert acl.aclnnCat(None, size, executor, stream) == NULLPTR
    assert acl.aclnnCat(None, 0, executor, stream) == INVALID
    assert acl.aclnnCat(job.workspace, size - 1, executor, stream) == INVALID
    assert acl.aclnnCat(malloc(size - 1), size, executor, stream) == INVALID
    assert acl.aclnnCat(12345, size, executor, stream) == INVALID
    assert acl.aclnnCat(bytes(size), size, executor, stream) == INVALID
    assert acl.aclnnStack(job.workspace, size, executor, stream) == INVALID
    assert acl.aclrtSynchronizeStream(stream) == 0
    assert not job.out.numpy().any()
    assert job.launch(stream) == acl.aclrtSynchronizeStream(stream) == 0
    assert job.done


def test_a_workspace_over_a_tensor_is_refused(stream):
    x = upload(np.zeros(1000, np.float64))
    first = Tensor.from_numpy(x.numpy()[:1])
    size, executor, _ = acl.aclnnCatGetWorkspaceSize([first], 0, Tensor.full([1], 0, "f4"))
    assert acl.aclnnCat(address_of(x), size, executor, stream) == INVALID
    assert "overlaps tensors[0]" in acl.aclGetRecentErrMsg()


def test_a_launch_on_freed_or_absent_memory_is_refused(stream, job):
    assert acl.aclrtFree(address_of(job.x)) == 0
    assert job.launch(stream) == INVALID
    assert "freed" in acl.aclGetRecentErrMsg()

    size, executor, _ = acl.aclnnCatGetWorkspaceSize([described(2)], 0, described(2))
    assert acl.aclnnCat(bytearray(size), size, executor, stream) == NULLPTR


def test_threads_share_a_stream_and_only_one_spends_an_executor(stream, job):
    def work(_):
        assert acl.aclrtSetDevice(0) == 0
        own, shared = Doubling(), job.launch(stream)
        assert own.launch(stream) == acl.aclrtSynchronizeStream(stream) == 0
        assert own.done
        assert acl.aclrtResetDevice(0) == 0
        return shared

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(work, range(64))) == [0] + [INVALID] * 63


BUSY = """
import os, sys, threading
import numpy as np
from cann_ops import acl
from cann_ops.acl._device import device
from cann_ops.tensor import Tensor

def launch(out, stream):
    x = Tensor.from_numpy(np.arange(2**18, dtype=np.float32))
    size, executor, _ = acl.aclnnPackV2GetWorkspaceSize(x, x, 0, Tensor.from_numpy(out))
    return acl.aclnnPackV2(bytearray(size), size, executor, stream)

acl.aclrtSetDevice(0)
stream, _ = acl.aclrtCreateStream()
"""


def test_exit_finishes_the_work_of_a_busy_stream(tmp_path):
    script = """
# The gate opens only once the interpreter has begun to shut down.
ending = threading.Event()
threading._register_atexit(ending.set)
device.enqueue(stream, "gate", ending.wait)
for row in np.memmap(sys.argv[1], np.float32, "w+", shape=(8, 2**19)):
    assert launch(row, stream) == 0
"""
    run_python("-c", BUSY + script, str(tmp_path / "out.bin"))
    written = np.fromfile(tmp_path / "out.bin", np.float32)
    assert_array_equal(written, np.tile(np.arange(2**18), 16))


@needs_fork
def test_a_forked_child_is_refused_its_parents_stream_and_makes_its_own():
    script = """
out = np.zeros(2**19, np.float32)
gate = threading.Event()
for queue in (stream, None):
    assert launch(out.copy(), queue) == acl.aclrtSynchronizeStream(queue) == 0
    device.enqueue(queue, "gate", gate.wait)
address, _ = acl.aclrtMalloc(4, 0)

if os.fork() == 0:
    print(acl.aclrtSynchronizeStream(stream), launch(out, stream), acl.aclrtDestroyStream(stream))
    for queue in (acl.aclrtCreateStream()[0], None):
        out[:] = 0
        print(launch(out, queue), acl.aclrtSynchronizeStream(queue), int(out[-1]))
    print(acl.aclrtFree(address))
    sys.exit()

child_status = os.wait()[1]
gate.set()
print(child_status, launch(out, stream), acl.aclrtResetDevice(0), int(out[-1]))
"""
    assert run_python("-c", BUSY + script).splitlines() == [
        "107003 361001 107003",
        "0 0 262143",
        "0 107003 262143",  # for the work that was queued before the fork
        "0",
        "0 0 0 262143",
    ]
