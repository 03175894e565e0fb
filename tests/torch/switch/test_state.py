"""Ctrl-C at any moment of accelerate()'s entry or exit leaves PyTorch's kernels in place."""

import gc
import itertools
import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext

import pytest
import torch
import torch.nn.functional as F
from cann_ops._switch._torch_calls import ATEN, TORCHVISION
from torch.library import Library

from cann_ops.torch import accelerate

pytestmark = pytest.mark.torch

IMAGE = torch.ones(1, 1, 2, 2)


def kernels():
    names = [f"aten::{override.operator}" for override in ATEN]
    names += [f"torchvision::{override.operator}" for override in TORCHVISION]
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


def interrupt(function, moment):
    """Raise at the function's nth call, line or return, and tell whether it had so many.

    Only the first two visits to a place count, since a loop's later turns are like its second.
    """
    moments, visits = itertools.count(), Counter()
    reached = []

    def trace(frame, event, argument):
        # Python swallows whatever a finalizer raises, or a generator that is being dropped.
        dropped = frame.f_code.co_name in ("__del__", "extended_frame_gen")
        if dropped or frame.f_code.co_filename.endswith("weakref.py"):
            finalizers.add(frame)
        if frame in finalizers or frame.f_back in finalizers:
            finalizers.add(frame)
            return None
        place = frame.f_code, frame.f_lineno, event
        visits[place] += 1
        if event != "exception" and visits[place] <= 2 and next(moments) == moment:
            reached.append(place)
            raise KeyboardInterrupt
        return trace

    finalizers, former = set(), sys.gettrace()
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
    ("function", "nested"),
    [
        (in_a_statement, False),
        (in_a_statement, True),
        (decorated, False),
        (with_a_failing_body, False),
    ],
)
def test_an_interrupt_at_every_line(function, nested):
    function()
    original = kernels()
    with accelerate() if nested else nullcontext(), ThreadPoolExecutor(1) as other:
        before = kernels()
        for moment in itertools.count():
            error = interrupt(function, moment)
            assert kernels() == before, moment
            if error is None:
                break
            # Neither is the lock held, nor is the count too low.
            assert other.submit(accelerate()(kernels)).result(60) != original, moment
    assert moment > 50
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


def test_a_block_entered_by_hand_stays_open_until_it_is_left_by_hand():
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
