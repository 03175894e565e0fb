import doctest
import inspect
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import cann_ops
import cann_ops.torch
from cann_ops.torch import deform_conv2d, fold, grid_sample, unfold
from tests.torch.cases import CASES, THEIRS, assert_same, cases, channels_last, each_operator, step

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


@cases()
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_result_and_gradients_are_pytorchs(case, dtype, served):
    assert_same(step(case.ours, case.tensors(dtype)), step(case.theirs, case.tensors(dtype)))
    assert served == case.kernels


@cases()
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types_give_the_exact_result_rounded(case, dtype):
    tensors = case.tensors(dtype)
    exact = step(case.theirs, [tensor.double() for tensor in tensors])
    assert_same(step(case.ours, tensors), tuple(tensor.to(dtype) for tensor in exact))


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


@each_operator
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


@each_operator
@pytest.mark.parametrize("view", [channels_last, _every_other, _broadcast, _lazily_negated])
def test_any_view_works(case, view):
    tensors = [view(tensor) for tensor in case.tensors()]
    assert_same(step(case.ours, tensors), step(case.theirs, tensors))


@each_operator
def test_input_and_result_can_still_be_resized(case):
    tensors = case.tensors(requires_grad=False)
    result = case.ours(*tensors)
    assert tensors[0].resize_(10_000).shape == result.resize_(10_000).shape


@each_operator
def test_an_empty_batch_gives_an_empty_result(case):
    tensors = [
        tensor if name in ("weight", "bias") else tensor[:0]
        for name, tensor in zip(case.shapes, case.tensors(), strict=True)
    ]
    torch.testing.assert_close(step(case.ours, tensors), step(case.theirs, tensors))


def test_only_the_wanted_gradients_are_computed(spy):
    case, asked = CASES["deform"], []
    spy(lambda name, args, kwargs: asked.extend(args[-1] if "backward" in name else ()))
    tensors = case.tensors(requires_grad=False)
    offset = tensors[1].requires_grad_()
    ours, theirs = (
        torch.autograd.grad(f(*tensors).sum(), offset) for f in (case.ours, case.theirs)
    )
    assert_same(ours, theirs)
    assert asked == ["offset"]


@each_operator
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


@each_operator
def test_inference_mode(case, served):
    with torch.inference_mode():
        tensors = case.tensors(requires_grad=False)
        assert_same(case.ours(*tensors), case.theirs(*tensors))
    assert served == case.kernels[:1]


@each_operator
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


@each_operator
def test_another_device_goes_to_pytorch(case, served):
    tensors = [tensor.to("meta") for tensor in case.tensors()]
    result = case.ours(*tensors)
    assert result.is_meta and result.shape == case.theirs(*tensors).shape
    assert not served


@pytest.mark.parametrize("dtype", [torch.complex64, torch.bool])
def test_another_type_goes_to_pytorch(dtype, served):
    image = torch.randn(1, 2, 4, 4).round().to(dtype)
    assert_same(unfold(image, 2), F.unfold(image, 2))
    assert not served


def test_leaving_out_align_corners_warns_and_means_false():
    tensors = CASES["image"].tensors()
    with pytest.warns(UserWarning, match="align_corners"):
        assert_same(grid_sample(*tensors), F.grid_sample(*tensors, align_corners=False))


def test_geometry_may_be_lists_and_numpy_integers():
    image = torch.rand(1, 2, 5, 5)
    assert_same(unfold(image, np.int64(2), stride=[1, 2]), F.unfold(image, 2, stride=(1, 2)))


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


@each_operator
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


def test_a_first_call_imports_nothing_that_an_interrupt_could_leave_broken():
    code = """if True:
        import sys, torch, cann_ops.torch
        x = torch.ones(4, 5, requires_grad=True)
        loaded = "torch._dynamo" in sys.modules
        cann_ops.torch.warp(x, matrix=torch.eye(2, 3)).sum().backward()
        assert loaded == ("torch._dynamo" in sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("rank", [2, 3])
def test_a_clamped_coordinate_passes_on_the_datas_nan(rank):
    x = torch.full((1, 1, *[3] * rank), torch.nan)
    for function in grid_sample, F.grid_sample:
        grid = torch.full((1, *[1] * rank, rank), -2.0, requires_grad=True)
        function(x, grid, padding_mode="border", align_corners=True).sum().backward()
        assert grid.grad.isnan().all()
