"""Serve the interpolation functions and Gaussian filters of scipy.ndimage."""

import inspect
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from cann_ops._switch import patch, report
from cann_ops._switch.dynamo import never_compile
from cann_ops._switch.state import Undo, needs_scipys_bits
from cann_ops.ndimage._arguments import NotServed

from . import costs
from .arguments import ARRAYS
from .calls import CALLS
from .probe import Probe

_OUTER = {*CALLS, "geometric_transform"}


def serve(module: ModuleType, undo: Undo) -> None:
    for name in CALLS:
        # This module has SciPy's own function, even if a program has replaced the public one.
        private = "_filters" if name.startswith("gaussian") else "_interpolation"
        home = sys.modules.get(f"scipy.ndimage.{private}", module)
        function = inspect.unwrap(getattr(home, name, None))  # type: ignore[arg-type]
        if isinstance(function, FunctionType) and not patch.is_patched(function):
            label = f"scipy.ndimage.{name}"
            handler = _outer_calls_only(function, report.counted(label, _handler(name, function)))
            if not patch.prepend(function, handler, undo):
                report.record(label, patch.NO_SOURCE)


def _outer_calls_only(function: FunctionType, handler: Callable[..., Any]) -> Callable[..., Any]:
    """Once a call is passed on, so are those that it makes to SciPy's other functions."""
    file = function.__code__.co_filename

    @never_compile
    def outer(*args: Any) -> Any:
        caller = sys._getframe(1).f_back
        if caller and caller.f_code.co_filename == file and caller.f_code.co_name in _OUTER:
            return "SciPy's own call"
        return handler(*args)

    return outer


def _handler(name: str, function: FunctionType) -> Callable[..., Any]:
    prepare, names = CALLS[name], patch.parameters(function)
    if names != tuple(inspect.signature(prepare).parameters)[1:]:
        return lambda *args: "unknown signature"
    probe = Probe(name, function)

    def handler(*args: Any) -> Any:
        if type(args[0]) not in ARRAYS:
            return f"input of type {type(args[0]).__module__}.{type(args[0]).__qualname__}"
        if needs_scipys_bits.get():
            return "its caller rounds the result to labels"
        try:
            work = prepare(costs.check_gain, *args)
        except NotServed as refusal:
            return str(refusal)
        # SciPy's loops ignore np.seterr, so ours must too.
        with np.errstate(all="ignore"):
            return probe.difference(dict(zip(names, args, strict=True))) or work()

    return handler
