"""Libraries that are imported late, are absent or are too old."""

import pytest

from tests.switch.commands import reported

pytestmark = pytest.mark.torch


def test_torchvision_first_imported_inside_the_block(after_torch):
    after_torch("""
        import sys, torch, cann_ops
        from unittest import mock

        with mock.patch("cann_ops.deform_conv2d", wraps=cann_ops.deform_conv2d) as spy:
            with cann_ops.torch.accelerate():
                assert "torchvision" not in sys.modules
                from torchvision.ops import DeformConv2d
                DeformConv2d(1, 1, 1)(torch.ones(1, 1, 99, 99), torch.zeros(1, 2, 99, 99))
        spy.assert_called_once()
    """)


@pytest.mark.parametrize("module", ["None", "type(sys)('torchvision')"], ids=["absent", "broken"])
def test_without_torchvisions_operators(module, after_torch):
    after_torch(f"""
        import sys, torch, cann_ops, warnings
        from unittest import mock

        warnings.simplefilter("error")
        sys.modules["torchvision"] = {module}
        image = torch.ones(1, 3, 64, 64)
        with mock.patch("cann_ops.im2col", wraps=cann_ops.im2col) as spy:
            with cann_ops.torch.accelerate():
                torch.nn.Unfold(2)(image)
        spy.assert_called_once()
        cann_ops.torch.DeformConv2d(3, 1, 1)(image, torch.zeros(1, 2, 64, 64)).sum().backward()
    """)


@pytest.mark.parametrize(
    "damage",
    ["del torch.library.get_kernel", "del torch.library.register_autocast", "torch.Tag = None"],
)
def test_a_pytorch_that_is_too_old_only_keeps_its_calls(damage, after_torch):
    source = f"""
        import warnings
        warnings.simplefilter("error")
        import torch, cann_ops
        {damage}
        for _ in range(2):
            with cann_ops.accelerate():
                print(*torch.nn.Unfold(2)(torch.ones(1, 3, 64, 64)).shape)
    """
    assert after_torch(source) == "1 12 3969\n" * 2


def test_transformers_without_pytorch(tmp_path):
    source = """
        import sys
        sys.modules["torch"] = sys.modules["torchvision"] = None
        from transformers import pipeline
        import transformers.models.auto.modeling_auto
        print("imported")
    """
    assert reported(tmp_path, source)[0] == "imported\n"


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
