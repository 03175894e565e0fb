"""Keep torch.compile out of the switch's own code, without importing PyTorch."""

from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

_functions: dict[object, Callable[..., Any]] = {}  # By their code, which closures share.
_hiders: list[Callable[[Callable[..., Any]], object]] = []


def untraced(function: _Function) -> _Function:
    """Make a graph end at a call to this function, and nothing that it calls be compiled."""
    function._torchdynamo_disable = True  # type: ignore[attr-defined]
    _functions[function.__code__] = function
    for hide in _hiders:
        hide(function)
    return function


def hide_with(hide: Callable[[Callable[..., Any]], object]) -> None:
    """Now that PyTorch is loaded, apply its means of doing so to those functions and later ones."""
    _hiders.append(hide)
    for function in list(_functions.values()):
        hide(function)
