import gc
import os
import signal
import subprocess
from pathlib import Path

# The references' small products gain nothing from threads, which would spin on the other cores,
# here and in every child process. This must come before NumPy is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import cann_ops
from cann_ops._core import kernels
from cann_ops._core.runtime import dispatch
from cann_ops.ops import _grid_sample, _memory, _repacking
from tests.cases import EXAMPLES

settings.register_profile(
    "seeded",
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and would hand that down to the tests' children.
signal.signal(signal.SIGINT, signal.default_int_handler)

FOLDERS = "torch", "stores", "nnunet"  # each has the tests of the marker of that name


def pytest_ignore_collect(collection_path, config):
    """A run of one marker imports only the files that have it, and so only their libraries.

    Without their libraries, the tests in `FOLDERS` fail rather than skip.
    """
    marker, name = config.option.markexpr, collection_path.name
    at_top = collection_path.parent == Path(__file__).parent
    if at_top and (name in FOLDERS or marker in FOLDERS):
        return name != marker or None
    if marker in ("kernels", "large") and collection_path.match("test_*.py"):
        return f"pytest.mark.{marker}" not in collection_path.read_text() or None
    return None


def pytest_collection_modifyitems(config, items):
    """`-m kernels` replaces the default expression, which is what leaves out the large tests."""
    if config.option.markexpr == "kernels":
        large = [item for item in items if item.get_closest_marker("large")]
        config.hook.pytest_deselected(items=large)
        items[:] = [item for item in items if item not in large]


def pytest_collection_finish():
    gc.freeze()  # or else each full collection walks through every test and every module


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    def refuse(*arguments, **options):
        pytest.fail("a test marked `kernels` may start no process, since it also runs under QEMU")

    with pytest.MonkeyPatch.context() as patch:
        if item.get_closest_marker("kernels"):
            patch.setattr(subprocess, "Popen", refuse)
        return (yield)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=cann_ops.runtime_info()["available_levels"])
def level(request):
    before = kernels.level
    kernels.use(request.param)
    yield request.param
    kernels.use(before)


@pytest.fixture
def threads(monkeypatch):
    """Sets the thread count, and has even the smallest call split among the threads."""
    monkeypatch.setattr(dispatch, "SERIAL_BELOW", 0)
    yield cann_ops.set_num_threads
    cann_ops.set_num_threads(None)


@pytest.fixture
def as_if_large(monkeypatch):
    """Sets whether small calls take the paths that are otherwise kept for large ones."""
    thresholds = {
        (_memory, "_STREAM_FROM"),
        (_memory, "_PORTABLE_STREAM_FROM"),
        (_repacking, "_FEW_CHANNELS_FROM"),
    }
    usual = {place: getattr(*place) for place in thresholds}

    def choose(large):
        for place, value in usual.items():
            monkeypatch.setattr(*place, 0 if large else value)
        _grid_sample.plan.cache_clear()

    yield choose
    _grid_sample.plan.cache_clear()
