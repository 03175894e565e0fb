"""torch.compile with its default backend, under the switch."""

import uuid
import warnings
from unittest import mock

import pytest
import torch
import torch.nn.functional as F

import cann_ops
from cann_ops.torch import accelerate

pytestmark = pytest.mark.torch


def model(x, grid):
    y = F.grid_sample(x, grid, align_corners=False)
    z = F.fold(F.unfold(y, 3, padding=1), 160, 3, padding=1)
    return y, z, F.unfold(x, 2)


def test_compiled_code_uses_our_kernels_whatever_was_cached(served, real_thresholds):
    def kernels():
        served.clear()
        torch.testing.assert_close(compiled(x, grid), expected, rtol=1e-4, atol=1e-4)
        return sorted(served)

    x = torch.rand(1, 3, 160, 160).contiguous(memory_format=torch.channels_last)
    grid = torch.rand(1, 160, 160, 2) * 2 - 1
    torch.compiler.reset()
    expected, compiled = model(x, grid), torch.compile(model, fullgraph=True)
    # A new tag starts with no graph in the disk caches, but reuses the compiled C++.
    with torch.compiler.config.patch(cache_key_tag=uuid.uuid4().hex):
        assert not kernels()  # This fills the caches, in memory and on disk.
        with cann_ops.accelerate():
            assert kernels() == ["col2im", "grid_sample", "im2col", "im2col"]
        assert not kernels()
        # The graph compiled inside the block has not replaced PyTorch's own cache entry.
        torch.compiler.reset()
        compiled(x, grid)
        with mock.patch("torch.compiler.reset"), cann_ops.accelerate():
            assert not kernels()


def test_an_inductor_that_has_changed_is_left_alone(monkeypatch, served):
    from torch._inductor import compile_fx, decomposition  # noqa: F401

    before = dict(decomposition.decompositions)
    monkeypatch.delattr(decomposition, "fast_random_decomps")
    with warnings.catch_warnings(action="error"), accelerate():
        assert decomposition.decompositions == before
        F.unfold(torch.ones(1, 1, 2, 2), 2)
    assert served == ["im2col"]
