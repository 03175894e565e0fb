"""The switch over PyTorch: small calls, torch.compile, and the command."""

import sys
import warnings

import pytest
import torch
import torch.nn.functional as F

import cann_ops
from cann_ops._switch import _torch_calls
from cann_ops.torch import accelerate
from tests.switch.commands import python, reported
from tests.torch.cases import aten_operators, step

pytestmark = pytest.mark.torch

REAL_SIZES = {name: size for name, size in vars(_torch_calls).items() if name.startswith("SMALL_")}


def warp(x, grid):
    return F.grid_sample(x, grid, align_corners=False)


@pytest.fixture
def real_sizes():
    """Whatever the conftest says, small calls are small."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in REAL_SIZES.items():
            patch.setattr(_torch_calls, name, value)
        yield


@aten_operators
def test_small_calls_give_pytorchs_bits(case, served, real_sizes):
    expected = step(case.theirs, case.tensors())
    with cann_ops.accelerate():
        torch.testing.assert_close(step(case.theirs, case.tensors()), expected, rtol=0, atol=0)
    assert not served


def test_a_small_call_is_passed_on_after_three_python_calls(served, real_sizes):
    def count(size):
        events, x, grid = [], torch.ones(1, 3, size, size), torch.zeros(1, size, size, 2)
        sys.setprofile(lambda frame, event, argument: events.append(event))
        warp(x, grid)
        sys.setprofile(None)
        return events.count("call")

    own = count(16)
    with accelerate():
        assert count(16) - own == 3 and not served
        count(160)
    assert served == ["grid_sample"]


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


COMPILED = """
import sys, torch
import torch.nn.functional as F
import cann_ops
from unittest import mock

def model(x, grid):
    y = F.grid_sample(x, grid, align_corners=False)
    z = F.fold(F.unfold(y, 3, padding=1), 160, 3, padding=1)
    return y, z, F.unfold(x, 2)

def ours():
    from cann_ops.torch import _kernels
    names = "grid_sample", "unfold", "fold"
    compiled(x, grid)
    with mock.patch.multiple(_kernels, **{n: mock.Mock(wraps=getattr(_kernels, n)) for n in names}):
        torch.testing.assert_close(compiled(x, grid), expected, rtol=1e-4, atol=1e-4)
        print(*[getattr(_kernels, name).call_count for name in names])

x = torch.rand(1, 3, 160, 160).contiguous(memory_format=torch.channels_last)
grid = torch.rand(1, 160, 160, 2) * 2 - 1
expected, compiled = model(x, grid), torch.compile(model, fullgraph=True)
ours()  # Fills the caches, in memory and on disk.
with cann_ops.accelerate():
    ours()
ours()
torch.compiler.reset()
compiled(x, grid)
with mock.patch("torch.compiler.reset") as reset, cann_ops.accelerate():
    ours()
"""


def test_compiled_code_uses_our_kernels_whatever_was_cached(tmp_path):
    cache = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    status, output, errors = python("-c", COMPILED, cwd=tmp_path, env=cache)
    assert status == 0, errors
    # The last shows that what was compiled in the block did not get into PyTorch's own entries.
    assert output.splitlines() == ["0 0 0", "1 2 1", "0 0 0", "0 0 0"]


def test_an_inductor_that_has_changed_is_left_alone(monkeypatch, served):
    from torch._inductor import compile_fx, decomposition  # noqa: F401

    before = dict(decomposition.decompositions)
    monkeypatch.delattr(decomposition, "fast_random_decomps")
    with warnings.catch_warnings(action="error"), accelerate():
        assert decomposition.decompositions == before
        F.unfold(torch.ones(1, 1, 2, 2), 2)
    assert served == ["im2col"]


@pytest.mark.parametrize(
    "damage",
    ["del torch.library.get_kernel", "del torch.library.register_autocast", "torch.Tag = None"],
)
def test_a_pytorch_that_is_too_old_only_keeps_its_calls(damage, tmp_path):
    source = f"""if True:
        import torch, cann_ops
        {damage}
        for _ in range(2):
            with cann_ops.accelerate():
                print(*torch.nn.Unfold(2)(torch.ones(1, 3, 64, 64)).shape)
    """
    assert python("-Werror", "-c", source, cwd=tmp_path) == (0, "1 12 3969\n" * 2, "")


def test_transformers_without_pytorch(tmp_path):
    source = """
        import sys
        sys.modules["torch"] = sys.modules["torchvision"] = None
        from transformers import pipeline
        import transformers.models.auto.modeling_auto
        print("imported")
    """
    assert reported(tmp_path, source)[0] == "imported\n"


LOADER = """
    import sys
    import torch
    import torch.nn.functional as F

    def augment(items):
        x = items[0][None]
        grid = F.affine_grid(torch.eye(2, 3)[None].requires_grad_(), x.shape, False)
        F.grid_sample(x, grid, align_corners=False).sum().backward()
        return F.unfold(x[..., :2, :2], 2)

    if __name__ == "__main__":
        data = [torch.ones(8, 256, 256)]
        augment(data)
        others = "scipy", "torchvision", "torch._dynamo", "transformers"
        print([name for name in others if name in sys.modules])
        for start in "fork", "spawn":
            settings = {"num_workers": 1, "multiprocessing_context": start, "timeout": 300}
            list(torch.utils.data.DataLoader(data, collate_fn=augment, **settings))
"""


def test_the_command_reaches_dataloader_workers_and_imports_nothing_more(tmp_path):
    output, calls = reported(tmp_path, LOADER)
    assert output == "[]\n"
    names = [f"torch.{f}{end}" for f in ("affine_grid", "grid_sample") for end in ("", " backward")]
    assert calls == {(name, "served"): 3 for name in names} | {("torch.unfold", "small call"): 3}


@pytest.mark.parametrize(
    "first", ["cann_ops.torch", "transformers.models.deformable_detr.modeling_deformable_detr"]
)
def test_the_command_when_pytorch_is_first_imported_by_another_module(first, tmp_path):
    source = f"""
        import {first} as first
        import torch

        torch.nn.Unfold(2)(torch.ones(1, 3, 64, 64))
        if hasattr(first, "MultiScaleDeformableAttention"):
            import torchvision

            layer = torchvision.ops.DeformConv2d(1, 1, 1)
            layer(torch.ones(1, 1, 99, 99), torch.zeros(1, 2, 99, 99))
            value, weights = torch.ones(1, 4, 1, 8), torch.ones(1, 20000, 1, 1, 1)
            locations = torch.ones(1, 20000, 1, 1, 1, 2)
            attend = first.MultiScaleDeformableAttention()
            attend(value, None, [(2, 2)], None, locations, weights, 1)
    """
    names = ["torch.unfold"]
    if first != "cann_ops.torch":
        names += ["torchvision.deform_conv2d", "transformers.deformable_attention"]
    assert reported(tmp_path, source)[1] == {(name, "served"): 1 for name in names}
