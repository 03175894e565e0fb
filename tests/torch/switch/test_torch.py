"""The backends of PyTorch and torchvision, which replace kernels in the dispatcher."""

import sys

import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch.utils.checkpoint import checkpoint

import cann_ops
from cann_ops.torch import accelerate
from tests.torch.cases import (
    CASES,
    DROP_INS,
    assert_same,
    aten_operators,
    by_jvp,
    cases,
    channels_last,
    each_drop_in,
    step,
)

pytestmark = pytest.mark.torch

IMAGE = torch.arange(32.0).reshape(1, 2, 4, 4)
GRID = torch.zeros(1, 3, 3, 2)
OFFSET, WEIGHT = torch.zeros(1, 8, 3, 3), torch.ones(1, 2, 2, 2)


def assert_unchanged(compute):
    expected = compute()
    with accelerate():
        assert_same(compute(), expected)


@cases(*DROP_INS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, channels_last])
def test_values_types_and_strides_are_pytorchs(case, dtype, layout, served):
    assert_unchanged(lambda: step(case.theirs, [layout(t) for t in case.tensors(dtype)]))
    assert served == case.kernels


@each_drop_in
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_served(case, dtype):
    expected = step(case.ours, case.tensors(dtype))
    with accelerate():
        assert_same(step(case.theirs, case.tensors(dtype)), expected)


@cases("image", "volume", "deform")
@pytest.mark.parametrize("index", [0, 1])
def test_one_gradient_alone(case, index, served):
    tensors = case.tensors(requires_grad=False)
    leaf = tensors[index].requires_grad_()
    assert_unchanged(lambda: torch.autograd.grad(case.theirs(*tensors).sum(), leaf))
    assert served == case.kernels


def test_modules_are_served(served):
    deform = torchvision.ops.DeformConv2d(2, 3, 2)
    model = torch.nn.Sequential(torch.nn.Unfold(2), torch.nn.Fold(3, 2, padding=1, dilation=2))
    assert_unchanged(lambda: (model(IMAGE), deform(IMAGE, OFFSET)))
    assert served == ["im2col", "col2im", "deform_conv2d"]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_is_served(served):
    scripted = torch.jit.script(torchvision.ops.DeformConv2d(2, 3, 2))
    assert_unchanged(lambda: scripted(IMAGE, OFFSET))
    assert served == ["deform_conv2d"]


@each_drop_in
def test_inference_mode(case, served):
    with torch.inference_mode():
        assert_unchanged(lambda: case.theirs(*case.tensors(requires_grad=False)))
    assert served == case.kernels[:1]


@each_drop_in
def test_checkpointing(case, served):
    def checkpointed(*tensors):
        return checkpoint(case.theirs, *tensors, use_reentrant=False)

    assert_unchanged(lambda: step(checkpointed, case.tensors()))
    assert set(served) == set(case.kernels)


@each_drop_in
def test_autocast(case, served):
    first, *others = case.tensors(torch.float32)
    tensors = [first.bfloat16(), *others]
    with accelerate():
        ours, theirs = (step(torch.autocast("cpu")(f), tensors) for f in (case.ours, case.theirs))
    assert_same(theirs, ours)
    assert served == 2 * case.kernels


@aten_operators
@pytest.mark.parametrize("both", [False, True])
def test_per_sample_gradients(case, both, served):
    tensors = [torch.stack([t, t / 2]) for t in case.tensors(requires_grad=False)]
    argnums = tuple(range(len(tensors))) if both else 0
    gradient = torch.func.grad(lambda *args: case.theirs(*args).square().sum(), argnums)
    assert_unchanged(lambda: torch.vmap(gradient)(*tensors))
    assert served == case.kernels


@each_drop_in
def test_batched_gradients(case):
    with accelerate():
        assert torch.autograd.gradcheck(
            case.theirs, case.tensors(), check_batched_grad=True, fast_mode=True
        )


@cases("unfold", "fold")
def test_higher_derivatives_of_windows(case):
    assert_unchanged(lambda: by_jvp(case.theirs, case.tensors(requires_grad=False)))
    with accelerate():
        assert torch.autograd.gradgradcheck(case.theirs, case.tensors())


def test_a_compiled_function_keeps_nothing_of_the_block(served):
    case = CASES["deform"]
    torch.compiler.reset()
    compiled = torch.compile(case.theirs, fullgraph=True, backend="aot_eager")
    with accelerate():
        inside = step(compiled, case.tensors())
    assert_same(inside, step(compiled, case.tensors()))
    assert served == case.kernels


def outcome(call):
    try:
        return call()
    except Exception as error:
        return type(error), str(error)


def second_derivative(case):
    tensors = case.tensors()
    first = torch.autograd.grad(case.theirs(*tensors).square().sum(), tensors, create_graph=True)
    return torch.autograd.grad(sum(gradient.square().sum() for gradient in first), tensors)


def deform_with_counts(groups, offset_groups):
    tensors = (IMAGE, WEIGHT, OFFSET, torch.zeros(1, 1), torch.zeros(1))
    return torch.ops.torchvision.deform_conv2d(
        *tensors, 1, 1, 0, 0, 1, 1, groups, offset_groups, False
    )


UNUSUAL = {
    "integers": lambda: F.unfold(IMAGE.int(), 2),
    "bool": lambda: F.unfold(IMAGE.bool(), 2),
    "complex": lambda: F.fold(IMAGE[0].cfloat(), 3, 2),
    "meta": lambda: F.unfold(IMAGE.to("meta"), 2).shape,
    "large window": lambda: F.unfold(IMAGE, 5, stride=2),
    "zero stride": lambda: F.unfold(IMAGE, 2, stride=0),
    "negative padding": lambda: F.unfold(IMAGE, 2, padding=-1),
    "no channels": lambda: F.unfold(IMAGE[:, :0], 2),
    "no batch": lambda: F.unfold(IMAGE[:0], 2),
    "wrong rank": lambda: F.unfold(IMAGE[None], 2),
    "wrong columns": lambda: F.fold(IMAGE[0], 5, 2),
    "mixed sampling": lambda: torch.grid_sampler(IMAGE, GRID.double(), 0, 0, False),
    "integer sampling": lambda: torch.grid_sampler(IMAGE.int(), GRID.int(), 0, 0, False),
    "two batch sizes": lambda: torch.grid_sampler(IMAGE, GRID.expand(2, 3, 3, 2), 0, 0, False),
    "no points": lambda: torch.grid_sampler(IMAGE, GRID[:, :0], 0, 0, False),
    "no pixels": lambda: torch.grid_sampler(IMAGE[:, :, :0], GRID, 0, 0, False),
    "image as volume": lambda: torch.grid_sampler_3d(IMAGE, GRID, 0, 0, False),
    "cubic volume": lambda: torch.grid_sampler(IMAGE[None], torch.zeros(1, 1, 1, 1, 3), 2, 0, True),
    "mixed deform": lambda: torchvision.ops.deform_conv2d(IMAGE, OFFSET.double(), WEIGHT),
    "wrong offset": lambda: torchvision.ops.deform_conv2d(IMAGE, OFFSET[..., :2], WEIGHT),
    "wrong mask": lambda: torchvision.ops.deform_conv2d(IMAGE, OFFSET, WEIGHT, mask=OFFSET),
    "empty deform": lambda: torchvision.ops.deform_conv2d(IMAGE[:0], OFFSET[:0], WEIGHT),
    "wrong groups": lambda: deform_with_counts(2, 1),
    "wrong offset groups": lambda: deform_with_counts(1, 2),
    "sampling jvp": lambda: by_jvp(CASES["image"].theirs, (IMAGE, GRID)),
    "deform jvp": lambda: by_jvp(torchvision.ops.deform_conv2d, (IMAGE, OFFSET, WEIGHT)),
    "image twice": lambda: second_derivative(CASES["image"]),
    "volume twice": lambda: second_derivative(CASES["volume"]),
    "deform twice": lambda: second_derivative(CASES["deform"]),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_unusual_calls_give_pytorchs_result_or_error(name):
    expected = outcome(UNUSUAL[name])
    with accelerate():
        actual = outcome(UNUSUAL[name])
    if torch.is_tensor(expected) or torch.is_tensor(expected[0]):
        assert_same(actual, expected)
    else:
        assert actual == expected


@each_drop_in
def test_backward_after_the_block_is_pytorchs(case, served):
    assert_same(step(accelerate()(case.theirs), case.tensors()), step(case.theirs, case.tensors()))
    assert served == case.kernels[:1]


@aten_operators
def test_small_calls_give_pytorchs_bits(case, served, real_thresholds):
    expected = step(case.theirs, case.tensors())
    with cann_ops.accelerate():
        torch.testing.assert_close(step(case.theirs, case.tensors()), expected, rtol=0, atol=0)
    assert not served


def test_a_small_call_is_passed_on_after_three_python_calls(served, real_thresholds):
    def count(size):
        events, x, grid = [], torch.ones(1, 3, size, size), torch.zeros(1, size, size, 2)
        sys.setprofile(lambda frame, event, argument: events.append(event))
        F.grid_sample(x, grid, align_corners=False)
        sys.setprofile(None)
        return events.count("call")

    own = count(16)
    with accelerate():
        assert count(16) - own == 3 and not served
        count(160)
    assert served == ["grid_sample"]
