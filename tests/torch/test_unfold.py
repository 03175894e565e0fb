import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import gradgradcheck

from cann_ops.torch import fold, unfold
from tests.torch.cases import assert_same, cases

pytestmark = pytest.mark.torch


@given(st.data())
def test_any_window_gives_pytorchs_result_or_an_error(data):
    def pair(low, high):
        return data.draw(st.tuples(st.integers(low, high), st.integers(low, high)))

    image = torch.rand(*data.draw(st.sampled_from([(2,), (1, 3), (0, 2)])), *pair(1, 9))
    window = (pair(1, 4), pair(1, 3), pair(0, 2), pair(1, 3))
    try:
        columns = F.unfold(image, *window)
    except RuntimeError:
        with pytest.raises(ValueError):
            unfold(image, *window)
        return
    assert_same(unfold(image, *window), columns)
    size = image.shape[-2:]
    assert_same(fold(columns, size, *window), F.fold(columns, size, *window))


@pytest.mark.parametrize("dtype", [torch.complex64, torch.bool])
def test_another_type_goes_to_pytorch(dtype, served):
    image = torch.randn(1, 2, 4, 4).round().to(dtype)
    assert_same(unfold(image, 2), F.unfold(image, 2))
    assert not served


def test_geometry_may_be_lists_and_numpy_integers():
    image = torch.rand(1, 2, 5, 5)
    assert_same(unfold(image, np.int64(2), stride=[1, 2]), F.unfold(image, 2, stride=(1, 2)))


@cases("unfold", "fold")
def test_windows_have_second_derivatives(case):
    assert gradgradcheck(case.ours, case.tensors())
