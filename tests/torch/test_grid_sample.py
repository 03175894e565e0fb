import pytest
import torch
import torch.nn.functional as F

from cann_ops.torch import grid_sample
from tests.torch.cases import CASES, assert_same, assert_same_outcome, cases

pytestmark = pytest.mark.torch


def test_leaving_out_align_corners_warns_and_means_false():
    tensors = CASES["image"].tensors()
    with pytest.warns(UserWarning, match="align_corners"):
        assert_same(grid_sample(*tensors), F.grid_sample(*tensors, align_corners=False))


@pytest.mark.parametrize("rank", [2, 3])
def test_a_clamped_coordinate_keeps_the_inputs_nan_in_its_gradient(rank):
    x = torch.full((1, 1, *[3] * rank), torch.nan)
    for function in grid_sample, F.grid_sample:
        grid = torch.full((1, *[1] * rank, rank), -2.0, requires_grad=True)
        function(x, grid, padding_mode="border", align_corners=True).sum().backward()
        assert grid.grad.isnan().all()


def test_compiled_sampling_obeys_autocast():
    case = CASES["image"]
    torch.compiler.reset()
    compiled = torch.compile(case.ours, fullgraph=True, backend="aot_eager")
    tensors = case.tensors(torch.bfloat16)
    with torch.autocast("cpu"):
        assert_same(compiled(*tensors), case.theirs(*tensors))


@cases("image", "volume")
def test_second_derivative_of_sampling_is_whatever_pytorch_has(case):
    def penalty_gradients(function):
        tensors = case.tensors()
        first = torch.autograd.grad(function(*tensors).square().sum(), tensors, create_graph=True)
        return torch.autograd.grad(sum(gradient.square().sum() for gradient in first), tensors)

    assert_same_outcome(penalty_gradients, case)


def test_changing_a_saved_input_is_noticed():
    case = CASES["image"]
    image, grid = (tensor.clone() for tensor in case.tensors())
    result = case.ours(image, grid)
    image.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()
