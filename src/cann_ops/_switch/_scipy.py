"""Serve the interpolation functions of scipy.ndimage."""

import inspect
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ..ndimage._arguments import NotServed
from . import _prologue, _scipy_costs, _scipy_trials, _tally
from ._dynamo import untraced
from ._libraries import Undo
from ._scipy_arguments import ARRAYS
from ._scipy_calls import CALLS


def serve(module: ModuleType, undo: Undo) -> None:
    # Whatever a program has put in the public module, this one has SciPy's own.
    home = sys.modules.get("scipy.ndimage._interpolation", module)
    for name in CALLS:
        function = inspect.unwrap(getattr(home, name, None))  # type: ignore[arg-type]
        if isinstance(function, FunctionType) and not _prologue.has_one(function):
            label = f"scipy.ndimage.{name}"
            offer = _from_outside(function, _tally.reported(label, _offer(name, function)))
            if not _prologue.prepend(function, offer, undo):
                _tally.record(label, _prologue.NO_SOURCE)


def _from_outside(function: FunctionType, offer: Callable[..., Any]) -> Callable[..., Any]:
    """SciPy's functions call each other, and a call that was passed on is SciPy's to the end."""
    file = function.__code__.co_filename

    @untraced
    def outer(*args: Any) -> Any:
        caller = sys._getframe(1).f_back
        return "SciPy's own call" if caller and caller.f_code.co_filename == file else offer(*args)

    return outer


def _offer(name: str, function: FunctionType) -> Callable[..., Any]:
    prepare, names = CALLS[name], _prologue.parameters(function)
    if names != tuple(inspect.signature(prepare).parameters)[1:]:
        return lambda *args: "unknown signature"
    theirs = _scipy_trials.Original(name, function)

    def offer(*args: Any) -> Any:
        if type(args[0]) not in ARRAYS:
            return f"input of type {type(args[0]).__module__}.{type(args[0]).__qualname__}"
        try:
            work = prepare(_scipy_costs.check_gain, *args)
        except NotServed as refusal:
            return str(refusal)
        # SciPy's loops heed no np.seterr.
        with np.errstate(all="ignore"):
            return theirs.difference(dict(zip(names, args, strict=True))) or work()

    return offer
