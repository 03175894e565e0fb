"""What the public functions have in common."""

import doctest
import inspect
import subprocess
import sys

import numpy as np
import pytest
import torch

import cann_ops
import cann_ops.torch
from cann_ops.torch import deform_conv2d, fold, grid_sample, unfold
from tests.torch.cases import (
    DIRECT,
    DROP_INS,
    THEIRS,
    assert_same,
    cases,
    channels_last,
    each_direct,
    each_drop_in,
    step,
)

pytestmark = pytest.mark.torch


@pytest.mark.parametrize("name", THEIRS)
def test_signature_is_pytorchs(name):
    def parameters(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    assert parameters(getattr(cann_ops.torch, name)) == parameters(THEIRS[name])


@pytest.mark.parametrize("name", cann_ops.torch.__all__)
def test_docstring_example(name):
    public = getattr(cann_ops.torch, name)
    example = doctest.DocTestFinder(recurse=False).find(public)[0]
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted and not outcome.failed


def test_the_array_package_does_not_import_torch():
    code = "import sys, cann_ops; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@cases(*DROP_INS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_result_and_gradients_are_pytorchs(case, dtype, served):
    assert_same(step(case.ours, case.tensors(dtype)), step(case.theirs, case.tensors(dtype)))
    assert served == case.kernels


@cases(*DROP_INS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_gives_the_exact_result_rounded(case, dtype):
    tensors = case.tensors(dtype)
    exact = step(case.theirs, [tensor.double() for tensor in tensors])
    assert_same(step(case.ours, tensors), tuple(tensor.to(dtype) for tensor in exact))


@each_drop_in
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, channels_last])
def test_tensors_cross_without_a_copy(case, dtype, layout, spy):
    calls = []
    # grid_sample's run takes a plan, x, the grid and the result.
    spy(lambda name, args, kwargs: calls.append((args[0], kwargs["out"]) if kwargs else args[1::2]))
    tensors = [layout(tensor) for tensor in case.tensors(dtype, requires_grad=False)]
    result = case.ours(*tensors)
    ((x, out),) = calls
    assert (x.ctypes.data, out.ctypes.data) == (tensors[0].data_ptr(), result.data_ptr())
    assert x.strides == tuple(stride * x.itemsize for stride in tensors[0].stride())


def _every_other(tensor):
    return tensor.repeat_interleave(2, -1)[..., 1::2]


def _broadcast(tensor):
    return tensor[..., :1].expand(tensor.shape)


def _lazily_negated(tensor):
    return torch.complex(tensor, tensor).conj().imag


@each_drop_in
@pytest.mark.parametrize("view", [channels_last, _every_other, _broadcast, _lazily_negated])
def test_any_view_works(case, view):
    tensors = [view(tensor) for tensor in case.tensors()]
    assert_same(step(case.ours, tensors), step(case.theirs, tensors))


@each_drop_in
def test_input_and_result_can_still_be_resized(case):
    tensors = case.tensors(requires_grad=False)
    result = case.ours(*tensors)
    assert tensors[0].resize_(10_000).shape == result.resize_(10_000).shape


@each_drop_in
def test_an_empty_batch_gives_an_empty_result(case):
    tensors = [
        tensor if name in ("weight", "bias") else tensor[:0]
        for name, tensor in zip(case.shapes, case.tensors(), strict=True)
    ]
    torch.testing.assert_close(step(case.ours, tensors), step(case.theirs, tensors))


@each_drop_in
@pytest.mark.parametrize("count", [1, 2])
def test_threads_follow_pytorch(case, count, spy, threads, request):
    before, seen = torch.get_num_threads(), []
    request.addfinalizer(lambda: torch.set_num_threads(before))
    threads(3 - count)
    torch.set_num_threads(count)
    spy(lambda *call: seen.append(cann_ops.get_num_threads()))
    step(case.ours, case.tensors())
    assert seen == [count, count]
    assert cann_ops.get_num_threads() == 3 - count


@each_drop_in
def test_inference_mode(case, served):
    with torch.inference_mode():
        tensors = case.tensors(requires_grad=False)
        assert_same(case.ours(*tensors), case.theirs(*tensors))
    assert served == case.kernels[:1]


@each_drop_in
def test_autocast_types(case, served):
    first, *others = case.tensors(torch.float32)
    tensors = [first.bfloat16(), *others]
    with torch.autocast("cpu"):
        result = case.ours(*tensors)
    dtype = torch.float32 if case.name == "grid_sample" else torch.bfloat16
    assert_same(result, case.theirs(*[tensor.float() for tensor in tensors]).to(dtype))
    gradients = torch.autograd.grad(result.sum(), tensors)
    assert [gradient.dtype for gradient in gradients] == [tensor.dtype for tensor in tensors]
    assert served == case.kernels


@each_drop_in
def test_another_device_goes_to_pytorch(case, served):
    tensors = [tensor.to("meta") for tensor in case.tensors()]
    result = case.ours(*tensors)
    assert result.is_meta and result.shape == case.theirs(*tensors).shape
    assert not served


IMAGE = torch.ones(1, 2, 4, 4)


@pytest.mark.parametrize(
    ("call", "word"),
    [
        (lambda: unfold(IMAGE, 2, stride=0), "stride"),
        (lambda: unfold(IMAGE, -2), "kernel_size"),
        (lambda: unfold(IMAGE, (2, 2, 2)), "kernel_size"),
        (lambda: unfold(IMAGE, 7), "kernel|window"),
        (lambda: unfold(torch.ones(4), 2), "x must"),
        (lambda: fold(IMAGE[0], 3, 0), "kernel_size"),
        (lambda: fold(IMAGE[0], -3, 2), "output_size"),
        (lambda: fold(IMAGE[0], 5, 2), "columns"),
        (lambda: grid_sample(IMAGE, IMAGE, align_corners=True), "grid"),
        (lambda: grid_sample(IMAGE, IMAGE[..., :2], "cubic", align_corners=True), "mode"),
        (lambda: deform_conv2d(IMAGE, torch.ones(1, 8, 4, 4), torch.ones(1, 2, 2, 2)), "offset"),
    ],
)
def test_bad_input_is_named(call, word):
    with pytest.raises(ValueError, match=word):
        call()


@each_drop_in
def test_fx_records_one_node(case):
    count = len(case.shapes)
    traced = torch.fx.symbolic_trace(lambda given: case.ours(*[given[i] for i in range(count)]))
    assert getattr(cann_ops.torch, case.name) in {node.target for node in traced.graph.nodes}
    assert_same(traced(case.tensors()), case.ours(*case.tensors()))


def test_fx_records_the_operators_that_pytorch_lacks():
    def model(x, theta, weights):
        grid = cann_ops.torch.affine_grid(theta, x.size(), align_corners=False)
        moved = cann_ops.torch.warp(x, matrix=np.eye(2, 3) * 0.9, fill=2.0)
        value, locations = moved.view(1, -1, 1, 1), grid.view(1, -1, 1, 1, 1, 2)
        return cann_ops.torch.deform_attention(value, [(4, 5)], locations, weights)

    tensors = torch.rand(1, 1, 4, 5), torch.rand(1, 2, 3), torch.rand(1, 20, 1, 1, 1)
    assert torch.equal(torch.fx.symbolic_trace(model)(*tensors), model(*tensors))


@each_direct
def test_inference_mode_changes_no_bit(case):
    with torch.inference_mode():
        result = case.ours(*case.inputs())
    assert torch.equal(result, case.ours(*case.inputs()))


@cases(*DIRECT)
def test_another_device_gets_the_same_shape_and_type(case):
    expected = case.ours(*case.inputs())
    result = case.ours(*[tensor.to("meta") for tensor in case.inputs()])
    assert result.is_meta and (result.shape, result.dtype) == (expected.shape, expected.dtype)
