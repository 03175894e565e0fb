"""The threads under `prange`. `tools/check threads` runs these under ThreadSanitizer."""

import ctypes
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cann_ops
from cann_ops._core.runtime import team
from tests.core.test_runtime import needs_memory_cap, needs_openmp, run_with_calls
from tests.ops import calls
from tests.support import assert_same_bits, needs_fork, needs_linux, run_python

pytestmark = needs_openmp
unsanitized = pytest.mark.skipif(
    bool({"ASAN_OPTIONS", "TSAN_OPTIONS"} & set(os.environ)),
    reason="a sanitizer maps terabytes, and has a thread of its own",
)
BODY = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
PARALLEL = ctypes.CFUNCTYPE(None, BODY, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint)


def bits(call):
    result = call.run()
    return [array.tobytes() for array in (result if isinstance(result, tuple) else [result])]


@pytest.mark.parametrize("count", [2, 3, 7])
def test_callers_on_several_threads_share_the_workers(count, threads):
    every_call = list(calls.one_of_each().values())
    threads(1)
    expected = [bits(call) for call in every_call]
    threads(count)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(bits, every_call * 8)) == expected * 8


def test_offers_that_race_with_their_withdrawal(threads):
    threads(4)
    x = np.arange(2**15, dtype=np.int32).reshape(2**13, 4)
    for round in range(1500):
        x += 1
        assert_same_bits(cann_ops.pack([x, x], 1), np.hstack([x, x]))
        if round % 50 == 0:
            threading.Event().wait(0.002)  # The workers go to sleep.


@pytest.mark.parametrize("members", [1, 3], ids=["a short team", "a whole team"])
def test_a_borrowed_team(members, threads):
    sizes = []

    @PARALLEL
    def parallel(body, data, size, _):
        others = [threading.Thread(target=body, args=[data]) for _ in range(members - 1)]
        for other in others:
            other.start()
        body(data)
        for other in others:
            other.join()
        sizes.append(size)

    threads(1)
    call = calls.Deform((1, 16, 24, 25), 20, (3, 3), np.float32, padding=1)
    expected = bits(call)
    threads(3)
    token = team.host_parallel.set(ctypes.cast(parallel, ctypes.c_void_p).value)
    try:
        while len(sizes) < 5:  # A team that was late is left alone for a while.
            assert bits(call) == expected
    finally:
        team.host_parallel.reset(token)
    assert set(sizes) == {3}


@needs_memory_cap
@unsanitized
@pytest.mark.parametrize(("room", "started"), [(2**19, range(1)), (2**23, range(1, 8))])
def test_a_thread_that_cannot_start_costs_only_speed(room, started):
    program = f"""
        x = np.arange(2**18, dtype="i").reshape(-1, 4)
        expected, out = np.hstack([x, x]), np.zeros((len(x), 8), "i")
        before = process().num_threads()
        cann_ops.set_num_threads(20)
        cap_memory({room})
        cann_ops.pack([x, x], 1, out=out)
        cap_memory(None)
        print(np.array_equal(out, expected), process().num_threads() - before)
    """
    right, workers = run_with_calls(program).split()
    assert right == "True"
    assert int(workers) in started


@needs_fork
@unsanitized
def test_a_program_has_no_thread_of_ours_when_it_forks(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    program = """
        import time
        before = process().num_threads()
        bits()
        during = process().num_threads() - before
        if not os.fork():
            os._exit(0)
        time.sleep(0.2)
        print(during, process().num_threads() - before)
    """
    assert run_with_calls(program).split() == ["1", "0"]


@needs_linux
@pytest.mark.parametrize("command", [[], ["-m", "cann_ops"]], ids=["imported", "switched"])
def test_openmps_settings_pin_nothing(command, monkeypatch, tmp_path):
    monkeypatch.setenv("OMP_PROC_BIND", "true")
    monkeypatch.setenv("OMP_PLACES", "threads")
    script = tmp_path / "program.py"
    script.write_text("""
import os, numpy as np, cann_ops
cann_ops.warp(np.ones((500, 500)), matrix=[[0.8, 0.6, 0], [-0.6, 0.8, 30]])
print(*{len(os.sched_getaffinity(int(thread))) for thread in os.listdir("/proc/self/task")})
if not os.fork():
    os._exit(len(os.sched_getaffinity(0)) % 256)
print(os.waitstatus_to_exitcode(os.wait()[1]))
""")
    cpus = len(os.sched_getaffinity(0))
    assert run_python(*command, script).split() == [str(cpus), str(cpus % 256)]
