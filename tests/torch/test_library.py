import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.utils._python_dispatch import TorchDispatchMode

from tests.torch.cases import CASES, assert_same, aten_operators, cases, each_operator, step

pytestmark = pytest.mark.torch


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


@cases("image", "volume", "unfold", "fold-unbatched", "deform", "deform-plain")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_opcheck(case, dtype):
    (forward, args), (backward, backward_args) = operator_calls(case, dtype)
    assert set(torch.library.opcheck(forward, args).values()) == {"SUCCESS"}
    assert set(torch.library.opcheck(backward, detached(backward_args)).values()) == {"SUCCESS"}


@cases()
def test_gradcheck(case):
    assert gradcheck(case.ours, case.tensors(), check_batched_grad=True)


@each_operator
@pytest.mark.parametrize("dynamic", [False, True])
def test_compile_makes_one_graph(case, dynamic, served):
    torch.compiler.reset()
    compiled = torch.compile(case.ours, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    assert_same(step(compiled, case.tensors()), step(case.theirs, case.tensors()))
    assert served == case.kernels


def test_inductor_accepts_our_results(served):
    every = [CASES[name] for name in ("image", "unfold", "fold", "deform", "deform-plain")]
    inputs = [case.tensors() for case in every]
    leaves = [tensor for tensors in inputs for tensor in tensors]
    compiled = torch.compile(
        lambda: [case.ours(*inputs[i]) for i, case in enumerate(every)], fullgraph=True
    )
    ours, theirs = compiled(), [case.theirs(*inputs[i]) for i, case in enumerate(every)]
    assert_same(ours, theirs)
    assert_same(*(torch.autograd.grad(results, leaves, theirs) for results in (ours, theirs)))
    assert sorted(served) == sorted(name for case in every for name in case.kernels)


def test_compiled_sampling_obeys_autocast():
    case = CASES["image"]
    torch.compiler.reset()
    compiled = torch.compile(case.ours, fullgraph=True, backend="aot_eager")
    tensors = case.tensors(torch.bfloat16)
    with torch.autocast("cpu"):
        assert_same(compiled(*tensors), case.theirs(*tensors))


@cases("unfold", "fold")
def test_windows_have_second_derivatives(case):
    assert gradgradcheck(case.ours, case.tensors())


@cases("image", "volume")
def test_second_derivative_of_sampling_is_whatever_pytorch_has(case):
    def penalty_gradients(function):
        tensors = case.tensors()
        first = torch.autograd.grad(function(*tensors).square().sum(), tensors, create_graph=True)
        return torch.autograd.grad(sum(gradient.square().sum() for gradient in first), tensors)

    assert_same_outcome(penalty_gradients, case)


def assert_same_outcome(derive, case):
    """Releases of PyTorch differ in which derivatives they have: where it raises, so must we."""
    try:
        expected = derive(case.theirs)
    except RuntimeError as error:
        with pytest.raises(type(error), match=r"not implemented|forward AD"):
            derive(case.ours)
    else:
        torch.testing.assert_close(derive(case.ours), expected)


def test_second_derivative_of_deformable_convolution_raises():
    case = CASES["deform"]
    tensors = case.tensors()
    (gradient,) = torch.autograd.grad(case.ours(*tensors).sum(), tensors[1], create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        (gradient.sum() + tensors[0].sum()).backward()


def by_dual_tensors(function, tensors):
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(tensors[0], tensors[0].cos())
        return forward_ad.unpack_dual(function(dual, *tensors[1:])).tangent


def by_jvp(function, tensors):
    return torch.func.jvp(lambda x: function(x, *tensors[1:]), tensors[:1], (tensors[0].cos(),))[1]


def by_jacfwd(function, tensors):
    return torch.func.jacfwd(function)(*tensors)


forward_modes = pytest.mark.parametrize("derive", [by_dual_tensors, by_jvp, by_jacfwd])


@aten_operators
@forward_modes
def test_forward_mode_is_whatever_pytorch_has(case, derive):
    assert_same_outcome(lambda function: derive(function, case.tensors(requires_grad=False)), case)


@each_operator
@forward_modes
def test_no_operator_drops_a_tangent(case, derive):
    for operator, args in operator_calls(case):
        with pytest.raises(NotImplementedError, match="forward-mode"):
            derive(operator, detached(args))


def test_a_call_without_tangents_is_served_beside_forward_mode(served):
    case = CASES["deform"]
    tensors, scale = case.tensors(requires_grad=False), torch.tensor(0.0, dtype=torch.float64)
    tangent = by_dual_tensors(lambda factor: factor * case.ours(*tensors), (scale,))
    assert_same(tangent, case.theirs(*tensors))
    assert served == ["deform_conv2d"]


@each_operator
def test_vmap(case):
    first, *others = case.tensors()
    stack = torch.stack([first, -first, 2 * first])
    expected = torch.stack([case.theirs(item, *others) for item in stack])
    torch.testing.assert_close(torch.vmap(lambda x: case.ours(x, *others))(stack), expected)


@aten_operators
def test_func_grad(case):
    tensors = case.tensors()
    ours = torch.func.grad(lambda *args: case.ours(*args).square().sum())(*tensors)
    assert_same(ours, torch.autograd.grad(case.theirs(*tensors).square().sum(), tensors)[0])


def test_func_grad_of_deformable_convolution_raises():
    case = CASES["deform"]
    with pytest.raises(RuntimeError, match="functorch transforms"):
        torch.func.grad(lambda *args: case.ours(*args).sum())(*case.tensors())


def test_changing_a_saved_input_is_noticed():
    case = CASES["image"]
    image, grid = (tensor.clone() for tensor in case.tensors())
    result = case.ours(image, grid)
    image.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()
