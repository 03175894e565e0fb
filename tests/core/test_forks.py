"""Forks in a process where another library uses OpenMP, and forks that Python does not see."""

import ctypes.util
import textwrap

import pytest

import cann_ops
from tests.support import run_python

pytestmark = pytest.mark.skipif(
    not (cann_ops.runtime_info()["openmp"] and ctypes.util.find_library("gomp")),
    reason="needs libgomp",
)

PRELUDE = """
import ctypes, os, signal, time

def use_openmp_as_another_library_would():
    gomp, libc = ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL), ctypes.CDLL(None)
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


def calls_that_finish(program):
    return run_python("-c", PRELUDE + textwrap.dedent(program)).splitlines().count("True 3")


def test_a_first_import_in_a_child_whose_parent_is_gone():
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
    assert calls_that_finish(program) == 1


def test_a_first_import_in_a_child_that_forks_again():
    program = """
        use_openmp_as_another_library_would()
        in_child(lambda: (in_child(call), call(), in_child(call), call()))
    """
    assert calls_that_finish(program) == 4


def test_a_fork_that_c_code_makes():
    program = """
        call()
        in_child(call)
        call()
        in_child(lambda: (call(), in_child(call)), fork=ctypes.PyDLL(None).fork)
    """
    assert calls_that_finish(program) == 5


def test_our_threads_do_not_hang_another_library_in_a_child():
    program = """
        call()
        in_child(lambda: (use_openmp_as_another_library_would(), call()))
    """
    assert calls_that_finish(program) == 2
