"""Under the switch, PyTorch's calls give what they give without it."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import settings
from torch.fx.experimental.proxy_tensor import make_fx

from cann_ops import accelerate
from cann_ops._switch import probes
from cann_ops._switch.backends.torch import grid_sample
from tests.switch.promise import served_shares, switched
from tests.torch.switch import draws

pytestmark = pytest.mark.torch

EXAMPLES = settings().max_examples


def test_the_promise_around_the_thresholds(real_thresholds):
    shares = served_shares([draws.draw(seed) for seed in range(8 * EXAMPLES)])
    assert set(shares) > set(draws.KINDS) and min(shares.values()) > 0.1, shares


def test_the_promise_on_small_tensors_which_are_mostly_boundary():
    shares = served_shares([draws.draw(seed, (100, 10_000)) for seed in range(15 * EXAMPLES)])
    assert min(shares.values()) > 0.3, shares


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("lengths", [(45, 60), (24, 30, 30)])
def test_labels_on_a_new_spacing(lengths, align_corners, dtype):
    labels, dims = torch.randint(9, (1, 1, *lengths)).to(dtype), len(lengths)
    size = (1, 1, *[n * 2 // 3 for n in lengths])
    theta = torch.eye(dims, dims + 1, dtype=dtype)[None]

    def resample():
        grid = F.affine_grid(theta, size, align_corners)
        return F.grid_sample(labels, grid, "nearest", "border", align_corners)

    expected = resample()
    with switched() as calls:
        assert torch.equal(resample(), expected)
    assert calls == [("torch.affine_grid", ""), ("torch.grid_sample", "")]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("mode", "dims"), [("bilinear", 2), ("bicubic", 2), ("area", 3)])
def test_interpolate_overflows_where_pytorch_does(mode, dims, dtype):
    x = torch.full((1, 2, *[15] * dims), torch.finfo(dtype).min, dtype=dtype)
    expected = F.interpolate(x, 7 if mode == "area" else 41, mode=mode)
    with accelerate():
        result = F.interpolate(x, expected.shape[2:], mode=mode)
    torch.testing.assert_close(result, expected, rtol=0, atol=0, equal_nan=True)


def test_a_build_that_rounds_otherwise_keeps_its_calls(monkeypatch):
    sample = grid_sample.kernel
    monkeypatch.setattr(probes, "_probed", {})
    monkeypatch.setattr(grid_sample, "kernel", lambda x, grid, *rest: sample(x, grid + 2e-7, *rest))
    with switched() as calls:
        F.grid_sample(torch.rand(1, 1, 9, 9), torch.rand(1, 9, 9, 2), "nearest", "zeros", False)
    assert calls == [("torch.grid_sample", probes.DIFFERS)]


def test_a_probe_leaves_the_random_state_alone(monkeypatch):
    monkeypatch.setattr(probes, "_probed", {})
    x, state = torch.ones(1, 1, 9, 9), torch.get_rng_state()
    with accelerate():
        F.grid_sample(x, F.affine_grid(torch.eye(2, 3)[None], x.shape, False), align_corners=False)
    assert len(probes._probed) == 2 and torch.equal(torch.get_rng_state(), state)


def test_a_grid_that_has_diverged_gives_nan():
    with accelerate():
        grid = torch.full((1, 9, 9, 2), torch.nan)
        assert F.grid_sample(torch.ones(1, 1, 9, 9), grid, align_corners=False).isnan().all()


@pytest.mark.parametrize("error", [RuntimeError, TypeError, ValueError])
def test_an_exception_during_a_kernel_arrives(error, spy):
    def interrupt(*call):
        raise error("the program's own")

    spy(interrupt)
    with accelerate(), pytest.raises(error, match="the program's own"):
        F.unfold(torch.ones(1, 1, 9, 9), 2)


def test_checkpointed_attention_with_its_backward_pass_after_the_block():
    tensors = [torch.rand(s, requires_grad=True) for s in [(1, 6, 1, 2), (1, 3, 1, 1, 2, 2)]]

    def attend(value, locations):
        return draws._attend(value, locations, torch.ones(1, 3, 1, 1, 2), [(2, 3)]).sum()

    with accelerate():
        loss = torch.utils.checkpoint.checkpoint(attend, *tensors, use_reentrant=False)
    gradients = [torch.autograd.grad(total, tensors) for total in (loss, attend(*tensors))]
    torch.testing.assert_close(*gradients)


def attention_gradient(change):
    value = torch.arange(12.0).view(1, 6, 1, 2).requires_grad_()
    locations, weights = torch.full((1, 3, 1, 1, 2, 2), 0.4), torch.ones(1, 3, 1, 1, 2)
    if change == "inference":
        with torch.inference_mode():
            locations = locations.clone()
    result = draws._attend(value, locations, weights, [(2, 3)])
    if change == "in place":
        locations += 0.1
    if change == "vmap":
        return torch.vmap(lambda g: torch.autograd.grad(result, value, g))(torch.ones(2, 1, 3, 2))
    return torch.autograd.grad(result.sum(), value)


@pytest.mark.filterwarnings("error:.*cann_ops")
@pytest.mark.parametrize("change", ["inference", "in place", "vmap"])
def test_attention_asks_no_more_of_its_caller(change):
    expected = attention_gradient(change)
    with accelerate():
        torch.testing.assert_close(attention_gradient(change), expected)


def test_a_traced_graph_holds_nothing_of_ours():
    def gradients(theta):
        grid = F.affine_grid(theta, (1, 1, 9, 9), False)
        return torch.autograd.grad(grid.square().sum(), theta), attention_gradient(None)

    with accelerate():
        assert "cann_ops" not in make_fx(gradients)(torch.rand(1, 2, 3, requires_grad=True)).code
