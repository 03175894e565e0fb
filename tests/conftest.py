import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import cann_ops
from cann_ops._core import kernels
from cann_ops._core.runtime import dispatch
from cann_ops.ops import _grid_sample, _memory, _repacking

settings.register_profile(
    "seeded",
    max_examples=int(os.environ.get("CANN_OPS_EXAMPLES", 60)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and would hand that down to the tests' children.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_ignore_collect(collection_path, config):
    """Only `-m torch` and `-m stores` import their libraries. Without them they fail, not skip."""
    if collection_path.parent == Path(__file__).parent:
        name = collection_path.name
        return (name in ("torch", "stores") and config.option.markexpr != name) or None
    return None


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
    thresholds = {(_memory, "_STREAM_FROM"), (_repacking, "_FEW_CHANNELS_FROM")}
    usual = {place: getattr(*place) for place in thresholds}

    def choose(large):
        for place, value in usual.items():
            monkeypatch.setattr(*place, 0 if large else value)
        _grid_sample.plan.cache_clear()

    yield choose
    _grid_sample.plan.cache_clear()
