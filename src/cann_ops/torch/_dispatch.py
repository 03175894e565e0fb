"""Inspect a call's arguments, to decide whether it goes to our operator, PyTorch or a tracer."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.fx import Proxy

from cann_ops.torch._memory import FLOAT_TYPES

Pair = Sequence[int]
_NEVER_PROXIES = {Tensor, int, str, bool, type(None)}  # A lookup here is faster than isinstance.


def as_pair(value: int | Pair) -> Pair:
    return tuple(value) if isinstance(value, Iterable) else (value, value)


def _has_tangent(*args: object) -> bool:
    """Tell whether a forward-mode derivative is being taken with respect to any of `args`."""
    # unpack_dual checks the level too, but too slowly for a test that every call makes.
    if torch.autograd.forward_ad._current_level < 0:
        return False
    return any(isinstance(arg, Tensor) and unpack_dual(arg).tangent is not None for arg in args)


def refuse_tangents(*args: object) -> None:
    """Raise for forward-mode tangents, which a torch.library operator would silently drop."""
    if _has_tangent(*args):
        raise NotImplementedError(
            "this operator has no forward-mode derivative; use backward() or torch.autograd.grad"
        )


def is_fx_traced(*args: Any) -> bool:
    """Whether any argument, or any item of a list or tuple among them, is a torch.fx proxy."""
    return not torch.compiler.is_compiling() and _find_proxy(args) is not None


def fx_node(function: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
    """Record a call as one node of the torch.fx graph, as PyTorch's own functions are."""
    proxy: Any = _find_proxy((*args, *kwargs.values()))
    return cast(Tensor, proxy.tracer.create_proxy("call_function", function, args, kwargs))


def _find_proxy(values: Iterable[Any]) -> Proxy | None:
    for value in values:
        kind = type(value)
        if kind is tuple or kind is list:
            value = _find_proxy(value)
        if kind not in _NEVER_PROXIES and isinstance(value, Proxy):
            return value
    return None


def is_supported(*tensors: Tensor | None) -> bool:
    for tensor in tensors:
        if tensor is not None and not (
            tensor.is_cpu and tensor.dtype in FLOAT_TYPES and tensor.layout is torch.strided
        ):
            return False
    return True


def has_func_transform(*tensors: Tensor | None) -> bool:
    """Whether torch.func or forward-mode autograd is active, so that ATen's rules are needed."""
    return torch._C._are_functorch_transforms_active() or _has_tangent(*tensors)


def can_run_kernel(*tensors: Tensor | None) -> bool:
    return is_supported(*tensors) and not has_func_transform(*tensors)


def as_list(tensor: Tensor) -> Any:
    """Like ``tensor.tolist()``, which in PyTorch 2.9 fails inside torch.func."""
    if not has_func_transform():
        return tensor.tolist()
    return [as_list(part) for part in tensor] if tensor.dim() else tensor.item()
