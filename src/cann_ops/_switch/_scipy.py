"""Serve the interpolation functions of scipy.ndimage."""

import inspect
import sys
from collections.abc import Callable
from math import prod
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ..ndimage._served import FUNCTIONS, NotServed
from . import _prologue, _scipy_trials, _tally
from ._dynamo import untraced
from ._libraries import Undo

# Below this much work SciPy is done sooner than our Python is. A unit is one tap of a stencil.
SMALL = 16_000
_POINT, _PREFILTER = 2, 2  # What each point adds, and each pixel for each axis that is filtered.

# SciPy takes any other through np.asarray too, but the owner may have given that a meaning.
_ARRAYS = np.ndarray, np.memmap
_BAD_ARGUMENT = ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError


def _sampling(x: Any, points: float, order: int, prefilter: bool, axes: int) -> float:
    filtering = x.size * axes * _PREFILTER if prefilter and order > 1 else 0
    return float(points * ((int(order) + 1) ** axes + _POINT) + filtering)


# Each of these estimates the work of a call, and has the parameters that we know for its namesake.


def _affine_transform(
    input: Any, matrix: Any, offset: Any, output_shape: Any, output: Any, order: Any, mode: Any,
    cval: Any, prefilter: Any,
) -> float:  # fmt: skip
    if output_shape is None:
        points = output.size if isinstance(output, np.ndarray) else input.size
    else:
        points = prod(map(int, output_shape))
    return _sampling(input, points, order, prefilter, input.ndim)


def _map_coordinates(
    input: Any, coordinates: Any, output: Any, order: Any, mode: Any, cval: Any, prefilter: Any
) -> float:
    if type(coordinates) in _ARRAYS:
        points = coordinates.size // input.ndim
    elif type(coordinates) in (list, tuple):
        first = coordinates[0]
        points = first.size if isinstance(first, np.ndarray) else len(first)
    else:
        raise NotServed("coordinates of another array type")
    return _sampling(input, points, order, prefilter, input.ndim)


def _rotate(
    input: Any, angle: Any, axes: Any, reshape: Any, output: Any, order: Any, mode: Any, cval: Any,
    prefilter: Any,
) -> float:  # fmt: skip
    return _sampling(input, input.size, order, prefilter, 2)


def _shift(
    input: Any, shift: Any, output: Any, order: Any, mode: Any, cval: Any, prefilter: Any
) -> float:
    return _sampling(input, input.size, order, prefilter, input.ndim)


def _zoom(
    input: Any, zoom: Any, output: Any, order: Any, mode: Any, cval: Any, prefilter: Any,
    grid_mode: Any,
) -> float:  # fmt: skip
    factors = zoom.tolist() if isinstance(zoom, np.ndarray | np.generic) else zoom
    growth = prod(factors) if isinstance(factors, list | tuple) else factors**input.ndim
    return _sampling(input, input.size * growth, order, prefilter, input.ndim)


def _spline_filter(input: Any, order: Any, output: Any, mode: Any) -> float:
    return float(input.size * input.ndim * _PREFILTER)


def _spline_filter1d(input: Any, order: Any, axis: Any, output: Any, mode: Any) -> float:
    return float(input.size * _PREFILTER)


_WORK: dict[str, Any] = {name: globals()[f"_{name}"] for name in FUNCTIONS}


def serve(module: ModuleType, undo: Undo) -> None:
    # Whatever a program has put in the public module, this one has SciPy's own.
    home = sys.modules.get("scipy.ndimage._interpolation", module)
    for name in FUNCTIONS:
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
    ours, work, names = FUNCTIONS[name], _WORK[name], _prologue.parameters(function)
    if names != _prologue.parameters(work):
        return lambda *args: "unknown signature"
    theirs = _scipy_trials.Original(name, function)

    def offer(*args: Any) -> Any:
        if type(args[0]) not in _ARRAYS:
            return f"input of type {type(args[0]).__module__}.{type(args[0]).__qualname__}"
        try:
            if work(*args) < SMALL:
                return "small call"
            call = dict(zip(names, args, strict=True))
            return _unusual(call) or theirs.difference(call) or ours(**call)
        except NotServed as refusal:
            return str(refusal)
        except _BAD_ARGUMENT as error:
            # Nothing has been written, and the message will be SciPy's.
            return f"{type(error).__name__}: {error}"

    return offer


def _unusual(call: dict[str, Any]) -> str:
    output, is_complex = call["output"], call["input"].dtype.kind == "c"
    if is_complex and call.get("grid_mode"):
        return "SciPy ignores grid_mode for complex data"
    if output is None or type(output) in _ARRAYS:
        return ""
    if not isinstance(output, type | np.dtype | str):
        return "output of another array type"
    if is_complex and np.dtype(output).kind != "c":
        return _scipy_trials.WARNS
    return ""
