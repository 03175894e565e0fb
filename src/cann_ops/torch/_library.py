"""Register operators in ``torch.ops.cann_ops``.

Each operator's module has its public function, and these parts that it registers on import:

    kernel    the CPU kernel, which calls the array function on PyTorch's threads
    fake      allocates the result, for the kernel to fill or for torch.compile to trace with
    backward  the reverse-mode formula, which usually calls a backward operator
    onnx      the same computation in a form that exports to standard ONNX operators
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.library import Library, get_kernel

from cann_ops.torch import _onnx
from cann_ops.torch._dispatch import refuse_tangents
from cann_ops.torch._memory import empty_gradients
from cann_ops.torch._private import MISSING, skip_dynamo

Function = Callable[..., Any]
Gradients = tuple[Tensor | None, ...]

_libraries: dict[str, Library] = {}  # By operator. A registration lasts as long as its library.


def define(
    name: str,
    arguments: str,
    kernel: Function,
    fake: Function,
    backward: Function,
    onnx: Function | None = None,
    *,
    save: Function | None = None,
    results: str = "Tensor",
    autocast: torch.dtype | None = None,
) -> Callable[..., Tensor]:
    """Register an operator and return it. Its `arguments` are a schema, with the tensors first.

    For `backward`, autograd saves those in ``ctx.saved_tensors`` and the rest in ``ctx.settings``,
    unless `save` gives another ``setup_context`` function.
    """
    if MISSING:  # Registering needs the private APIs too. The public functions then fall back.
        return kernel
    if name in _libraries:  # Left behind by an import that was interrupted.
        _libraries.pop(name)._destroy()
    library = _libraries[name] = Library("cann_ops", "FRAGMENT")
    qualified, tags = f"cann_ops::{name}", [torch.Tag.pt2_compliant_tag]
    torch.library.define(qualified, f"({arguments}) -> {results}", lib=library, tags=tags)
    # register_kernel would import Dynamo in the first call, which a Ctrl-C then leaves broken.
    library.impl(qualified, skip_dynamo(kernel), "CPU")
    torch.library.register_fake(qualified, fake, lib=library)
    save = save or partial(_save_inputs, arguments.count("Tensor"))
    torch.library.register_autograd(qualified, backward, setup_context=save, lib=library)
    intercept(library, qualified, "AutogradCPU", partial(_before_autograd, onnx))
    if autocast:
        torch.library.register_autocast(qualified, "cpu", autocast, lib=library)
    operator: Callable[..., Tensor] = getattr(torch.ops.cann_ops, name).default
    return operator


def define_backward(name: str, arguments: str, kernel: Function) -> Function:
    """Register a backward operator, and return the reverse-mode formula that calls it.

    The kernel takes `grad_output`, a flag for each tensor in the forward operator's `arguments`
    that says whether its gradient is wanted, and then those arguments.
    """

    def refuse(ctx: Any, *grad_outputs: Tensor) -> NoReturn:
        raise NotImplementedError(f"{name} is not differentiable: there is no second derivative")

    results = f"({', '.join(['Tensor'] * arguments.count('Tensor'))})"
    schema = f"Tensor grad_output, bool[] wanted, {arguments}"
    operator = define(name, schema, kernel, empty_gradients, refuse, save=_ignore, results=results)
    return partial(wanted_gradients, operator)


def wanted_gradients(backward: Function, ctx: Any, grad_output: Tensor) -> Gradients:
    tensors = ctx.saved_tensors
    wanted = ctx.needs_input_grad[: len(tensors)]
    gradients = backward(grad_output, wanted, *tensors, *ctx.settings)
    kept = [gradient if want else None for gradient, want in zip(gradients, wanted, strict=True)]
    return *kept, *[None] * len(ctx.settings)


def _ignore(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
    pass


def _save_inputs(count: int, ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:count])
    ctx.settings = inputs[count:]


def intercept(library: Library, operator: str, key: str, handler: Function) -> None:
    """Give each call to `handler` first. If that returns a string, the previous kernel runs."""
    previous: Any = get_kernel(operator, key)
    call_previous = previous.call_boxed

    def kernel(keyset: torch.DispatchKeySet, *args: Any) -> Any:
        result = handler(*args)
        return call_previous(keyset, *args) if type(result) is str else result

    library.impl(operator, skip_dynamo(kernel), key, with_keyset=True, allow_override=True)


def _before_autograd(onnx: Function | None, *args: Any) -> Any:
    """Refuse tangents, and substitute the ONNX form when an exported graph is retraced for ONNX."""
    refuse_tangents(*args)
    return onnx(*args) if onnx and _onnx.exporting() else "an ordinary call"
