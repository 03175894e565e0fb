"""The array functions against PyTorch and torchvision, on ordinary values."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision

import cann_ops
from tests.ops.calls import Col2im, DeformBackward, GridSampleBackward, Im2col, one_of_each
from tests.support import PADDINGS, SAMPLERS, assert_close, assert_same_bits

pytestmark = [pytest.mark.torch, pytest.mark.usefixtures("level")]

both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])
every_geometry = pytest.mark.parametrize(
    ("kernel", "geometry"),
    [
        ((3, 3), {"padding": 1}),
        ((5, 1), {"padding": (2, 0)}),
        ((2, 3), {"stride": (2, 3), "padding": (3, 1), "dilation": (3, 2)}),
    ],
)


def compare_with_autograd(call, ours, theirs):
    """Compare the result and every gradient. Each side may use up the whole error bound."""
    arguments = dict(call.arguments)
    grad_output = torch.from_numpy(arguments.pop("grad_output"))
    gradients, error = call.run()._asdict(), call.error()
    leaves = {name: torch.tensor(call[name], requires_grad=True) for name in gradients}
    rest = {k: v for k, v in (arguments | leaves).items() if k != "x"}
    expected = theirs(leaves["x"], **rest)
    expected.backward(grad_output)
    forward_error = super(type(call), call).error()
    assert_close(ours(**arguments), expected.detach().double().numpy(), 2 * forward_error)
    for name, gradient in gradients.items():
        assert_close(gradient, leaves[name].grad.double().numpy(), 2 * error[name])


@every_geometry
@pytest.mark.parametrize("shape", [(2, 3, 9, 11), (3, 9, 11)])
def test_unfold_and_fold(shape, kernel, geometry):
    call = Im2col(shape, kernel, **geometry)
    assert_same_bits(call.run(), F.unfold(torch.tensor(call["x"]), kernel, **geometry).numpy())
    call = Col2im(shape, kernel, **geometry)
    expected = F.fold(torch.tensor(call["columns"]).double(), shape[-2:], kernel, **geometry)
    assert_close(call.run(), expected.numpy(), call.error())


@both_precisions
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding_mode", PADDINGS)
@pytest.mark.parametrize(("k", "mode"), SAMPLERS)
def test_grid_sample(k, mode, padding_mode, align_corners, dtype):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    call = GridSampleBackward((2, 3, *(4, 5, 8)[-k:]), (5, 19, 21)[-k:], dtype, reach=3, **options)
    compare_with_autograd(call, cann_ops.grid_sample, F.grid_sample)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding_mode", PADDINGS)
def test_nearest_takes_the_same_side_of_rounded_ties(padding_mode, align_corners):
    for width in range(2, 100):
        halves = np.arange(-0.5, width)
        ties = 2 * halves / (width - 1) - 1 if align_corners else (2 * halves + 1) / width - 1
        grid = np.zeros((1, 1, 1, len(ties), 3), np.float32)
        grid[..., 0] = ties
        x = np.arange(1, width + 1, dtype=np.float32).reshape(1, 1, 1, 1, -1)
        options = "nearest", padding_mode, align_corners
        expected = F.grid_sample(torch.tensor(x), torch.tensor(grid), *options).numpy()
        assert_same_bits(cann_ops.grid_sample(x, grid, *options), expected)
        assert_same_bits(cann_ops.grid_sample(x[0], grid[0, ..., :2], *options), expected[0])


@both_precisions
@every_geometry
@pytest.mark.parametrize(("groups", "offset_groups"), [(1, 1), (2, 3), (12, 2)])
@pytest.mark.parametrize("scale", [1, 0], ids=["fractions", "whole-pixels"])
def test_deform_conv2d(kernel, geometry, groups, offset_groups, scale, dtype):
    call = DeformBackward((2, 12, 9, 11), 24, kernel, dtype, groups, offset_groups, **geometry)
    call = call.replace(offset=call["offset"] * scale)
    compare_with_autograd(call, cann_ops.deform_conv2d, torchvision.ops.deform_conv2d)


@pytest.mark.parametrize("name", one_of_each())
def test_cpu_tensors_are_inputs(name):
    call = one_of_each()[name]
    call.check(call.map(torch.from_numpy).run())
