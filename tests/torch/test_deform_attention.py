"""deform_attention against the functions of transformers, and against its decomposition."""

import numpy as np
import pytest
import torch
from transformers.models.d_fine.modeling_d_fine import multi_scale_deformable_attention_v2
from transformers.models.deformable_detr.modeling_deformable_detr import (
    MultiScaleDeformableAttention,
)
from transformers.models.mask2former.modeling_mask2former import multi_scale_deformable_attention

from cann_ops.torch import deform_attention
from cann_ops.torch._deform_attention import decomposition
from tests.support import HUGE, NON_FINITE
from tests.torch.cases import step

pytestmark = pytest.mark.torch

SIZES = [(7, 9), (4, 5), (1, 3)]


def tensors_for(each=(3, 4), dtypes=(torch.float64,) * 3, sizes=SIZES):
    value = torch.randn(2, sum(h * w for h, w in sizes), 3, 20)
    locations = torch.rand(2, 11, 3, *each, 2) * 1.4 - 0.2
    tensors = value, locations, torch.rand(2, 11, 3, *each)
    return [t.to(dtype).requires_grad_() for t, dtype in zip(tensors, dtypes, strict=True)]


def ours(value, locations, weights, sizes=SIZES, **options):
    return deform_attention(value, sizes, locations, weights, **options)


def decomposed(value, locations, weights, sizes=SIZES, points=None):
    return decomposition(value, locations, weights, torch.tensor(sizes), points)


def as_function(value, locations, weights):
    return multi_scale_deformable_attention(value, SIZES, locations, weights)


def as_module(value, locations, weights):
    layer = MultiScaleDeformableAttention()
    return layer(value, torch.tensor(SIZES), SIZES, None, locations, weights, 64)


@pytest.mark.parametrize("theirs", [as_function, as_module])
def test_results_and_gradients_are_those_of_transformers(theirs):
    tensors = tensors_for()
    for function in ours, decomposed:
        torch.testing.assert_close(step(function, tensors), step(theirs, tensors))


@pytest.mark.parametrize("kind", [list, tuple, np.array, torch.tensor])
def test_a_count_of_points_for_each_level(kind):
    points, tensors = [3, 6, 2], tensors_for([11])
    expected = step(
        lambda value, *rest: multi_scale_deformable_attention_v2(value, SIZES, *rest, points),
        tensors,
    )
    actual = step(lambda *t: ours(*t, sizes=kind(SIZES), points=kind(points)), tensors)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(step(lambda *t: decomposed(*t, points=points), tensors), expected)


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("lowered", [(1, 0, 0), (1, 0, 1), (1, 1, 1), (0, 1, 1)], ids=str)
def test_the_mixtures_of_autocast_are_rounded_once(half, lowered):
    tensors = tensors_for(dtypes=[half if low else torch.float32 for low in lowered])
    with torch.autocast("cpu", half):
        actual = step(ours, tensors)
    exact = step(as_function, [tensor.double() for tensor in tensors])
    for one, other, like in zip(actual, exact, [tensors[0], *tensors], strict=True):
        assert one.dtype is like.dtype
        tolerance = dict(rtol=torch.finfo(like.dtype).eps, atol=1e-5 * other.abs().max().item())
        torch.testing.assert_close(one.double(), other, **tolerance)


@pytest.mark.parametrize("function", [ours, decomposed])
def test_extreme_locations_give_0_with_gradients_of_0(function):
    value, locations, weights = tensors_for()
    extreme = torch.tensor(NON_FINITE + HUGE, dtype=torch.float64)
    with torch.no_grad():
        locations[0, ..., 0] = locations[1, ..., 1] = extreme[:, None, None, None]
        value[:, 0] = torch.nan
    assert not any(tensor.any() for tensor in step(function, (value, locations, weights)))


def test_a_level_without_pixels():
    sizes = [(3, 4), (2, 2), (0, 5)]
    tensors = tensors_for(sizes=sizes)
    torch.testing.assert_close(
        *(step(lambda *t, f=f: f(*t, sizes), tensors) for f in (ours, decomposed))
    )


def test_only_wanted_gradients_are_computed():
    tensors = tensors_for()
    every = step(ours, tensors)[1:]
    for index, tensor in enumerate(tensors):
        before, after = (
            [t.detach() for t in part] for part in (tensors[:index], tensors[index + 1 :])
        )
        _, gradient = step(lambda t, a=before, b=after: ours(*a, t, *b), [tensor])
        assert torch.equal(gradient, every[index])


@pytest.mark.parametrize(
    ("sizes", "error"),
    [
        ([(7, 9), (4, 5), (1, 4)], ValueError),
        ([(7, 9), (4, 5), (-1, -3)], ValueError),
        ([(7, 9), (1, 23)], ValueError),
        ([63, 20, 3], ValueError),
        ([(7.0, 9), (4, 5), (1, 3)], TypeError),
    ],
    ids=str,
)
def test_levels_that_do_not_fit_are_refused_on_either_path(sizes, error):
    tensors = tensors_for()
    with pytest.raises(error, match=r"spatial_shapes|levels"):
        ours(*tensors, sizes)
    with pytest.raises(error, match=r"spatial_shapes|levels"):
        torch.func.grad(lambda *t: ours(*t, sizes).sum())(*tensors)
    with pytest.raises(error, match=r"spatial_shapes|levels"):
        ours(*[tensor.to("meta") for tensor in tensors], sizes)


def test_torch_func_with_the_sizes_in_a_tensor():
    tensors, sizes = tensors_for(), torch.tensor(SIZES, dtype=torch.int32)
    actual = torch.func.grad(lambda *t: ours(*t, sizes).square().sum(), argnums=(0, 1, 2))(*tensors)
    torch.testing.assert_close(actual, torch.autograd.grad(ours(*tensors).square().sum(), tensors))
