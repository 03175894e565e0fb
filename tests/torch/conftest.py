import pytest
import torch

import cann_ops
from cann_ops import ops
from cann_ops._switch import _tally, _torch_calls

# What computes each operator, by the name of its array function.
KERNELS = {
    "im2col": (cann_ops, "im2col"),
    "col2im": (cann_ops, "col2im"),
    "grid_sample": (ops._grid_sample, "run"),
    "grid_sample_backward": (ops._grid_sample_backward, "run"),
    "deform_conv2d": (cann_ops, "deform_conv2d"),
    "deform_conv2d_backward": (ops.deform._conv2d_backward, "run"),
}


@pytest.fixture(autouse=True, scope="session")
def _trials_are_over():
    """The first block tries out transformers' attention, with calls that a spy would count."""
    with cann_ops.accelerate():
        pass


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _no_call_is_small(monkeypatch):
    """accelerate() would pass the tests' tensors on. `monkeypatch.undo()` lets it."""
    for name in dir(_torch_calls):
        if name.startswith("SMALL_"):
            monkeypatch.setattr(_torch_calls, name, 0)


@pytest.fixture
def spy(monkeypatch):
    """``spy(record)`` calls ``record(name, args, kwargs)`` after each array function succeeds."""

    def watch(name, record):
        function = getattr(*KERNELS[name])

        def watched(*args, **kwargs):
            result = function(*args, **kwargs)
            if not _tally._paused.get():  # as in a trial
                record(name, args, kwargs)
            return result

        monkeypatch.setattr(*KERNELS[name], watched)

    def start(record):
        for name in KERNELS:
            watch(name, record)

    return start


@pytest.fixture
def served(spy):
    """The names of the array functions that have run, which shows who computed a result."""
    names = []
    spy(lambda name, args, kwargs: names.append(name))
    return names
