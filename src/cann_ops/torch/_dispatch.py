"""Put a Python kernel in front of one of PyTorch's, and tell which calls are ours to take."""

from collections.abc import Callable, Iterable
from typing import Any, cast

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.fx import Proxy
from torch.library import Library, get_kernel

from cann_ops.torch._memory import FLOAT_TYPES
from cann_ops.torch._private import uncompiled

_PLAIN = {Tensor, int, str, bool, type(None)}
_defining: list[Library] = []


def new_library() -> Library:
    """Our namespace, cleared of whatever an import that was cut short had defined."""
    while _defining:
        _defining.pop()._destroy()
    _defining.append(Library("cann_ops", "DEF"))
    return _defining[0]


def intercept(library: Library, operator: str, key: str, first: Callable[..., Any]) -> object:
    """Offer each call to `first`; if that returns None, the former kernel gets it.

    This lasts as long as `library`. The result is a reference to the new kernel.
    """
    former: Any = get_kernel(operator, key)

    def kernel(keyset: torch.DispatchKeySet, *args: Any) -> Any:
        result = first(*args)
        return former.call_boxed(keyset, *args) if result is None else result

    library.impl(operator, uncompiled(kernel), key, with_keyset=True, allow_override=True)
    return get_kernel(operator, key)


def has_tangent(*args: object) -> bool:
    """Tell whether a forward-mode derivative is being taken with respect to any of `args`."""
    # unpack_dual makes this test too, but only after more work than every call should pay.
    if torch.autograd.forward_ad._current_level < 0:
        return False
    return any(isinstance(arg, Tensor) and unpack_dual(arg).tangent is not None for arg in args)


def refuse_tangents(*args: object) -> None:
    """Raise where an operator of torch.library would drop a tangent in silence."""
    if has_tangent(*args):
        raise NotImplementedError(
            "this operator has no forward-mode derivative; use backward() or torch.autograd.grad"
        )


def is_traced(*args: Any) -> bool:
    """Whether torch.fx.symbolic_trace stands in for one of these, or for a number within one."""
    return not torch.compiler.is_compiling() and _find_proxy(args) is not None


def record(function: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
    """Make a traced call one node of the graph, as PyTorch's own functions are."""
    proxy: Any = _find_proxy((*args, *kwargs.values()))
    return cast(Tensor, proxy.tracer.create_proxy("call_function", function, args, kwargs))


def _find_proxy(values: Iterable[Any]) -> Proxy | None:
    for value in values:
        kind = type(value)
        if kind is tuple or kind is list:
            value = _find_proxy(value)
        if kind not in _PLAIN and isinstance(value, Proxy):
            return value
    return None


def served(*tensors: Tensor | None) -> bool:
    for tensor in tensors:
        if tensor is not None and not (
            tensor.is_cpu and tensor.dtype in FLOAT_TYPES and tensor.layout is torch.strided
        ):
            return False
    return True


def transformed(*tensors: Tensor | None) -> bool:
    """Tell whether the call needs ATen's rules for torch.func or for forward mode."""
    return torch._C._are_functorch_transforms_active() or has_tangent(*tensors)


def as_list(tensor: Tensor) -> Any:
    """Its values. Inside torch.func, PyTorch 2.9's tolist() fails, and its item() does not."""
    if not transformed():
        return tensor.tolist()
    return [as_list(part) for part in tensor] if tensor.dim() else tensor.item()
