import pytest
import torch

import cann_ops
from cann_ops import ops
from cann_ops._switch import report
from cann_ops._switch.backends import torchvision, transformers
from cann_ops._switch.backends.torch import affine_grid, grid_sample, interpolate, unfold
from tests.torch.forks import ForkServer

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
def _probes_have_run():
    """The first block probes transformers' attention, with calls that a spy would count."""
    with cann_ops.accelerate():
        pass


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _no_call_is_small():
    """The switch would otherwise pass the tests' small tensors on."""
    with pytest.MonkeyPatch.context() as patch:
        for module in affine_grid, grid_sample, interpolate, unfold, torchvision, transformers:
            for name in dir(module):
                if name.startswith("SMALL_"):
                    patch.setattr(module, name, 0)
        yield patch


@pytest.fixture
def real_thresholds(_no_call_is_small):
    _no_call_is_small.undo()


@pytest.fixture(scope="session")
def after_torch():
    """Runs a program in a new process that has imported PyTorch, and not yet cann_ops."""
    with ForkServer("import torch") as server:
        yield server.run


@pytest.fixture
def spy(monkeypatch):
    """``spy(record)`` calls ``record(name, args, kwargs)`` after each array function succeeds."""

    def watch(name, record):
        function = getattr(*KERNELS[name])

        def watched(*args, **kwargs):
            result = function(*args, **kwargs)
            if not report._paused.get():  # as in a probe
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
