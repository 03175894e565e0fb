"""affine_grid against PyTorch's, called directly and under accelerate()."""

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import gradcheck, gradgradcheck

import cann_ops.torch
from cann_ops._switch import report
from cann_ops.ops import _affine_grid
from tests.torch.cases import assert_same, step

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore:Since version 1.3.0")]

IMAGE, VOLUME = (2, 3, 5, 7), (2, 1, 3, 4, 19)
sizes = pytest.mark.parametrize("size", [IMAGE, VOLUME, (1, 1, 1, 4), (3, 2, 2, 1, 1)], ids=str)


def theta_for(size, dtype=torch.float64):
    return torch.randn(size[0], len(size) - 2, len(size) - 1).to(dtype).requires_grad_()


@pytest.fixture
def passes(monkeypatch):
    """The passes that our kernel has made."""
    names = []

    def watch(name):
        run = getattr(_affine_grid, name)

        def watched(*args):
            run(*args)
            if not report._paused.get():  # as in a probe
                names.append(name)

        monkeypatch.setattr(_affine_grid, name, watched)

    watch("run")
    watch("run_backward")
    return names


@sizes
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_results_gradients_and_strides_are_pytorchs(size, align_corners, dtype, passes):
    tensors = (theta_for(size, dtype),)
    expected = step(lambda theta: F.affine_grid(theta, size, align_corners), tensors)
    ours = step(lambda theta: cann_ops.torch.affine_grid(theta, size, align_corners), tensors)
    torch.testing.assert_close(ours, expected)
    with cann_ops.torch.accelerate():
        grid, gradient = step(lambda theta: F.affine_grid(theta, size, align_corners), tensors)
    assert_same((grid.squeeze(), gradient.squeeze()), tuple(t.squeeze() for t in expected))
    # Whether the switch serves the grid of a theta that mixes axes depends on the CPU.
    assert passes[:2] == ["run", "run_backward"] and passes.count("run_backward") == 2


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_rounded_once(dtype):
    theta = theta_for(VOLUME, dtype)
    ours = step(lambda t: cann_ops.torch.affine_grid(t, VOLUME, False), (theta,))
    exact = step(lambda t: F.affine_grid(t, VOLUME, False), (theta.double(),))
    torch.testing.assert_close(ours, tuple(t.to(dtype) for t in exact))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("lowered", [torch.bfloat16, torch.float16])
def test_autocast_gives_pytorchs_type(dtype, lowered, passes):
    theta = theta_for(IMAGE, dtype)
    exact = F.affine_grid(theta.double(), IMAGE, False)
    with torch.autocast("cpu", lowered):
        expected = F.affine_grid(theta, IMAGE, False)
        grid = cann_ops.torch.affine_grid(theta, IMAGE, False)
        assert passes == ["run"]
        with cann_ops.torch.accelerate():
            assert torch.equal(F.affine_grid(theta, IMAGE, False), expected)
    assert grid.dtype is expected.dtype
    assert (grid - exact).abs().max() <= torch.finfo(grid.dtype).eps * 4 * theta.abs().max()
    assert torch.autograd.grad(grid.sum(), theta)[0].dtype is dtype


@pytest.mark.parametrize("size", [(2, 1, 2, 3), (1, 1, 2, 3, 2)], ids=str)
def test_every_derivative(size):
    tensors = (theta_for(size),)
    options = dict(check_batched_grad=True)
    assert gradcheck(lambda t: cann_ops.torch.affine_grid(t, size, False), tensors, **options)
    assert gradgradcheck(lambda t: cann_ops.torch.affine_grid(t, size, True), tensors)
    with cann_ops.torch.accelerate():
        assert gradcheck(lambda t: F.affine_grid(t, size, False), tensors, **options)
        assert gradgradcheck(lambda t: F.affine_grid(t, size, True), tensors)


def test_torch_func_under_accelerate():
    def derive():
        return torch.func.jacrev(lambda t: F.affine_grid(t, IMAGE, False))(theta)

    theta = theta_for(IMAGE)
    expected = derive()
    with cann_ops.torch.accelerate():
        torch.testing.assert_close(derive(), expected)


def test_a_compiled_model_trains_under_accelerate():
    tensors = (theta_for(IMAGE),)
    expected = step(lambda t: F.affine_grid(t, IMAGE, False), tensors)
    torch.compiler.reset()
    compiled = torch.compile(lambda t: F.affine_grid(t, IMAGE, False), backend="aot_eager")
    with cann_ops.torch.accelerate():
        torch.testing.assert_close(step(compiled, tensors), expected)


def test_strided_arguments():
    theta = torch.randn(4, 4, 2).permute(2, 0, 1)[:, :3].requires_grad_()
    ours, theirs = (f(theta, VOLUME, True) for f in (cann_ops.torch.affine_grid, F.affine_grid))
    torch.testing.assert_close(ours, theirs)
    for upstream in torch.ones(()).expand(ours.shape), torch.randn(ours.mT.shape).mT:
        gradients = (torch.autograd.grad(g, theta, upstream, True)[0] for g in (ours, theirs))
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-5)


def test_align_corners_defaults_to_false_with_a_warning():
    theta = theta_for(IMAGE)
    with pytest.warns(UserWarning, match="align_corners"):
        grid = cann_ops.torch.affine_grid(theta, torch.Size(IMAGE))
    torch.testing.assert_close(grid, F.affine_grid(theta, IMAGE, False))


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((2, 2, 3), (2, 1, 4)),
        ((2, 2, 3), (2, 1, 4, 4, 4)),
        ((2, 3, 3), (2, 1, 4, 4)),
        ((2, 3), (2, 1, 4, 4)),
        ((1, 2, 3), (2, 1, 4, 4)),
        ((2, 2, 3), (2, 0, 4, 4)),
        ((2, 2, 3), (2, 1, 0, 4)),
        ((2, 2, 3), (2, 1, 4, -1)),
        ((2, 2, 3), ()),
    ],
    ids=str,
)
def test_what_pytorch_refuses(shape, size):
    theta = torch.ones(shape)
    with pytest.raises(ValueError, match="size"):
        cann_ops.torch.affine_grid(theta, size, False)
    with pytest.raises((ValueError, RuntimeError)) as plain:
        F.affine_grid(theta, size, False)
    with cann_ops.torch.accelerate(), pytest.raises(plain.type) as accelerated:
        F.affine_grid(theta, size, False)
    assert str(accelerated.value) == str(plain.value)


def test_another_device_goes_to_pytorch():
    grid = cann_ops.torch.affine_grid(torch.ones(2, 2, 3, device="meta"), IMAGE, False)
    assert (grid.device.type, grid.shape) == ("meta", (2, 5, 7, 2))
