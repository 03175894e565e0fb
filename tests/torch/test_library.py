"""Every operator under each of PyTorch's tools: autograd, torch.compile and torch.func."""

import pytest
import torch
from torch.autograd import gradcheck
from torch.utils._python_dispatch import TorchDispatchMode

from tests.torch.cases import (
    ATEN_NAMES,
    CASES,
    DIRECT,
    DIRECT_NAMES,
    DropIn,
    assert_same,
    assert_same_outcome,
    aten_operators,
    by_dual_tensors,
    by_jacfwd,
    by_jvp,
    cases,
    each_direct,
    each_drop_in,
    each_operator,
    step,
)

pytestmark = pytest.mark.torch

forward_modes = pytest.mark.parametrize("derive", [by_dual_tensors, by_jvp, by_jacfwd])


class OurCalls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "cann_ops":
            self.calls.append((operator, args))
        return operator(*args, **(kwargs or {}))


def operator_calls(case, dtype=torch.float64):
    """The forward and the backward call that a case makes, each as (operator, arguments)."""
    with OurCalls() as mode:
        step(case.ours, case.tensors(dtype))
    return mode.calls


def detached(args):
    return tuple(arg.detach() if torch.is_tensor(arg) else arg for arg in args)


@cases(*CASES)
def test_gradcheck(case):
    assert gradcheck(case.ours, case.tensors(), check_batched_grad=True)


@cases(
    *("image", "volume", "unfold", "fold-unbatched", "deform", "deform-plain"),
    *("attention", "attention-counts", "grid-volume", "warp-stack", "warp-field"),
)
def test_opcheck(case):
    # Only the schema's aliasing and the fake's result can depend on the dtype.
    by_dtype = {"test_utils": ("test_schema", "test_faketensor")}
    for dtype, options in (torch.float32, {}), (torch.bfloat16, by_dtype):
        (forward, args), (backward, backward_args) = operator_calls(case, dtype)
        assert forward.name() == f"cann_ops::{case.name}"
        for call in (forward, args), (backward, detached(backward_args)):
            assert set(torch.library.opcheck(*call, **options).values()) == {"SUCCESS"}


@each_drop_in
@pytest.mark.parametrize("dynamic", [False, True])
def test_compile_makes_one_graph(case, dynamic, served):
    torch.compiler.reset()
    compiled = torch.compile(case.ours, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    assert_same(step(compiled, case.tensors()), step(case.theirs, case.tensors()))
    assert served == case.kernels


@cases(*DIRECT)
@pytest.mark.parametrize("dynamic", [False, True])
def test_one_compiled_graph_gives_the_eager_bits(case, dynamic):
    torch.compiler.reset()
    compiled = torch.compile(case.ours, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    for batch in [2, 5][: 1 + dynamic]:
        tensors = case.tensors(batch=batch)
        for actual, expected in zip(step(compiled, tensors), step(case.ours, tensors), strict=True):
            assert torch.equal(actual, expected)


def test_inductor_accepts_our_results(served):
    drop_ins = [CASES[name] for name in ("image", "unfold", "fold", "deform", "deform-plain")]
    every = drop_ins + [CASES[name] for name in ("attention-counts", "grid-image", "warp-both")]
    inputs = [case.tensors() for case in every]
    leaves = [tensor for tensors in inputs for tensor in tensors]
    compiled = torch.compile(
        lambda: [case.ours(*inputs[i]) for i, case in enumerate(every)], fullgraph=True
    )
    ours, expected = compiled(), [case.reference(*inputs[i]) for i, case in enumerate(every)]
    assert_same(ours, expected)
    assert_same(*(torch.autograd.grad(results, leaves, expected) for results in (ours, expected)))
    assert sorted(served) == sorted(name for case in drop_ins for name in case.kernels)


@each_direct
def test_compiled_under_autocast(case):
    torch.compiler.reset()
    compiled = torch.compile(case.ours, fullgraph=True, backend="aot_eager")
    tensors = case.tensors(torch.float32)
    with torch.autocast("cpu"):
        assert_same(step(compiled, tensors), step(case.ours, tensors))


@cases("deform", "attention", "warp-stack")
def test_a_second_derivative_raises(case):
    tensors = case.tensors()
    (gradient,) = torch.autograd.grad(case.ours(*tensors).sum(), tensors[1], create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        (gradient.sum() + tensors[0].sum()).backward()


@aten_operators
@forward_modes
def test_forward_mode_is_whatever_pytorch_has(case, derive):
    assert_same_outcome(lambda function: derive(function, case.tensors(requires_grad=False)), case)


@cases("attention")
@pytest.mark.parametrize("derive", [by_dual_tensors, by_jvp])
def test_forward_mode_through_the_decomposition(case, derive):
    first, *others = tensors = case.tensors(requires_grad=False)
    torch.testing.assert_close(derive(case.ours, tensors), case.ours(first.cos(), *others))


@each_operator
@forward_modes
def test_no_operator_drops_a_tangent(case, derive):
    for operator, args in operator_calls(case):
        with pytest.raises(NotImplementedError, match="forward-mode"):
            derive(operator, detached(args))


@each_operator
def test_vmap(case):
    first, *others = case.tensors()
    stack = torch.stack([first, -first, 2 * first])
    expected = torch.stack([case.reference(item, *others) for item in stack])
    torch.testing.assert_close(torch.vmap(lambda x: case.ours(x, *others))(stack), expected)


@cases(*ATEN_NAMES, *DIRECT_NAMES, "attention-counts", "warp-both", "warp-field")
def test_func_grad(case):
    tensors = case.tensors()
    every = tuple(range(len(tensors)))
    actual = torch.func.grad(lambda *args: case.ours(*args).square().sum(), every)(*tensors)
    expected = torch.autograd.grad(case.reference(*tensors).square().sum(), tensors)
    torch.testing.assert_close(actual, expected, check_stride=isinstance(case, DropIn))


def test_a_first_call_imports_nothing_that_an_interrupt_could_leave_broken(after_torch):
    after_torch("""
        import sys, torch, cann_ops.torch
        x = torch.ones(4, 5, requires_grad=True)
        loaded = "torch._dynamo" in sys.modules
        cann_ops.torch.warp(x, matrix=torch.eye(2, 3)).sum().backward()
        assert loaded == ("torch._dynamo" in sys.modules)
    """)


def test_an_import_that_was_interrupted_can_be_repeated(after_torch):
    source = """
        import torch
        from unittest import mock

        # By now grid_sample is half registered, and other operators wholly.
        with mock.patch("torch.library.register_autocast", side_effect=KeyboardInterrupt):
            try:
                import cann_ops.torch
            except KeyboardInterrupt:
                print("interrupted")
        from cann_ops.torch import affine_grid, grid_sample

        x = torch.ones(1, 1, 2, 2, requires_grad=True)
        y = grid_sample(x, affine_grid(torch.eye(2, 3)[None], x.shape, True), align_corners=True)
        y.sum().backward()
        print("cann_ops" in y.grad_fn.name(), x.grad.sum().item())
    """
    assert after_torch(source) == "interrupted\nTrue 4.0\n"
