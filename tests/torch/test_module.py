import inspect
import pickle

import pytest
import torch
import torchvision

from cann_ops.torch import DeformConv2d
from tests.torch.cases import CASES, assert_same

pytestmark = pytest.mark.torch

SETTINGS = (4, 6, (2, 3), (1, 2), (1, 0), (2, 1), 2)


def inputs():
    input, offset, _, _, mask = CASES["deform"].tensors(torch.float32)
    return input, offset, mask


@pytest.mark.parametrize("method", ["__init__", "forward"])
def test_signature_is_torchvisions(method):
    ours, theirs = (
        [(p.name, p.default) for p in inspect.signature(getattr(layer, method)).parameters.values()]
        for layer in (DeformConv2d, torchvision.ops.DeformConv2d)
    )
    assert ours == theirs


@pytest.mark.parametrize("bias", [True, False])
def test_trains_like_torchvision_from_its_state_dict(bias, served):
    ours, theirs = DeformConv2d(*SETTINGS, bias), torchvision.ops.DeformConv2d(*SETTINGS, bias)
    ours.load_state_dict(theirs.state_dict())
    for layer in (ours, theirs):
        optimizer = torch.optim.SGD(layer.parameters(), lr=0.5)
        for _ in range(2):
            optimizer.zero_grad()
            layer(*inputs()).square().mean().backward()
            optimizer.step()
    assert_same(ours.state_dict(), theirs.state_dict())
    assert served == 2 * CASES["deform"].kernels


def test_one_seed_gives_torchvisions_initial_parameters():
    torch.manual_seed(1)
    ours = DeformConv2d(*SETTINGS)
    torch.manual_seed(1)
    assert_same(ours.state_dict(), torchvision.ops.DeformConv2d(*SETTINGS).state_dict())


def test_pickles_and_exports():
    layer = DeformConv2d(*SETTINGS)
    expected = layer(*inputs())
    assert_same(pickle.loads(pickle.dumps(layer))(*inputs()), expected)
    assert_same(torch.export.export(layer, inputs()).module()(*inputs()), expected)


def test_pickles_keep_naming_the_same_module():
    assert pickle.loads(b"ccann_ops.torch._module\nDeformConv2d\n.") is DeformConv2d


def test_repr_shows_the_settings():
    assert repr(DeformConv2d(*SETTINGS, bias=False)) == (
        "DeformConv2d(4, 6, kernel_size=(2, 3), stride=(1, 2), padding=(1, 0), dilation=(2, 1), "
        "groups=2, bias=False)"
    )


@pytest.mark.parametrize("groups", [0, 3, 4])
def test_groups_must_divide_the_channels(groups):
    with pytest.raises(ValueError, match="groups"):
        DeformConv2d(4, 6, 3, groups=groups)
