"""PyTorch's tensors as arguments of the array functions and of Tensor."""

import numpy as np
import pytest
import torch

import cann_ops
from cann_ops import DataType, Tensor, acl, tensor_util
from tests.torch.cases import OLDEST

pytestmark = pytest.mark.torch


@pytest.mark.parametrize(
    ("dtype", "member"),
    [
        (torch.float32, DataType.FLOAT),
        (torch.bfloat16, DataType.BF16),
        (torch.float8_e4m3fn, DataType.FLOAT8_E4M3FN),
        (torch.float8_e5m2, DataType.FLOAT8_E5M2),
        (torch.float8_e8m0fnu, DataType.FLOAT8_E8M0),
    ],
)
def test_there_and_back_without_a_copy(dtype, member):
    if OLDEST and dtype.itemsize == 1:
        pytest.skip("PyTorch 2.9's DLPack has no float8")
    source = (2.0 ** torch.arange(6)).to(dtype).reshape(2, 3).T[1:]
    tensor = Tensor.from_dlpack(source)
    assert tensor.dtype == member
    assert tensor.numpy().astype(float).tolist() == [[2, 16], [4, 32]]
    for back in torch.from_dlpack(tensor), torch.from_dlpack(tensor.__dlpack__()):
        assert (back.dtype, back.data_ptr(), back.stride()) == (dtype, source.data_ptr(), (1, 3))


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_scalars_and_empty_tensors(shape):
    source = torch.ones(shape, dtype=torch.bfloat16)
    torch.testing.assert_close(torch.from_dlpack(Tensor.from_dlpack(source)), source)


def test_bfloat16_in_and_out():
    x, out = torch.randn(1, 2, 4, 4).bfloat16(), torch.empty(1, 8, 9, dtype=torch.bfloat16)
    cann_ops.im2col(x, 2, out=Tensor.from_dlpack(out))
    assert torch.equal(out, torch.nn.functional.unfold(x, 2))


def test_a_tensor_as_out_is_told_from_ours():
    with pytest.raises(TypeError, match=r"cann_ops\.Tensor, got torch\.Tensor; .*from_dlpack"):
        cann_ops.pack([np.ones(2, np.float32)], out=torch.empty(2))
    with pytest.raises(TypeError, match=r"src .*got torch\.Tensor; .*from_dlpack"):
        tensor_util.fill_vector([2], torch.empty(2), 1)
    with pytest.raises(TypeError, match=r"got torch\.dtype; .*DataType\.FLOAT"):
        Tensor.full([2], 1, torch.float32)
    assert acl.aclGetViewShape(torch.empty(2))[1] == 161002
    assert "got torch.Tensor; wrap it" in acl.aclGetRecentErrMsg().splitlines()[0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "spoil",
    [torch.Tensor.requires_grad_, torch.Tensor.to_sparse, torch._neg_view, lambda t: t.to("meta")],
    ids=["gradient", "sparse", "lazily negated", "meta"],
)
def test_a_tensor_that_is_not_plain_memory_is_refused(spoil, dtype):
    with pytest.raises(TypeError, match=r"^x .*got torch\.Tensor .*detach"):
        cann_ops.im2col(spoil(torch.ones(1, 2, 2, dtype=dtype)), 1)


def test_a_lazy_negation_is_not_lost():
    negated = torch.tensor([1 + 2j]).conj().imag
    with pytest.raises((BufferError, TypeError, ValueError), match="resolve_neg"):
        Tensor.from_dlpack(negated)
    assert Tensor.from_dlpack(negated.resolve_neg()).numpy() == -2


def test_two_maps_of_one_file_overlap(tmp_path):
    image = torch.rand(300, 300)
    image.numpy().tofile(tmp_path / "image")
    x, out = (
        torch.from_file(str(tmp_path / "image"), True, image.numel()).view_as(image)
        for _ in range(2)
    )
    flip = [[0, -1, 299.25], [1, 0, 0]]
    cann_ops.warp(x, matrix=flip, out=Tensor.from_dlpack(out))
    assert (out.numpy() == cann_ops.warp(image, matrix=flip)).all()
