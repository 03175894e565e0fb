"""However blocks are nested, interrupted or shared by threads, PyTorch gets its kernels back."""

import gc
import itertools
import signal
import sys
import threading
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext

import pytest
import torch
import torch.nn.functional as F
import torchvision  # noqa: F401
from torch.library import Library

import cann_ops
from cann_ops._switch import loader
from cann_ops._switch.backends.torch import ATEN
from cann_ops._switch.backends.torchvision import OVERRIDES
from cann_ops.torch import accelerate
from tests.torch.cases import assert_same

pytestmark = pytest.mark.torch

IMAGE = torch.ones(1, 1, 2, 2)


def kernels():
    names = [f"aten::{override.operator}" for override in ATEN]
    names += [f"torchvision::{override.operator}" for override in OVERRIDES]
    return [torch._C._dispatch_dump(name) for name in names]


def in_a_statement():
    with accelerate():
        pass


@accelerate()
def decorated():
    pass


def with_a_failing_body():
    try:
        with accelerate():
            raise KeyError
    except KeyError:
        pass


def interrupt(function, moment, in_loader):
    """Raise at the function's nth call, line or return, and tell whether it had so many.

    Only the first two visits to a place count, since a loop's later iterations are like its second.
    The loader, and all that it calls, counts only with `in_loader`.
    """
    moments, visits = itertools.count(), Counter()
    reached = []

    def trace(frame, event, argument):
        # Python swallows whatever a finalizer raises, or a generator that is being dropped.
        dropped = frame.f_code.co_name in ("__del__", "extended_frame_gen")
        file = frame.f_code.co_filename
        if dropped or file.endswith("weakref.py") or (file == loader.__file__ and not in_loader):
            skipped.add(frame)
        if frame in skipped or frame.f_back in skipped:
            skipped.add(frame)
            return None
        place = frame.f_code, frame.f_lineno, event
        visits[place] += 1
        if event != "exception" and visits[place] <= 2 and next(moments) == moment:
            reached.append(place)
            raise KeyboardInterrupt
        return trace

    skipped, former = set(), sys.gettrace()
    gc.disable()  # Its callbacks, such as Hypothesis's, swallow an exception too.
    sys.settrace(trace)
    try:
        function()
    except KeyboardInterrupt as error:
        return error  # Its traceback keeps the frames alive, as an interactive session does.
    finally:
        sys.settrace(former)
        gc.enable()
    assert not reached, f"the interrupt was swallowed at {reached}"
    return None


@pytest.mark.parametrize(
    ("function", "nested", "in_loader"),
    [
        (in_a_statement, False, True),
        (in_a_statement, True, True),
        # The loader runs the same lines for these as for the first.
        (decorated, False, False),
        (with_a_failing_body, False, False),
    ],
)
def test_an_interrupt_at_every_line(function, nested, in_loader):
    function()
    original = kernels()
    with accelerate() if nested else nullcontext(), ThreadPoolExecutor(1) as other:
        before = kernels()
        for moment in itertools.count():
            error = interrupt(function, moment, in_loader)
            assert kernels() == before, moment
            if error is None:
                break
            # Another thread can open a block, so the lock is free and the count is not too low.
            assert other.submit(accelerate()(kernels)).result(60) != original, moment
    assert moment > (50 if in_loader else 40)
    assert kernels() == original


@pytest.mark.parametrize("method", ["impl", "_destroy"])
def test_a_real_signal_without_a_with_statement(method, monkeypatch):
    before, genuine = kernels(), getattr(Library, method)
    calls = itertools.count()

    def signalled(*args, **kwargs):
        if next(calls) == 1:
            signal.raise_signal(signal.SIGINT)
        return genuine(*args, **kwargs)

    monkeypatch.setattr(Library, method, signalled)
    with pytest.raises(KeyboardInterrupt), ExitStack() as stack:
        stack.enter_context(accelerate())
    assert kernels() == before


def test_a_block_entered_explicitly_stays_open_until_it_is_left_explicitly():
    before = kernels()
    assert hasattr(accelerate(), "__exit__")
    accelerate().__enter__()
    in_a_statement()
    assert hasattr(accelerate(), "__exit__")
    assert kernels() != before
    accelerate().__exit__(None, None, None)
    assert kernels() == before


def test_a_block_inside_a_compiled_function(served):
    def function(x):
        with accelerate():
            return F.unfold(x + 1, 2)

    before = kernels()
    torch.compiler.reset()
    compiled = torch.compile(function, backend="eager")
    for _ in range(2):
        assert compiled(IMAGE).sum() == 8
        assert kernels() == before
    assert served == 2 * ["im2col"]


def registrations():
    names = torch._C._dispatch_get_all_op_names()
    words = ("grid_sampler", "im2col", "col2im", "deform_conv2d")
    return [torch._C._dispatch_dump(name) for name in names if any(w in name for w in words)]


def test_blocks_nest_and_leave_nothing_behind(served):
    before = registrations()
    with accelerate():
        with accelerate():
            assert registrations() != before
        F.unfold(IMAGE, 2)
    F.unfold(IMAGE, 2)
    assert served == ["im2col"]
    assert registrations() == before


def test_an_exception_leaves_nothing_behind():
    before = registrations()
    with pytest.raises(KeyError), accelerate():
        raise KeyError
    assert registrations() == before


def test_an_interrupted_entry_leaves_nothing_behind(monkeypatch):
    before, impl = registrations(), Library.impl

    def interrupted(library, operator, *args, **kwargs):
        if "backward" in operator:
            raise KeyboardInterrupt
        return impl(library, operator, *args, **kwargs)

    monkeypatch.setattr(Library, "impl", interrupted)
    with pytest.raises(KeyboardInterrupt), accelerate():
        pass
    assert registrations() == before


def test_entering_again_does_not_make_python_repeat_warnings():
    with accelerate():
        pass
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("default")
        for _ in range(3):
            with accelerate():
                warnings.warn("the model's own", stacklevel=1)
    assert len(shown) == 1


def test_a_decorated_function_can_recurse(served):
    @accelerate()
    def descend(depth):
        return F.unfold(IMAGE, 2) + (descend(depth - 1) if depth else 0)

    assert_same(descend(2), 3 * F.unfold(IMAGE, 2))
    assert served == 3 * ["im2col"]


def test_blocks_of_two_threads_may_close_in_any_order(served):
    before, block = registrations(), accelerate()
    with ThreadPoolExecutor(1) as other:
        with accelerate():
            other.submit(F.unfold, IMAGE, 2).result()
            other.submit(block.__enter__).result()
        F.unfold(IMAGE, 2)
        other.submit(block.__exit__, None, None, None).result()
    assert served == 2 * ["im2col"]
    assert registrations() == before


def test_a_call_outlives_the_block_that_it_began_in(spy):
    begun, closed = threading.Event(), threading.Event()
    expected = F.unfold(IMAGE, 2)
    spy(lambda *call: (begun.set(), closed.wait(60)))
    with ThreadPoolExecutor(1) as other:
        with accelerate():
            result = other.submit(F.unfold, IMAGE, 2)
            assert begun.wait(60)
        closed.set()
        assert_same(result.result(), expected)


def test_pytorchs_block_leaves_scipy_alone_and_the_two_blocks_overlap(served):
    from scipy.ndimage import zoom

    code, x = zoom.__code__, torch.ones(1, 1, 2, 2)
    with accelerate():
        assert zoom.__code__ is code
        with cann_ops.accelerate():
            assert zoom.__code__ is not code
        assert zoom.__code__ is code
        F.unfold(x, 2)
    assert served == ["im2col"]


def test_exit_with_a_block_open(after_torch):
    after_torch("import cann_ops.torch; cann_ops.torch.accelerate().__enter__()")


def test_blocks_open_and_close_while_another_thread_calls(after_torch):
    after_torch("""
        import threading, time, torch, cann_ops.torch
        from cann_ops._switch.backends.torch import unfold

        unfold.SMALL_WINDOWS = unfold.SMALL_ROWS = 0
        image, done = torch.rand(1, 1, 3, 3), threading.Event()

        def call():
            while not done.is_set():
                assert torch.equal(torch.nn.functional.unfold(image, 3).flatten(), image.flatten())

        with cann_ops.torch.accelerate():
            caller = threading.Thread(target=call)
            caller.start()
        for _ in range(300):
            with cann_ops.torch.accelerate():
                time.sleep(0)  # Lets the caller in.
        done.set()
        caller.join()
    """)
