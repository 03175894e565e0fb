"""The differentiable warp against the array function, and against a grid with grid_sample."""

import runpy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.autograd import gradcheck
from torch.utils._python_dispatch import TorchDispatchMode

import cann_ops
from cann_ops.torch import warp
from cann_ops.torch._warp import decomposition
from tests.support import NON_FINITE, PADDINGS
from tests.torch.cases import step

pytestmark = pytest.mark.torch

paddings = pytest.mark.parametrize("padding_mode", PADDINGS)


def near_identity(*shape, dtype=torch.float64):
    matrix = torch.eye(*shape[-2:]).expand(shape).clone()
    rows = shape[-1] - 1
    matrix[..., :rows, :] += 0.3 * torch.randn_like(matrix[..., :rows, :])
    return matrix.to(dtype).requires_grad_()


def noise(*shape, dtype=torch.float64):
    return torch.randn(shape).to(dtype).requires_grad_()


def by_grid(x, matrix, displacement, padding_mode, fill):
    """For x of [N, C, ...] and a stack of matrices."""
    dims = len(displacement)
    indices = torch.meshgrid(*map(torch.arange, displacement.shape[1:]), indexing="ij")
    points = (torch.stack(indices) + displacement).movedim(0, -1)
    positions = torch.einsum("nij,...j->n...i", matrix[:, :dims], F.pad(points, (0, 1), value=1))
    grid = ((2 * positions + 1) / torch.tensor(x.shape[2:]) - 1).flip(-1)
    fill = torch.as_tensor(fill, dtype=x.dtype).reshape(-1, *[1] * dims)
    return F.grid_sample(x - fill, grid, padding_mode=padding_mode, align_corners=False) + fill


@paddings
@pytest.mark.parametrize("fill", [0, 1.5, [1, -2, 3]], ids=str)
@pytest.mark.parametrize(("spatial", "points"), [((6, 7), (5, 19)), ((4, 5, 6), (3, 6, 7))])
@pytest.mark.parametrize("square", [False, True])
def test_results_and_gradients_are_those_of_a_grid(padding_mode, fill, spatial, points, square):
    dims = len(spatial)
    tensors = noise(2, 3, *spatial), near_identity(2, dims + square, dims + 1), noise(dims, *points)
    options = dict(padding_mode=padding_mode, fill=fill)
    expected = step(lambda *t: by_grid(*t, **options), tensors)
    actual = step(lambda x, m, d: warp(x, matrix=m, displacement=d, **options), tensors)
    torch.testing.assert_close(actual, expected)
    decomposed = step(lambda *t: decomposition(*t, torch.tensor(fill), None, padding_mode), tensors)
    torch.testing.assert_close(decomposed, expected)


@paddings
@pytest.mark.parametrize("shape", [(9, 20), (3, 9, 20), (2, 1, 3, 9, 20), (0, 9, 20)], ids=str)
@pytest.mark.parametrize("output_shape", [None, (4, 33), (0, 2)], ids=str)
def test_the_array_functions_bits(padding_mode, shape, output_shape):
    x, matrix = noise(*shape, dtype=torch.float32), near_identity(2, 3)
    options = dict(output_shape=output_shape, padding_mode=padding_mode, fill=0.5)
    result, *gradients = step(lambda x, m: warp(x, matrix=m, **options), (x, matrix))
    expected = cann_ops.warp(x.detach().numpy(), matrix=matrix.detach().numpy(), **options)
    assert torch.equal(result, torch.from_numpy(expected))
    assert [gradient.shape for gradient in gradients] == [x.shape, matrix.shape]


def test_a_square_matrix_passes_gradcheck():
    tensors = noise(3, 4, 5), near_identity(4, 4)
    assert gradcheck(lambda x, matrix: warp(x, matrix=matrix), tensors)


def test_strided_arguments():
    tensors = noise(2, 5, 6), near_identity(2, 3), noise(2, 4, 7)
    transposed = [t.permute(*range(t.dim())[::-1]).contiguous() for t in tensors]
    transposed = [t.permute(*range(t.dim())[::-1]) for t in transposed]

    def run(x, matrix, displacement):
        return warp(x, matrix=matrix, displacement=displacement).mT.contiguous()

    torch.testing.assert_close(step(run, transposed), step(run, tensors))


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("lowered", [(1, 0, 0), (1, 0, 1), (0, 1, 1), (0, 0, 0)], ids=str)
def test_autocast_lowers_nothing_and_types_may_mix(half, lowered):
    def run(x, matrix, displacement):
        return warp(x, matrix=matrix, displacement=displacement)

    dtypes = [half if low else torch.float32 for low in lowered]
    tensors = noise(2, 9, 20, dtype=dtypes[0]), near_identity(2, 3, dtype=dtypes[1])
    tensors += (noise(2, 8, 21, dtype=dtypes[2]),)
    with torch.autocast("cpu", half):
        actual = step(run, tensors)
    exact = step(run, [tensor.double() for tensor in tensors])
    for one, other, dtype in zip(actual, exact, [dtypes[0], *dtypes], strict=True):
        assert one.dtype is dtype
        tolerance = dict(rtol=torch.finfo(dtype).eps, atol=1e-5 * other.abs().max().item())
        torch.testing.assert_close(one.double(), other, **tolerance)


def test_a_matrix_as_users_have_it():
    x, rows = noise(5, 6), [[0, 1, -1], [1, 0, 2]]
    expected = warp(x, matrix=torch.tensor(rows, dtype=torch.float64))
    for matrix in rows, torch.tensor(rows), np.array(rows[::-1], ">f4")[::-1], [*rows, [0, 0, 1]]:
        assert torch.equal(warp(x, matrix=matrix), expected)


@pytest.mark.parametrize("extreme", [*NON_FINITE, 1e30])
@pytest.mark.parametrize("decomposed", [False, True])
def test_an_extreme_displacement_reads_the_fill_with_gradients_of_0(extreme, decomposed):
    def run(x, matrix, displacement):
        if decomposed:
            return decomposition(x, matrix, displacement, torch.tensor(7), None, "zeros")
        return warp(x, matrix=matrix, displacement=displacement, fill=7)

    displacement = torch.zeros(2, 3, 5, dtype=torch.float64)
    displacement[1] = extreme
    result, *gradients = step(
        run, (noise(4, 4), near_identity(2, 3), displacement.requires_grad_())
    )
    assert (result == 7).all()
    assert not any(gradient.any() for gradient in gradients)


def test_no_grid_is_built():
    class Sizes(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            result = operator(*args, **(kwargs or {}))
            seen.extend(t.numel() for t in (result if type(result) is tuple else [result]))
            return result

    seen, x, matrix = [], torch.rand(8, 9, 10), near_identity(3, 4)
    with Sizes():
        warp(x, matrix=matrix).sum().backward()
    assert max(seen) == x.numel()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(matrix=None), "give matrix, displacement or both"),
        (dict(matrix=[[1, 0, 0], [0, 1, 0], [0.01, 0, 1]], output_shape=(4, 5)), "must be affine"),
        (dict(matrix=np.eye(4) * 2), "must be affine"),
        (dict(matrix=np.full((4, 4), np.nan)), "must be affine"),
        (dict(matrix=np.eye(3)), "ambiguous"),
        (dict(matrix=np.eye(2)), "matrix must have shape"),
        (dict(matrix=1.0), "matrix must have shape"),
        (dict(matrix=np.ones((2, 2, 3))), "a stack of matrices"),
        (dict(displacement=np.ones((3, 4, 5))), "matrix must have shape"),
        (
            dict(displacement=np.ones((2, 4, 5)), output_shape=(4, 4)),
            "displacement must have shape",
        ),
        (dict(output_shape=(4,)), "output_shape must have 2"),
        (dict(output_shape=(4, -1)), "negative"),
        (dict(padding_mode="wrap"), "padding_mode must be one of"),
        (dict(fill=[1, 2]), "fill must be one number"),
        (dict(fill=torch.ones((), requires_grad=True)), "fill has no gradient"),
    ],
)
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_bad_argument(change, message, device):
    with pytest.raises(ValueError, match=message):
        warp(torch.ones(3, 4, 5, device=device), **dict(matrix=np.eye(2, 3)) | change)


def test_a_bad_type():
    for x in np.ones((3, 3)), torch.ones(3, 3, dtype=torch.uint8):
        with pytest.raises(TypeError, match=r"x must be a tensor .* cann_ops\.warp takes"):
            warp(x, matrix=torch.eye(3))
    with pytest.raises(TypeError, match="matrix must hold floats"):
        warp(torch.ones(3, 3), matrix=torch.eye(3, dtype=torch.complex64))


def test_the_example_recovers_the_matrix(pytestconfig, capsys):
    runpy.run_path(str(pytestconfig.rootpath / "examples" / "register.py"), run_name="__main__")
    assert "Recovered" in capsys.readouterr().out


def test_a_square_matrix_from_outside_torch_func_is_checked():
    x, matrix = noise(4, 5), near_identity(3, 3).detach()
    gradient = torch.func.grad(lambda x: warp(x, matrix=matrix).sum())
    torch.testing.assert_close(gradient(x), *torch.autograd.grad(warp(x, matrix=matrix).sum(), x))
    matrix[2, 0] = 0.1
    with pytest.raises(ValueError, match="must be affine"):
        gradient(x)


def test_channels_are_always_first():
    x = torch.rand(8, 6, 3)
    assert torch.equal(warp(x, matrix=[[1, 0, 1], [0, 1, 0]])[:, :-1], x[:, 1:])


def test_gradients_can_be_resized():
    x, field = torch.rand(6, 7, requires_grad=True), torch.rand(2, 6, 7, requires_grad=True)
    for gradient in torch.autograd.grad(warp(x, displacement=field).sum(), (x, field)):
        assert gradient.resize_(1000).numel() == 1000
