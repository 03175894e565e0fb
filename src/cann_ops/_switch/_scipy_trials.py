"""Find out whether the installed SciPy does what our functions do.

Before the first call of a kind is served, both take a small image with that call's types, order and
mode. A version number would say less: it would not tell a harmless release from one that matters.
"""

from types import CodeType, FunctionType
from typing import Any

import numpy as np

from ..ndimage._served import FUNCTIONS
from . import _prologue

WARNS = "SciPy gives a warning"
CHANGED = "this version of SciPy computes something else"

_IMAGE = 50 + 40 * np.sin(np.arange(14 * 18.0) ** 2).reshape(14, 18)
# Points fall inside and outside, and never so near a tie that rounding could decide.
_GEOMETRY: dict[str, dict[str, Any]] = {
    "affine_transform": {
        "matrix": [[0.9137, 0.3119], [-0.2713, 1.1071]],
        "offset": [-2.3183, 1.7219],
    },
    "map_coordinates": {"coordinates": 7.2 + 13 * np.cos(np.arange(120.0) ** 2).reshape(2, 60)},
    "rotate": {"angle": 23.7},
    "shift": {"shift": (2.3183, -1.6277)},
    "spline_filter": {},
    "spline_filter1d": {"axis": 0},
    "zoom": {"zoom": (1.41, 0.69)},
}
_DIAGONAL = {"matrix": [0.9137, 1.1071]}
_SETTINGS = "order", "mode", "prefilter", "grid_mode", "reshape"

_verdicts: dict[CodeType, dict[tuple[Any, ...], str]] = {}


class Original:
    """One of SciPy's functions, as it is before it gets a prologue."""

    def __init__(self, name: str, function: FunctionType) -> None:
        self._name, self._function = name, _prologue.for_trial(function)
        self._verdicts = _verdicts.setdefault(function.__code__, {})
        self._settings = [key for key in _SETTINGS if key in _prologue.parameters(function)]

    def difference(self, call: dict[str, Any]) -> str:
        """Return why calls like this one must go to SciPy, or nothing if they need not."""
        output = call["output"]
        kind: tuple[Any, ...] = (
            call["input"].dtype,
            output.dtype if isinstance(output, np.ndarray) else output,
            "matrix" in call and np.ndim(call["matrix"]) == 1,
            *[call[key] for key in self._settings],
        )
        if kind not in self._verdicts:
            self._verdicts[kind] = self._try(*kind)
        return self._verdicts[kind]

    def _try(self, dtype: np.dtype[Any], output: Any, diagonal: bool, *settings: Any) -> str:
        image = _IMAGE + 1j * _IMAGE[::-1] if dtype.kind == "c" else _IMAGE
        call = _GEOMETRY[self._name] | dict(zip(self._settings, settings, strict=True))
        call |= {"input": (image > 50 if dtype.kind == "b" else image).astype(dtype)}
        call |= {"output": output} | (_DIAGONAL if diagonal else {})
        if "prefilter" in call:
            call["cval"] = 1.0
        try:
            theirs = self._function(**call)
        except Warning:
            return WARNS
        return "" if _agree(theirs, FUNCTIONS[self._name](**call)) else CHANGED


def _agree(theirs: Any, ours: np.ndarray[Any, Any]) -> bool:
    if type(theirs) is not np.ndarray or (theirs.shape, theirs.dtype) != (ours.shape, ours.dtype):
        return False
    errors = np.abs(theirs.astype(complex) - ours.astype(complex))
    if ours.dtype.kind in "iub":
        # A few may round the other way. A new rule of rounding would move half of them.
        return bool(errors.max() <= 1 and errors.mean() < 0.02)
    return bool(errors.max() <= 1e-4 * np.abs(ours).max())
