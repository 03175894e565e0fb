"""Ctrl-C and other signals during a call.

The calls here would take many minutes, on broadcast inputs that take no memory. One that does
not stop fails by the subprocess's time limit.
"""

import textwrap

import numpy as np
import pytest

import cann_ops
from cann_ops._core import arrays, copy_into
from tests.support import ALARMS, assert_same_bits, needs_fork, run_python

needs_openmp = pytest.mark.skipif(not cann_ops.runtime_info()["openmp"], reason="a serial build")

PRELUDE = f"""{ALARMS}
import os, signal, sys, threading
import numpy as np
from cann_ops import *
from cann_ops._core.runtime import dispatch
dispatch.SERIAL_BELOW = 0

def same(*shape):
    return np.broadcast_to(np.float32(0.25), shape)

def bits():
    x = np.arange(9000, dtype="f").reshape(90, 100)
    return warp(x, matrix=[[0.8, 0.6, 0], [-0.6, 0.8, 30]]).tobytes()

def long_task():
    # Every point falls in the image's second half, so the first task is soon done.
    n, c = 2**10, 2**19
    grid_sample_backward(same(1, c, n, n), same(1, c, 4, 4), same(1, n, n, 2), wrt=["x"])

def on_tick(number, handler):
    # Each tick is set by the one before, so a call must let several through.
    ticks = iter(range(1, number + 1))
    def tick(*_):
        if next(ticks) == number:
            handler()
        else:
            set_alarm(0.02)
    signal.signal(ALARM, tick)
    set_alarm(0.02)

def ctrl_c():
    signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
set_num_threads(2)
expected = bits()
"""

ENDLESS = {
    "input-gradient": "long_task()",
    "resize": "resize(same(2**17, 2**17), (2, 2), 'area')",
    "col2im": "col2im(np.broadcast_to(np.ones(1025**2, 'f'), (2**20, 1025**2)), 2048, 1024)",
    "deform": "deform_conv2d(same(1, 8, 2048, 2048), same(1, 2**19, 1537, 1537), "
    "same(1, 8, 512, 512))",
    **{
        f"deform-{wrt}": "deform_conv2d_backward(same(1, 1, 2**20, 2**20), same(1, 1, 8, 8), "
        f"same(1, 18, 2**20, 2**20), same(1, 1, 3, 3), same(1), padding=2**19 - 3, wrt=[{wrt!r}])"
        for wrt in ("x", "weight", "bias")
    },
}


def run(program):
    return run_python("-c", PRELUDE + textwrap.dedent(program)).split()


@pytest.mark.parametrize("call", ENDLESS.values(), ids=ENDLESS)
def test_ctrl_c_stops_a_call_and_the_next_one_works(call):
    program = f"""
        for count in 1, 2, 5:
            set_num_threads(count)
            on_tick(3, ctrl_c)
            try:
                {call}
            except KeyboardInterrupt:
                print(bits() == expected)
    """
    assert run(program) == ["True"] * 3


def test_a_handler_that_does_not_raise_changes_nothing():
    program = """
        n, seen = 2048, []
        arguments = same(1, 1, n, n), same(1, 1, 4, 4), same(1, n, n, 2)
        def call():
            return grid_sample_backward(*arguments, mode="bicubic", wrt=["x"]).x.tobytes()
        undisturbed = call()
        def handler(number, frame):
            if frame.f_code.co_name == "_sum_input_gradient":
                seen.append(bits() == expected)
            set_alarm(0.01)
        signal.signal(ALARM, handler)
        set_alarm(0.01)
        while not seen:
            assert call() == undisturbed
        signal.signal(ALARM, signal.SIG_IGN)
        print(all(seen))
    """
    assert run(program) == ["True"]


def test_a_handler_has_the_programs_floating_point_state():
    program = """
        x, tiny, seen = np.ones((2048, 2048), "f"), 5e-324, set()
        def handler(number, frame):
            seen.add(tiny * 2 > 0)
            set_alarm(0.001)
        signal.signal(ALARM, handler)
        set_alarm(0.001)
        resize(np.broadcast_to(x[0], (2**15, 2048)), (2**15, 8), "spline")
        signal.signal(ALARM, signal.SIG_IGN)
        print(*seen)
    """
    assert run(program) == ["True"]


def test_a_handlers_own_exception_comes_through():
    program = """
        on_tick(3, lambda: 1 / 0)
        try:
            long_task()
        except ZeroDivisionError:
            print(bits() == expected)
    """
    assert run(program) == ["True"]


def test_calls_on_other_threads_go_on():
    program = """
        other = threading.Thread(target=long_task, daemon=True)
        other.start()
        on_tick(3, ctrl_c)
        try:
            long_task()
        except KeyboardInterrupt:
            other.join(0.2)
            print(other.is_alive(), flush=True)
        os._exit(0)
    """
    assert run(program) == ["True"]


def test_an_import_on_another_thread():
    first = "import threading; t = threading.Thread(target=__import__, args=['cann_ops'])\n"
    last = "on_tick(3, sys.exit); print('started'); long_task()"
    assert run_python("-c", first + "t.start(); t.join()\n" + PRELUDE + last).strip() == "started"


@needs_fork
def test_a_child_forked_from_another_thread_takes_signals():
    program = """
        def fork():
            if not (child := os.fork()):
                on_tick(3, lambda: os._exit(7))
                long_task()
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        other = threading.Thread(target=fork)
        other.start()
        other.join()
    """
    assert run(program) == ["7"]


@needs_openmp
@pytest.mark.parametrize(
    ("in_child", "status"),
    [("os._exit(5 + (bits() == expected))", 6), ("sys.exit(7)", 7), ("return", 1)],
)
@needs_fork
def test_a_child_that_a_handler_forks_does_not_hang(in_child, status):
    program = f"""
        def fork():
            if not (child := os.fork()):
                {in_child}
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            sys.exit()
        on_tick(3, fork)
        long_task()
    """
    assert run(program) == [str(status)]


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(101,), (1, 7, 30), (30, 1, 7), (2,) * 7])
def test_numpys_conversions_are_made_in_pieces(shape, order, monkeypatch):
    monkeypatch.setattr(arrays, "CONVERTED_AT_ONCE", 10)
    memory = np.arange(np.prod(shape), dtype=np.int64).reshape(shape, order=order)
    source = np.flip(memory)
    expected = source.astype(np.float64)
    copy_into(memory.T.view(np.float64).T, source)
    assert_same_bits(memory.T.view(np.float64).T, expected)
