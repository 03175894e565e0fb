"""Keep torch.compile out of the switch's own code, without importing PyTorch."""

from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

_functions: dict[object, Callable[..., Any]] = {}  # By code object, since closures share theirs.
_hooks: list[Callable[[Callable[..., Any]], object]] = []


def never_compile(function: _Function) -> _Function:
    """Cause a graph break at each call of this function, and compile nothing that it calls."""
    function._torchdynamo_disable = True  # type: ignore[attr-defined]
    _functions[function.__code__] = function
    for skip in _hooks:
        skip(function)
    return function


def set_skip_hook(skip: Callable[[Callable[..., Any]], object]) -> None:
    """Once PyTorch is loaded, apply `skip` to every such function, past and future."""
    _hooks.append(skip)
    for function in list(_functions.values()):
        skip(function)
