import pytest
import torch

from tests.torch.cases import CASES, assert_same, by_dual_tensors

pytestmark = pytest.mark.torch


def test_only_the_wanted_gradients_are_computed(spy):
    case, asked = CASES["deform"], []
    spy(lambda name, args, kwargs: asked.extend(args[-1] if "backward" in name else ()))
    tensors = case.tensors(requires_grad=False)
    offset = tensors[1].requires_grad_()
    ours, theirs = (
        torch.autograd.grad(f(*tensors).sum(), offset) for f in (case.ours, case.theirs)
    )
    assert_same(ours, theirs)
    assert asked == ["offset"]


def test_a_call_without_tangents_is_served_beside_forward_mode(served):
    case = CASES["deform"]
    tensors, scale = case.tensors(requires_grad=False), torch.tensor(0.0, dtype=torch.float64)
    tangent = by_dual_tensors(lambda factor: factor * case.ours(*tensors), (scale,))
    assert_same(tangent, case.theirs(*tensors))
    assert served == ["deform_conv2d"]


def test_func_grad_of_deformable_convolution_raises():
    case = CASES["deform"]
    with pytest.raises(RuntimeError, match="functorch transforms"):
        torch.func.grad(lambda *args: case.ours(*args).sum())(*case.tensors())
