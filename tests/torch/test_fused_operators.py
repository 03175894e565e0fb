"""deform_attention, affine_grid and warp under each of PyTorch's tools."""

from dataclasses import dataclass

import pytest
import torch
from torch.autograd import gradcheck

from cann_ops.torch import affine_grid, deform_attention, warp
from tests.torch.cases import assert_same, step
from tests.torch.test_onnx import Calling, assert_computes, export, exporters  # noqa: F401
from tests.torch.test_operators import by_dual_tensors, by_jvp, detached, operator_calls

pytestmark = [
    pytest.mark.torch,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
    # A matrix or a fill in a list is rightly a constant of the trace.
    pytest.mark.filterwarnings("error:(?!torch.tensor results):torch.jit.TracerWarning"),
]


@dataclass
class Case:
    name: str
    shapes: list
    ours: object

    def tensors(self, dtype=torch.float64, requires_grad=True, batch=2):
        """A shape's None is the batch."""
        generator = torch.Generator().manual_seed(0)
        return tuple(
            (torch.rand([n or batch for n in shape], generator=generator) * 1.4 - 0.2)
            .to(dtype)
            .requires_grad_(requires_grad)
            for shape in self.shapes
        )

    def inputs(self, batch=2):
        return self.tensors(torch.float32, False, batch)


SIZES = [(3, 4), (2, 1)]
SIZES_TENSOR = torch.tensor(SIZES)
CASES = {
    "attention": Case(
        "deform_attention",
        [(None, 14, 2, 3), (None, 3, 2, 2, 2, 2), (None, 3, 2, 2, 2)],
        lambda value, *rest: deform_attention(value, SIZES, *rest),
    ),
    "attention-counts": Case(
        "deform_attention",
        [(None, 14, 1, 2), (None, 3, 1, 4, 2), (None, 3, 1, 4)],
        lambda value, *rest: deform_attention(value, SIZES_TENSOR, *rest, points=[3, 1]),
    ),
    "grid-image": Case(
        "affine_grid", [(None, 2, 3)], lambda t: affine_grid(t, (t.shape[0], 1, 3, 4), False)
    ),
    "grid-volume": Case(
        "affine_grid", [(None, 3, 4)], lambda t: affine_grid(t, (t.shape[0], 1, 2, 1, 4), True)
    ),
    "warp-stack": Case(
        "warp",
        [(None, 3, 4, 5), (None, 2, 3)],
        lambda x, matrix: warp(x, matrix=matrix, output_shape=(3, 6), fill=[1, 2, -3.5]),
    ),
    "warp-both": Case(
        "warp",
        [(3, 4, 5), (3, 4), (3, 2, 4, 3)],
        lambda x, matrix, field: warp(
            x, matrix=matrix, displacement=field, padding_mode="reflection"
        ),
    ),
    "warp-field": Case(
        "warp",
        [(2, 4, 5), (2, 4, 5)],
        lambda x, field: warp(x, displacement=field, padding_mode="border"),
    ),
    "warp-constant": Case(
        "warp", [(None, 4, 5)], lambda x: warp(x, matrix=[[0.9, 0.2, 0.3], [0, 1, -0.7]], fill=2.0)
    ),
}


def cases(*names):
    names = names or tuple(CASES)
    return pytest.mark.parametrize("case", [CASES[name] for name in names], ids=names)


each_operator = cases("attention", "grid-image", "warp-stack")


@cases()
def test_gradcheck(case):
    assert gradcheck(case.ours, case.tensors(), check_batched_grad=True)


@cases("attention", "attention-counts", "grid-volume", "warp-stack", "warp-field")
def test_opcheck(case):
    for dtype, utilities in (
        (torch.float32, {}),
        (torch.bfloat16, {"test_utils": "test_faketensor"}),
    ):
        (forward, args), (backward, backward_args) = operator_calls(case, dtype)
        assert forward.name() == f"cann_ops::{case.name}"
        for call in (forward, args), (backward, detached(backward_args)):
            assert set(torch.library.opcheck(*call, **utilities).values()) == {"SUCCESS"}


@cases()
@pytest.mark.parametrize("dynamic", [False, True])
def test_compile_makes_one_graph(case, dynamic):
    torch.compiler.reset()
    compiled = torch.compile(case.ours, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    for batch in [2, 5][: 1 + dynamic]:
        tensors = case.tensors(batch=batch)
        for actual, expected in zip(step(compiled, tensors), step(case.ours, tensors), strict=True):
            assert torch.equal(actual, expected)


def test_inductor_accepts_our_results():
    every = [CASES[name] for name in ("attention-counts", "grid-image", "warp-both")]
    inputs = [case.tensors() for case in every]
    leaves = [tensor for tensors in inputs for tensor in tensors]

    def run():
        return [case.ours(*inputs[i]) for i, case in enumerate(every)]

    compiled, eager = torch.compile(run, fullgraph=True)(), run()
    assert_same(compiled, eager)
    assert_same(*(torch.autograd.grad(results, leaves, eager) for results in (compiled, eager)))


@each_operator
def test_compiled_under_autocast(case):
    torch.compiler.reset()
    compiled = torch.compile(case.ours, fullgraph=True, backend="aot_eager")
    tensors = case.tensors(torch.float32)
    with torch.autocast("cpu"):
        assert_same(step(compiled, tensors), step(case.ours, tensors))


@each_operator
def test_inference_mode(case):
    with torch.inference_mode():
        result = case.ours(*case.inputs())
    assert torch.equal(result, case.ours(*case.inputs()))


@pytest.mark.parametrize(
    ("name", "dynamo"),
    [*((name, False) for name in CASES), ("grid-volume", True), ("warp-both", True)],
)
def test_onnx_runtime_gets_our_values(name, dynamo, export):  # noqa: F811
    case = CASES[name]
    batched = all(shape[0] is None for shape in case.shapes)
    model = export(Calling(case.ours), case.inputs(), dynamo, dynamic=[0] * batched)
    assert_computes(model, case.ours, case.inputs(batch=5))


@exporters
def test_onnx_with_sizes_that_follow_the_input(dynamo, export):  # noqa: F811
    def run(image):
        matrices = image.mean((2, 3))[:, None] + torch.eye(2, 3)
        grid = affine_grid(matrices, image.shape, False)
        moved = warp(image, matrix=matrices, fill=1)
        value = moved.flatten(2).transpose(1, 2)[:, :, None]
        locations = grid.flatten(1, 2)[:, :, None, None, None]
        return deform_attention(value, [image.shape[2:]], locations, locations[..., 0])

    model = export(Calling(run), (torch.rand(2, 3, 5, 7),), dynamo, dynamic=[0, 2, 3])
    assert_computes(model, run, [torch.rand(3, 3, 4, 6) / 2])


@each_operator
@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_keeps_our_operator(case, strict, export):  # noqa: F811
    program = torch.export.export(Calling(case.ours), case.inputs(), strict=strict)
    assert getattr(torch.ops.cann_ops, case.name).default in {n.target for n in program.graph.nodes}
    assert torch.equal(program.module()(*case.inputs()), case.ours(*case.inputs()))
    if strict:
        assert_computes(export(program, case.inputs(), dynamo=True), case.ours, case.inputs())


@cases("attention", "attention-counts", "grid-image", "warp-stack", "warp-both", "warp-field")
def test_func_grad(case):
    tensors = case.tensors()
    every = tuple(range(len(tensors)))
    actual = torch.func.grad(lambda *args: case.ours(*args).square().sum(), every)(*tensors)
    torch.testing.assert_close(
        actual, torch.autograd.grad(case.ours(*tensors).square().sum(), tensors)
    )


@each_operator
def test_vmap(case):
    first, *others = case.tensors()
    stack = torch.stack([first, -first])
    expected = torch.stack([case.ours(item, *others) for item in stack])
    torch.testing.assert_close(torch.vmap(lambda x: case.ours(x, *others))(stack), expected)


@cases("attention")
@pytest.mark.parametrize("derive", [by_dual_tensors, by_jvp])
def test_forward_mode(case, derive):
    first, *others = tensors = case.tensors(requires_grad=False)
    torch.testing.assert_close(derive(case.ours, tensors), case.ours(first.cos(), *others))


@each_operator
def test_no_operator_drops_a_tangent(case):
    for operator, args in operator_calls(case):
        with pytest.raises(NotImplementedError, match="forward-mode"):
            by_dual_tensors(operator, detached(args))


@cases("attention", "warp-stack")
def test_a_second_derivative_raises(case):
    tensors = case.tensors()
    (gradient,) = torch.autograd.grad(case.ours(*tensors).sum(), tensors[1], create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        (gradient.sum() + tensors[0].sum()).backward()


@cases()
def test_another_device(case):
    expected = case.ours(*case.inputs())
    result = case.ours(*[tensor.to("meta") for tensor in case.inputs()])
    assert (result.device.type, result.shape, result.dtype) == (
        "meta",
        expected.shape,
        expected.dtype,
    )
