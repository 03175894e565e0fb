"""Streams under signals, finalizers, forks and the interpreter's exit. Each has its own process."""

import pytest

from tests.cases import scaled
from tests.support import ALARMS, needs_fork, run_python

PROGRAM = f"""{ALARMS}
import atexit, faulthandler, gc, os, random, signal, sys, threading, time
import numpy as np
from cann_ops import acl
from cann_ops.acl._device import device

faulthandler.dump_traceback_later(100, exit=True)
acl.aclrtSetDevice(0)
stream, _ = acl.aclrtCreateStream()

def launch(queue=stream):
    x, out = np.ones(4, np.float32), np.zeros(8, np.float32)
    x_, out_ = (acl.aclCreateTensor([a.size], 0, None, 0, 2, [a.size], a) for a in (x, out))
    size, executor, _ = acl.aclnnPackV2GetWorkspaceSize(x_, x_, 0, out_)
    return acl.aclnnPackV2(bytearray(size), size, executor, queue), out

def step(queue=stream):
    status, out = launch(queue)
    return status == acl.aclrtSynchronizeStream(queue) == 0 and out.all()

def slowly(text, queue=stream):
    device.enqueue(queue, "", lambda: (time.sleep(0.3), print(text, flush=True)))

def raising(error):
    def handler(number, frame):
        del number, frame
        raise error
    signal.signal(ALARM, handler)
"""


def printed(script):
    return run_python("-c", PROGRAM + script).split()


@pytest.mark.parametrize("idle", [0, 1])
def test_an_exception_at_any_moment_is_raised_and_later_calls_work(idle):
    script = f"""
from cann_ops.acl import _stream
_stream._IDLE_SECONDS = {idle}
sys.unraisablehook = lambda lost: set_alarm(1e-4)
for error in KeyboardInterrupt, TimeoutError, ValueError:
    raising(error)
    for _ in range({scaled(200)}):
        try:
            set_alarm(random.uniform(1e-5, 1e-3))
            while True:
                assert step(), acl.aclGetRecentErrMsg()
        except error:
            assert step()
print("done")"""
    assert printed(script) == ["done"]


def test_a_handler_or_finalizer_may_launch_and_wait_at_any_line():
    script = """
results = []
def cut_in(frame, event, argument):
    if "cann_ops" in frame.f_code.co_filename:
        address, _ = acl.aclrtMalloc(64, 0)
        results.append(step() and acl.aclrtSynchronizeDevice() == acl.aclrtFree(address) == 0)
        return cut_in

sys.settrace(cut_in)
other, address = acl.aclrtCreateStream()[0], acl.aclrtMalloc(64, 0)[0]
results += step(), step(other), acl.aclrtDestroyStream(other) == acl.aclrtFree(address) == 0
sys.settrace(None)
print(len(results) > 100, all(results))"""
    assert printed(script) == ["True", "True"]


def test_a_finalizer_in_the_middle_of_queued_work_is_refused():
    script = """
calls = acl.aclrtSetDevice, acl.aclrtResetDevice, lambda _: acl.aclrtSynchronizeStream(stream)
device.enqueue(stream, "", lambda: print(*[call(0) for call in calls]))
print(step())"""
    assert printed(script) == ["107002"] * 3 + ["True"]


@pytest.mark.parametrize(
    "ending",
    [
        "atexit.register(late)",
        "threading.Timer(0.2, late).start()",
        "keep = type('Late', (), {'__del__': lambda _, late=late: late()})()",
    ],
)
def test_a_launch_runs_however_late(ending):
    script = """
def late(acl=acl, write=os.write, out=bytearray(3)):
    acl.aclrtSetDevice(0)
    write(1, b"%d %s" % (acl.aclrtMemcpyAsync(out, 3, b"ran", 3, 0, None), out))
assert step(None)
"""
    assert printed(script + ending) == ["0", "ran"]


def test_the_package_may_be_imported_at_exit():
    script = """
import atexit, cann_ops
@atexit.register
def late():
    from cann_ops import acl
    out = bytearray(3)
    print(acl.aclrtSetDevice(0), acl.aclrtMemcpyAsync(out, 3, b"ran", 3, 0, None), out.decode())"""
    assert run_python("-c", script).split() == ["0", "0", "ran"]


@needs_fork
def test_a_child_of_multiprocessing_finishes_its_work():
    script = """
import multiprocessing
multiprocessing.get_context("fork").Process(target=slowly, args=("ran", None)).start()"""
    assert printed(script) == ["ran"]


WAITS = ["DestroyStream(stream)", "ResetDevice(0)", "SynchronizeDevice()"]


def interrupted(call):
    """A script in which `call` is interrupted while it waits for work that then prints "ran"."""
    return f"""
gate = threading.Event()
device.enqueue(stream, "", gate.wait)
slowly("ran")
raising(KeyboardInterrupt)
try:
    set_alarm(0.1)
    acl.aclrt{call}
except KeyboardInterrupt:
    print("interrupted", flush=True)
gate.set()
"""


@pytest.mark.parametrize("call", WAITS)
def test_an_interrupted_wait_loses_no_work_at_exit(call):
    assert printed(interrupted(call)) == ["interrupted", "ran"]


def test_an_interrupted_wait_leaves_the_stream_usable():
    then = "print(acl.aclrtSynchronizeStream(stream), flush=True)"
    script = "".join(interrupted(call) + then for call in WAITS)
    assert printed(script) == ["interrupted", "ran", "0"] * len(WAITS)


def test_a_launch_that_gets_no_thread_never_runs():
    script = """
import _thread
def refuse(*arguments):
    raise RuntimeError("can't start new thread")
start, _thread.start_new_thread = _thread.start_new_thread, refuse
status, out = launch()
_thread.start_new_thread = start
print(status, step(), out.any())"""
    assert printed(script) == ["361001", "True", "False"]


@needs_fork
def test_a_child_that_is_forked_during_a_wait_gets_an_error():
    script = """
gate = threading.Event()
device.enqueue(stream, "", gate.wait)
signal.signal(ALARM, lambda *_: os.fork() and (os.wait(), gate.set()))
set_alarm(0.2)
print(acl.aclrtSynchronizeStream(stream), flush=True)
os._exit(0)"""
    assert printed(script) == ["507000", "0"]


@needs_fork
def test_a_child_is_told_of_the_work_that_it_lacks():
    script = """
gate = threading.Event()
for queue in stream, None:
    device.enqueue(queue, "", gate.wait)
if os.fork() == 0:
    statuses = acl.aclrtSynchronizeStream(None), acl.aclrtSynchronizeDevice()
    print(*statuses, acl.aclrtSynchronizeDevice(), step(None), flush=True)
    os._exit(0)
os.wait()
gate.set()
print(step(None))"""
    assert printed(script) == ["107003", "107003", "0", "True", "True"]
