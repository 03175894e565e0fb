"""Forks in a process where another library uses OpenMP, and forks that Python does not see."""

import ctypes.util
import os
import textwrap

import pytest

import cann_ops
from tests.support import needs_fork, run_python

# LLVM's, which PyTorch has on macOS, also answers to GCC's calls.
# ThreadSanitizer cannot follow its locks, and reports races inside it.
NAMES = ["gomp"] if "TSAN_OPTIONS" in os.environ else ["gomp", "omp"]
RUNTIMES = [found for name in NAMES if (found := ctypes.util.find_library(name))]
pytestmark = [
    needs_fork,
    pytest.mark.skipif(not cann_ops.runtime_info()["openmp"], reason="a serial build"),
    pytest.mark.parametrize("runtime", RUNTIMES),
]

PRELUDE = """
import ctypes, os, signal, sys, time

def use_openmp_as_another_library_would():
    gomp, libc = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL), ctypes.CDLL(None)
    gomp.GOMP_parallel(libc.getpid, None, 2, 0)

def call():
    import numpy as np
    import cann_ops
    cann_ops.set_num_threads(3)
    x = np.arange(2**20).reshape(1024, 1024)
    right = np.array_equal(cann_ops.pack([x, x], 1), np.hstack([x, x]))
    print(right, cann_ops.get_num_threads(), flush=True)

def in_child(function, fork=os.fork):
    if not (child := fork()):
        signal.alarm(100)
        function()
        os._exit(0)
    os.waitpid(child, 0)
"""


def calls_that_finish(program, runtime):
    printed = run_python("-c", PRELUDE + textwrap.dedent(program), runtime)
    return printed.splitlines().count("True 3")


def test_a_first_import_in_a_child_whose_parent_is_gone(runtime):
    program = """
        use_openmp_as_another_library_would()
        parent = os.getpid()
        if os.fork():
            os._exit(0)
        signal.alarm(100)
        while os.getppid() == parent:
            time.sleep(0.01)
        call()
    """
    assert calls_that_finish(program, runtime) == 1


def test_a_first_import_in_a_child_that_forks_again(runtime):
    program = """
        use_openmp_as_another_library_would()
        in_child(lambda: (in_child(call), call(), in_child(call), call()))
    """
    assert calls_that_finish(program, runtime) == 4


def test_a_fork_that_c_code_makes(runtime):
    program = """
        call()
        in_child(call)
        call()
        in_child(lambda: (call(), in_child(call)), fork=ctypes.PyDLL(None).fork)
    """
    assert calls_that_finish(program, runtime) == 5


def test_our_threads_do_not_hang_another_library_in_a_child(runtime):
    program = """
        call()
        in_child(lambda: (use_openmp_as_another_library_would(), call()))
    """
    assert calls_that_finish(program, runtime) == 2


def test_calls_take_turns_with_another_librarys(runtime):
    program = """
        for _ in range(3):
            use_openmp_as_another_library_would()
            call()
    """
    assert calls_that_finish(program, runtime) == 3
