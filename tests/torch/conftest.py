import pytest
import torch

import cann_ops
from cann_ops.torch import _overrides

ARRAY_FUNCTIONS = (
    "im2col",
    "col2im",
    "grid_sample",
    "grid_sample_backward",
    "deform_conv2d",
    "deform_conv2d_backward",
)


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
    for name in dir(_overrides):
        if name.startswith("SMALL_"):
            monkeypatch.setattr(_overrides, name, 0)


@pytest.fixture
def spy(monkeypatch):
    """``spy(record)`` calls ``record(name, args, kwargs)`` after each array function succeeds."""

    def watch(name, record):
        function = getattr(cann_ops, name)

        def watched(*args, **kwargs):
            result = function(*args, **kwargs)
            record(name, args, kwargs)
            return result

        monkeypatch.setattr(cann_ops, name, watched)

    def start(record):
        for name in ARRAY_FUNCTIONS:
            watch(name, record)

    return start


@pytest.fixture
def served(spy):
    """The names of the array functions that have run, which shows who computed a result."""
    names = []
    spy(lambda name, args, kwargs: names.append(name))
    return names
